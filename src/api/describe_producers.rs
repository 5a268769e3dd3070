//! DescribeProducers, v0.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::Context;
use super::access::Access;
use super::cluster::Refusal;
use super::reply_size::{Full, ReplySize};
use crate::controller::check_name;
use crate::model::Timestamp;
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

pub async fn handle(
    context: &Context,
    access: &Access,
    request: DescribeProducersRequest,
    _version: i16,
) -> DescribeProducersResponse {
    let mut response = DescribeProducersResponse::default();
    let mut size = ReplySize::new(&context.shard);
    for topic in request.topics {
        let mut partitions = Vec::with_capacity(topic.partition_indexes.len());
        for index in topic.partition_indexes {
            let described = async {
                size.check().map_err(full)?;
                let producers = producers(&context.shard, access, &topic.name, index).await?;
                let partition = PartitionResponse::default().with_active_producers(producers);
                size.admit(partition).map_err(full)
            };
            let partition = described.await.unwrap_or_else(|refusal| {
                PartitionResponse::default()
                    .with_error_code(refusal.code)
                    .with_error_message(Some(refusal.message))
            });
            partitions.push(partition.with_partition_index(index));
            yield_if_due().await;
        }
        let described = TopicResponse::default().with_name(topic.name);
        response.topics.push(described.with_partitions(partitions));
    }
    response
}

fn full(_: Full) -> Refusal {
    Refusal::new(
        ResponseError::PolicyViolation,
        "There is no room for more producers; ask for fewer partitions at once.",
    )
}

async fn producers(
    shard: &Shard,
    access: &Access,
    topic: &str,
    index: i32,
) -> Result<Vec<ProducerState>, Refusal> {
    check_name(topic)?;
    access.require(Operation::Read, Resource::Topic(topic))?;
    let found = shard.find_replica(TopicRef::Name(topic), index).await;
    let partition = found.map_err(|cause| match ResponseError::from(cause) {
        error @ ResponseError::NotLeaderOrFollower => {
            Refusal::new(error, "This broker has no replica of the partition.")
        }
        error @ ResponseError::KafkaStorageError => {
            Refusal::new(error, "The partition is offline.")
        }
        error => Refusal::new(error, "The partition does not exist."),
    })?;
    let silent_since = Timestamp(Timestamp::now().0 - shard.live().producer_id_expiration_ms);
    let (producers, transactions) = (partition.log().producers(), partition.log().transactions());
    let ids = producers.iter().map(|(id, _)| id);
    let ids: BTreeSet<_> = ids.chain(transactions.producers()).collect();
    let described = ids.into_iter().filter_map(|id| {
        let (open, marker) = (transactions.open(id), transactions.last_marker(id));
        let epoch = partition.log().producer_epoch(id);
        let epoch = epoch.or(open.map(|open| open.epoch))?;
        let written = producers.get(id);
        let seen = written.map(|p| p.last_seen).max(marker.map(|m| m.time));
        if open.is_none() && seen <= Some(silent_since) {
            return None;
        }
        let batch = written.filter(|p| p.epoch == epoch).map(|p| p.latest());
        let time = match (batch, marker) {
            (Some(batch), Some(marker)) if marker.offset > batch.base_offset => marker.time,
            (Some(batch), _) => batch.max_timestamp,
            (None, marker) => marker.map_or(Timestamp::NONE, |marker| marker.time),
        };
        let described = ProducerState::default()
            .with_producer_id(id.0.into())
            .with_producer_epoch(epoch.into())
            .with_last_sequence(batch.map_or(-1, |batch| batch.last_sequence))
            .with_last_timestamp(time.0)
            .with_coordinator_epoch(marker.map_or(-1, |marker| marker.coordinator_epoch))
            .with_current_txn_start_offset(open.map_or(-1, |open| open.first.0));
        Some(described)
    });
    Ok(described.collect())
}
