//! The requests that give a producer its identity and end its transactions. Each is one attempt.

use kafka_protocol::{
    ResponseError::InvalidTxnState,
    messages::{EndTxnRequest, InitProducerIdRequest, TransactionalId},
    protocol::VersionRange,
};

use super::{Error, Refusal, net::Link};
use crate::batch::{Identity, Outcome};

/// That of Java's producer.
pub const DEFAULT_TIMEOUT_MS: i32 = 60_000;

const INIT_VERSIONS: VersionRange = VersionRange { min: 0, max: 5 };

/// Those that can raise the epoch of an id that the producer has already.
const BUMP_VERSIONS: VersionRange = VersionRange { min: 3, max: 5 };

/// From this version on, EndTxn and TxnOffsetCommit speak version 2 of the protocol.
const V2_SINCE: i16 = 5;

/// Those of EndTxn or TxnOffsetCommit, from `oldest` on, that speak this version of the protocol.
pub fn versions(is_v2: bool, oldest: i16) -> VersionRange {
    let (min, max) = match is_v2 {
        true => (V2_SINCE, V2_SINCE),
        false => (oldest, V2_SINCE - 1),
    };
    VersionRange { min, max }
}

/// For a producer that is only idempotent. Any broker answers.
pub async fn new_identity(link: &Link) -> Result<Identity, Error> {
    let request = InitProducerIdRequest::default().with_transactional_id(None);
    init(link, &request, INIT_VERSIONS).await
}

/// Fences earlier producers with this `id`. `current` is the identity that this one has, if any.
pub async fn raise_epoch(
    coordinator: &Link,
    id: &TransactionalId,
    timeout_ms: i32,
    current: Option<Identity>,
) -> Result<Identity, Error> {
    let versions = current.map_or(INIT_VERSIONS, |_| BUMP_VERSIONS);
    let current = current.unwrap_or(Identity::NONE);
    let request = InitProducerIdRequest::default()
        .with_transactional_id(Some(id.clone()))
        .with_transaction_timeout_ms(timeout_ms)
        .with_producer_id(current.id.0.into())
        .with_producer_epoch(current.epoch);
    init(coordinator, &request, versions).await
}

async fn init(
    link: &Link,
    request: &InitProducerIdRequest,
    versions: VersionRange,
) -> Result<Identity, Error> {
    let reply = link.call_in(request, versions).await?;
    Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("get a producer id"))?;
    Ok(Identity::new(reply.producer_id.0, reply.producer_epoch))
}

/// Returns the identity for the next transaction. Under version 2 its sequences start at 0.
pub async fn end(
    coordinator: &Link,
    id: &TransactionalId,
    identity: Identity,
    outcome: Outcome,
    is_v2: bool,
) -> Result<Identity, Error> {
    let request = EndTxnRequest::default()
        .with_transactional_id(id.clone())
        .with_producer_id(identity.id.0.into())
        .with_producer_epoch(identity.epoch)
        .with_committed(outcome == Outcome::Commit);
    let reply = coordinator.call_in(&request, versions(is_v2, 0)).await?;
    // Under version 1, the coordinator may have got none of the requests that add to it.
    if reply.error_code == InvalidTxnState.code() && outcome == Outcome::Abort && !is_v2 {
        return Ok(identity);
    }
    Refusal::check(reply.error_code, None).map_err(|refusal| refusal.of("end the transaction"))?;
    Ok(match is_v2 {
        true => Identity::new(reply.producer_id.0, reply.producer_epoch),
        false => identity,
    })
}
