//! Produce requests to one topic, and their replies, without allocation. No I/O.

use std::time::Duration;

use kafka_protocol::{messages::ProduceRequest, protocol::VersionRange};

use super::{Error, MalformedReply, Refusal, Session, Topic, metadata::Leadership, one_topic};
use crate::{
    model::{BrokerId, LeaderEpoch, Offset, Timestamp},
    protocol::{Reader, Writer},
};

pub(super) const VERSIONS: VersionRange = VersionRange { min: 3, max: 13 };
pub(super) const FLEXIBLE_SINCE: i16 = 9;

const LEADER_TAG: u32 = 0;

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
            let Answer {
                partition, outcome, ..
            } = Answer::read(&mut reader, self.version).map_err(blame)?;
            let refused =
                |refusal: Refusal| refusal.of(format!("produce to {}-{partition}", self.topic));
            visit(partition, outcome.map_err(refused))?;
        }
        Ok(())
    }
}

/// What a reply says of one batch.
#[derive(Debug)]
pub(super) struct Answer {
    pub partition: i32,
    /// The batch's base offset.
    pub outcome: Result<Offset, Refusal>,
    /// Only from a topic that has `LogAppendTime`.
    pub append_time: Option<Timestamp>,
    /// Only from a broker that knows of another leader.
    pub leader: Option<Leadership>,
}

impl Answer {
    pub fn read(reader: &mut Reader, version: i16) -> Result<Self, MalformedReply> {
        let (partition, code, offset) = (reader.i32()?, reader.i16()?, reader.i64()?);
        let append_time = Some(Timestamp(reader.i64()?)).filter(|&it| it != Timestamp::NONE);
        if version >= 5 {
            let _log_start_offset = reader.i64()?;
        }
        let mut message = None;
        if version >= 8 {
            for _record_error in 0..reader.count()? {
                let (_index, own) = (reader.i32()?, reader.raw_string()?);
                message = message.or(own);
                reader.skip_tagged_fields()?;
            }
            message = message.or(reader.raw_string()?);
        }
        let leader = reader.tagged_field(LEADER_TAG)?.map(|mut field| {
            Ok::<_, MalformedReply>(Leadership {
                leader: Some(BrokerId(field.i32()?)).filter(|id| id.0 >= 0),
                epoch: LeaderEpoch(field.i32()?),
            })
        });
        let message = message.and_then(|text| str::from_utf8(text).ok());
        Ok(Self {
            partition,
            outcome: Refusal::check(code, message).map(|()| Offset(offset)),
            append_time,
            leader: leader.transpose()?,
        })
    }
}
