//! DescribeTopicPartitions, v0: topics in the order of their names, a page at a time.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, TopicName,
};

use super::access::Access;
use super::cluster::Cluster;
use super::metadata::{absence, ids};
use crate::metadata::{Image, Partition, Replica, is_internal_topic};
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: DescribeTopicPartitionsRequest,
    _version: i16,
) -> DescribeTopicPartitionsResponse {
    let (first_topic, first_index) = match &request.cursor {
        Some(cursor) => (cursor.topic_name.as_str(), cursor.partition_index),
        None => ("", 0),
    };
    let asked: BTreeSet<&str> = request.topics.iter().map(|t| t.name.as_str()).collect();
    if first_index < 0
        || (request.cursor.is_some() && !asked.is_empty() && !asked.contains(first_topic))
    {
        return invalid(&request);
    }
    let image = cluster.controller.image();
    let is_visible = |name: &&str| access.allows(Operation::Describe, Resource::Topic(name));
    let names: &mut dyn Iterator<Item = &str> = match asked.is_empty() {
        true => &mut image.topics_by_name(first_topic).map(|topic| &*topic.name),
        false => &mut asked.range(first_topic..).copied(),
    };
    let most = cluster.config.max_request_partition_size_limit;
    let mut room = (request.response_partition_limit.max(1) as usize).min(most);

    let mut response = DescribeTopicPartitionsResponse::default();
    for &name in asked.range(first_topic..) {
        if let Err(denied) = access.require(Operation::Describe, Resource::Topic(name)) {
            let topic = DescribeTopicPartitionsResponseTopic::default()
                .with_name(Some(TopicName(name.to_owned().into())))
                .with_error_code(ResponseError::from(denied).code());
            response.topics.push(topic);
        }
    }
    for name in names.filter(is_visible) {
        let wire_name = TopicName(name.to_owned().into());
        let cursor = |index: usize| {
            Cursor::default()
                .with_topic_name(wire_name.clone())
                .with_partition_index(index as i32)
        };
        if room == 0 {
            return response.with_next_cursor(Some(cursor(0)));
        }
        let described = DescribeTopicPartitionsResponseTopic::default()
            .with_name(Some(wire_name.clone()))
            .with_is_internal(is_internal_topic(name))
            .with_topic_authorized_operations(access.operations(Resource::Topic(name)));
        let Some(topic) = image.topic(name) else {
            response
                .topics
                .push(described.with_error_code(absence(name).code()));
            continue;
        };
        let start = if name == first_topic {
            first_index as usize
        } else {
            0
        };
        let end = (start + room).min(topic.partitions.len());
        let partitions =
            (start..end).map(|index| describe(cluster, &image, index, &topic.partitions[index]));
        room -= partitions.len();
        let described = described.with_topic_id(topic.id.0);
        response
            .topics
            .push(described.with_partitions(partitions.collect()));
        if end < topic.partitions.len() {
            return response.with_next_cursor(Some(cursor(end)));
        }
    }
    response
}

/// The reply has no room for the cause: a cursor that is negative, or names no topic asked for.
fn invalid(request: &DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let topics = request.topics.iter().map(|topic| {
        DescribeTopicPartitionsResponseTopic::default()
            .with_name(Some(topic.name.clone()))
            .with_error_code(ResponseError::InvalidRequest.code())
    });
    DescribeTopicPartitionsResponse::default().with_topics(topics.collect())
}

fn describe(
    cluster: &Cluster,
    image: &Image,
    index: usize,
    partition: &Partition,
) -> DescribeTopicPartitionsResponsePartition {
    let leader = partition
        .leader_broker()
        .filter(|&id| cluster.lists(image, id));
    DescribeTopicPartitionsResponsePartition::default()
        .with_partition_index(index as i32)
        .with_leader_id(leader.map_or(-1, |id| id.0).into())
        .with_leader_epoch(partition.leader_epoch.0)
        .with_replica_nodes(ids(partition.replicas.iter().map(Replica::broker)))
        .with_isr_nodes(ids(partition.in_sync_brokers()))
        .with_eligible_leader_replicas(Some(ids(partition.brokers_of(&partition.eligible))))
        .with_last_known_elr(Some(ids(partition.brokers_of(&partition.last_known))))
        .with_offline_replicas(ids(cluster.offline_replicas(image, partition)))
}
