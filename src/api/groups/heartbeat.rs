//! Heartbeat, v0 to v4.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::{code, joinable};
use crate::api::access::Access;
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: HeartbeatRequest,
    _version: i16,
) -> HeartbeatResponse {
    let result = async {
        let group = joinable(access, &request.group_id)?;
        (shard.coordinate(group, |all, world| all.heartbeat(world, &request))).await?
    };
    match result.await {
        // Clients do not expect this code here, and sessions start anew after the load.
        Err(ResponseError::CoordinatorLoadInProgress) => HeartbeatResponse::default(),
        result => HeartbeatResponse::default().with_error_code(code(result)),
    }
}
