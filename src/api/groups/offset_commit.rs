//! OffsetCommit, v2 to v10. The reply waits for the flush.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{topic_ref, withhold};
use crate::api::access::{Access, Denied};
use crate::group::commit_refused;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: OffsetCommitRequest,
    version: i16,
) -> OffsetCommitResponse {
    let group = request.group_id.clone();
    let allowed = access.require(Operation::Read, Resource::Group(&group));
    commit(shard, access, allowed, request, version, async |request| {
        let committed = shard.coordinate_write(&group, |all, world| {
            all.commit(world, request, version, None)
        });
        committed.await
    })
    .await
}

/// Lets `store` have the offsets of the topics that the caller may read, if it is `allowed` at all.
pub(in crate::api) async fn commit(
    shard: &Shard,
    access: &Access,
    allowed: Result<(), Denied>,
    mut request: OffsetCommitRequest,
    version: i16,
    store: impl AsyncFnOnce(&mut OffsetCommitRequest) -> Result<OffsetCommitResponse, ResponseError>,
) -> OffsetCommitResponse {
    let check = |asked: &OffsetCommitRequestTopic| {
        allowed?;
        let topic = topic_ref(&asked.name, asked.topic_id, version);
        access.require_topic(Operation::Read, &shard.image(), topic)
    };
    let withheld = withhold(&mut request.topics, check, refused);
    if allowed.is_err() || (request.topics.is_empty() && !withheld.is_empty()) {
        return OffsetCommitResponse::default().with_topics(withheld);
    }
    let stored = store(&mut request).await;
    let mut response =
        stored.unwrap_or_else(|error| commit_refused(&request, version, &shard.image(), error));
    response.topics.extend(withheld);
    response
}

fn refused(asked: &OffsetCommitRequestTopic, code: i16) -> OffsetCommitResponseTopic {
    let partitions = asked.partitions.iter().map(|partition| {
        OffsetCommitResponsePartition::default()
            .with_partition_index(partition.partition_index)
            .with_error_code(code)
    });
    OffsetCommitResponseTopic::default()
        .with_name(asked.name.clone())
        .with_topic_id(asked.topic_id)
        .with_partitions(partitions.collect())
}
