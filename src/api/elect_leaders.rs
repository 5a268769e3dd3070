//! ElectLeaders, v0 to v2. The reply always waits for the commit, whatever `timeout_ms` says.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal, find_partition};
use super::outcomes::Outcomes;
use crate::controller::{ElectError, Election};
use crate::metadata::{Image, Partition};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

pub async fn handle(
    cluster: &Cluster,
    request: ElectLeadersRequest,
    version: i16,
) -> ElectLeadersResponse {
    if request.topic_partitions.as_ref().is_some_and(Vec::is_empty) {
        return ElectLeadersResponse::default();
    }
    let election = match request.election_type {
        PREFERRED => Election::Preferred,
        UNCLEAN => Election::Unclean,
        other => {
            let message =
                format!("The election type {other} is neither preferred (0) nor unclean (1).");
            let refusal = Refusal::new(ResponseError::InvalidRequest, message);
            return refused(
                request.topic_partitions.unwrap_or_default(),
                refusal,
                version,
            );
        }
    };
    let Ok(image) = cluster.fresh_image().await else {
        let asked = request.topic_partitions.unwrap_or_default();
        return refused(asked, Refusal::timed_out(), version);
    };
    let for_all = request.topic_partitions.is_none();
    let asked = (request.topic_partitions).unwrap_or_else(|| in_need(&image, election));

    let found = asked.iter().flat_map(|topic| {
        (topic.partitions.iter()).map(|&index| find_partition(&image, &topic.topic, index))
    });
    let (partitions, outcomes) = Outcomes::split(found);
    let Ok(elected) = cluster.controller.elect_leaders(election, partitions).await else {
        return refused(asked, Refusal::timed_out(), version);
    };
    let mut response = respond(asked, outcomes.join(elected));
    if for_all {
        let not_needed = ResponseError::ElectionNotNeeded.code();
        for topic in &mut response.replica_election_results {
            (topic.partition_result).retain(|result| result.error_code != not_needed);
        }
    }
    response
}

/// Every topic, with the partitions whose leader this election could change.
fn in_need(image: &Image, election: Election) -> Vec<TopicPartitions> {
    let needs = |partition: &Partition| match election {
        Election::Preferred => partition.leader != Some(partition.replicas[0].node),
        Election::Unclean => partition.leader.is_none(),
    };
    let topics = image.topics_by_name("").map(|topic| {
        let partitions = topic.partitions_with_ids().filter(|(_, p)| needs(p));
        TopicPartitions::default()
            .with_topic(TopicName(topic.name.clone().into()))
            .with_partitions(partitions.map(|(id, _)| id.index).collect())
    });
    topics.collect()
}

/// Version 0 has no code for the whole request.
fn refused(asked: Vec<TopicPartitions>, refusal: Refusal, version: i16) -> ElectLeadersResponse {
    let code = if version > 0 { refusal.code } else { 0 };
    respond(asked, std::iter::repeat(Err(refusal))).with_error_code(code)
}

fn respond(
    asked: Vec<TopicPartitions>,
    mut outcomes: impl Iterator<Item = Result<(), Refusal>>,
) -> ElectLeadersResponse {
    let result = |(index, outcome)| {
        let (code, message) = Refusal::fields(outcome);
        PartitionResult::default()
            .with_partition_id(index)
            .with_error_code(code)
            .with_error_message(message)
    };
    let topics = asked.into_iter().map(|topic| {
        let results = topic.partitions.into_iter().zip(&mut outcomes).map(result);
        ReplicaElectionResult::default()
            .with_topic(topic.topic)
            .with_partition_result(results.collect())
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}

impl From<ElectError> for Refusal {
    fn from(error: ElectError) -> Self {
        let code = match error {
            ElectError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
            ElectError::NotNeeded => ResponseError::ElectionNotNeeded,
            ElectError::PreferredUnavailable => ResponseError::PreferredLeaderNotAvailable,
            ElectError::NoneAvailable => ResponseError::EligibleLeadersNotAvailable,
        };
        Self::new(code, error)
    }
}

impl Refuse for ElectLeadersRequest {
    fn refuse(self, refusal: Refusal, version: i16) -> ElectLeadersResponse {
        refused(self.topic_partitions.unwrap_or_default(), refusal, version)
    }
}
