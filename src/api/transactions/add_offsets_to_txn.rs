//! AddOffsetsToTxn, v0 to v4: the group's partition of the offsets topic joins the transaction.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::{FIRST_VERSION_WITH_FENCED, fenced};
use crate::api::Context;
use crate::api::access::Access;
use crate::api::internal_topics::{self, Internal};
use crate::batch::Identity;
use crate::group::{OFFSETS_TOPIC, place_of};
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    context: &Context,
    access: &Access,
    request: AddOffsetsToTxnRequest,
    version: i16,
) -> AddOffsetsToTxnResponse {
    let error = add(context, access, request).await.err();
    let error = error.map(|error| fenced(error, version >= FIRST_VERSION_WITH_FENCED));
    AddOffsetsToTxnResponse::default().with_error_code(error.map_or(0, |error| error.code()))
}

async fn add(
    context: &Context,
    access: &Access,
    request: AddOffsetsToTxnRequest,
) -> Result<(), ResponseError> {
    access.require(
        Operation::Write,
        Resource::TransactionalId(&request.transactional_id),
    )?;
    access.require(Operation::Read, Resource::Group(&request.group_id))?;
    // A producer sends this before it looks for the group's coordinator.
    internal_topics::ensure(&context.cluster, Internal::Offsets).await;
    let shard = &context.shard;
    shard.catch_up();
    let count = (shard.image().topic(OFFSETS_TOPIC)).map_or(0, |topic| topic.partitions.len());
    let index = place_of(&request.group_id, count).ok_or(ResponseError::CoordinatorNotAvailable)?;
    let producer = Identity::new(request.producer_id.0, request.producer_epoch);
    let member = [(OFFSETS_TOPIC.into(), index as i32)];
    let added = shard.admit((&request.transactional_id, producer), true, &member);
    added.await[0]
}
