//! SyncGroup, v0 to v5.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::joinable;
use crate::api::access::Access;
use crate::group::{Answer, sync_refused};
use crate::shard::Shard;

const FIRST_VERSION_WITH_PROTOCOL: i16 = 5;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: SyncGroupRequest,
    version: i16,
) -> SyncGroupResponse {
    let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
    if version >= FIRST_VERSION_WITH_PROTOCOL && !names_protocol {
        return sync_refused(ResponseError::InconsistentGroupProtocol);
    }
    let group = request.group_id.clone();
    let answer = async {
        let parked = shard.park(joinable(access, &group)?, |coordinator, world, waiter| {
            coordinator.sync(world, request, waiter);
        });
        parked.await
    };
    match answer.await {
        Ok(Answer::Sync(response)) => response,
        Ok(Answer::Join(_)) => unreachable!("the answer to a sync"),
        // The loaded group will not be waiting for this request, so the member has to rejoin.
        Err(ResponseError::CoordinatorLoadInProgress) => {
            sync_refused(ResponseError::RebalanceInProgress)
        }
        Err(error) => sync_refused(error),
    }
}
