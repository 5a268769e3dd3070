//! ConsumerGroupDescribe, v0 and v1.

use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::{GROUP_OPERATIONS, ReplySize, named};
use crate::api::Context;
use crate::group::Refusal;
use crate::runtime::yield_if_due;

pub async fn handle(
    Context { shard, .. }: &Context,
    request: ConsumerGroupDescribeRequest,
    _version: i16,
) -> ConsumerGroupDescribeResponse {
    let (mut groups, mut size) = (Vec::new(), ReplySize::default());
    for id in request.group_ids {
        let described = async {
            size.check()?;
            let group =
                shard.coordinate(named(&id)?, |all, world| all.describe_consumer(world, &id));
            let mut group = size.admit(group.await??)?;
            if request.include_authorized_operations {
                group.authorized_operations = GROUP_OPERATIONS;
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
