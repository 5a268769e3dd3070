//! OffsetDelete, v0.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::{named, withhold};
use crate::api::access::Access;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    mut request: OffsetDeleteRequest,
    _version: i16,
) -> OffsetDeleteResponse {
    let deleted = async {
        access.require(Operation::Delete, Resource::Group(&request.group_id))?;
        let check = |asked: &OffsetDeleteRequestTopic| {
            Ok(access.require(Operation::Read, Resource::Topic(&asked.name))?)
        };
        let mut topics = withhold(&mut request.topics, check, refused);
        let group = named(&request.group_id)?;
        let deleted = shard.coordinate(group, |all, world| all.delete_offsets(world, &request));
        topics.extend(deleted.await??);
        Ok::<_, ResponseError>(topics)
    };
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse::default().with_topics(topics),
        Err(error) => OffsetDeleteResponse::default().with_error_code(error.code()),
    }
}

fn refused(asked: &OffsetDeleteRequestTopic, code: i16) -> OffsetDeleteResponseTopic {
    let partitions = asked.partitions.iter().map(|partition| {
        OffsetDeleteResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_error_code(code)
    });
    OffsetDeleteResponseTopic::default()
        .with_name(asked.name.clone())
        .with_partitions(partitions.collect())
}
