//! Clients that speak Kafka's protocol over the simulated network, and tell the history.
//!
//! Each kind has a function that goes on until its process is killed, and single steps for scripts.

pub mod committer;
pub mod consumer;
mod isolation;
mod link;
pub mod operator;
pub mod producer;
pub mod transactions;
pub mod transactor;

use std::time::Duration;

use futures_lite::future::or;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use link::Link;

use super::cluster::Cluster;
use super::history::{Kind, Target};
use super::world::sleep;
use crate::model::{BrokerId, PartitionId, TopicId};

/// Where one broker says that a partition is. It may be wrong.
struct Route {
    target: Target,
    leader: BrokerId,
    leader_epoch: i32,
    replicas: Vec<BrokerId>,
}

fn text(text: impl ToString) -> StrBytes {
    StrBytes::from_string(text.to_string())
}

fn name_of(kind: Kind) -> TopicName {
    TopicName(StrBytes::from_static_str(kind.topic()))
}

/// Asks until some broker names a leader. `index` wraps around the topic's partitions.
async fn route(cluster: &Cluster, kind: Kind, index: usize) -> Route {
    let topic = MetadataRequestTopic::default().with_name(Some(name_of(kind)));
    let request = MetadataRequest::default()
        .with_topics(Some(vec![topic]))
        .with_allow_auto_topic_creation(false);
    let ask = async || {
        let reply = Link::call_once(cluster.any_broker(), &request).await?;
        let topic = reply.topics.first()?;
        let index = index.checked_rem(topic.partitions.len())? as i32;
        let partition = (topic.partitions.iter()).find(|found| found.partition_index == index)?;
        let (topic, replicas) = (TopicId(topic.topic_id), partition.replica_nodes.iter());
        let id = PartitionId { topic, index };
        (partition.leader_id.0 >= 0).then(|| Route {
            target: Target { id, kind },
            leader: BrokerId(partition.leader_id.0),
            leader_epoch: partition.leader_epoch,
            replicas: replicas.map(|broker| BrokerId(broker.0)).collect(),
        })
    };
    loop {
        match ask().await {
            Some(route) => return route,
            None => back_off().await,
        }
    }
}

async fn back_off() {
    sleep(Duration::from_millis(fastrand::u64(5..400))).await;
}

/// Waits between bursts. Clients rest most of the time, which keeps a run cheap, but they all set
/// to work when a fault is about to strike.
async fn rest(cluster: &Cluster) {
    let pause = sleep(Duration::from_millis(fastrand::u64(..1200)));
    or(pause, cluster.rush.notified()).await;
}
