//! EndTxn, v0 to v5. The reply waits for the decision's flush, and not for the markers.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{FIRST_VERSION_WITH_FENCED, fenced};
use crate::api::access::Access;
use crate::batch::{Identity, Outcome};
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;
use crate::transaction::Protocol;

const FIRST_VERSION_WITH_EPOCHS: i16 = 5;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: EndTxnRequest,
    version: i16,
) -> EndTxnResponse {
    let (id, outcome) = (
        &request.transactional_id,
        Outcome::commit_if(request.committed),
    );
    let producer = Identity::new(request.producer_id.0, request.producer_epoch);
    let protocol = Protocol::at(version, FIRST_VERSION_WITH_EPOCHS);
    let ended = async {
        access.require(Operation::Write, Resource::TransactionalId(id))?;
        let ended = shard.transact(id, |all, now| all.end(id, producer, outcome, protocol, now));
        ended.await
    };
    match ended.await {
        Ok(_) if protocol == Protocol::V1 => EndTxnResponse::default(),
        Ok(next) => EndTxnResponse::default()
            .with_producer_id(next.id.0.into())
            .with_producer_epoch(next.epoch),
        Err(error) => EndTxnResponse::default()
            .with_error_code(fenced(error, version >= FIRST_VERSION_WITH_FENCED).code()),
    }
}
