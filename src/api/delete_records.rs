//! DeleteRecords, versions 0 to 2. The reply waits until the new start is durable: on the leader
//! whatever the request's timeout, and on the followers within it.

use std::time::{Duration, Instant};

use futures_lite::future::or;
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse, TopicName};

use super::Context;
use super::access::Access;
use crate::metadata::is_internal_topic;
use crate::model::Offset;
use crate::partition::DeleteError;
use crate::protocol::TopicRef;
use crate::runtime::{self, yield_if_due};
use crate::security::acl::{Operation, Resource};

const HIGH_WATERMARK: i64 = -1;

/// This many partitions of a request wait for their flushes together.
const PARTITIONS_AT_ONCE: usize = 8;

pub(super) async fn handle(
    context: &Context,
    access: &Access,
    request: DeleteRecordsRequest,
    _version: i16,
) -> DeleteRecordsResponse {
    // As in Kafka, a partition's last mention counts.
    let mut wanted: IndexMap<(&TopicName, i32), i64> = IndexMap::new();
    for topic in &request.topics {
        let partitions = topic.partitions.iter();
        wanted.extend(partitions.map(|p| ((&topic.name, p.partition_index), p.offset)));
    }
    let deadline = runtime::now() + Duration::from_millis(request.timeout_ms.max(0) as u64);
    let mut results = stream::iter(wanted)
        .map(|((topic, index), offset)| async move {
            (
                topic,
                index,
                delete(context, access, (topic, index), offset, deadline).await,
            )
        })
        .buffered(PARTITIONS_AT_ONCE);
    let mut topics: IndexMap<&TopicName, Vec<_>> = IndexMap::new();
    while let Some((topic, index, start)) = results.next().await {
        let result = DeleteRecordsPartitionResult::default()
            .with_partition_index(index)
            .with_low_watermark(start.map_or(-1, |start| start.0))
            .with_error_code(start.err().map_or(0, |error| error.code()));
        topics.entry(topic).or_default().push(result);
        yield_if_due().await;
    }
    let topics = topics.into_iter().map(|(name, partitions)| {
        DeleteRecordsTopicResult::default()
            .with_name(name.clone())
            .with_partitions(partitions)
    });
    DeleteRecordsResponse::default().with_topics(topics.collect())
}

async fn delete(
    context: &Context,
    access: &Access,
    (topic, index): (&str, i32),
    offset: i64,
    deadline: Instant,
) -> Result<Offset, ResponseError> {
    access.require(Operation::Delete, Resource::Topic(topic))?;
    let partition = context.shard.find(TopicRef::Name(topic), index).await?;
    if is_internal_topic(topic) {
        return Err(ResponseError::InvalidTopicException);
    }
    let offset = match offset {
        HIGH_WATERMARK => partition.high_watermark(),
        offset => Offset(offset),
    };
    let deleted = partition.delete_before(offset).await;
    let start = deleted.map_err(|error| match error {
        DeleteError::OnlyCompacted => ResponseError::PolicyViolation,
        DeleteError::OutOfRange => ResponseError::OffsetOutOfRange,
        DeleteError::Unavailable(cause) => cause.into(),
    })?;
    let timeout = async {
        runtime::sleep_until(deadline).await;
        Err(ResponseError::RequestTimedOut)
    };
    let followers = async { Ok(partition.deleted_everywhere(start).await?) };
    or(followers, timeout).await.map(|()| start)
}
