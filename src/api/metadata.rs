//! Metadata, v0 to v13.
//!
//! A topic that is created automatically is answered at once with its leaders; Kafka answers
//! that it is unknown and lets the client ask again. Internal topics are not created here.

use std::sync::Arc;

use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{self as wire, MetadataRequest, MetadataResponse, TopicName};

use super::access::{Access, Denied};
use super::cluster::Cluster;
use crate::controller::{CreateError, MAX_PARTITIONS_PER_REQUEST, NewTopic, check_name};
use crate::metadata::{Image, Partition, Replica, Topic, is_internal_topic};
use crate::model::{BrokerId, TopicId};
use crate::security::acl::{Operation, Resource};

/// Earlier versions have the field for an id, but Kafka refuses it there.
const FIRST_VERSION_WITH_IDS: i16 = 12;

const FIRST_VERSION_WITH_LISTENER_ERROR: i16 = 6;

/// A reply with more partitions is built off the core.
const MAX_PARTITIONS_ON_CORE: usize = 256;

/// Whether the reply is so small that clients need not wait for it behind admin calls.
pub fn is_quick(cluster: &Cluster, request: &MetadataRequest, version: i16) -> bool {
    let image = cluster.controller.image();
    let partitions_of = |asked: &MetadataRequestTopic| {
        let by_name = || image.topic(asked.name.as_ref()?);
        match image.topic_by_id(TopicId(asked.topic_id)).or_else(by_name) {
            Some(topic) => topic.partitions.len(),
            None => cluster.config.num_partitions as usize,
        }
    };
    let partitions: usize = match &request.topics {
        Some(asked) if version > 0 || !asked.is_empty() => asked.iter().map(partitions_of).sum(),
        _ => image.load().map(|(_, replicas)| replicas).sum(),
    };
    partitions <= MAX_PARTITIONS_ON_CORE
}

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: MetadataRequest,
    version: i16,
) -> MetadataResponse {
    let asked = request
        .topics
        .filter(|list| version > 0 || !list.is_empty());
    let has_ids = asked.iter().flatten().any(|t| !t.topic_id.is_nil());
    let lacks_names = asked.iter().flatten().any(|t| t.name.is_none());
    let is_valid = match has_ids {
        true => version >= FIRST_VERSION_WITH_IDS,
        false => !lacks_names,
    };

    let mut image = cluster.controller.image();
    let mut topics: Vec<_> = match asked {
        None => image
            .topics()
            .filter(|t| access.allows(Operation::Describe, Resource::Topic(&t.name)))
            .map(|t| describe(cluster, &image, t))
            .collect(),
        Some(asked) if !is_valid => return invalid(asked),
        // As in Kafka, one id makes the names in the request void.
        Some(asked) if has_ids => {
            let ids = asked.iter().map(|t| t.topic_id).filter(|id| !id.is_nil());
            let ids: IndexSet<_> = ids.map(TopicId).collect();
            ids.into_iter()
                .map(|id| by_id(cluster, access, &image, id))
                .collect()
        }
        Some(asked) => {
            let names: IndexSet<_> = asked.into_iter().filter_map(|t| t.name).collect();
            let creates =
                request.allow_auto_topic_creation && cluster.config.auto_create_topics_enable;
            let (mut allowed, mut refused) = (Vec::new(), Vec::new());
            for name in names {
                match authorize(access, &name, creates && image.topic(&name).is_none()) {
                    Ok(()) => allowed.push(name),
                    Err(denied) => refused.push(hidden(denied).with_name(Some(name))),
                }
            }
            if creates {
                image = create_missing(cluster, image, &allowed).await;
            }
            let found = allowed
                .into_iter()
                .map(|name| by_name(cluster, &image, name));
            found.chain(refused).collect()
        }
    };
    if version < FIRST_VERSION_WITH_LISTENER_ERROR {
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        partitions.for_each(|partition| for_old_client(cluster, &image, partition, version));
    }
    if request.include_topic_authorized_operations {
        let denied = ResponseError::TopicAuthorizationFailed.code();
        for topic in topics.iter_mut().filter(|topic| topic.error_code != denied) {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = access.operations(Resource::Topic(name));
            }
        }
    }

    let brokers = cluster.brokers(&image).map(|broker| {
        MetadataResponseBroker::default()
            .with_node_id(broker.id.0.into())
            .with_host(broker.host())
            .with_port(broker.port())
            .with_rack(Some(broker.rack()))
    });
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(Some(image.cluster_id().to_string().into()))
        .with_controller_id(cluster.controller_id(&image).0.into())
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = access.operations(Resource::Cluster);
    }
    response
}

fn authorize(access: &Access, name: &str, would_create: bool) -> Result<(), Denied> {
    access.require(Operation::Describe, Resource::Topic(name))?;
    match would_create {
        true => access.require_creation(name),
        false => Ok(()),
    }
}

/// Of the topic's name and id, the reply may have only the one that was asked for.
fn hidden(denied: Denied) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_error_code(ResponseError::from(denied).code())
        .with_name(None)
}

