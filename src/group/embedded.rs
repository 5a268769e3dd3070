//! Classic consumers' subscriptions and assignments, in terms of the cluster's topics.

use bytes::Bytes;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};

use super::Name;
use super::record::{Partitions, by_topic};
use crate::metadata::Image;
use crate::model::PartitionId;
use crate::protocol::decode_request;
pub use crate::protocol::embedded::{CONSUMER, subscription};
use crate::protocol::embedded::{read, write_assignment};

/// Every version starts with the topics, whatever a client has put behind them.
pub fn topics(bytes: &[u8]) -> Option<Vec<Name>> {
    let first: ConsumerProtocolSubscription = decode_request(bytes.get(2..)?, 0).ok()?;
    Some(first.topics)
}

pub fn owned(subscription: &ConsumerProtocolSubscription, image: &Image) -> Partitions {
    let topics = subscription.owned_partitions.iter();
    resolve(topics.map(|t| (&*t.topic, &t.partitions)), image)
}

/// `None` also if it has an assignor's own data, which the broker's assignors would drop.
pub fn assignment(bytes: &[u8], image: &Image) -> Option<Partitions> {
    if bytes.is_empty() {
        return Some(Partitions::new());
    }
    let assignment: ConsumerProtocolAssignment = read(bytes)?;
    let topics = assignment.assigned_partitions.iter();
    let partitions = resolve(topics.map(|t| (&*t.topic, &t.partitions)), image);
    let is_plain = assignment.user_data.is_none_or(|data| data.is_empty());
    is_plain.then_some(partitions)
}

/// In the version of the member's `subscription`.
pub fn encode_assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    subscription: &[u8],
    image: &Image,
) -> Bytes {
    let named = by_topic(partitions)
        .into_iter()
        .filter_map(|(id, indexes)| {
            let name = Name::from(image.topic_by_id(id)?.name.clone());
            let topic = TopicPartition::default().with_topic(name.into());
            Some(topic.with_partitions(indexes))
        });
    write_assignment(named.collect(), subscription)
}

fn resolve<'a>(
    topics: impl Iterator<Item = (&'a Name, &'a Vec<i32>)>,
    image: &Image,
) -> Partitions {
    let known = topics.filter_map(|(name, indexes)| Some((image.topic(name)?, indexes)));
    let ids = known.flat_map(|(topic, indexes)| {
        let existing = indexes.iter().filter(|&&i| topic.partition(i).is_some());
        let topic = topic.id;
        existing.map(move |&index| PartitionId { topic, index })
    });
    ids.collect()
}
