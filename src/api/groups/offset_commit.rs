//! OffsetCommit, v2 to v10. The reply waits for the flush.

use std::collections::VecDeque;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{topic_ref, withhold};
use crate::api::access::{Access, Denied};
use crate::group::commit_refused;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

/// A larger commit is stored in parts, each all or nothing, and the core serves others between them.
const MAX_OFFSETS_AT_ONCE: usize = 4096;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: OffsetCommitRequest,
    version: i16,
) -> OffsetCommitResponse {
    let group = request.group_id.clone();
    let allowed = access.require(Operation::Read, Resource::Group(&group));
    commit(shard, access, allowed, request, version, async |request| {
        let store = async |request: &mut OffsetCommitRequest| {
            let committed = shard.coordinate_write(&group, |all, world| {
                all.commit(world, request, version, None)
            });
            committed.await
        };
        let offsets: usize = request.topics.iter().map(|t| t.partitions.len()).sum();
        if offsets <= MAX_OFFSETS_AT_ONCE {
            return store(request).await;
        }
        let mut topics: Vec<OffsetCommitResponseTopic> = Vec::new();
        for part in parts(std::mem::take(&mut request.topics)) {
            request.topics = part;
            let stored = store(request).await;
            let refused = |error| commit_refused(request, version, &shard.image(), error);
            topics.extend(stored.unwrap_or_else(refused).topics);
            yield_if_due().await;
        }
        topics.dedup_by(|next, first| {
            let is_cut = (&next.name, next.topic_id) == (&first.name, first.topic_id);
            if is_cut {
                first.partitions.append(&mut next.partitions);
            }
            is_cut
        });
        Ok(OffsetCommitResponse::default().with_topics(topics))
    })
    .await
}

/// Cuts a request's topics into lists of at most [`MAX_OFFSETS_AT_ONCE`].
fn parts(
    topics: Vec<OffsetCommitRequestTopic>,
) -> impl Iterator<Item = Vec<OffsetCommitRequestTopic>> {
    let mut rest = VecDeque::from_iter(topics.into_iter().map(|mut topic| {
        let partitions = std::mem::take(&mut topic.partitions);
        (topic, partitions.into_iter())
    }));
    std::iter::from_fn(move || {
        let (mut part, mut room) = (Vec::new(), MAX_OFFSETS_AT_ONCE);
        while let Some((topic, partitions)) = rest.front_mut().filter(|_| room > 0) {
            let taken = Vec::from_iter(partitions.take(room));
            room -= taken.len();
            part.push(topic.clone().with_partitions(taken));
            if partitions.len() == 0 {
                rest.pop_front();
            }
        }
        (!part.is_empty()).then_some(part)
    })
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
