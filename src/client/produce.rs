//! Produce requests to one topic, and their replies, without allocation. No I/O.

use std::time::Duration;

use bytes::BufMut;
use kafka_protocol::{messages::ProduceRequest, protocol::VersionRange};

use super::{
    Error, MalformedReply, Refusal, Session, Topic,
    fields::{Reader, Writer, versions_for},
};
use crate::model::Offset;

const VERSIONS: VersionRange = VersionRange { min: 3, max: 13 };
const FLEXIBLE_SINCE: i16 = 9;

/// Who must have a record before the leader answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// The leader never answers.
    None = 0,
    Leader = 1,
    All = -1,
}

/// One batch of a request.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub partition: i32,
    pub size: usize,
}

/// What all requests of one connection have in common.
#[derive(Debug)]
pub struct Format {
    version: i16,
    writer: Writer,
    topic: String,
    /// The body up to the array of partitions.
    front: Vec<u8>,
}

impl Format {
    /// `timeout` is how long the leader may wait for its replicas.
    pub fn negotiate(
        session: &Session,
        topic: &Topic,
        acks: Acks,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let version = session.version::<ProduceRequest>(versions_for(topic, VERSIONS))?;
        let writer = Writer {
            flexible: version >= FLEXIBLE_SINCE,
        };
        let mut front = Vec::new();
        let transactional_id = None;
        writer.string(transactional_id, &mut front);
        front.put_i16(acks as i16);
        front.put_i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
        writer.one_topic(topic, version, &mut front);
        Ok(Self {
            version,
            writer,
            topic: topic.name.clone(),
            front,
        })
    }

    /// Appends a request. `fill` is called with each slot's index where its batch belongs, and
    /// may note the place instead of copying the batch there.
    pub fn write<Out: AsMut<Vec<u8>>>(
        &self,
        session: &mut Session,
        slots: &[Slot],
        out: &mut Out,
        mut fill: impl FnMut(usize, &mut Out),
    ) {
        let writer = self.writer;
        let tags = writer.size_of_no_tags();
        let sizes = slots
            .iter()
            .map(|slot| 4 + writer.size_of_len(slot.size) + slot.size + tags);
        let body_len =
            self.front.len() + writer.size_of_len(slots.len()) + sizes.sum::<usize>() + 2 * tags;

        session.write_header::<ProduceRequest>(self.version, body_len, out.as_mut());
        out.as_mut().put_slice(&self.front);
        writer.len(slots.len(), out.as_mut());
        for (index, slot) in slots.iter().enumerate() {
            out.as_mut().put_i32(slot.partition);
            writer.len(slot.size, out.as_mut());
            fill(index, out);
            writer.no_tags(out.as_mut());
        }
        // One ends the topic, and one the request.
        writer.no_tags(out.as_mut());
        writer.no_tags(out.as_mut());
    }

    /// Shows `visit` each partition and its batch's base offset, in the broker's order, and
    /// fails at the first partition that was refused.
    pub fn read<E: From<Error>>(
        &self,
        session: &mut Session,
        frame: &[u8],
        mut visit: impl FnMut(i32, Offset) -> Result<(), E>,
    ) -> Result<(), E> {
        let body = session.read_header::<ProduceRequest>(self.version, frame);
        let blame = |cause| session.blame(cause);
        let mut reader = Reader::new(body.map_err(blame)?, self.writer.flexible);
        for _ in 0..reader.one_topic(self.version).map_err(blame)? {
            let (partition, outcome) = self.read_partition(&mut reader).map_err(blame)?;
            let refused =
                |refusal: Refusal| refusal.of(format!("produce to {}-{partition}", self.topic));
            visit(partition, outcome.map_err(refused)?)?;
        }
        Ok(())
    }

    fn read_partition(
        &self,
        reader: &mut Reader,
    ) -> Result<(i32, Result<Offset, Refusal>), MalformedReply> {
        let (partition, code, offset) = (reader.i32()?, reader.i16()?, reader.i64()?);
        let _log_append_time = reader.i64()?;
        if self.version >= 5 {
            let _log_start_offset = reader.i64()?;
        }
        let mut message = None;
        if self.version >= 8 {
            for _record_error in 0..reader.len()? {
                let (_index, _message) = (reader.i32()?, reader.string()?);
                reader.skip_tags()?;
            }
            message = str::from_utf8(reader.string()?).ok();
        }
        reader.skip_tags()?;
        Ok((
            partition,
            Refusal::check(code, message).map(|()| Offset(offset)),
        ))
    }
}
