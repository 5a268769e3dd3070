//! ConsumerGroupHeartbeat, v0 and v1.

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::group::{Client, check_heartbeat};
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
    client: Client,
) -> ConsumerGroupHeartbeatResponse {
    let result = async {
        check_heartbeat(&request, version, &shard.config)?;
        let group = request.group_id.clone();
        let coordinated = shard.coordinate(&group, |coordinator, world| {
            coordinator.consumer_heartbeat(world, request, client)
        });
        coordinated.await?
    };
    result.await.unwrap_or_else(|refusal| {
        ConsumerGroupHeartbeatResponse::default()
            .with_error_code(refusal.error.code())
            .with_error_message(refusal.message)
    })
}
