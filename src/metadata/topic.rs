//! Topics, their partitions, and what is left to remove of deleted ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{BrokerId, CoreIndex, DirectoryId, LeaderEpoch, NodeId, PartitionId, TopicId};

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
        self.partitions[0].replicas.len()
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Absent while no in-sync replica is online.
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// Each on another node; the first is the preferred leader.
    pub replicas: Vec<Replica>,
    /// The nodes that hold every acknowledged record. Never empty.
    pub in_sync: Vec<NodeId>,
}

impl Partition {
    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub fn leader_broker(&self) -> Option<BrokerId> {
        self.replica_on(self.leader?).map(Replica::broker)
    }

    pub fn in_sync_brokers(&self) -> impl Iterator<Item = BrokerId> {
        let replicas = self.in_sync.iter().filter_map(|&id| self.replica_on(id));
        replicas.map(Replica::broker)
    }
}

/// Where one copy of a partition lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Replica {
    pub node: NodeId,
    pub core: CoreIndex,
    pub directory: DirectoryId,
}

impl Replica {
    pub fn broker(&self) -> BrokerId {
        BrokerId::of(self.node, self.core)
    }
}

/// The replicas of a deleted topic whose files one node has yet to remove.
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
}
