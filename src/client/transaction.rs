//! What a producer asks of coordinators, under version 2 of the transaction protocol. No I/O.

use kafka_protocol::{
    messages::{EndTxnRequest, FindCoordinatorRequest, InitProducerIdRequest, TransactionalId},
    protocol::{Request, VersionRange},
};

use super::{Address, Error, MalformedReply, Refusal, Session};
use crate::batch::{Identity, Outcome};

/// Version 0 knows only groups, and later ones ask about several keys.
const FIND_VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };
pub(super) const INIT_VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };

/// Earlier versions speak the older protocol.
const END_VERSIONS: VersionRange = VersionRange { min: 5, max: 5 };

const TRANSACTION_KEY: i8 = 1;

/// The default of Java's producer.
const TIMEOUT_MS: i32 = 60_000;

/// Fails unless the broker has this protocol.
pub fn check_served(session: &Session) -> Result<(), Error> {
    session.version::<EndTxnRequest>(END_VERSIONS).map(drop)
}

pub fn write_find(
    session: &mut Session,
    id: &TransactionalId,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let request = FindCoordinatorRequest::default()
        .with_key_type(TRANSACTION_KEY)
        .with_key(id.0.clone());
    write(session, &request, FIND_VERSIONS, out)
}

/// The coordinator's address.
pub fn read_find(session: &mut Session, frame: &[u8]) -> Result<Address, Error> {
    let reply = read::<FindCoordinatorRequest>(session, FIND_VERSIONS, frame)?;
    Refusal::check(reply.error_code, reply.error_message.as_deref())
        .map_err(|refusal| refusal.of("find a transaction's coordinator"))?;
    Address::of(&reply.host, reply.port).ok_or_else(|| session.blame(MalformedReply::Mismatched))
}

/// Without an `id` the producer is only idempotent, and any broker answers.
pub fn write_init(
    session: &mut Session,
    id: Option<&TransactionalId>,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let request = InitProducerIdRequest::default()
        .with_transactional_id(id.cloned())
        .with_transaction_timeout_ms(TIMEOUT_MS);
    write(session, &request, INIT_VERSIONS, out)
}

pub fn read_init(session: &mut Session, frame: &[u8]) -> Result<Identity, Error> {
    let reply = read::<InitProducerIdRequest>(session, INIT_VERSIONS, frame)?;
    Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("get a producer id"))?;
    Ok(Identity::new(reply.producer_id.0, reply.producer_epoch))
}

pub fn write_end(
    session: &mut Session,
    id: &TransactionalId,
    producer: Identity,
    outcome: Outcome,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let request = EndTxnRequest::default()
        .with_transactional_id(id.clone())
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch)
        .with_committed(outcome == Outcome::Commit);
    write(session, &request, END_VERSIONS, out)
}

/// The identity for the next transaction, whose sequences start again at 0.
pub fn read_end(session: &mut Session, frame: &[u8]) -> Result<Identity, Error> {
    let reply = read::<EndTxnRequest>(session, END_VERSIONS, frame)?;
    Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("end a transaction"))?;
    Ok(Identity::new(reply.producer_id.0, reply.producer_epoch))
}

fn write<R: Request>(
    session: &mut Session,
    request: &R,
    versions: VersionRange,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    session.write(request, session.version::<R>(versions)?, out)
}

fn read<R: Request>(
    session: &mut Session,
    versions: VersionRange,
    frame: &[u8],
) -> Result<R::Response, Error> {
    session.read::<R>(session.version::<R>(versions)?, frame)
}
