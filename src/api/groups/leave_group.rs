//! LeaveGroup, v0 to v5.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::{code, joinable};
use crate::api::access::Access;
use crate::shard::Shard;

const FIRST_BATCHED_VERSION: i16 = 3;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: LeaveGroupRequest,
    version: i16,
) -> LeaveGroupResponse {
    let leavers = match version {
        ..FIRST_BATCHED_VERSION => {
            vec![MemberIdentity::default().with_member_id(request.member_id)]
        }
        _ => request.members,
    };
    let group = &request.group_id;
    let results = async {
        (shard.coordinate(joinable(access, group)?, |all, world| {
            all.leave(world, group, &leavers)
        }))
        .await
    };
    let response = LeaveGroupResponse::default();
    match results.await {
        Err(error) => response.with_error_code(error.code()),
        Ok(results) if version < FIRST_BATCHED_VERSION => {
            response.with_error_code(code(results[0]))
        }
        Ok(results) => {
            let members = leavers.into_iter().zip(results).map(|(who, result)| {
                MemberResponse::default()
                    .with_member_id(who.member_id)
                    .with_group_instance_id(who.group_instance_id)
                    .with_error_code(code(result))
            });
            response.with_members(members.collect())
        }
    }
}
