//! ListGroups, v0 to v5. Each core lists its own groups, as each of Kafka's brokers does.

use foldhash::HashSet;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::Context;
use crate::api::access::Access;
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    Context { shard, .. }: &Context,
    access: &Access,
    request: ListGroupsRequest,
    _version: i16,
) -> ListGroupsResponse {
    let (states, types) = (
        filter(&request.states_filter),
        filter(&request.types_filter),
    );
    let sees_all = access.allows(Operation::Describe, Resource::Cluster);
    let is_wanted = |group: &ListedGroup| {
        states(&group.group_state)
            && types(&group.group_type)
            && (sees_all || access.allows(Operation::Describe, Resource::Group(&group.group_id)))
    };
    let mut groups = Vec::new();
    let listed = shard.coordinate_all(|all| groups.extend(all.list().filter(is_wanted)));
    match listed.await {
        Ok(()) => ListGroupsResponse::default().with_groups(groups),
        Err(error) => ListGroupsResponse::default().with_error_code(error.code()),
    }
}

/// An empty filter lets everything pass.
fn filter(words: &[StrBytes]) -> impl Fn(&str) -> bool {
    let words: HashSet<_> = words.iter().map(|w| w.trim().to_lowercase()).collect();
    move |word| words.is_empty() || words.contains(&word.to_lowercase())
}
