//! ListPartitionReassignments, v0, from this node's image. The moves of balancing are listed too.

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use super::metadata::ids;
use crate::metadata::{Replica, Topic};

pub async fn handle(
    cluster: &Cluster,
    request: ListPartitionReassignmentsRequest,
    _version: i16,
) -> ListPartitionReassignmentsResponse {
    let image = cluster.controller.image();
    let topics = match request.topics {
        None => (image.topics_by_name(""))
            .filter_map(|topic| ongoing(topic, 0..topic.partitions.len() as i32))
            .collect(),
        Some(asked) => (asked.into_iter())
            .filter_map(|asked| ongoing(image.topic(&asked.name)?, asked.partition_indexes))
            .collect(),
    };
    ListPartitionReassignmentsResponse::default()
        .with_error_message(None)
        .with_topics(topics)
}

fn ongoing(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let describe = |index| {
        let partition = topic.partition(index)?;
        let moving = partition.reassignment.as_ref()?;
        let described = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(ids(partition.replicas.iter().map(Replica::broker)))
            .with_adding_replicas(ids(partition.brokers_of(&moving.adding)))
            .with_removing_replicas(ids(partition.brokers_of(&moving.removing)));
        Some(described)
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(describe).collect();
    (!partitions.is_empty()).then(|| {
        OngoingTopicReassignment::default()
            .with_name(TopicName(topic.name.clone().into()))
            .with_partitions(partitions)
    })
}

impl Refuse for ListPartitionReassignmentsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> ListPartitionReassignmentsResponse {
        let partition = |index| OngoingPartitionReassignment::default().with_partition_index(index);
        let topics = self.topics.into_iter().flatten().map(|asked| {
            let partitions = asked.partition_indexes.into_iter().map(partition);
            OngoingTopicReassignment::default()
                .with_name(asked.name)
                .with_partitions(partitions.collect())
        });
        ListPartitionReassignmentsResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
            .with_topics(topics.collect())
    }
}
