//! OffsetForLeaderEpoch, versions 2 to 4: how a client checks that the log was not cut under it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::Context;
use super::access::Access;
use crate::model::LeaderEpoch;
use crate::partition::EpochEnd;
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

pub(super) async fn handle(
    context: &Context,
    access: &Access,
    request: OffsetForLeaderEpochRequest,
    _version: i16,
) -> OffsetForLeaderEpochResponse {
    let mut response = OffsetForLeaderEpochResponse::default();
    for topic in request.topics {
        let mut answers = Vec::new();
        for asked in &topic.partitions {
            let answer = EpochEndOffset::default().with_partition(asked.partition);
            answers.push(
                match end_of_epoch(context, access, &topic.topic, asked).await {
                    Ok(Some(end)) => answer
                        .with_leader_epoch(end.epoch.0)
                        .with_end_offset(end.offset.0),
                    Ok(None) => answer,
                    Err(error) => answer.with_error_code(error.code()),
                },
            );
            yield_if_due().await;
        }
        let result = OffsetForLeaderTopicResult::default().with_topic(topic.topic);
        response.topics.push(result.with_partitions(answers));
    }
    response
}

async fn end_of_epoch(
    context: &Context,
    access: &Access,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> Result<Option<EpochEnd>, ResponseError> {
    if !access.allows(Operation::ClusterAction, Resource::Cluster) {
        access.require(Operation::Describe, Resource::Topic(topic))?;
    }
    let (shard, topic) = (&context.shard, TopicRef::Name(topic));
    let led = shard.find(topic, asked.partition).await;
    // As in Kafka, a follower names a wrong epoch before it says that it does not lead.
    let replica = shard.find_replica(topic, asked.partition).await?;
    replica.check_epoch(LeaderEpoch(asked.current_leader_epoch))?;
    let partition = led?;
    Ok(partition.end_of_epoch(LeaderEpoch(asked.leader_epoch)))
}
