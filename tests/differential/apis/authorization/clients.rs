//! The requests of producers, consumers and transactions, for the matrix of rights.

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::*;

use super::matrix::{Scene, Turn};
use crate::apis::groups::{self, Member};
use crate::apis::{fetch, list_offsets, metadata, offset_fetch, produce, transactions};
use crate::rig::{Topic, Writer, text};

/// The request for the first topic, with the lists of those for the others added to its own.
macro_rules! joined {
    ($topics:expr, $list:ident, $make:expr) => {{
        let requests = $topics.iter().copied().map($make);
        let joined = requests.reduce(|mut all, one| {
            all.$list.extend(one.$list);
            all
        });
        joined.unwrap()
    }};
}

pub fn ask_all(turn: &mut Turn, scene: &Scene) {
    let missing = |name, id| Topic {
        name: turn.s.name(name),
        id: uuid::Uuid::from_u128(id),
    };
    let missing = [missing("own-missing", 77), missing("other-missing", 78)];
    let topics = Vec::from_iter(scene.topics.iter().chain(&missing));
    records(turn, &topics);
    metadata(turn, &topics);
    groups(turn, scene, &topics);
    transactions(turn, scene, &topics);
}

fn records(turn: &mut Turn, topics: &[&Topic]) {
    let write = |topic| produce::request(topic, 1, produce::batch(&[2]));
    turn.ask("", |_| joined!(topics, topic_data, write));
    // One batch, since a broker may end a longer reply wherever its storage suggests.
    let read = |topic| fetch::request(topic, &[(1, 0)]).with_max_bytes(1);
    turn.ask("", |_| joined!(topics, topics, read));
    let latest = |topic| list_offsets::request(topic, 1, list_offsets::LATEST);
    turn.ask("", |_| joined!(topics, topics, latest));
    turn.ask("", |_| {
        let partition = OffsetForLeaderPartition::default().with_partition(1);
        let topic = OffsetForLeaderTopic::default().with_partitions(vec![partition]);
        let topics = topics
            .iter()
            .map(|t| topic.clone().with_topic(t.name.clone()));
        OffsetForLeaderEpochRequest::default().with_topics(topics.collect())
    });
}

fn metadata(turn: &mut Turn, topics: &[&Topic]) {
    let names = Vec::from_iter(topics.iter().map(|topic| &topic.name));
    turn.ask("by name", |v| {
        // Before version 4, the missing one would be created.
        metadata::request(&names[..if v < 4 { 2 } else { 4 }])
            .with_allow_auto_topic_creation(v < 4)
            .with_include_topic_authorized_operations(v >= 8)
    });
    let cluster = metadata::request(&[]).with_include_cluster_authorized_operations(true);
    turn.ask_at("on the cluster", 10, &cluster, |_| {});
    let by_id = |t: &&Topic| (MetadataRequestTopic::default().with_name(None)).with_topic_id(t.id);
    let by_id = MetadataRequest::default().with_topics(Some(topics.iter().map(by_id).collect()));
    turn.ask_at("by id", 12, &by_id, |_| {});
    let all = |v| MetadataRequest::default().with_topics((v == 0).then(Vec::new));
    turn.ask_and_trim("for all", all, |reply| {
        (reply.topics).retain(|topic| names.contains(&topic.name.as_ref().unwrap()));
    });
    let new = ["own", "other"].map(|start| turn.s.name(&format!("{start}-auto{}", turn.number)));
    turn.ask_at(
        "creating",
        12,
        &metadata::request(&new.each_ref()),
        |reply| {
            // Kafka has the client ask again for a topic that it creates.
            reply.topics.retain(|topic| topic.error_code == 29);
        },
    );
}

fn groups(turn: &mut Turn, scene: &Scene, topics: &[&Topic]) {
    let group = &scene.groups[0];
    let keys = [
        &scene.groups.clone().map(|g| g.0),
        &scene.writers.clone().map(|w| w.id.0),
    ];
    for (key_type, keys) in (0..).zip(keys) {
        turn.ask(&format!("of type {key_type}"), |v| {
            let request =
                FindCoordinatorRequest::default().with_key_type(key_type * v.min(1) as i8);
            match v {
                ..4 => request.with_key(keys[0].clone()),
                _ => request.with_coordinator_keys(keys.to_vec()),
            }
        });
    }
    let stranger = Member::new(group, "stranger").at(1);
    turn.ask("", |_| {
        groups::join(group).with_member_id(stranger.id.clone())
    });
    turn.ask("", |_| stranger.heartbeat());
    turn.ask("", |_| {
        (stranger.sync(&[]).with_protocol_type(Some(text("connect"))))
            .with_protocol_name(Some(text("first")))
    });
    turn.ask("", |v| match v {
        ..3 => stranger.leave(),
        _ => LeaveGroupRequest::default().with_group_id(group.clone()),
    });
    for topic in &topics[..2] {
        turn.ask(&topic.name, |_| {
            scene.member.stranger().full_beat(topic, &[])
        });
    }
    let offsets = [(0, 100 + turn.number as i64)];
    turn.ask("", |_| {
        joined!(topics, topics, |t| groups::commit(group, t, &offsets))
    });
    for topic in topics {
        turn.ask(&topic.name, |v| offset_fetch::fetch(v, group, Some(topic)));
    }
    for v in turn
        .versions::<OffsetFetchRequest>()
        .into_iter()
        .map(|v| v.max(2))
    {
        turn.ask_at("for all", v, &offset_fetch::fetch(v, group, None), |_| {});
    }
}

fn transactions(turn: &mut Turn, scene: &Scene, topics: &[&Topic]) {
    let (writer, group) = (&scene.writers[0], GroupId(turn.s.name("own-pending").0));
    let idempotent = InitProducerIdRequest::default().with_transactional_id(None);
    turn.ask_and_trim(
        "without an id",
        |_| idempotent.clone(),
        |reply| {
            // Kafka may still be waiting for its first block of ids.
            if reply.error_code != 31 {
                *reply = InitProducerIdResponse::default();
            }
        },
    );
    let fresh = Writer::named(&turn.s.name("own-fresh"));
    turn.ask("", |_| fresh.init());
    let internal = TopicName(text("__consumer_offsets"));
    for name in topics.iter().map(|topic| &topic.name).chain([&internal]) {
        let mut versions = turn.versions::<AddPartitionsToTxnRequest>();
        versions.retain(|&v| v < 4 || *name != internal);
        for v in versions {
            turn.ask_at(name, v, &writer.add(v, name, &[0]), |_| {});
        }
    }
    for topic in &topics[..2] {
        turn.ask(&topic.name, |_| transactions::write(writer, topic, 0, 0));
    }
    turn.ask("", |_| {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(writer.id.clone())
            .with_producer_id(writer.producer.id.0.into())
            .with_producer_epoch(writer.producer.epoch)
            .with_group_id(group.clone())
    });
    turn.ask("", |_| {
        joined!(topics, topics, |topic| {
            let mut request = writer.commit_offset(&group, &topic.name, 1);
            request.topics[0].topic_id = topic.id;
            request
        })
    });
    turn.ask("", |_| writer.at(1 << 40, 2).end(true));
}
