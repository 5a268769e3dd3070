//! ConsumerGroupDescribe, v0 and v1.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::{ReplySize, named};
use crate::api::Context;
use crate::api::access::{Access, Denied};
use crate::group::Refusal;
use crate::model::HashSet;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    Context { shard, .. }: &Context,
    access: &Access,
    request: ConsumerGroupDescribeRequest,
    _version: i16,
) -> ConsumerGroupDescribeResponse {
    let (mut groups, mut size) = (Vec::new(), ReplySize::new(shard));
    for id in request.group_ids {
        let described = async {
            access.require(Operation::Describe, Resource::Group(&id))?;
            size.check().map_err(ResponseError::from)?;
            let group = shard.coordinate(named(&id)?, |all, world| {
                let group = size.admit(all.describe_consumer(world, &id)?);
                group.map_err(|full| Refusal::from(ResponseError::from(full)))
            });
            let mut group = group.await??;
            check_topics(access, &group)?;
            if request.include_authorized_operations {
                group.authorized_operations = access.operations(Resource::Group(&id));
            }
            Ok(group)
        };
        let group = described.await.unwrap_or_else(|refusal: Refusal| {
            DescribedGroup::default()
                .with_error_code(refusal.error.code())
                .with_error_message(refusal.message)
        });
        groups.push(group.with_group_id(id));
        yield_if_due().await;
    }
    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

/// A group is hidden whole if a member has, or is to get, a topic that is.
fn check_topics(access: &Access, group: &DescribedGroup) -> Result<(), Denied> {
    let assignments = (group.members.iter()).flat_map(|m| [&m.assignment, &m.target_assignment]);
    let topics = assignments.flat_map(|assignment| &assignment.topic_partitions);
    let names: HashSet<&str> = topics.map(|topic| topic.topic_name.as_str()).collect();
    (names.into_iter())
        .try_for_each(|name| access.require(Operation::Describe, Resource::Topic(name)))
}
