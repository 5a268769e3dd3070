//! One partition: where its replicas are, which of them can be trusted, and which leads.

use serde::{Deserialize, Serialize};

use crate::model::{BrokerId, CoreIndex, DirectoryId, LeaderEpoch, NodeId, PartitionVersion};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// One of `in_sync`. Absent while no replica that may lead is online.
    pub leader: Option<NodeId>,
    /// Rises when the leader changes or restarts, and when a replica leaves, is reported lost,
    /// or changes its core or directory.
    pub leader_epoch: LeaderEpoch,
    pub version: PartitionVersion,
    /// Each on another node; the first is the preferred leader. During a reassignment, the
    /// target followed by those that leave.
    pub replicas: Vec<Replica>,
    /// The nodes that hold every committed record and keep up. Empty when there is no leader.
    pub in_sync: Vec<NodeId>,
    /// Those that left `in_sync` as it fell below `min_in_sync`, or later. They hold every
    /// committed record, because the high watermark has stood still since.
    pub eligible: Vec<NodeId>,
    /// Those that would be eligible, had they not lost their directory or their unflushed writes.
    pub last_known: Vec<NodeId>,
    /// Who led before `leader` became absent.
    pub last_leader: Option<NodeId>,
    /// Those whose log is missing or damaged while there is no leader to rebuild it from. They
    /// count as offline, and their files must be left alone.
    pub lost: Vec<NodeId>,
    /// The effective `min.insync.replicas`. The high watermark stands still while `in_sync` is
    /// shorter; members that are only proposed do not count.
    pub min_in_sync: u16,
    pub reassignment: Option<Box<Reassignment>>,
    /// That node's replica is being copied to that directory.
    pub directory_moves: Vec<(NodeId, DirectoryId)>,
    /// An operator chose the replicas, so balancing leaves them alone.
    pub pinned: bool,
    /// It gains replicas up to this many as nodes join, because it was created with the default
    /// number before all the cluster's founders had registered. Otherwise 0.
    pub grows_to: u16,
}

/// A change of replicas that waits for the new ones to be in sync.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
    /// Started by the controller, not by an operator.
    pub automatic: bool,
    /// The replicas in the order that a cancellation restores.
    pub original: Vec<NodeId>,
    pub was_pinned: bool,
}

impl Partition {
    /// Empty, led by the first replica, and with all in sync.
    pub fn new(replicas: Vec<Replica>, min_in_sync: u16) -> Self {
        Self {
            leader: replicas.first().map(|replica| replica.node),
            in_sync: replicas.iter().map(|replica| replica.node).collect(),
            replicas,
            min_in_sync,
            ..Self::default()
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + Clone {
        self.replicas.iter().map(|replica| replica.node)
    }

    pub fn replica_on(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.node == node)
    }

    pub fn leader_broker(&self) -> Option<BrokerId> {
        self.replica_on(self.leader?).map(Replica::broker)
    }

    pub fn in_sync_brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.brokers_of(&self.in_sync)
    }

    /// The brokers that hold these nodes' replicas.
    pub fn brokers_of(&self, nodes: &[NodeId]) -> impl Iterator<Item = BrokerId> {
        let replicas = nodes.iter().filter_map(|&id| self.replica_on(id));
        replicas.map(Replica::broker)
    }

    pub fn adding(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&[], |r| &r.adding)
    }

    pub fn removing(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&[], |r| &r.removing)
    }

    /// Without the replicas that a reassignment is still adding.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len() - self.adding().len()
    }

    /// Where this node's replica is being copied to.
    pub fn directory_move(&self, node: NodeId) -> Option<DirectoryId> {
        let mut moves = self.directory_moves.iter();
        moves.find_map(|&(on, directory)| (on == node).then_some(directory))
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
