//! FindCoordinator, v0 to v6.
//!
//! A group's or a transactional id's coordinator leads its partition of an internal topic. Share
//! groups are refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::access::Access;
use super::cluster::{Broker, Cluster, Refusal};
use super::internal_topics::{self, Internal};
use crate::group::place_of;
use crate::metadata::Image;
use crate::security::acl::{Operation, Resource};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

const FIRST_BATCHED_VERSION: i16 = 4;

pub async fn handle(
    cluster: &Cluster,
    access: &Access,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let topic = match request.key_type {
        GROUP => Some(Internal::Offsets),
        TRANSACTION => Some(Internal::Transactions),
        _ => None,
    };
    let keys = match version {
        FIRST_BATCHED_VERSION.. => &request.coordinator_keys[..],
        _ => std::slice::from_ref(&request.key),
    };
    if let Some(topic) = topic
        && (keys.iter()).any(|key| access.allows(Operation::Describe, resource(topic, key)))
    {
        internal_topics::ensure(cluster, topic).await;
    }
    let image = cluster.controller.image();
    let brokers: Vec<_> = cluster.brokers(&image).collect();
    let find = |key: StrBytes| match choose(access, &image, &brokers, topic, &key) {
        Ok(broker) => Coordinator::default()
            .with_key(key)
            .with_node_id(broker.id.0.into())
            .with_host(broker.host())
            .with_port(broker.port()),
        Err(refusal) => Coordinator::default()
            .with_key(key)
            .with_node_id((-1).into())
            .with_port(-1)
            .with_error_code(refusal.code)
            .with_error_message(Some(refusal.message)),
    };
    if version >= FIRST_BATCHED_VERSION {
        let found = request.coordinator_keys.into_iter().map(find);
        return FindCoordinatorResponse::default().with_coordinators(found.collect());
    }
    let found = find(request.key);
    FindCoordinatorResponse::default()
        .with_error_code(found.error_code)
        .with_error_message(found.error_message)
        .with_node_id(found.node_id)
        .with_host(found.host)
        .with_port(found.port)
}

fn resource(topic: Internal, key: &str) -> Resource<'_> {
    match topic {
        Internal::Offsets => Resource::Group(key),
        Internal::Transactions => Resource::TransactionalId(key),
    }
}

fn choose<'a>(
    access: &Access,
    image: &Image,
    brokers: &'a [Broker],
    topic: Option<Internal>,
    key: &str,
) -> Result<&'a Broker<'a>, Refusal> {
    let Some(topic) = topic else {
        let message = "Only groups (key type 0) and transactions (1) have a coordinator.";
        return Err(Refusal::new(ResponseError::InvalidRequest, message));
    };
    access.require(Operation::Describe, resource(topic, key))?;
    let broker = image.topic(topic.name()).and_then(|topic| {
        let leader = topic.partitions[place_of(key, topic.partitions.len())?].leader_broker()?;
        brokers.iter().find(|broker| broker.id == leader)
    });
    let message = "The key's partition has no leader.";
    broker.ok_or_else(|| Refusal::new(ResponseError::CoordinatorNotAvailable, message))
}
