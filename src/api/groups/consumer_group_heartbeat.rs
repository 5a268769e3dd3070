//! ConsumerGroupHeartbeat, v0 and v1.

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::api::access::Access;
use crate::group::{Client, check_heartbeat};
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
    mut client: Client,
) -> ConsumerGroupHeartbeatResponse {
    client.principal = access.principal();
    let result = async {
        access.require(Operation::Read, Resource::Group(&request.group_id))?;
        for topic in request.subscribed_topic_names.iter().flatten() {
            access.require(Operation::Describe, Resource::Topic(topic))?;
        }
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
