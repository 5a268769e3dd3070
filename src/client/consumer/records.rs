//! What a poll returns: records that lie in the buffers in which they arrived.

use std::{fmt, slice};

use bytes::Bytes;

use super::{ConsumeError, Deserializer};
use crate::{
    batch::{Header, Headers, Located},
    client::{Error, OffsetAndMetadata, TopicPartition},
    model::{LeaderEpoch, Offset, Timestamp},
};

/// The records of one poll, in order within each partition.
///
/// It can be kept, or sent to another thread, and holds on to the fetched buffers for that long.
#[derive(Default)]
pub struct Records {
    runs: Vec<Run>,
    pub(super) located: Vec<Located>,
}

/// Neighbouring records that have all of this in common.
struct Run {
    partition: TopicPartition,
    buffer: Bytes,
    leader_epoch: LeaderEpoch,
    is_log_append_time: bool,
    count: usize,
}

/// One record, borrowed from its [`Records`]. A key or value that is null is `None`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a, K = &'a [u8], V = &'a [u8]> {
    pub partition: &'a TopicPartition,
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub timestamp: Timestamp,
    /// The broker gave the timestamp, and not the producer.
    pub is_log_append_time: bool,
    pub key: Option<K>,
    pub value: Option<V>,
    pub headers: Headers<'a>,
}

impl Records {
    /// The number of records.
    pub fn len(&self) -> usize {
        self.located.len()
    }

    /// Whether the poll has ended without a record.
    pub fn is_empty(&self) -> bool {
        self.located.is_empty()
    }

    /// The records, each partition's in order.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        Iter {
            runs: &self.runs,
            passed: 0,
            located: self.located.iter(),
        }
    }

    /// Removes the records that `keep` does not want. They still count as read.
    pub fn retain(&mut self, mut keep: impl FnMut(Record<'_>) -> bool) {
        let mut unseen = &self.located[..];
        let mut kept = Vec::with_capacity(unseen.len());
        let mut counts = Vec::with_capacity(self.runs.len());
        for run in &self.runs {
            let (own, before) = (&unseen[..run.count], kept.len());
            kept.extend(own.iter().filter(|located| keep(run.record(located))));
            counts.push(kept.len() - before);
            unseen = &unseen[run.count..];
        }
        self.located = kept;
        (self.runs.iter_mut().zip(counts)).for_each(|(run, count)| run.count = count);
        self.runs.retain(|run| run.count > 0);
    }

    /// Says where the last `count` of `located` are from.
    pub(super) fn attribute(
        &mut self,
        count: usize,
        partition: &TopicPartition,
        buffer: &Bytes,
        header: &Header,
    ) {
        let (leader_epoch, is_log_append_time) =
            (header.leader_epoch(), header.is_log_append_time());
        match self.runs.last_mut() {
            Some(run)
                if std::ptr::eq(&run.buffer[..], &buffer[..])
                    && (run.leader_epoch, run.is_log_append_time)
                        == (leader_epoch, is_log_append_time) =>
            {
                run.count += count;
            }
            _ => self.runs.push(Run {
                partition: partition.clone(),
                buffer: buffer.clone(),
                leader_epoch,
                is_log_append_time,
                count,
            }),
        }
    }
}

impl Run {
    #[inline]
    fn record(&self, located: &Located) -> Record<'_> {
        Record {
            partition: &self.partition,
            offset: located.offset,
            leader_epoch: self.leader_epoch,
            timestamp: located.timestamp,
            is_log_append_time: self.is_log_append_time,
            key: located.key(&self.buffer),
            value: located.value(&self.buffer),
            headers: located.headers(&self.buffer),
        }
    }
}

impl<K, V> Record<'_, K, V> {
    /// What to commit once this record has been dealt with.
    pub fn next_position(&self) -> (TopicPartition, OffsetAndMetadata) {
        let position = OffsetAndMetadata {
            leader_epoch: self.leader_epoch,
            ..Offset(self.offset.0.saturating_add(1)).into()
        };
        (self.partition.clone(), position)
    }
}

impl<'a> Record<'a> {
    /// The same record with a typed key and value, which may borrow from the fetched buffer too.
    /// A null is not shown to its deserializer.
    pub fn deserialize<K: Deserializer, V: Deserializer>(
        &self,
        keys: &K,
        values: &V,
    ) -> Result<Record<'a, K::Output<'a>, V::Output<'a>>, Error> {
        Ok(Record {
            partition: self.partition,
            offset: self.offset,
            leader_epoch: self.leader_epoch,
            timestamp: self.timestamp,
            is_log_append_time: self.is_log_append_time,
            key: self.field("key", self.key, keys)?,
            value: self.field("value", self.value, values)?,
            headers: self.headers,
        })
    }

    fn field<D: Deserializer>(
        &self,
        field: &'static str,
        bytes: Option<&'a [u8]>,
        deserializer: &D,
    ) -> Result<Option<D::Output<'a>>, ConsumeError> {
        let read = |bytes| deserializer.deserialize(&self.partition.topic, self.headers, bytes);
        let blame = |cause: crate::client::BoxError| ConsumeError::Deserialize {
            field,
            partition: self.partition.clone(),
            offset: self.offset,
            cause: cause.into(),
        };
        bytes.map(read).transpose().map_err(blame)
    }
}

/// Goes through [`Records`].
#[derive(Clone)]
pub struct Iter<'a> {
    runs: &'a [Run],
    /// How many records of the first run.
    passed: usize,
    located: slice::Iter<'a, Located>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let (located, (run, later)) = (self.located.next()?, self.runs.split_first()?);
        self.passed += 1;
        if self.passed == run.count {
            (self.runs, self.passed) = (later, 0);
        }
        Some(run.record(located))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.located.size_hint()
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl<'a> IntoIterator for &'a Records {
    type Item = Record<'a>;
    type IntoIter = Iter<'a>;

    #[inline]
    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}