/// Returns the image to answer from. Whatever was not created is then unknown, and the client
/// asks again; so the topics beyond one request's worth come with its next request.
async fn create_missing(cluster: &Cluster, image: Arc<Image>, names: &[TopicName]) -> Arc<Image> {
    let is_creatable = |name: &&str| {
        image.topic(name).is_none() && check_name(name).is_ok() && !is_internal_topic(name)
    };
    let most = (MAX_PARTITIONS_PER_REQUEST / cluster.config.num_partitions as usize).max(1);
    let missing = names.iter().map(|name| name.as_str()).filter(is_creatable);
    let missing: Vec<_> = missing.take(most).map(NewTopic::named).collect();
    if missing.is_empty() {
        return image;
    }
    let cause = match cluster.controller.create_topics(missing, false).await {
        Ok(Ok(results)) => (results.into_iter().filter_map(Result::err))
            .find(|error| !matches!(error, CreateError::Exists(_)))
            .map(|error| error.to_string()),
        Ok(Err(too_many)) => Some(too_many.to_string()),
        Err(_) => None,
    };
    if let Some(cause) = cause {
        cluster.warn(&format!("a topic cannot be created automatically: {cause}"));
    }
    cluster.controller.image()
}

fn by_name(cluster: &Cluster, image: &Image, name: TopicName) -> MetadataResponseTopic {
    if let Some(topic) = image.topic(&name) {
        return describe(cluster, image, topic);
    }
    MetadataResponseTopic::default()
        .with_error_code(absence(&name).code())
        .with_is_internal(is_internal_topic(&name))
        .with_name(Some(name))
}

/// Why there is no topic of this name.
pub(super) fn absence(name: &str) -> ResponseError {
    match check_name(name) {
        Ok(()) => ResponseError::UnknownTopicOrPartition,
        Err(_) => ResponseError::InvalidTopicException,
    }
}

fn by_id(cluster: &Cluster, access: &Access, image: &Image, id: TopicId) -> MetadataResponseTopic {
    match image.topic_by_id(id) {
        Some(topic) => match authorize(access, &topic.name, false) {
            Ok(()) => describe(cluster, image, topic),
            Err(denied) => hidden(denied).with_topic_id(id.0),
        },
        None => MetadataResponseTopic::default()
            .with_error_code(ResponseError::UnknownTopicId.code())
            .with_name(None)
            .with_topic_id(id.0),
    }
}

fn invalid(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let code = ResponseError::InvalidRequest.code();
    let topics = asked.into_iter().map(|topic| {
        MetadataResponseTopic::default()
            .with_error_code(code)
            .with_name(Some(topic.name.unwrap_or_default()))
            .with_topic_id(topic.topic_id)
    });
    MetadataResponse::default()
        .with_topics(topics.collect())
        .with_error_code(code)
}

fn describe(cluster: &Cluster, image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions_with_ids();
    let partitions = partitions.map(|(id, p)| describe_partition(cluster, image, id.index, p));
    MetadataResponseTopic::default()
        .with_name(Some(TopicName(topic.name.clone().into())))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_internal_topic(&topic.name))
        .with_partitions(partitions.collect())
}

fn describe_partition(
    cluster: &Cluster,
    image: &Image,
    index: i32,
    partition: &Partition,
) -> MetadataResponsePartition {
    let (leader, error_code) = match partition.leader_broker() {
        Some(leader) if cluster.lists(image, leader) => (leader.0, 0),
        Some(_) => (-1, ResponseError::ListenerNotFound.code()),
        None => (-1, ResponseError::LeaderNotAvailable.code()),
    };
    MetadataResponsePartition::default()
        .with_error_code(error_code)
        .with_partition_index(index)
        .with_leader_id(leader.into())
        .with_leader_epoch(partition.leader_epoch.0)
        .with_replica_nodes(ids(partition.replicas.iter().map(Replica::broker)))
        .with_isr_nodes(ids(partition.in_sync_brokers()))
        .with_offline_replicas(ids(cluster.offline_replicas(image, partition)))
}

/// A client of version 0 also expects an address for every broker that a partition names.
fn for_old_client(
    cluster: &Cluster,
    image: &Image,
    partition: &mut MetadataResponsePartition,
    version: i16,
) {
    if partition.error_code != 0 {
        partition.error_code = ResponseError::LeaderNotAvailable.code();
    }
    if version == 0 {
        let count = partition.replica_nodes.len();
        for brokers in [&mut partition.replica_nodes, &mut partition.isr_nodes] {
            brokers.retain(|id| cluster.lists(image, BrokerId(id.0)));
        }
        if partition.error_code == 0 && partition.replica_nodes.len() < count {
            partition.error_code = ResponseError::ReplicaNotAvailable.code();
        }
    }
}

pub(super) fn ids(brokers: impl Iterator<Item = BrokerId>) -> Vec<wire::BrokerId> {
    brokers.map(|broker| broker.0.into()).collect()
}
