//! What an operator asks of a cluster. Each call is made once, and tells whether it was accepted.

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    self, AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, CreateTopicsRequest,
    DeleteRecordsRequest, DeleteTopicsRequest, ElectLeadersRequest, IncrementalAlterConfigsRequest,
    ListOffsetsRequest,
};

use super::{Link, name_of, text};
use crate::model::BrokerId;
use crate::sim::cluster::Cluster;
use crate::sim::history::{Kind, Target};

const TIMEOUT_MS: i32 = 2000;

/// The types of resources that have settings.
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// What ListOffsets takes for a timestamp.
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

pub enum Layout<'a> {
    Spread {
        partitions: i32,
        replicas: i16,
    },
    /// One partition, on these brokers.
    On(&'a [BrokerId]),
}

fn accepted(error_code: i16) -> Option<()> {
    (error_code == 0).then_some(())
}

fn wire(brokers: &[BrokerId]) -> Vec<messages::BrokerId> {
    brokers.iter().map(|broker| broker.0.into()).collect()
}

pub async fn create(
    cluster: &Cluster,
    kind: Kind,
    layout: &Layout<'_>,
    settings: &[(&str, String)],
) -> Option<()> {
    let setting = |(key, value): &(&str, String)| {
        let config = CreatableTopicConfig::default().with_name(text(key));
        config.with_value(Some(text(value)))
    };
    let mut topic = CreatableTopic::default()
        .with_name(name_of(kind))
        .with_configs(settings.iter().map(setting).collect());
    (topic.num_partitions, topic.replication_factor) = match *layout {
        Layout::Spread {
            partitions,
            replicas,
        } => (partitions, replicas),
        Layout::On(brokers) => {
            let assignment = CreatableReplicaAssignment::default().with_broker_ids(wire(brokers));
            topic.assignments.push(assignment);
            (-1, -1)
        }
    };
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    let reply = Link::call_once(cluster.any_broker(), &request).await?;
    tracing::info!("Creating {kind:?}: {:?}", reply.topics[0].error_message);
    accepted(reply.topics[0].error_code)
}

pub async fn delete(cluster: &Cluster, target: Target) -> Option<()> {
    let topic = DeleteTopicState::default().with_topic_id(target.id.topic.0);
    let request = DeleteTopicsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(TIMEOUT_MS);
    let reply = Link::call_once(cluster.any_broker(), &request).await?;
    accepted(reply.responses[0].error_code)
}

/// Without `brokers`, it cancels.
pub async fn reassign(
    cluster: &Cluster,
    target: Target,
    brokers: Option<&[BrokerId]>,
) -> Option<()> {
    let partition = ReassignablePartition::default()
        .with_partition_index(target.id.index)
        .with_replicas(brokers.map(wire));
    let topic = ReassignableTopic::default()
        .with_name(name_of(target.kind))
        .with_partitions(vec![partition]);
    let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![topic]);
    let reply = Link::call_once(cluster.any_broker(), &request).await?;
    accepted(reply.responses.first()?.partitions[0].error_code)
}

pub async fn elect_preferred(through: BrokerId) -> Option<()> {
    let request = ElectLeadersRequest::default().with_topic_partitions(None);
    accepted(Link::call_once(through, &request).await?.error_code)
}

pub async fn move_to_directory(broker: BrokerId, target: Target, path: &str) -> Option<()> {
    let topic = AlterReplicaLogDirTopic::default()
        .with_name(name_of(target.kind))
        .with_partitions(vec![target.id.index]);
    let directory = AlterReplicaLogDir::default()
        .with_path(text(path))
        .with_topics(vec![topic]);
    let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]);
    let reply = Link::call_once(broker, &request).await?;
    accepted(reply.results.first()?.partitions[0].error_code)
}

async fn set(broker: BrokerId, resource: (i8, String), key: &str, value: String) -> Option<()> {
    let setting = AlterableConfig::default()
        .with_name(text(key))
        .with_value(Some(text(value)));
    let resource = AlterConfigsResource::default()
        .with_resource_type(resource.0)
        .with_resource_name(text(resource.1))
        .with_configs(vec![setting]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    accepted(Link::call_once(broker, &request).await?.responses[0].error_code)
}

pub async fn set_min_in_sync(cluster: &Cluster, kind: Kind, count: u16) -> Option<()> {
    let (topic, key) = ((TOPIC, kind.topic().into()), "min.insync.replicas");
    set(cluster.any_broker(), topic, key, count.to_string()).await
}

/// So small that the groups' offsets are compacted during a run.
pub async fn shrink_offsets_segments(cluster: &Cluster) -> Option<()> {
    let topic = (TOPIC, "__consumer_offsets".into());
    set(
        cluster.any_broker(),
        topic,
        "internal.segment.bytes",
        1000.to_string(),
    )
    .await
}

pub async fn drain(node: BrokerId, drain: bool) -> Option<()> {
    let resource = (BROKER, node.to_string());
    set(node, resource, "node.drain", drain.to_string()).await
}

async fn list_offset(cluster: &Cluster, target: Target, timestamp: i64) -> Option<i64> {
    let partition = ListOffsetsPartition::default()
        .with_partition_index(target.id.index)
        .with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default()
        .with_name(name_of(target.kind))
        .with_partitions(vec![partition]);
    let request = ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_topics(vec![topic]);
    let reply = Link::call_once(cluster.leader(target)?, &request).await?;
    let partition = &reply.topics[0].partitions[0];
    accepted(partition.error_code).map(|()| partition.offset)
}

pub async fn log_start(cluster: &Cluster, target: Target) -> Option<i64> {
    list_offset(cluster, target, EARLIEST).await
}

/// Deletes all but the last `kept` records.
pub async fn delete_records(cluster: &Cluster, target: Target, kept: i64) -> Option<()> {
    let end = list_offset(cluster, target, LATEST).await?;
    let partition = DeleteRecordsPartition::default()
        .with_partition_index(target.id.index)
        .with_offset((end - kept).max(0));
    let topic = DeleteRecordsTopic::default()
        .with_name(name_of(target.kind))
        .with_partitions(vec![partition]);
    let request = DeleteRecordsRequest::default()
        .with_topics(vec![topic])
        .with_timeout_ms(TIMEOUT_MS);
    let reply = Link::call_once(cluster.leader(target)?, &request).await?;
    accepted(reply.topics[0].partitions[0].error_code)
}
