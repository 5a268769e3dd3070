//! What classic consumers put into the bytes that the group protocol itself does not look at.

use bytes::{BufMut, Bytes};
use kafka_protocol::{
    messages::{
        ConsumerProtocolAssignment, ConsumerProtocolSubscription,
        consumer_protocol_assignment::TopicPartition,
    },
    protocol::{Decodable, Encodable, Message},
};

use super::decode_request;

/// The protocol type of consumers.
pub const CONSUMER: &str = "consumer";

const LATEST: i16 = ConsumerProtocolSubscription::VERSIONS.max;

/// A later version only adds fields, so it is read as the latest known.
fn version(bytes: &[u8]) -> Option<i16> {
    Some(i16::from_be_bytes(*bytes.first_chunk()?).min(LATEST))
}

/// A subscription or an assignment.
pub fn read<M: Decodable>(bytes: &[u8]) -> Option<M> {
    decode_request(bytes.get(2..)?, version(bytes)?).ok()
}

pub fn subscription(bytes: &[u8]) -> Option<ConsumerProtocolSubscription> {
    read(bytes)
}

/// # Panics
///
/// If a name is longer than the protocol allows.
pub fn write_subscription(subscription: &ConsumerProtocolSubscription) -> Bytes {
    write(subscription, LATEST)
}

/// In the version of the member's `subscription`.
pub fn write_assignment(partitions: Vec<TopicPartition>, subscription: &[u8]) -> Bytes {
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(partitions);
    write(&assignment, version(subscription).unwrap_or(0).max(0))
}

fn write(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    let written = message.encode(&mut bytes, version);
    written.expect("the version has these fields");
    bytes.into()
}
