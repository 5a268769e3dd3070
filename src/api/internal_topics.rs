//! The coordinators' topics, each of which the first request that needs it creates.

use super::cluster::Cluster;
use crate::controller::{CreateError, NewTopic};
use crate::group::OFFSETS_TOPIC;
use crate::transaction::STATE_TOPIC;

#[derive(Clone, Copy)]
pub(super) enum Internal {
    Offsets,
    Transactions,
}

impl Internal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Offsets => OFFSETS_TOPIC,
            Self::Transactions => STATE_TOPIC,
        }
    }
}

/// A failure is logged, and leaves the topic missing.
pub(super) async fn ensure(cluster: &Cluster, topic: Internal) {
    let (name, config) = (topic.name(), &cluster.config);
    if cluster.controller.image().topic(name).is_some() {
        return;
    }
    let mut configs = vec![("cleanup.policy", "compact".to_owned())];
    let (partitions, segment_bytes) = match topic {
        Internal::Offsets => {
            let groups = &config.groups;
            configs.push(("compression.type", "producer".into()));
            (
                groups.offsets_topic_partitions,
                groups.offsets_topic_segment_bytes,
            )
        }
        Internal::Transactions => {
            let settings = &config.transactions;
            configs.push(("compression.type", "uncompressed".into()));
            // A decision that was lost could be made again, the other way.
            configs.push(("unclean.leader.election.enable", "false".into()));
            let least = settings.topic_min_in_sync;
            configs.extend(least.map(|least| ("min.insync.replicas", least.to_string())));
            (settings.topic_partitions, settings.topic_segment_bytes)
        }
    };
    configs.push(("segment.bytes", segment_bytes.to_string()));
    let topic = NewTopic {
        partitions: Some(partitions),
        configs: (configs.into_iter())
            .map(|(name, value)| (name.to_owned(), Some(value)))
            .collect(),
        ..NewTopic::named(name)
    };
    if let Ok(Ok(results)) = cluster.controller.create_topics(vec![topic], false).await
        && let [Err(cause)] = &results[..]
        && !matches!(cause, CreateError::Exists(_))
    {
        cluster.warn(&format!(
            "{name} cannot be created, so its coordinators do not work: {cause}"
        ));
    }
}
