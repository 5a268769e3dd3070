//! InitProducerId, v0 to v5. Version 6, for two-phase commit, is not offered.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::fenced;
use crate::api::access::Access;
use crate::batch::Identity;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

const FIRST_VERSION_WITH_FENCED: i16 = 4;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: InitProducerIdRequest,
    version: i16,
) -> InitProducerIdResponse {
    let (producer, code) = match init(shard, access, request).await {
        Ok(producer) => (producer, 0),
        Err(error) => {
            let error = fenced(error, version >= FIRST_VERSION_WITH_FENCED);
            (Identity::NONE, error.code())
        }
    };
    InitProducerIdResponse::default()
        .with_error_code(code)
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch)
}

async fn init(
    shard: &Shard,
    access: &Access,
    request: InitProducerIdRequest,
) -> Result<Identity, ResponseError> {
    match &request.transactional_id {
        Some(id) => access.require(Operation::Write, Resource::TransactionalId(id))?,
        None => access.require_idempotence()?,
    }
    let claimed = Identity::new(request.producer_id.0, request.producer_epoch);
    if (claimed.id == Identity::NONE.id) != (claimed.epoch == Identity::NONE.epoch) {
        return Err(ResponseError::InvalidRequest);
    }
    let Some(id) = &request.transactional_id else {
        // Only a transactional producer keeps its id. The code is one on which clients retry.
        let id = shard.next_producer_id().await;
        let id = id.ok_or(ResponseError::CoordinatorLoadInProgress)?;
        return Ok(Identity { id, epoch: 0 });
    };
    let timeout_ms = request.transaction_timeout_ms;
    if !id.is_empty() && !(1..=shard.config.transactions.max_timeout_ms).contains(&timeout_ms) {
        return Err(ResponseError::InvalidTransactionTimeout);
    }
    let claimed = Some(claimed).filter(|&claimed| claimed != Identity::NONE);
    let begun = shard.transact(id, |all, now| all.init(id, timeout_ms, claimed, now));
    begun.await
}
