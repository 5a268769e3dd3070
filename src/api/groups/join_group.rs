//! JoinGroup, v0 to v9.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::joinable;
use crate::api::access::Access;
use crate::group::{Answer, Client, join_refused};
use crate::shard::Shard;

const FIRST_VERSION_WITH_NULL_PROTOCOL: i16 = 7;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: JoinGroupRequest,
    version: i16,
    client: Client,
) -> JoinGroupResponse {
    let (group, member) = (request.group_id.clone(), request.member_id.clone());
    let answer = async {
        let parked = shard.park(joinable(access, &group)?, |coordinator, world, waiter| {
            coordinator.join(world, request, version, client, waiter);
        });
        parked.await
    };
    let mut response = match answer.await {
        Ok(Answer::Join(response)) => response,
        Ok(Answer::Sync(_)) => unreachable!("the answer to a join"),
        Err(error @ ResponseError::GroupAuthorizationFailed) => join_refused(error, "".into()),
        Err(error) => join_refused(error, member),
    };
    if version < FIRST_VERSION_WITH_NULL_PROTOCOL {
        response.protocol_name.get_or_insert_default();
    }
    response
}
