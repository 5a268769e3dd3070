//! What follows when a node registers, changes its state, loses a directory or leaves for good.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::respread::respread;
use super::settle::distrust;
use super::{Decider, Decision};
use crate::controller::Caller;
use crate::metadata::{Node, NodeState, Partition, Record, Resource};
use crate::model::{DirectoryId, Guard, Incarnation, LeaderEpoch, NodeId, PartitionId, TopicId};

/// A node as it starts. The controller sets its incarnation and state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub node: Node,
    /// Its last run flushed everything, so `write.behind` topics have lost nothing.
    pub stopped_cleanly: bool,
    /// The replicas that have the operator's leave to go on without damaged records.
    pub salvaged: BTreeSet<PartitionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum RegisterError {
    #[error(
        "The cluster uses level {level} of {feature}, and this node supports levels {} to {}. Run \
         a version of Bobbin that supports it.", .supported.0, .supported.1
    )]
    Feature {
        feature: String,
        level: i16,
        supported: (i16, i16),
    },
    #[error(
        "The data directory with the id {0} belongs to node {1}. Give each node directories of \
         its own, and do not copy them."
    )]
    ForeignDirectory(DirectoryId, NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum UnregisterError {
    #[error("Node {0} is not registered.")]
    Unknown(NodeId),
    #[error("Node {0} is running. Drain it and stop it first.")]
    Running(NodeId),
}

impl Decider<'_> {
    /// The node is fenced afterwards, under a new incarnation.
    pub fn register(&self, new: Registration) -> Decision<Result<Incarnation, RegisterError>> {
        let mut draft = self.draft();
        if let Err(refusal) = self.admit(&new.node) {
            return draft.finish(Err(refusal));
        }
        let node = Node {
            incarnation: Incarnation(self.image.last_incarnation().0 + 1),
            state: NodeState::Fenced,
            ..new.node
        };
        self.found_features(&node, &mut draft);
        draft.set_node(node.clone());

        // An unregistered node may still have replicas, on any cores.
        let known = self.image.node(node.id);
        let cores = match node.core_count > 0
            && known.is_none_or(|known| known.core_count != node.core_count)
        {
            true => respread(self.image, &node),
            false => Default::default(),
        };
        let behind = match new.stopped_cleanly {
            true => BTreeSet::new(),
            false => self.topics_written_behind(&node),
        };
        for (id, _) in self.image.partitions_on(node.id) {
            let may_be_short = behind.contains(&id.topic) || new.salvaged.contains(&id);
            draft.change(id, |_, next| {
                let replica = next.replicas.iter_mut().find(|r| r.node == node.id);
                let replica = replica.expect("the partition is on the node");
                replica.core = cores.get(&id).copied().unwrap_or(replica.core);
                if !Guard::DirectoryIds.holds() {
                    replica.directory = node.directories[0];
                }
                let is_there = node.directories.contains(&replica.directory);
                // A damaged log may have been repaired. If not, it is reported again.
                next.lost.retain(|&lost| lost != node.id);
                if !is_there {
                    next.lost.push(node.id);
                }
                if (!is_there || may_be_short) && distrust(next, node.id) {
                    next.last_known.push(node.id);
                }
                cancel_hopeless_move(next, &node);
            });
        }

        // Files that wait for removal need a core that exists, too.
        let listed = self.image.all_removals(node.id).map(|r| r.topic);
        for topic in listed.chain(draft.removed_topics(node.id)) {
            let replicas = draft.removal(node.id, topic).iter_mut();
            replicas.for_each(|replica| replica.core.0 %= node.core_count.max(1));
        }
        draft.finish(Ok(node.incarnation))
    }

    /// A topic's own setting counts first, then the node's dynamic one, the cluster's and the file's.
    fn topics_written_behind(&self, node: &Node) -> BTreeSet<TopicId> {
        let given = |resource| {
            let value = self.image.settings(&resource).get("write.behind")?;
            Some(value.trim().eq_ignore_ascii_case("true"))
        };
        let inherited = given(Resource::Node(node.id)).or_else(|| given(Resource::Cluster));
        let inherited = inherited.unwrap_or(node.write_behind);
        let topics = self.image.topics().map(|topic| topic.id);
        topics
            .filter(|&id| given(Resource::Topic(id)).unwrap_or(inherited))
            .collect()
    }

    fn admit(&self, node: &Node) -> Result<(), RegisterError> {
        for other in self.image.nodes().filter(|other| other.id != node.id) {
            let mut directories = node.directories.iter();
            if let Some(&shared) = directories.find(|id| other.directories.contains(id)) {
                return Err(RegisterError::ForeignDirectory(shared, other.id));
            }
        }
        let mut finalized = self.image.features();
        match finalized.find(|&(name, level)| !node.supports(name, level)) {
            Some((name, level)) => Err(RegisterError::Feature {
                feature: name.to_owned(),
                level,
                supported: node.levels(name),
            }),
            None => Ok(()),
        }
    }

    /// `Active` elects the node where a leader is missing. `Stopping` and `Fenced` hand its
    /// leaderships over and take it out of the in-sync sets.
    pub fn set_state(&self, node: NodeId, incarnation: Incarnation, state: NodeState) -> Decision {
        let mut draft = self.draft();
        let known = self.current(Caller { node, incarnation });
        if let Some(known) = known.filter(|known| known.state != state) {
            draft.set_node(Node {
                state,
                ..known.clone()
            });
            for (id, partition) in self.image.partitions_on(node) {
                let is_affected = match state {
                    NodeState::Active => partition.leader.is_none(),
                    _ => partition.in_sync.contains(&node),
                };
                if is_affected {
                    draft.change(id, |_, _| {});
                }
            }
        }
        draft.finish(())
    }

    /// Its replicas are not rebuilt elsewhere on the node before that starts without it: they
    /// might fill the other directories.
    pub fn fail_directory(&self, caller: Caller, directory: DirectoryId) -> Decision {
        let mut draft = self.draft();
        let known = self.current(caller);
        if let Some(known) = known.filter(|node| node.directories.contains(&directory)) {
            let mut node = known.clone();
            node.directories.retain(|&online| online != directory);
            draft.set_node(node.clone());
            for (id, _) in self.image.partitions_on(node.id) {
                draft.change(id, |_, next| cancel_hopeless_move(next, &node));
            }
        }
        draft.finish(())
    }

    pub fn replica_lost(&self, caller: Caller, id: PartitionId, epoch: LeaderEpoch) -> Decision {
        let (mut draft, node) = (self.draft(), caller.node);
        let partition = self.current(caller).and(self.image.partition(id));
        if partition.is_some_and(|p| p.leader_epoch == epoch && p.replica_on(node).is_some()) {
            draft.change(id, |_, next| {
                // If no other replica can lead, it may yet be repaired.
                if distrust(next, node) {
                    next.last_known.push(node);
                }
                next.directory_moves.retain(|&(on, _)| on != node);
                if !next.lost.contains(&node) {
                    next.lost.push(node);
                    // The leader must forget how far this replica had come.
                    next.leader_epoch.0 += 1;
                }
            });
        }
        draft.finish(())
    }

    /// Its replicas stay in their partitions until they are moved. Its old copies stay listed for
    /// removal: should it return, they may lack deletions that the others have forgotten.
    pub fn unregister_node(&self, id: NodeId) -> Decision<Result<(), UnregisterError>> {
        let mut draft = self.draft();
        match self.image.node(id).map(|node| node.state) {
            None => return draft.finish(Err(UnregisterError::Unknown(id))),
            Some(NodeState::Fenced) => draft.add(Record::NodeUnregistered(id)),
            Some(_) => return draft.finish(Err(UnregisterError::Running(id))),
        }
        draft.finish(Ok(()))
    }

    /// The caller's node, unless it has registered again since.
    pub(super) fn current(&self, caller: Caller) -> Option<&Node> {
        let node = self.image.node(caller.node)?;
        (node.incarnation == caller.incarnation).then_some(node)
    }
}

/// A move between directories needs both.
fn cancel_hopeless_move(partition: &mut Partition, node: &Node) {
    let from = partition.replica_on(node.id).map(|r| r.directory);
    let mut ends = from.into_iter().chain(partition.directory_move(node.id));
    if ends.any(|directory| !node.directories.contains(&directory)) {
        partition.directory_moves.retain(|&(on, _)| on != node.id);
    }
}
