//! AlterPartitionReassignments, v0 and v1. The reply comes once the moves have begun.
//!
//! A replica that only changes its core has moved by then, since nothing is copied.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::access::Refuse;
use super::cluster::{Cluster, Refusal, find_partition};
use super::outcomes::Outcomes;
use crate::controller::ReassignError;
use crate::model::BrokerId;

pub async fn handle(
    cluster: &Cluster,
    request: AlterPartitionReassignmentsRequest,
    _version: i16,
) -> AlterPartitionReassignmentsResponse {
    if request.topics.is_empty() {
        return AlterPartitionReassignmentsResponse::default();
    }
    let response = AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(request.allow_replication_factor_change);
    match reassign(cluster, request).await {
        Ok(topics) => response.with_responses(topics).with_error_message(None),
        Err(Refusal { code, message }) => response
            .with_error_code(code)
            .with_error_message(Some(message)),
    }
}

async fn reassign(
    cluster: &Cluster,
    request: AlterPartitionReassignmentsRequest,
) -> Result<Vec<ReassignableTopicResponse>, Refusal> {
    let image = cluster.fresh_image().await?;
    let targets = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|asked| {
            let id = find_partition(&image, &topic.name, asked.partition_index)?;
            let brokers = asked.replicas.as_ref();
            Ok((
                id,
                brokers.map(|ids| ids.iter().map(|id| BrokerId(id.0)).collect()),
            ))
        })
    });
    let (targets, outcomes) = Outcomes::split(targets);
    let may_resize = request.allow_replication_factor_change;
    let answers = cluster.controller.reassign(targets, may_resize).await?;
    Ok(respond(request, outcomes.join(answers)))
}

fn respond(
    request: AlterPartitionReassignmentsRequest,
    mut outcomes: impl Iterator<Item = Result<(), Refusal>>,
) -> Vec<ReassignableTopicResponse> {
    let topics = request.topics.into_iter().map(|topic| {
        let results = topic
            .partitions
            .iter()
            .zip(&mut outcomes)
            .map(|(asked, outcome)| {
                let (code, message) = Refusal::fields(outcome);
                ReassignablePartitionResponse::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(code)
                    .with_error_message(message)
            });
        ReassignableTopicResponse::default()
            .with_partitions(results.collect())
            .with_name(topic.name)
    });
    topics.collect()
}

impl From<ReassignError> for Refusal {
    fn from(error: ReassignError) -> Self {
        let code = match error {
            ReassignError::UnknownPartition => ResponseError::UnknownTopicOrPartition,
            ReassignError::Assignment(_) | ReassignError::WouldLoseRecords => {
                ResponseError::InvalidReplicaAssignment
            }
            ReassignError::ReplicationFactor { .. } => ResponseError::InvalidReplicationFactor,
            ReassignError::NotInProgress => ResponseError::NoReassignmentInProgress,
            ReassignError::NodeFull(_) => ResponseError::PolicyViolation,
        };
        Self::new(code, error)
    }
}

impl Refuse for AlterPartitionReassignmentsRequest {
    fn refuse(self, refusal: Refusal, _version: i16) -> AlterPartitionReassignmentsResponse {
        let topics = respond(self, std::iter::repeat(Err(refusal.clone())));
        AlterPartitionReassignmentsResponse::default()
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message))
            .with_responses(topics)
    }
}
