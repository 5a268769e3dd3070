//! What a client knows of brokers, topics and leaders. No I/O.

use std::collections::BTreeMap;

use kafka_protocol::messages::{MetadataResponse, metadata_response::MetadataResponseTopic};

use super::{Address, MalformedReply, Refusal};
use crate::model::{BrokerId, LeaderEpoch, TopicId};

#[derive(Debug, Default)]
pub struct Metadata {
    brokers: BTreeMap<BrokerId, Address>,
    topics: BTreeMap<String, Result<Layout, Refusal>>,
}

/// A topic's partitions, by their numbers. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Unknown to brokers older than Kafka 2.8.
    pub id: Option<TopicId>,
    pub is_internal: bool,
    pub partitions: Vec<Leadership>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub leader: Option<BrokerId>,
    pub epoch: LeaderEpoch,
}

impl Metadata {
    pub fn address(&self, broker: BrokerId) -> Option<&Address> {
        self.brokers.get(&broker)
    }

    pub fn brokers(&self) -> impl Iterator<Item = (BrokerId, &Address)> {
        self.brokers.iter().map(|(&id, address)| (id, address))
    }

    /// The last answer about the topic, if it has been asked about.
    pub fn topic(&self, name: &str) -> Option<Result<&Layout, &Refusal>> {
        self.topics.get(name).map(Result::as_ref)
    }

    /// The topics that exist, of those that have been asked about.
    pub fn topics(&self) -> impl Iterator<Item = (&str, &Layout)> {
        let topics = self.topics.iter();
        topics.filter_map(|(name, layout)| Some((name.as_str(), layout.as_ref().ok()?)))
    }

    pub fn note_broker(&mut self, broker: BrokerId, address: Address) {
        self.brokers.insert(broker, address);
    }

    /// Takes the leader that a Produce or Fetch reply names, and tells whether it was news.
    pub fn note_leader(&mut self, topic: &str, partition: i32, hint: Leadership) -> bool {
        let layout = self.topics.get_mut(topic).and_then(|it| it.as_mut().ok());
        let known = layout.and_then(|layout| layout.partitions.get_mut(partition as usize));
        let outdated = known.filter(|known| hint.leader.is_some() && known.epoch < hint.epoch);
        outdated.map(|known| *known = hint).is_some()
    }

    /// `is_complete` says that the reply lists every topic.
    pub(super) fn update(
        &mut self,
        reply: &MetadataResponse,
        is_complete: bool,
    ) -> Result<(), MalformedReply> {
        // A broker that is starting may list none.
        if !reply.brokers.is_empty() {
            let listed = reply.brokers.iter().filter_map(|broker| {
                let address = Address::of(&broker.host, broker.port)?;
                Some((BrokerId(broker.node_id.0), address))
            });
            self.brokers = listed.collect();
        }
        let mut answers = BTreeMap::new();
        for topic in &reply.topics {
            let name = topic.name.as_ref().ok_or(MalformedReply::Mismatched)?;
            let answer = match Refusal::check(topic.error_code, None) {
                Ok(()) => Ok(layout_of(topic, self.topic(name).and_then(Result::ok))?),
                Err(refusal) => Err(refusal),
            };
            answers.insert(name.to_string(), answer);
        }
        if is_complete {
            self.topics.clear();
        }
        self.topics.extend(answers);
        Ok(())
    }
}

/// A broker whose metadata lags cannot take a partition back to an earlier leader.
fn layout_of(
    topic: &MetadataResponseTopic,
    known: Option<&Layout>,
) -> Result<Layout, MalformedReply> {
    let id = Some(TopicId(topic.topic_id)).filter(|id| !id.0.is_nil());
    let known = known.filter(|known| id.is_some() && known.id == id);
    let known = known.map_or(&[][..], |known| &known.partitions);
    let mut listed: Vec<_> = topic.partitions.iter().collect();
    listed.sort_unstable_by_key(|partition| partition.partition_index);
    let numbers = listed.iter().map(|partition| partition.partition_index);
    if listed.is_empty() || !numbers.eq(0..listed.len() as i32) {
        return Err(MalformedReply::Mismatched);
    }
    let mut partitions = known.to_vec();
    for (index, partition) in listed.into_iter().enumerate() {
        let told = Leadership {
            leader: Some(BrokerId(partition.leader_id.0)).filter(|id| id.0 >= 0),
            epoch: LeaderEpoch(partition.leader_epoch),
        };
        match partitions.get_mut(index) {
            Some(known) if told.epoch < known.epoch && told.epoch != LeaderEpoch::NONE => {}
            Some(known) => *known = told,
            None => partitions.push(told),
        }
    }
    Ok(Layout {
        id,
        is_internal: topic.is_internal,
        partitions,
    })
}
