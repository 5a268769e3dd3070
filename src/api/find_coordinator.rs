//! FindCoordinator, v0 to v6.
//!
//! A group's coordinator leads its partition of the offsets topic, which the first request creates.
//! There are no transactions: their key gets the broker that its hash picks, which refuses the
//! producer with a clear error. Share groups are refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::cluster::{Broker, Cluster, Refusal};
use crate::controller::{CreateError, NewTopic};
use crate::group::{OFFSETS_TOPIC, place_of};
use crate::metadata::Image;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

const FIRST_BATCHED_VERSION: i16 = 4;

pub async fn handle(
    cluster: &Cluster,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    if request.key_type == GROUP && cluster.controller.image().topic(OFFSETS_TOPIC).is_none() {
        create_offsets_topic(cluster).await;
    }
    let image = cluster.controller.image();
    let brokers: Vec<_> = cluster.brokers(&image).collect();
    let find = |key: StrBytes| match choose(&image, &brokers, request.key_type, &key) {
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

async fn create_offsets_topic(cluster: &Cluster) {
    let settings = &cluster.config.groups;
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        (
            "segment.bytes",
            settings.offsets_topic_segment_bytes.to_string(),
        ),
    ];
    let topic = NewTopic {
        partitions: Some(settings.offsets_topic_partitions),
        configs: configs
            .map(|(name, value)| (name.to_owned(), Some(value)))
            .into(),
        ..NewTopic::named(OFFSETS_TOPIC)
    };
    if let Ok(Ok(results)) = cluster.controller.create_topics(vec![topic], false).await
        && let [Err(cause)] = &results[..]
        && !matches!(cause, CreateError::Exists(_))
    {
        cluster.warn(&format!(
            "{OFFSETS_TOPIC} cannot be created, so groups do not work: {cause}"
        ));
    }
}

fn choose<'a>(
    image: &Image,
    brokers: &'a [Broker],
    key_type: i8,
    key: &str,
) -> Result<&'a Broker<'a>, Refusal> {
    let broker = match key_type {
        GROUP => image.topic(OFFSETS_TOPIC).and_then(|topic| {
            let leader =
                topic.partitions[place_of(key, topic.partitions.len())?].leader_broker()?;
            brokers.iter().find(|broker| broker.id == leader)
        }),
        TRANSACTION => place_of(key, brokers.len()).map(|place| &brokers[place]),
        _ => {
            let message = "Only groups (key type 0) and transactions (1) have a coordinator.";
            return Err(Refusal::new(ResponseError::InvalidRequest, message));
        }
    };
    let message = "The key's partition has no leader.";
    broker.ok_or_else(|| Refusal::new(ResponseError::CoordinatorNotAvailable, message))
}
