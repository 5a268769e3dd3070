//! Single requests about offsets. Each gives one result for each partition, in the order asked.

use std::collections::BTreeMap;

use kafka_protocol::{
    ResponseError,
    messages::{
        GroupId, ListOffsetsRequest, OffsetFetchRequest, OffsetForLeaderEpochRequest, TopicName,
        list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
        offset_fetch_request::OffsetFetchRequestTopic,
        offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic},
    },
    protocol::{StrBytes, VersionRange},
};

use super::{chunk::Place, partition::Ticket};
use crate::{
    client::{
        Error, MalformedReply, OffsetAndMetadata, Refusal, TopicPartition,
        fetch::Isolation,
        net::{Cluster, Link, Target},
    },
    model::{BrokerId, HashMap, LeaderEpoch, Offset, Timestamp},
};

/// Each starts at the first that a consumer can use with leader epochs.
const LIST_VERSIONS: VersionRange = VersionRange { min: 4, max: 9 };
const EPOCH_VERSIONS: VersionRange = VersionRange { min: 3, max: 4 };
const COMMITTED_VERSIONS: VersionRange = VersionRange { min: 5, max: 7 };

/// Has the coordinator hold back offsets that an open transaction is about to replace.
const STABLE_OFFSETS_SINCE: i16 = 7;

/// The replica id of a consumer.
const NOT_A_REPLICA: i32 = -1;

pub type Each<T> = Result<Vec<Result<T, Error>>, Error>;

/// What the group has committed.
pub async fn committed(
    cluster: &Cluster,
    group: &StrBytes,
    names: &[&TopicPartition],
) -> Each<Option<OffsetAndMetadata>> {
    let indexes = names.iter().map(|&name| (name, name.partition));
    let topics = by_topic(indexes, |name, indexes| {
        let topic = OffsetFetchRequestTopic::default().with_name(name);
        topic.with_partition_indexes(indexes)
    });
    let link = cluster.link(Target::Group(group)).await?;
    let version = link.version::<OffsetFetchRequest>(COMMITTED_VERSIONS)?;
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(group.clone()))
        .with_topics(Some(topics))
        .with_require_stable(version >= STABLE_OFFSETS_SINCE);
    let reply = link.call_in(&request, COMMITTED_VERSIONS).await?;
    Refusal::check(reply.error_code, None)
        .map_err(|refusal| refusal.of(format!("fetch the offsets of group {:?}", &**group)))?;
    let answers = reply.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let stored = (it.committed_offset >= 0).then(|| OffsetAndMetadata {
                offset: Offset(it.committed_offset),
                leader_epoch: LeaderEpoch(it.committed_leader_epoch),
                metadata: it.metadata.as_deref().unwrap_or_default().to_owned(),
            });
            (&topic.name, it.partition_index, it.error_code, stored)
        })
    });
    let action = "fetch the committed offset of";
    Ok(align(names.iter().copied(), answers, action, &link))
}

/// The first offset at or after each time.
pub async fn list(
    cluster: &Cluster,
    leader: BrokerId,
    asked: &[(&TopicPartition, LeaderEpoch, Timestamp)],
    isolation: Isolation,
) -> Each<Option<Offset>> {
    let partitions = asked.iter().map(|&(name, epoch, time)| {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(name.partition)
            .with_current_leader_epoch(epoch.0);
        (name, partition.with_timestamp(time.0))
    });
    let topics = by_topic(partitions, |name, partitions| {
        let topic = ListOffsetsTopic::default().with_name(name);
        topic.with_partitions(partitions)
    });
    let request = ListOffsetsRequest::default()
        .with_replica_id(NOT_A_REPLICA.into())
        .with_isolation_level(isolation as i8)
        .with_topics(topics);
    let link = cluster.link(Target::Broker(leader)).await?;
    let reply = link.call_in(&request, LIST_VERSIONS).await?;
    let answers = reply.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let found = (it.offset >= 0).then_some(Offset(it.offset));
            (&topic.name, it.partition_index, it.error_code, found)
        })
    });
    let names = asked.iter().map(|asked| asked.0);
    Ok(align(names, answers, "look up an offset of", &link))
}

/// A leader has named no offset for an end of its log.
pub fn no_edge(name: &TopicPartition) -> Error {
    let (code, message) = (ResponseError::OffsetNotAvailable, None);
    Refusal { code, message }.of(format!("look up an offset of {name}"))
}

/// Where the leader's log leaves the epoch of each ticket's cursor.
pub(super) async fn epoch_ends(
    cluster: &Cluster,
    leader: BrokerId,
    tickets: &[Ticket],
) -> Each<Option<Place>> {
    let partitions = tickets.iter().map(|ticket| {
        let partition = OffsetForLeaderPartition::default()
            .with_partition(ticket.partition.partition)
            .with_current_leader_epoch(ticket.route.epoch.0)
            .with_leader_epoch(ticket.cursor.epoch.0);
        (&ticket.partition, partition)
    });
    let topics = by_topic(partitions, |name, partitions| {
        let topic = OffsetForLeaderTopic::default().with_topic(name);
        topic.with_partitions(partitions)
    });
    let request = OffsetForLeaderEpochRequest::default()
        .with_replica_id(NOT_A_REPLICA.into())
        .with_topics(topics);
    let link = cluster.link(Target::Broker(leader)).await?;
    let reply = link.call_in(&request, EPOCH_VERSIONS).await?;
    let answers = reply.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let end = (it.end_offset >= 0 && it.leader_epoch >= 0).then_some(Place {
                offset: Offset(it.end_offset),
                epoch: LeaderEpoch(it.leader_epoch),
            });
            (&topic.topic, it.partition, it.error_code, end)
        })
    });
    let names = tickets.iter().map(|ticket| &ticket.partition);
    Ok(align(names, answers, "check the position in", &link))
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.to_owned()))
}

/// Makes one entry of a request for each topic.
pub fn by_topic<'a, P, T>(
    partitions: impl IntoIterator<Item = (&'a TopicPartition, P)>,
    topic: impl Fn(TopicName, Vec<P>) -> T,
) -> Vec<T> {
    let mut topics = BTreeMap::<&str, Vec<P>>::new();
    for (name, partition) in partitions {
        topics.entry(&name.topic).or_default().push(partition);
    }
    let entry = |(name, partitions)| topic(topic_name(name), partitions);
    topics.into_iter().map(entry).collect()
}

/// Finds each of `names` among the `answers`: topic, partition, error code and content.
pub fn align<'a, 'b, T: Clone>(
    names: impl Iterator<Item = &'a TopicPartition>,
    answers: impl Iterator<Item = (&'b TopicName, i32, i16, T)>,
    action: &str,
    link: &Link,
) -> Vec<Result<T, Error>> {
    let keyed = answers.map(|(topic, index, code, it)| ((topic.as_str(), index), (code, it)));
    let answers: HashMap<_, _> = keyed.collect();
    let find = |name: &'a TopicPartition| {
        let found = answers.get(&(&*name.topic, name.partition));
        let (code, content) = found.ok_or_else(|| link.blame(MalformedReply::Mismatched))?;
        Refusal::check(*code, None).map_err(|refusal| refusal.of(format!("{action} {name}")))?;
        Ok(content.clone())
    };
    names.map(find).collect()
}
