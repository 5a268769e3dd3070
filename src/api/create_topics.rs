//! CreateTopics, v2 to v7. The reply always waits for the commit, whatever `timeout_ms` says.

use std::sync::Arc;

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse, TopicName};

use super::access::Access;
use super::cluster::{Cluster, Refusal};
use super::describe_configs::text;
use crate::config::LiveConfig;
use crate::controller::{CreateError, NewTopic};
use crate::metadata::Topic;
use crate::model::BrokerId;
use crate::security::acl::{Operation, Resource};

const FIRST_VERSION_WITH_SETTINGS: i16 = 5;

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: CreateTopicsRequest,
    version: i16,
) -> CreateTopicsResponse {
    // A name that comes twice is answered once, and neither is created.
    let mut by_name = IndexMap::new();
    for topic in &request.topics {
        let message = "The request names this topic more than once.";
        let twice = || Refusal::new(ResponseError::InvalidRequest, message);
        let allowed = || access.require_creation(&topic.name).map_err(Refusal::from);
        (by_name.entry(&topic.name))
            .and_modify(|only| *only = Err(twice()))
            .or_insert_with(|| allowed().map(|()| topic));
    }
    let topics = by_name.values().flatten().map(|t| new_topic(t)).collect();
    let results = match create(cluster, topics, request.validate_only).await {
        Ok(outcomes) => {
            let live = cluster.controller.image().live_config(&cluster.config);
            let mut outcomes = outcomes.into_iter();
            let mut next = || outcomes.next().expect("each topic is answered");
            let answer = |(name, only): (_, Result<_, _>)| match only.map(|_| next()) {
                Ok(Ok(topic)) => created(&live, access, name, &topic, version),
                Ok(Err(error)) => refused(name, Refusal::new(code(&error), error)),
                Err(refusal) => refused(name, refusal),
            };
            by_name.into_iter().map(answer).collect()
        }
        Err(refusal) => (request.topics.iter())
            .map(|topic| refused(&topic.name, refusal.clone()))
            .collect(),
    };
    CreateTopicsResponse::default().with_topics(results)
}

async fn create(
    cluster: &Cluster,
    topics: Vec<NewTopic>,
    validate_only: bool,
) -> Result<Vec<Result<Arc<Topic>, CreateError>>, Refusal> {
    let created = cluster
        .controller
        .create_topics(topics, validate_only)
        .await?;
    created.map_err(|too_many| Refusal::new(ResponseError::PolicyViolation, too_many))
}

/// Copies the text, which would otherwise keep the whole frame alive.
fn new_topic(topic: &CreatableTopic) -> NewTopic {
    let assignments = topic.assignments.iter().map(|assignment| {
        let brokers = assignment.broker_ids.iter().map(|id| BrokerId(id.0));
        (assignment.partition_index, brokers.collect())
    });
    let configs = topic.configs.iter().map(|setting| {
        let value = setting.value.as_deref().map(str::to_owned);
        (setting.name.to_string(), value)
    });
    NewTopic {
        name: topic.name.to_string(),
        partitions: Some(topic.num_partitions).filter(|&count| count != -1),
        replication_factor: Some(topic.replication_factor).filter(|&factor| factor != -1),
        assignments: assignments.collect(),
        configs: configs.collect(),
    }
}

pub(super) fn code(error: &CreateError) -> ResponseError {
    match error {
        CreateError::Reserved | CreateError::CountsWithAssignment => ResponseError::InvalidRequest,
        CreateError::Name(_) | CreateError::Collides(_) => ResponseError::InvalidTopicException,
        CreateError::Exists(_) => ResponseError::TopicAlreadyExists,
        CreateError::NullSetting(_) | CreateError::Setting(_) => ResponseError::InvalidConfig,
        CreateError::Assignment(_) => ResponseError::InvalidReplicaAssignment,
        CreateError::PartitionCount(_) => ResponseError::InvalidPartitions,
        CreateError::ReplicationFactor(_)
        | CreateError::TooFewNodes { .. }
        | CreateError::NoActiveNode => ResponseError::InvalidReplicationFactor,
        CreateError::NodeFull(_) => ResponseError::PolicyViolation,
    }
}

fn refused(name: &TopicName, refusal: Refusal) -> CreatableTopicResult {
    CreatableTopicResult::default()
        .with_name(name.clone())
        .with_error_code(refusal.code)
        .with_error_message(Some(refusal.message))
}

fn created(
    live: &LiveConfig,
    access: &Access,
    name: &TopicName,
    topic: &Topic,
    version: i16,
) -> CreatableTopicResult {
    let replicas = topic.replication_factor();
    let mut result = CreatableTopicResult::default()
        .with_name(name.clone())
        .with_topic_id(topic.id.0)
        .with_error_message(None);
    if !access.allows(Operation::DescribeConfigs, Resource::Topic(name)) {
        return result.with_topic_config_error_code(ResponseError::TopicAuthorizationFailed.code());
    }
    result.num_partitions = topic.partitions.len() as i32;
    result.replication_factor = replicas as i16;
    if version >= FIRST_VERSION_WITH_SETTINGS {
        let settings = live.describe_topic(&topic.configs, replicas);
        let settings = settings.into_iter().map(|setting| {
            // As in Kafka, this reply keeps the client's spelling.
            let value = topic.configs.get(&*setting.name).cloned().or(setting.value);
            CreatableTopicConfigs::default()
                .with_name(text(setting.name))
                .with_value(value.map(Into::into))
                .with_read_only(setting.read_only)
                .with_config_source(setting.source as i8)
        });
        result.configs = Some(settings.collect());
    }
    result
}
