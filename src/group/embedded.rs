//! What classic consumers put into the bytes that the protocol itself does not look at.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use super::Name;
use super::record::{Partitions, by_topic};
use crate::metadata::Image;
use crate::model::PartitionId;
use crate::protocol::decode_request;

/// The protocol type of consumers.
pub const CONSUMER: &str = "consumer";

/// A later version only adds fields, so it is read as the latest known.
fn version(bytes: &[u8]) -> Option<i16> {
    let version = i16::from_be_bytes(*bytes.first_chunk()?);
    Some(version.min(ConsumerProtocolSubscription::VERSIONS.max))
}

fn read<M: Decodable>(bytes: &[u8]) -> Option<M> {
    decode_request(bytes.get(2..)?, version(bytes)?).ok()
}

pub fn subscription(bytes: &[u8]) -> Option<ConsumerProtocolSubscription> {
    read(bytes)
}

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
    let version = version(subscription).unwrap_or(0).max(0);
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    ConsumerProtocolAssignment::default()
        .with_assigned_partitions(named.collect())
        .encode(&mut bytes, version)
        .expect("every version has these fields");
    bytes.into()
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
