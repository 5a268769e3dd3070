//! Produce requests to one topic, and their replies, without allocation. No I/O.

use std::time::Duration;

use kafka_protocol::{messages::ProduceRequest, protocol::VersionRange};

use super::{Error, MalformedReply, Refusal, Session, Topic, one_topic};
use crate::{
    model::Offset,
    protocol::{Reader, Writer},
};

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
    flexible: bool,
    topic: String,
    /// The body up to the array of partitions.
    front: Vec<u8>,
    /// The transactional id takes this much of its start.
    id_bytes: usize,
}

impl Format {
    /// `timeout` is how long the leader may wait for its replicas.
    pub fn negotiate(
        session: &Session,
        topic: &Topic,
        acks: Acks,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let version =
            session.version::<ProduceRequest>(one_topic::versions_for(topic, VERSIONS))?;
        let flexible = version >= FLEXIBLE_SINCE;
        let mut front = Vec::new();
        let transactional_id = None;
        let mut writer = Writer::new(&mut front, flexible);
        writer.string(transactional_id);
        let id_bytes = writer.buffer().len();
        writer.i16(acks as i16);
        writer.i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
        one_topic::write(&mut writer, topic, version);
        Ok(Self {
            version,
            flexible,
            topic: topic.name.clone(),
            front,
            id_bytes,
        })
    }

    /// Holds for every request from now on.
    pub fn set_transactional_id(&mut self, id: &str) {
        let rest = self.front.split_off(self.id_bytes);
        self.front.clear();
        Writer::new(&mut self.front, self.flexible).string(Some(id));
        self.id_bytes = self.front.len();
        self.front.extend(rest);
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
        let flexible = self.flexible;
        let tags = usize::from(flexible);
        let sizes = slots
            .iter()
            .map(|slot| 4 + Writer::size_of_length(slot.size, flexible) + slot.size + tags);
        let body_len = self.front.len()
            + Writer::size_of_length(slots.len(), flexible)
            + sizes.sum::<usize>()
            + 2 * tags;

        session.write_header::<ProduceRequest>(self.version, body_len, out.as_mut());
        let mut writer = Writer::new(out.as_mut(), flexible);
        writer.buffer().extend_from_slice(&self.front);
        writer.length(Some(slots.len()));
        for (index, slot) in slots.iter().enumerate() {
            writer.i32(slot.partition);
            writer.length(Some(slot.size));
            fill(index, out);
            writer = Writer::new(out.as_mut(), flexible);
            writer.tagged_fields(0);
        }
        // One ends the topic, and one the request.
        writer.tagged_fields(0);
        writer.tagged_fields(0);
    }

    /// Shows `visit` each partition and its batch's base offset or refusal, in the broker's order.
    pub fn read<E: From<Error>>(
        &self,
        session: &mut Session,
        frame: &[u8],
        mut visit: impl FnMut(i32, Result<Offset, Error>) -> Result<(), E>,
    ) -> Result<(), E> {
        let body = session.read_header::<ProduceRequest>(self.version, frame);
        let blame = |cause| session.blame(cause);
        let mut reader = Reader {
            rest: body.map_err(blame)?,
            flexible: self.flexible,
        };
        for _ in 0..one_topic::read(&mut reader, self.version).map_err(blame)? {
            let (partition, outcome) = self.read_partition(&mut reader).map_err(blame)?;
            let refused =
                |refusal: Refusal| refusal.of(format!("produce to {}-{partition}", self.topic));
            visit(partition, outcome.map_err(refused))?;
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
            for _record_error in 0..reader.count()? {
                let (_index, _message) = (reader.i32()?, reader.raw_string()?);
                reader.skip_tagged_fields()?;
            }
            message = reader
                .raw_string()?
                .and_then(|text| str::from_utf8(text).ok());
        }
        reader.skip_tagged_fields()?;
        Ok((
            partition,
            Refusal::check(code, message).map(|()| Offset(offset)),
        ))
    }
}
