//! OffsetDelete, v0.

use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::named;
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    request: OffsetDeleteRequest,
    _version: i16,
) -> OffsetDeleteResponse {
    let deleted = async {
        let group = named(&request.group_id)?;
        (shard.coordinate(group, |all, world| all.delete_offsets(world, &request))).await?
    };
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse::default().with_topics(topics),
        Err(error) => OffsetDeleteResponse::default().with_error_code(error.code()),
    }
}
