//! The parts of Produce requests and replies, and whole ones for one topic. No allocation.

use std::time::Duration;

use kafka_protocol::{messages::ProduceRequest, protocol::VersionRange};

use super::{
    Address, Error, MalformedReply, Refusal, Topic,
    metadata::Leadership,
    net::{Link, Outbox, Reply},
    one_topic,
};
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

/// Begins a request's body. `timeout` is how long the leader may wait for its replicas.
pub(super) fn write_terms(
    writer: &mut Writer,
    transactional_id: Option<&str>,
    acks: Acks,
    timeout: Duration,
) {
    writer.string(transactional_id);
    writer.i16(acks as i16);
    writer.i32(timeout.as_millis().try_into().unwrap_or(i32::MAX));
}

/// Appends what follows a topic's name. `fill` appends the batch of the slot with this index.
#[inline]
pub(super) fn write_batches(
    out: &mut Outbox,
    flexible: bool,
    slots: impl ExactSizeIterator<Item = Slot>,
    mut fill: impl FnMut(usize, &mut Outbox),
) {
    let mut writer = Writer::new(&mut out.bytes, flexible);
    writer.length(Some(slots.len()));
    for (index, slot) in slots.enumerate() {
        writer.i32(slot.partition);
        writer.length(Some(slot.size));
        fill(index, out);
        writer = Writer::new(&mut out.bytes, flexible);
        writer.tagged_fields(0);
    }
    writer.tagged_fields(0);
}

/// Queues a request whose body `write` appends. Without acknowledgements, its reply is empty.
pub(super) fn send(
    link: &Link,
    version: i16,
    acks: Acks,
    write: impl FnOnce(&mut Outbox),
) -> Reply {
    match acks {
        Acks::None => link.send_unanswered::<ProduceRequest>(version, write),
        _ => link.send::<ProduceRequest>(version, Duration::ZERO, write),
    }
}

/// What all requests of one connection have in common.
#[derive(Debug)]
pub struct Format {
    version: i16,
    flexible: bool,
    address: Address,
    topic: String,
    acks: Acks,
    timeout: Duration,
    /// These two make up the body as far as the array of partitions.
    terms: Vec<u8>,
    naming: Vec<u8>,
}

impl Format {
    /// `timeout` is how long the leader may wait for its replicas.
    pub fn negotiate(
        link: &Link,
        topic: &Topic,
        acks: Acks,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let version = link.version::<ProduceRequest>(one_topic::versions_for(topic, VERSIONS))?;
        Ok(Self::new(link.address(), version, topic, acks, timeout))
    }

    pub(super) fn new(
        address: &Address,
        version: i16,
        topic: &Topic,
        acks: Acks,
        timeout: Duration,
    ) -> Self {
        let flexible = version >= FLEXIBLE_SINCE;
        let (mut terms, mut naming) = (Vec::new(), Vec::new());
        write_terms(&mut Writer::new(&mut terms, flexible), None, acks, timeout);
        one_topic::write(&mut Writer::new(&mut naming, flexible), topic, version);
        Self {
            version,
            flexible,
            address: address.clone(),
            topic: topic.name.clone(),
            acks,
            timeout,
            terms,
            naming,
        }
    }

    /// Holds for every request from now on.
    pub fn set_transactional_id(&mut self, id: &str) {
        self.terms.clear();
        let writer = &mut Writer::new(&mut self.terms, self.flexible);
        write_terms(writer, Some(id), self.acks, self.timeout);
    }

    /// `fill` appends the batch of the slot with this index.
    pub fn send(&self, link: &Link, slots: &[Slot], fill: impl FnMut(usize, &mut Outbox)) -> Reply {
        send(link, self.version, self.acks, |out| {
            self.write(slots, out, fill)
        })
    }

    pub(super) fn write(
        &self,
        slots: &[Slot],
        out: &mut Outbox,
        fill: impl FnMut(usize, &mut Outbox),
    ) {
        out.bytes.extend_from_slice(&self.terms);
        out.bytes.extend_from_slice(&self.naming);
        write_batches(out, self.flexible, slots.iter().copied(), fill);
        Writer::new(&mut out.bytes, self.flexible).tagged_fields(0);
    }

    /// Shows `visit` each partition and its batch's base offset or refusal, in the broker's order.
    pub fn read<E: From<Error>>(
        &self,
        body: &[u8],
        mut visit: impl FnMut(i32, Result<Offset, Error>) -> Result<(), E>,
    ) -> Result<(), E> {
        let blame = |cause| Error::Malformed(self.address.clone(), cause);
        let mut reader = Reader {
            rest: body,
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
