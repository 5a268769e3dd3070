//! The fetch session with one broker, in which a request names only what has changed. No I/O.

use std::{collections::BTreeMap, sync::Arc};

use kafka_protocol::{
    messages::{
        FetchRequest, FetchResponse,
        fetch_request::{FetchPartition, FetchTopic, ForgottenTopic},
        fetch_response::PartitionData,
    },
    protocol::VersionRange,
};
use uuid::Uuid;

use super::{
    chunk::{Charge, Prefetched},
    offsets::topic_name,
    partition::{Answer, Fetched, Ticket},
    settings::Settings,
};
use crate::{
    client::{
        Aborted, Address, Error, Refusal, TopicPartition,
        fetch::Isolation,
        metadata::{Leadership, Metadata},
    },
    model::{BrokerId, HashMap, LeaderEpoch, Offset, ProducerId},
};

/// From the first with racks. Those from 13 on name topics by id.
const VERSIONS: VersionRange = VersionRange { min: 11, max: 18 };
const VERSIONS_BY_NAME: VersionRange = VersionRange { min: 11, max: 12 };
const BY_ID_SINCE: i16 = 13;

#[derive(Debug, Default)]
pub struct FetchSession {
    id: i32,
    /// Of the next request. At 0 that names every partition, and replaces the session.
    epoch: i32,
    /// What the broker has been told.
    told: BTreeMap<TopicPartition, Ticket>,
}

pub fn versions(tickets: &[Ticket]) -> VersionRange {
    match tickets.iter().all(|it| it.route.topic_id.is_some()) {
        true => VERSIONS,
        false => VERSIONS_BY_NAME,
    }
}

impl FetchSession {
    /// Unless [`Self::answers`] gets a good reply to it, the next request starts afresh.
    pub fn request(&mut self, tickets: &[Ticket], settings: &Settings) -> FetchRequest {
        // After a seek the broker must repeat what it has said about the partition.
        let has_moved = |new: &Ticket| {
            let old = self.told.get(&new.partition);
            old.is_some_and(|old| old.stamp != new.stamp)
        };
        if self.epoch == 0 || tickets.iter().any(has_moved) {
            self.epoch = 0;
            self.told.clear();
        }
        let said = |ticket: &Ticket| (ticket.cursor.offset, ticket.route.epoch);
        let mut changed = Vec::from_iter(tickets);
        changed
            .retain(|new| self.told.remove(&new.partition).as_ref().map(said) != Some(said(new)));
        let topics = by_topic(&changed).map(|run| {
            let partition = |ticket: &&Ticket| {
                FetchPartition::default()
                    .with_partition(ticket.partition.partition)
                    .with_current_leader_epoch(ticket.route.epoch.0)
                    .with_fetch_offset(ticket.cursor.offset.0)
                    .with_partition_max_bytes(settings.partition_max_bytes)
            };
            FetchTopic::default()
                .with_topic(topic_name(&run[0].partition.topic))
                .with_topic_id(id_of(run[0]))
                .with_partitions(run.iter().map(partition).collect())
        });
        let dropped = Vec::from_iter(self.told.values());
        let forgotten = by_topic(&dropped).map(|run| {
            ForgottenTopic::default()
                .with_topic(topic_name(&run[0].partition.topic))
                .with_topic_id(id_of(run[0]))
                .with_partitions(run.iter().map(|it| it.partition.partition).collect())
        });
        let request = FetchRequest::default()
            .with_max_wait_ms(settings.fetch_wait.as_millis() as i32)
            .with_min_bytes(settings.fetch_min_bytes)
            .with_max_bytes(settings.fetch_max_bytes)
            .with_isolation_level(settings.isolation as i8)
            .with_rack_id(settings.rack.clone().unwrap_or_default())
            .with_session_id(self.id)
            .with_session_epoch(std::mem::take(&mut self.epoch))
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect());
        let keyed = tickets.iter().map(|it| (it.partition.clone(), it.clone()));
        self.told = keyed.collect();
        request
    }

    /// One answer for each of the `tickets`. Leaders that the reply names go into `metadata`.
    pub fn answers(
        &mut self,
        exchange: Exchange,
        tickets: &[Ticket],
        metadata: &mut Metadata,
        prefetched: &Prefetched,
        settings: &Settings,
    ) -> Result<Vec<Result<Answer, Error>>, Error> {
        let reply = exchange.reply;
        Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("fetch"))?;
        // A broker without room for a session says 0, and every request then names everything.
        self.id = reply.session_id;
        if self.id != 0 {
            self.epoch = exchange.epoch.checked_add(1).unwrap_or(1);
        }
        for node in &reply.node_endpoints {
            if let Some(address) = Address::of(&node.host, node.port) {
                metadata.note_broker(BrokerId(node.node_id.0), address);
            }
        }

        let by_id = exchange.version >= BY_ID_SINCE;
        let key = |name, id, partition: i32| match by_id {
            true => ("", id, partition),
            false => (name, Uuid::nil(), partition),
        };
        let (mut parts, mut bytes) = (HashMap::default(), 0);
        for topic in &reply.responses {
            for part in &topic.partitions {
                bytes += part.records.as_ref().map_or(0, |records| records.len());
                parts.insert(
                    key(&topic.topic, topic.topic_id, part.partition_index),
                    part,
                );
            }
        }
        let charge = prefetched.charge(bytes);
        let answers = tickets.iter().map(|ticket| {
            let name = &ticket.partition;
            match parts.get(&key(&name.topic, id_of(ticket), name.partition)) {
                Some(part) => answer(part, name, metadata, &charge, settings),
                None => Ok(Answer::Nothing),
            }
        });
        Ok(answers.collect())
    }
}

/// A reply, with the version and session epoch of its request.
pub struct Exchange {
    pub version: i16,
    pub epoch: i32,
    pub reply: FetchResponse,
}

fn answer(
    part: &PartitionData,
    name: &TopicPartition,
    metadata: &mut Metadata,
    charge: &Arc<Charge>,
    settings: &Settings,
) -> Result<Answer, Error> {
    let broker = |id: i32| (id >= 0).then_some(BrokerId(id));
    if let Err(refusal) = Refusal::check(part.error_code, None) {
        let hint = Leadership {
            leader: broker(part.current_leader.leader_id.0),
            epoch: LeaderEpoch(part.current_leader.leader_epoch),
        };
        return match metadata.note_leader(&name.topic, name.partition, hint) {
            true => Ok(Answer::Nothing),
            false => Err(refusal.of(format!("fetch from {name}"))),
        };
    }
    let (end, aborted) = match settings.isolation {
        Isolation::ReadUncommitted => (part.high_watermark, &None),
        Isolation::ReadCommitted => (part.last_stable_offset, &part.aborted_transactions),
    };
    let aborted = aborted.iter().flatten();
    let aborted = aborted.map(|it| (Offset(it.first_offset), ProducerId(it.producer_id.0)));
    Ok(Answer::Fetched(Fetched {
        records: part.records.clone().unwrap_or_default(),
        aborted: Aborted::new(aborted.collect()),
        charge: charge.clone(),
        end: Offset(end),
        replica: broker(part.preferred_read_replica.0),
    }))
}

fn by_topic<'a, 'b>(tickets: &'a [&'b Ticket]) -> impl Iterator<Item = &'a [&'b Ticket]> {
    tickets.chunk_by(|a, b| a.partition.topic == b.partition.topic)
}

fn id_of(ticket: &Ticket) -> Uuid {
    ticket.route.topic_id.map_or(Uuid::nil(), |id| id.0)
}
