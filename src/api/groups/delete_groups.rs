//! DeleteGroups, v0 to v3.

use indexmap::IndexSet;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::code;
use crate::api::Context;
use crate::api::access::Access;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    Context { shard, .. }: &Context,
    access: &Access,
    request: DeleteGroupsRequest,
    _version: i16,
) -> DeleteGroupsResponse {
    let mut results = Vec::new();
    for id in IndexSet::<_>::from_iter(request.groups_names) {
        let deleted = async {
            access.require(Operation::Delete, Resource::Group(&id))?;
            shard.delete_group(&id).await
        };
        let result = DeletableGroupResult::default().with_error_code(code(deleted.await));
        results.push(result.with_group_id(id));
        yield_if_due().await;
    }
    DeleteGroupsResponse::default().with_results(results)
}
