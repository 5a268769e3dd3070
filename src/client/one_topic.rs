//! The array of topics in a Produce or Fetch request or reply that concerns only one.

use kafka_protocol::protocol::VersionRange;

use super::{Address, MalformedReply};
use crate::{
    model::{BrokerId, TopicId},
    protocol::{Reader, Writer},
};

/// From this version on, both Produce and Fetch name a topic by its id.
pub(super) const TOPIC_IDS_SINCE: i16 = 13;

/// A topic of which every partition has a leader.
#[derive(Clone, Debug)]
pub struct Topic {
    pub name: String,
    /// Unknown to brokers older than Kafka 2.8.
    pub id: Option<TopicId>,
    /// That of the first partition.
    pub replication_factor: usize,
    pub leaders: Vec<Leader>,
}

/// A broker, and the partitions of one topic that it leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub id: BrokerId,
    pub address: Address,
    pub partitions: Vec<i32>,
}

impl Topic {
    /// The partitions are numbered from 0 up to this.
    pub fn partition_count(&self) -> usize {
        let leaders = self.leaders.iter();
        leaders.map(|leader| leader.partitions.len()).sum()
    }
}

/// Those of `versions` in which `topic` can be named.
pub(super) fn versions_for(topic: &Topic, versions: VersionRange) -> VersionRange {
    match topic.id {
        Some(_) => versions,
        None => VersionRange {
            max: TOPIC_IDS_SINCE - 1,
            ..versions
        },
    }
}

/// Starts the array.
pub(super) fn write(writer: &mut Writer, topic: &Topic, version: i16) {
    writer.length(Some(1));
    write_name(writer, &topic.name, topic.id, version);
}

pub(super) fn write_name(writer: &mut Writer, name: &str, id: Option<TopicId>, version: i16) {
    match id.filter(|_| version >= TOPIC_IDS_SINCE) {
        Some(id) => writer.buffer().extend_from_slice(id.0.as_bytes()),
        None => writer.string(Some(name)),
    }
}

/// Passes the start of the array, which may be empty, and counts the topic's partitions.
pub(super) fn read(reader: &mut Reader, version: i16) -> Result<usize, MalformedReply> {
    match reader.count()? {
        0 => return Ok(0),
        1 if version >= TOPIC_IDS_SINCE => _ = reader.fixed::<16>()?,
        1 => _ = reader.raw_string()?,
        _ => return Err(MalformedReply::Mismatched),
    }
    Ok(reader.count()?)
}
