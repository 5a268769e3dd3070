//! DescribeQuorum, v0 to v2. The active controller answers, through any broker. Offsets count
//! entries of the metadata log, and times are by the clock of the broker that was asked.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal};
use crate::controller::{METADATA_DIRECTORY, QuorumView, ReplicaView};
use crate::model::Timestamp;

pub async fn handle(
    cluster: &Cluster,
    request: DescribeQuorumRequest,
    version: i16,
) -> DescribeQuorumResponse {
    let response = DescribeQuorumResponse::default();
    let names_the_log = matches!(&request.topics[..], [topic]
        if **topic.topic_name == *METADATA_DIRECTORY
            && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !names_the_log {
        return response.with_topics(unknown(request));
    }
    let Ok(view) = cluster.controller.describe_quorum().await else {
        let message = "No controller answers: the quorum has no leader, or is out of reach.";
        return response
            .with_error_code(ResponseError::RequestTimedOut.code())
            .with_error_message(Some(message.into()));
    };
    let topic = TopicData::default()
        .with_topic_name(request.topics[0].topic_name.clone())
        .with_partitions(vec![describe(&view, version)]);
    let nodes = match version {
        2.. => voters(&view, &cluster.config.quorum.listener_name),
        _ => Vec::new(),
    };
    response.with_topics(vec![topic]).with_nodes(nodes)
}

fn unknown(request: DescribeQuorumRequest) -> Vec<TopicData> {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            PartitionData::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(ResponseError::UnknownTopicOrPartition.code())
        });
        TopicData::default()
            .with_partitions(partitions.collect())
            .with_topic_name(topic.topic_name)
    });
    topics.collect()
}

fn describe(view: &QuorumView, version: i16) -> PartitionData {
    let now = Timestamp::now().0;
    let time = |ago: Option<Duration>| ago.map_or(-1, |ago| now - ago.as_millis() as i64);
    let state = |replica: &ReplicaView| {
        let directory = replica.directory.filter(|_| version >= 2);
        ReplicaState::default()
            .with_replica_id(replica.node.0.into())
            .with_replica_directory_id(directory.map(|id| id.0).unwrap_or_default())
            .with_log_end_offset(replica.log_end as i64)
            .with_last_fetch_timestamp(time(replica.silence))
            .with_last_caught_up_timestamp(time(replica.behind))
    };
    let states = |is_voter| {
        let replicas = view.replicas.iter();
        (replicas
            .filter(|replica| replica.is_voter == is_voter)
            .map(state))
        .collect()
    };
    PartitionData::default()
        .with_leader_id(view.leader.0.into())
        .with_leader_epoch(view.term as i32)
        .with_high_watermark(view.high_watermark as i64)
        .with_current_voters(states(true))
        .with_observers(states(false))
}

fn voters(view: &QuorumView, listener_name: &str) -> Vec<Node> {
    let node = |voter: &ReplicaView| {
        let listeners = voter.address.iter().map(|address| {
            Listener::default()
                .with_name(listener_name.to_owned().into())
                .with_host(address.host.clone().into())
                .with_port(address.port)
        });
        Node::default()
            .with_node_id(voter.node.0.into())
            .with_listeners(listeners.collect())
    };
    let voters = view.replicas.iter().filter(|replica| replica.is_voter);
    voters.map(node).collect()
}

impl Refuse for DescribeQuorumRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> DescribeQuorumResponse {
        DescribeQuorumResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
    }
}
