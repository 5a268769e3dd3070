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

use super::access::Access;
use super::cluster::{Cluster, Refusal};
use super::create_topics;
use super::outcomes::Outcomes;
use crate::controller::{GrowError, Growth};
use crate::model::BrokerId;
use crate::security::acl::{Operation, Resource};

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: CreatePartitionsRequest,
    _version: i16,
) -> CreatePartitionsResponse {
    let (growths, outcomes) = Outcomes::split(request.topics.iter().map(|topic| {
        access.require(Operation::Alter, Resource::Topic(&topic.name))?;
        Ok(growth(topic))
    }));
    let count = growths.len();
    let grown = cluster
        .controller
        .add_partitions(growths, request.validate_only);
    let answers = match grown.await {
        Ok(answers) => (answers.into_iter())
            .map(|answer| answer.map_err(|error| Refusal::new(code(&error), error)))
            .collect(),
        Err(stopped) => vec![Err(Refusal::from(stopped)); count],
    };
    // A name that comes twice is answered once.
    let mut answered = HashSet::new();
    let topics = request.topics.iter().zip(outcomes.join(answers));
    let topics = topics.filter(|(topic, _)| answered.insert(&topic.name));
    let results = topics.map(|(topic, outcome)| {
        let (code, message) = Refusal::fields(outcome);
        CreatePartitionsTopicResult::default()
            .with_name(topic.name.clone())
            .with_error_code(code)
            .with_error_message(message)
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
