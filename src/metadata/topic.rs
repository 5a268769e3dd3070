//! Topics, and what is left to remove of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Partition;
use crate::model::{CoreIndex, DirectoryId, PartitionId, PartitionVersion, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: String,
    /// Only the settings that were given for this topic.
    pub configs: BTreeMap<String, String>,
    /// By index. Images share the partitions that did not change between them.
    pub partitions: Vec<Arc<Partition>>,
}

impl Topic {
    /// Metric names do not tell '.' from '_', so no two topics may have this in common.
    pub fn undotted(name: &str) -> String {
        name.replace('.', "_")
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions[0].replication_factor()
    }

    pub fn partition(&self, index: i32) -> Option<&Arc<Partition>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn partitions_with_ids(&self) -> impl Iterator<Item = (PartitionId, &Arc<Partition>)> {
        let topic = self.id;
        (0..)
            .map(move |index| PartitionId { topic, index })
            .zip(&self.partitions)
    }
}

/// Whether the name is one of those in which Kafka's coordinators keep their state.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(
        name,
        "__consumer_offsets" | "__transaction_state" | "__share_group_state"
    )
}

/// The copies of a topic's partitions whose files one node has yet to remove: the topic was
/// deleted, or they moved to another node or directory.
///
/// A partition may return to a directory before its old copy there is gone. The new copy must not
/// be begun while the old one is listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub topic: TopicId,
    pub name: String,
    pub replicas: Vec<RemovedReplica>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovedReplica {
    pub index: i32,
    pub core: CoreIndex,
    pub directory: DirectoryId,
    /// The first version of the partition without this copy, or the last of a deleted one.
    pub version: PartitionVersion,
}
