//! What the metadata log and its snapshots hold.
//!
//! The encoding numbers variants by position and does not name fields. So a released variant,
//! with the types inside it, never changes: a new shape is a new variant at the end.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Node, Partition, Removal, Topic};
use crate::config::{Overrides, Scope};
use crate::model::{ClusterId, NodeId, PartitionId, ProducerId, TopicId};

/// Records that take effect together or not at all, under the version of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    V1(Vec<Record>),
}

impl Change {
    pub fn new(records: Vec<Record>) -> Self {
        Self::V1(records)
    }

    pub fn into_records(self) -> Vec<Record> {
        let Self::V1(records) = self;
        records
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::V1(records) = self;
        write!(f, "{} records", records.len())
    }
}

/// One fact. It carries the outcome of a decision, so that replay decides nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFormed(ClusterId),
    /// Adds the node or replaces all that is known of it.
    Node(Arc<Node>),
    TopicCreated(Arc<Topic>),
    /// Replaces an existing partition.
    Partition(PartitionId, Arc<Partition>),
    TopicDeleted(TopicId),
    /// Sets what the node has left to remove of a topic; without replicas, it is done.
    Removal(NodeId, Arc<Removal>),
    /// Every id below this one may have been handed out.
    NextProducerId(ProducerId),
    /// Replaces all the settings that clients gave the resource.
    Settings(Resource, Arc<Overrides>),
    /// They follow the topic's last partition.
    PartitionsAdded(TopicId, Vec<Arc<Partition>>),
}

/// What clients can give settings.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Topic(TopicId),
    /// The defaults of all nodes.
    Cluster,
    Node(NodeId),
    /// The group need not exist.
    Group(String),
}

impl Resource {
    pub fn scope(&self) -> Scope {
        match self {
            Self::Topic(_) => Scope::Topic,
            Self::Cluster | Self::Node(_) => Scope::Node,
            Self::Group(_) => Scope::Group,
        }
    }
}
