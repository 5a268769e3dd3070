//! A Produce request, read in place. Versions 3 to 13.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Malformed, TopicRef, reader::Reader, topic::FIRST_VERSION_WITH_IDS};
use crate::model::TopicId;

pub(super) const FIRST_FLEXIBLE_VERSION: i16 = 9;

/// A request with more partitions is malformed. An entry takes as few as 6 bytes, and its result
/// more than ten times that.
pub const MAX_PRODUCE_PARTITIONS: usize = 100_000;

const CHECKED: &str = "parsing has walked these bytes";

/// A request whose framing is sound from end to end. Its batches are not looked at.
#[derive(Clone, Copy, Debug)]
pub struct ProduceRequest<'a> {
    pub transactional_id: Option<&'a str>,
    pub acks: i16,
    pub timeout_ms: i32,
    /// Over all topics.
    pub partition_count: usize,
    /// The lengths of the topics' names, together.
    pub name_bytes: usize,
    topic_count: usize,
    topics: Reader<'a>,
    by_id: bool,
}

#[derive(Clone, Debug)]
pub struct TopicRecords<'a> {
    pub topic: TopicRef<'a>,
    pub partitions: Partitions<'a>,
}

#[derive(Clone, Debug)]
pub struct Partitions<'a> {
    left: usize,
    reader: Reader<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartitionRecords<'a> {
    pub index: i32,
    pub records: Option<&'a [u8]>,
}

impl<'a> ProduceRequest<'a> {
    pub const VERSIONS: RangeInclusive<i16> = 3..=13;

    /// Bytes after the end of the request are ignored.
    pub fn parse(body: &'a [u8], version: i16) -> Result<Self, Malformed> {
        if !Self::VERSIONS.contains(&version) {
            return Err(Malformed::Version(version));
        }
        let mut reader = Reader {
            rest: body,
            flexible: version >= FIRST_FLEXIBLE_VERSION,
        };
        let mut request = Self {
            transactional_id: reader.string()?,
            acks: reader.i16()?,
            timeout_ms: reader.i32()?,
            partition_count: 0,
            name_bytes: 0,
            topic_count: reader.count()?,
            topics: reader,
            by_id: version >= FIRST_VERSION_WITH_IDS,
        };
        for _ in 0..request.topic_count {
            let TopicRecords { topic, partitions } = topic(&mut reader, request.by_id)?;
            request.partition_count += partitions.len();
            if let TopicRef::Name(name) = topic {
                request.name_bytes += name.len();
            }
        }
        reader.skip_tagged_fields()?;
        if request.partition_count > MAX_PRODUCE_PARTITIONS {
            return Err(Malformed::TooMany {
                what: "partitions",
                limit: MAX_PRODUCE_PARTITIONS,
            });
        }
        Ok(request)
    }

    /// In the request's order. A topic or partition may appear more than once.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = TopicRecords<'a>> + use<'a> {
        let (mut reader, by_id) = (self.topics, self.by_id);
        (0..self.topic_count).map(move |_| topic(&mut reader, by_id).expect(CHECKED))
    }
}

impl<'a> Iterator for Partitions<'a> {
    type Item = PartitionRecords<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(partition(&mut self.reader).expect(CHECKED))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Partitions<'_> {}

#[inline]
fn topic<'a>(reader: &mut Reader<'a>, by_id: bool) -> Result<TopicRecords<'a>, Malformed> {
    let topic = if by_id {
        TopicRef::Id(TopicId(Uuid::from_bytes(reader.fixed()?)))
    } else {
        TopicRef::Name(reader.string()?.ok_or(Malformed::Length)?)
    };
    let partitions = Partitions {
        left: reader.count()?,
        reader: *reader,
    };
    for _ in 0..partitions.left {
        partition(reader)?;
    }
    reader.skip_tagged_fields()?;
    Ok(TopicRecords { topic, partitions })
}

#[inline]
fn partition<'a>(reader: &mut Reader<'a>) -> Result<PartitionRecords<'a>, Malformed> {
    let partition = PartitionRecords {
        index: reader.i32()?,
        records: reader.bytes()?,
    };
    reader.skip_tagged_fields()?;
    Ok(partition)
}
