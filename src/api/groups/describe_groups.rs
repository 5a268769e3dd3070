//! DescribeGroups, v0 to v6, for classic groups.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::ReplySize;
use crate::api::Context;
use crate::api::access::Access;
use crate::group::Refusal;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

/// Before it, a missing group is only called dead.
const FIRST_VERSION_WITH_NOT_FOUND: i16 = 6;

pub async fn handle(
    Context { shard, .. }: &Context,
    access: &Access,
    request: DescribeGroupsRequest,
    version: i16,
) -> DescribeGroupsResponse {
    let (mut groups, mut size) = (Vec::new(), ReplySize::new(shard));
    for id in request.groups {
        let described = async {
            access.require(Operation::Describe, Resource::Group(&id))?;
            size.check().map_err(ResponseError::from)?;
            let group = shard.coordinate(&id, |all, _| {
                let group = size.admit(all.describe_classic(&id)?);
                group.map_err(|full| Refusal::from(ResponseError::from(full)))
            });
            group.await?
        };
        let mut group = described.await.unwrap_or_else(|r| refused(r, version));
        if request.include_authorized_operations && group.error_code == 0 {
            group.authorized_operations = access.operations(Resource::Group(&id));
        }
        groups.push(group.with_group_id(id));
        yield_if_due().await;
    }
    DescribeGroupsResponse::default().with_groups(groups)
}

fn refused(Refusal { error, message }: Refusal, version: i16) -> DescribedGroup {
    let dead = DescribedGroup::default().with_group_state("Dead".into());
    match error {
        ResponseError::GroupIdNotFound if version < FIRST_VERSION_WITH_NOT_FOUND => dead,
        ResponseError::GroupIdNotFound => {
            (dead.with_error_code(error.code())).with_error_message(message)
        }
        _ => DescribedGroup::default().with_error_code(error.code()),
    }
}
