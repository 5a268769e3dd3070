//! Produce requests to several topics, and their replies. No I/O.

use std::rc::Rc;

use kafka_protocol::protocol::VersionRange;

use super::{Context, lanes::Lanes};
use crate::{
    client::{
        Address, MalformedReply,
        net::Outbox,
        one_topic::{TOPIC_IDS_SINCE, write_name},
        produce::{self, Answer, FLEXIBLE_SINCE},
        producer::mailbox::Place,
    },
    model::BrokerId,
    protocol::{Reader, Writer},
};

/// From this version on, a transaction's batches add their partitions to it.
const TRANSACTIONS_V2_SINCE: i16 = 12;

const ENDPOINTS_TAG: u32 = 0;

/// One batch of a request. The slots of a request are sorted.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub place: Place,
    pub ticket: u64,
}

pub(super) struct Answers {
    /// In the order of the slots.
    pub batches: Vec<Answer>,
    pub throttle_ms: i32,
    /// Of the leaders that the answers name.
    pub endpoints: Vec<(BrokerId, Address)>,
}

pub(super) fn versions(has_topic_ids: bool, context: &Context) -> VersionRange {
    let mut versions = produce::VERSIONS;
    if !has_topic_ids {
        versions.max = TOPIC_IDS_SINCE - 1;
    }
    match (
        &context.shared.settings.transactional_id,
        context.term.is_v2,
    ) {
        (Some(_), true) => versions.min = TRANSACTIONS_V2_SINCE,
        (Some(_), false) => versions.max = TRANSACTIONS_V2_SINCE - 1,
        (None, _) => {}
    }
    versions
}

pub(super) fn write(
    outbox: &mut Outbox,
    version: i16,
    batches: &[(Slot, Rc<Vec<u8>>)],
    lanes: &Lanes,
    context: &Context,
) {
    let (settings, flexible) = (&context.shared.settings, version >= FLEXIBLE_SINCE);
    let timeout = context.cluster.settings().request_timeout;
    let topics = batches.chunk_by(|(a, _), (b, _)| a.place.0 == b.place.0);
    let mut writer = Writer::new(&mut outbox.bytes, flexible);
    let id = settings.transactional_id.as_deref();
    produce::write_terms(&mut writer, id, settings.acks, timeout);
    writer.length(Some(topics.clone().count()));
    for run in topics {
        let known = &lanes.topics[&run[0].0.place.0];
        write_name(&mut writer, &known.topic.name, known.id, version);
        let slots = run.iter().map(|(slot, bytes)| produce::Slot {
            partition: slot.place.1 as i32,
            size: bytes.len(),
        });
        produce::write_batches(outbox, flexible, slots, |index, outbox| {
            outbox.splice(&run[index].1, 0);
        });
        writer = Writer::new(&mut outbox.bytes, flexible);
    }
    writer.tagged_fields(0);
}

/// How a request named a topic.
#[derive(Clone, Copy)]
pub(super) enum Name<'a> {
    Text(&'a [u8]),
    Id([u8; 16]),
}

/// Fails unless the reply answers each slot once. `find` gives the number of a topic.
pub(super) fn read(
    body: &[u8],
    version: i16,
    slots: &[Slot],
    find: impl Fn(Name) -> Option<usize>,
) -> Result<Answers, MalformedReply> {
    let mut reader = Reader {
        rest: body,
        flexible: version >= FLEXIBLE_SINCE,
    };
    let mut batches: Vec<_> = slots.iter().map(|_| None).collect();
    for _ in 0..reader.count()? {
        let name = match version {
            TOPIC_IDS_SINCE.. => Name::Id(reader.fixed()?),
            _ => Name::Text(reader.raw_string()?.unwrap_or_default()),
        };
        let number = find(name).ok_or(MalformedReply::Mismatched)?;
        for _ in 0..reader.count()? {
            let answer = Answer::read(&mut reader, version)?;
            let place = (number, answer.partition as usize);
            let at = slots.binary_search_by_key(&place, |slot| slot.place);
            if !at.is_ok_and(|at| batches[at].replace(answer).is_none()) {
                return Err(MalformedReply::Mismatched);
            }
        }
        reader.skip_tagged_fields()?;
    }
    let batches = batches.into_iter().collect::<Option<_>>();
    let mut answers = Answers {
        batches: batches.ok_or(MalformedReply::Mismatched)?,
        throttle_ms: reader.i32()?,
        endpoints: Vec::new(),
    };
    if let Some(mut field) = reader.tagged_field(ENDPOINTS_TAG)? {
        for _ in 0..field.count()? {
            let (id, host, port) = (field.i32()?, field.string()?, field.i32()?);
            let _rack = field.raw_string()?;
            field.skip_tagged_fields()?;
            let address = host.and_then(|host| Address::of(host, port));
            (answers.endpoints).extend(address.map(|address| (BrokerId(id), address)));
        }
    }
    Ok(answers)
}
