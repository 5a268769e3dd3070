//! Records in format 1, which only a single node ever wrote. They are read, and never written.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Address, Replica, Resource};
use crate::config::Overrides;
use crate::model::{
    ClusterId, CoreIndex, DirectoryId, LeaderEpoch, NodeId, PartitionId, PartitionVersion,
    ProducerId, TopicId,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFormed(ClusterId),
    Node(Node),
    TopicCreated(Topic),
    Partition(PartitionId, Partition),
    TopicDeleted(TopicId),
    Removal(NodeId, Removal),
    NextProducerId(ProducerId),
    Settings(Resource, Arc<Overrides>),
    PartitionsAdded(TopicId, Vec<Partition>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    id: NodeId,
    core_count: u16,
    listeners: BTreeMap<String, Vec<Address>>,
    rack: Option<String>,
    directories: Vec<DirectoryId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    id: TopicId,
    name: String,
    configs: Overrides,
    partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    leader: Option<NodeId>,
    leader_epoch: LeaderEpoch,
    replicas: Vec<Replica>,
    in_sync: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    topic: TopicId,
    name: String,
    replicas: Vec<(i32, CoreIndex, DirectoryId)>,
}

impl From<Record> for super::Record {
    fn from(record: Record) -> Self {
        let all = |old: Vec<Partition>| old.into_iter().map(partition).collect();
        match record {
            Record::ClusterFormed(id) => Self::ClusterFormed(id),
            Record::Node(node) => Self::Node(Arc::new(super::Node {
                id: node.id,
                core_count: node.core_count,
                listeners: node.listeners,
                rack: node.rack,
                directories: node.directories,
                ..super::Node::default()
            })),
            Record::TopicCreated(topic) => Self::TopicCreated(Arc::new(super::Topic {
                id: topic.id,
                name: topic.name,
                configs: topic.configs,
                partitions: all(topic.partitions),
            })),
            Record::Partition(id, old) => Self::Partition(id, partition(old)),
            Record::TopicDeleted(id) => Self::TopicDeleted(id),
            Record::Removal(node, removal) => {
                let replica = |(index, core, directory)| super::RemovedReplica {
                    index,
                    core,
                    directory,
                    version: PartitionVersion::default(),
                };
                let removal = super::Removal {
                    topic: removal.topic,
                    name: removal.name,
                    replicas: removal.replicas.into_iter().map(replica).collect(),
                };
                Self::Removal(node, Arc::new(removal))
            }
            Record::NextProducerId(id) => Self::NextProducerId(id),
            Record::Settings(resource, settings) => Self::Settings(resource, settings),
            Record::PartitionsAdded(id, added) => Self::PartitionsAdded(id, all(added)),
        }
    }
}

fn partition(old: Partition) -> Arc<super::Partition> {
    Arc::new(super::Partition {
        leader: old.leader,
        leader_epoch: old.leader_epoch,
        in_sync: old.in_sync,
        ..super::Partition::new(old.replicas, 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_without_replicas_is_read_without_a_panic() {
        let old = Partition {
            leader: None,
            leader_epoch: LeaderEpoch(0),
            replicas: Vec::new(),
            in_sync: Vec::new(),
        };
        assert_eq!(partition(old).leader_broker(), None);
    }
}
