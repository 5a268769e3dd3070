//! Fetch requests to one topic, and their replies, without copies.
//!
//! Each request names all its partitions: no fetch session is opened.

use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::{messages::FetchRequest, protocol::VersionRange};

use super::{
    Aborted, Address, Error, MalformedReply, Refusal, Topic,
    net::{Link, Reply},
    one_topic,
};
use crate::{
    model::{LeaderEpoch, Offset, ProducerId},
    protocol::{Reader, Writer},
};

const VERSIONS: VersionRange = VersionRange { min: 4, max: 18 };
const FLEXIBLE_SINCE: i16 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted = 0,
    ReadCommitted = 1,
}

/// How long a broker may wait for records, and how many and which it may send.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_wait_ms: i32,
    pub min_bytes: i32,
    pub max_bytes: i32,
    pub partition_max_bytes: i32,
    pub isolation: Isolation,
}

/// What all requests of one connection have in common.
#[derive(Debug)]
pub struct Format {
    version: i16,
    flexible: bool,
    address: Address,
    topic: String,
    wait: Duration,
    partition_max_bytes: i32,
    /// The body up to the array of partitions.
    front: Vec<u8>,
}

type Fetched<'a> = (i32, Result<&'a [u8], Refusal>, Aborted);

impl Format {
    pub fn negotiate(link: &Link, topic: &Topic, limits: Limits) -> Result<Self, Error> {
        let version = link.version::<FetchRequest>(one_topic::versions_for(topic, VERSIONS))?;
        Ok(Self::new(link.address(), version, topic, limits))
    }

    pub(super) fn new(address: &Address, version: i16, topic: &Topic, limits: Limits) -> Self {
        let flexible = version >= FLEXIBLE_SINCE;
        let (not_a_replica, no_session, no_session_epoch) = (-1, 0, -1);
        let mut front = Vec::new();
        if version < 15 {
            front.put_i32(not_a_replica);
        }
        front.put_i32(limits.max_wait_ms);
        front.put_i32(limits.min_bytes);
        front.put_i32(limits.max_bytes);
        front.put_i8(limits.isolation as i8);
        if version >= 7 {
            front.put_i32(no_session);
            front.put_i32(no_session_epoch);
        }
        one_topic::write(&mut Writer::new(&mut front, flexible), topic, version);
        Self {
            version,
            flexible,
            address: address.clone(),
            topic: topic.name.clone(),
            wait: Duration::from_millis(limits.max_wait_ms as u64),
            partition_max_bytes: limits.partition_max_bytes,
            front,
        }
    }

    /// The broker fills the reply from the `positions` in their order.
    pub fn send(
        &self,
        link: &Link,
        positions: impl ExactSizeIterator<Item = (i32, Offset)>,
    ) -> Reply {
        link.send::<FetchRequest>(self.version, self.wait, |out| {
            self.write(positions, &mut out.bytes)
        })
    }

    pub(super) fn write(
        &self,
        positions: impl ExactSizeIterator<Item = (i32, Offset)>,
        out: &mut Vec<u8>,
    ) {
        let version = self.version;
        let mut writer = Writer::new(out, self.flexible);
        writer.buffer().put_slice(&self.front);
        writer.length(Some(positions.len()));
        for (partition, offset) in positions {
            let (current_epoch, last_fetched_epoch) = (LeaderEpoch::NONE, LeaderEpoch::NONE);
            let log_start = Offset::NONE;
            writer.i32(partition);
            if version >= 9 {
                writer.i32(current_epoch.0);
            }
            writer.i64(offset.0);
            if version >= 12 {
                writer.i32(last_fetched_epoch.0);
            }
            if version >= 5 {
                writer.i64(log_start.0);
            }
            writer.i32(self.partition_max_bytes);
            writer.tagged_fields(0);
        }
        writer.tagged_fields(0);
        if version >= 7 {
            let forgotten_topics = 0;
            writer.length(Some(forgotten_topics));
        }
        if version >= 11 {
            let rack = Some("");
            writer.string(rack);
        }
        writer.tagged_fields(0);
    }

    /// Shows `visit` each partition, its batches, of which the last may be cut short, and the
    /// aborted transactions among them. Fails at the first refusal.
    pub fn read<'a, E: From<Error>>(
        &self,
        body: &'a [u8],
        mut visit: impl FnMut(i32, &'a [u8], Aborted) -> Result<(), E>,
    ) -> Result<(), E> {
        let blame = |cause| Error::Malformed(self.address.clone(), cause);
        let mut reader = Reader {
            rest: body,
            flexible: self.flexible,
        };
        Refusal::check(self.read_code(&mut reader).map_err(blame)?, None)
            .map_err(|refusal| refusal.of(format!("fetch from {}", self.topic)))?;
        for _ in 0..one_topic::read(&mut reader, self.version).map_err(blame)? {
            let (partition, outcome, aborted) = self.read_partition(&mut reader).map_err(blame)?;
            let refused =
                |refusal: Refusal| refusal.of(format!("fetch from {}-{partition}", self.topic));
            visit(partition, outcome.map_err(refused)?, aborted)?;
        }
        Ok(())
    }

    fn read_code(&self, reader: &mut Reader) -> Result<i16, MalformedReply> {
        let _throttle_time = reader.i32()?;
        if self.version < 7 {
            return Ok(0);
        }
        let (code, _session) = (reader.i16()?, reader.i32()?);
        Ok(code)
    }

    fn read_partition<'a>(&self, reader: &mut Reader<'a>) -> Result<Fetched<'a>, MalformedReply> {
        let (partition, code) = (reader.i32()?, reader.i16()?);
        let (_high_watermark, _last_stable_offset) = (reader.i64()?, reader.i64()?);
        if self.version >= 5 {
            let _log_start_offset = reader.i64()?;
        }
        let mut aborted = Vec::new();
        for _ in 0..reader.length()?.unwrap_or(0) {
            let (producer, first_offset) = (reader.i64()?, reader.i64()?);
            aborted.push((Offset(first_offset), ProducerId(producer)));
            reader.skip_tagged_fields()?;
        }
        if self.version >= 11 {
            let _preferred_replica = reader.i32()?;
        }
        let records = reader.bytes()?.unwrap_or_default();
        reader.skip_tagged_fields()?;
        let outcome = Refusal::check(code, None).map(|()| records);
        Ok((partition, outcome, Aborted::new(aborted)))
    }
}
