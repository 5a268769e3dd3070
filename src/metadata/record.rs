//! What the metadata log and its snapshots hold.
//!
//! The encoding numbers variants by position and does not name fields. So a released variant,
//! with the types inside it, never changes: a new shape is a new variant at the end.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Node, Partition, QuotaEntity, Rates, Removal, Topic, v1};
use crate::config::{Overrides, Scope};
use crate::model::acl::Acl;
use crate::model::{ClusterId, Incarnation, NodeId, PartitionId, ProducerId, TopicId};

/// The feature whose level is the format in which records are written.
pub const METADATA_FORMAT: &str = "bobbin.metadata.version";

/// The oldest and the newest format that this version can write. It also reads format 1, which
/// no cluster of several nodes ever used.
pub const METADATA_FORMATS: (i16, i16) = (2, 2);

/// Records that take effect together or not at all, under the version of their format.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    V1(Vec<v1::Record>),
    V2(Vec<Record>),
}

impl Change {
    pub fn new(records: Vec<Record>) -> Self {
        Self::V2(records)
    }

    pub fn into_records(self) -> Vec<Record> {
        match self {
            Self::V1(records) => records.into_iter().map(Record::from).collect(),
            Self::V2(records) => records,
        }
    }
}

/// The quorum's library logs entries, and settings may hold secrets.
impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = match self {
            Self::V1(records) => records.len(),
            Self::V2(records) => records.len(),
        };
        write!(f, "{count} records")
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
    NodeUnregistered(NodeId),
    /// Every incarnation up to this one was given out, perhaps to a node that is gone.
    LastIncarnation(Incarnation),
    /// Finalizes a feature's level; 0 turns it off.
    Feature(String, i16),
    Elections(Elections),
    AclCreated(Arc<Acl>),
    AclDeleted(Arc<Acl>),
    /// Replaces all the quotas of the entity.
    Quotas(QuotaEntity, Rates),
    Users(super::UserRecord),
}

/// How often a partition has got a new leader since the cluster formed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Elections {
    pub all: u64,
    /// Those whose winner was neither in sync nor eligible, nor the only replica.
    pub unclean: u64,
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
