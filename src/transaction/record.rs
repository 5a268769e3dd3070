//! The records of `__transaction_state`, in Kafka's format. The key is the transactional id.

use std::rc::Rc;

use super::state::{NO_EPOCH, Phase, Protocol, State};
use crate::batch::Identity;
use crate::model::{ProducerId, Timestamp};
use crate::protocol::{Malformed, Reader, Writer};

const KEY_TYPE: i16 = 0;

/// The first flexible one.
const VALUE_VERSION: i16 = 1;

mod tag {
    pub const PREVIOUS_ID: u32 = 0;
    pub const NEXT_ID: u32 = 1;
    pub const PROTOCOL: u32 = 2;
    /// Bobbin's own, which Kafka's readers pass over. With it a retry survives a failover.
    pub const LAST_EPOCH: u32 = 10_000;
}

pub(super) fn encode(id: &str, state: Option<&State>, key: &mut Vec<u8>, value: &mut Vec<u8>) {
    let mut key = Writer::new(key, false);
    key.i16(KEY_TYPE);
    key.string(Some(id));
    let Some(state) = state else { return };

    let mut out = Writer::new(value, true);
    out.i16(VALUE_VERSION);
    out.i64(state.producer.id.0);
    out.i16(state.producer.epoch);
    out.i32(state.timeout_ms);
    out.buffer().push(state.phase.number() as u8);
    let topics: Vec<_> = state.topics().collect();
    out.length((state.phase != Phase::Empty).then_some(topics.len()));
    for (topic, indexes) in topics {
        out.string(Some(topic));
        out.length(Some(indexes.len()));
        indexes.into_iter().for_each(|index| out.i32(index));
        out.tagged_fields(0);
    }
    out.i64(state.updated.0);
    out.i64(state.started.0);

    let id = |id: ProducerId| (id != ProducerId::NONE).then_some(id.0);
    let longs = [
        (tag::PREVIOUS_ID, id(state.previous_id)),
        (tag::NEXT_ID, id(state.next_id)),
    ];
    let shorts = [
        (tag::PROTOCOL, (state.protocol == Protocol::V2).then_some(2)),
        (
            tag::LAST_EPOCH,
            Some(state.last_epoch).filter(|&epoch| epoch != NO_EPOCH),
        ),
    ];
    let longs = longs.iter().filter_map(|&(tag, n)| Some((tag, n?)));
    let shorts = shorts.iter().filter_map(|&(tag, n)| Some((tag, n?)));
    out.tagged_fields(longs.clone().count() + shorts.clone().count());
    longs.for_each(|(tag, n)| out.tagged_field(tag as usize, |out| out.i64(n)));
    shorts.for_each(|(tag, n)| out.tagged_field(tag as usize, |out| out.i16(n)));
}

/// `None` for a type of record that holds nothing of use here.
pub(super) fn decode_key(rest: &[u8]) -> Result<Option<&str>, Malformed> {
    let flexible = false;
    let mut key = Reader { rest, flexible };
    match key.i16()? {
        KEY_TYPE => key.string(),
        _ => Ok(None),
    }
}

pub(super) fn decode_value(rest: &[u8]) -> Result<State, Malformed> {
    let flexible = false;
    let mut input = Reader { rest, flexible };
    let version = input.i16()?;
    if !(0..=VALUE_VERSION).contains(&version) {
        return Err(Malformed::Version(version));
    }
    input.flexible = version == VALUE_VERSION;
    let producer = Identity::new(input.i64()?, input.i16()?);
    let timeout_ms = input.i32()?;
    let [number] = input.fixed()?;
    let unknown = || Malformed::Body(format!("no transaction has the state {number}").into());
    let (phase, _) = *Phase::ALL.get(usize::from(number)).ok_or_else(unknown)?;
    let mut partitions = Vec::new();
    for _ in 0..input.length()?.unwrap_or(0) {
        let topic = Rc::<str>::from(input.string()?.ok_or(Malformed::Length)?);
        for _ in 0..input.count()? {
            partitions.push((topic.clone(), input.i32()?));
        }
        input.skip_tagged_fields()?;
    }
    partitions.sort_unstable();
    let (updated, started) = (Timestamp(input.i64()?), Timestamp(input.i64()?));

    let field = |tag| { input }.tagged_field(tag);
    let long = |tag| field(tag)?.map_or(Ok(-1), |mut field| field.i64());
    let short = |tag| field(tag)?.map_or(Ok(-1), |mut field| field.i16());
    Ok(State {
        producer,
        last_epoch: short(tag::LAST_EPOCH)?,
        previous_id: ProducerId(long(tag::PREVIOUS_ID)?),
        next_id: ProducerId(long(tag::NEXT_ID)?),
        timeout_ms,
        phase,
        partitions,
        updated,
        started,
        protocol: Protocol::at(short(tag::PROTOCOL)?, 2),
    })
}
