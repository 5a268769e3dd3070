//! OffsetCommit, v2 to v10. The reply waits for the flush.

use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use crate::group::commit_refused;
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    mut request: OffsetCommitRequest,
    version: i16,
) -> OffsetCommitResponse {
    let group = request.group_id.clone();
    let committed = shard.coordinate_write(&group, |all, world| {
        all.commit(world, &mut request, version, None)
    });
    let result = committed.await;
    result.unwrap_or_else(|error| commit_refused(&request, version, &shard.image(), error))
}
