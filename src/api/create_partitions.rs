//! CreatePartitions, v0 to v3. The reply always waits for the commit, whatever `timeout_ms` says.
//!
//! Kafka lets an internal topic grow, after which its coordinators look for their state in the
//! wrong partitions. Here that is refused.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::cluster::{Cluster, Refusal};
use super::create_topics;
use crate::controller::{GrowError, Growth};
use crate::model::BrokerId;

pub async fn handle(
    cluster: &Cluster,
    request: CreatePartitionsRequest,
    _version: i16,
) -> CreatePartitionsResponse {
    let growths = request.topics.iter().map(growth).collect();
    let outcomes = cluster
        .controller
        .add_partitions(growths, request.validate_only)
        .await;
    // A name that comes twice is answered once.
    let mut answered = HashSet::new();
    let topics = request.topics.iter().enumerate();
    let topics = topics.filter(|(_, topic)| answered.insert(&topic.name));
    let results = topics.map(|(place, topic)| {
        let refusal = match &outcomes {
            Ok(outcomes) => {
                (outcomes[place].as_ref().err()).map(|error| Refusal::new(code(error), error))
            }
            Err(stopped) => Some(Refusal::from(*stopped)),
        };
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(refusal.as_ref().map_or(0, |refusal| refusal.code))
            .with_error_message(refusal.map(|refusal| refusal.message))
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

fn growth(topic: &CreatePartitionsTopic) -> Growth {
    let brokers = |assignment: &CreatePartitionsAssignment| {
        let ids = assignment.broker_ids.iter();
        ids.map(|id| BrokerId(id.0)).collect()
    };
    Growth {
        topic: topic.name.to_string(),
        count: topic.count,
        assignments: (topic.assignments.as_ref()).map(|all| all.iter().map(brokers).collect()),
    }
}

fn code(error: &GrowError) -> ResponseError {
    match error {
        GrowError::UnknownTopic => ResponseError::UnknownTopicOrPartition,
        GrowError::Repeated | GrowError::Internal => ResponseError::InvalidRequest,
        GrowError::NoIncrease { .. } => ResponseError::InvalidPartitions,
        GrowError::Assignments { .. } => ResponseError::InvalidReplicaAssignment,
        GrowError::TooMany => ResponseError::PolicyViolation,
        GrowError::Placement(error) => create_topics::code(error),
    }
}
