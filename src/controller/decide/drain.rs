//! The moves that must happen whatever the balance: off nodes that are leaving, and onto new nodes
//! for partitions that are short of replicas.

use super::create::internal_replication_factor;
use super::draft::Draft;
use crate::metadata::Partition;
use crate::model::{NodeId, PartitionId};

impl Draft<'_> {
    /// Starts at most `room` moves, and takes them off it.
    pub(super) fn add_missing_replicas(&mut self, room: &mut usize) {
        let image = self.image.clone();
        for topic in image.topics() {
            let internal = internal_replication_factor(self.config, &topic.name);
            for (id, partition) in topic.partitions_with_ids() {
                let wanted = internal.unwrap_or(partition.grows_to.into());
                let is_short = partition.replicas.len() < wanted && !partition.pinned;
                if is_short && is_free_to_move(partition) && *room > 0 {
                    let mut target: Vec<_> = partition.nodes().collect();
                    while target.len() < wanted
                        && let Some(node) = self.destination(id, &target, &[])
                    {
                        target.push(node);
                    }
                    *room -= usize::from(self.start_move(id, &target));
                }
            }
        }
    }

    /// Starts at most `room` moves, and takes them off it. Leaderships leave without waiting for
    /// room. Returns how many replicas on draining nodes have nowhere to go.
    pub(super) fn drain(&mut self, room: &mut usize) -> usize {
        let image = self.image.clone();
        let nodes = image.nodes().map(|node| node.id);
        let draining: Vec<_> = nodes.filter(|&id| image.is_draining(id)).collect();
        let mut stranded = 0;
        for (id, partition) in image.partitions().filter(|(_, p)| is_free_to_move(p)) {
            // To drain a node is as explicit as to assign it. To unregister one says less.
            let is_managed = self.config.auto_balance_enable && !partition.pinned;
            let leaves = |node: &NodeId| {
                draining.contains(node) || (is_managed && image.node(*node).is_none())
            };
            if !partition.nodes().any(|node| leaves(&node)) {
                continue;
            }
            let (leaving, mut staying): (Vec<_>, Vec<_>) = partition.nodes().partition(leaves);
            let mut target: Vec<_> = partition.nodes().collect();
            for slot in target.iter_mut().filter(|slot| leaves(slot)) {
                match self.destination(id, &staying, &leaving) {
                    Some(node) => {
                        *slot = node;
                        staying.push(node);
                    }
                    None => stranded += usize::from(draining.contains(slot)),
                }
            }
            if *room > 0 && self.start_move(id, &target) {
                *room -= 1;
            }
            self.lead_elsewhere(id, &draining);
        }
        stranded
    }

    fn lead_elsewhere(&mut self, id: PartitionId, draining: &[NodeId]) {
        let partition = self.image.partition(id).expect("it exists");
        let is_fit = |node: &NodeId| !draining.contains(node) && partition.in_sync.contains(node);
        let is_due = partition
            .leader
            .is_some_and(|node| draining.contains(&node));
        let successor = partition.nodes().find(is_fit);
        if let Some(successor) = successor.filter(|_| is_due) {
            self.change(id, |_, next| next.leader = Some(successor));
        }
    }

    /// The best node for one more replica of the partition, if that node can take it now.
    fn destination(
        &mut self,
        id: PartitionId,
        staying: &[NodeId],
        leaving: &[NodeId],
    ) -> Option<NodeId> {
        self.place_for(id.topic);
        let placer = self.placer();
        (placer.next_node(staying, leaving)).filter(|&node| placer.welcomes(node))
    }

    /// Gives the partition these nodes, of which the new ones are welcoming. False if none is new
    /// or one is full.
    pub(super) fn start_move(&mut self, id: PartitionId, nodes: &[NodeId]) -> bool {
        let partition = self.image.partition(id).expect("it exists").clone();
        if nodes
            .iter()
            .all(|&node| partition.replica_on(node).is_some())
        {
            return false;
        }
        self.place_for(id.topic);
        let place = |&node: &NodeId| match partition.replica_on(node) {
            Some(replica) => (node, replica.core),
            None => (
                node,
                self.placer()
                    .core_to_follow(node, partition.replicas[0].core),
            ),
        };
        let target: Vec<_> = nodes.iter().map(place).collect();
        self.reassign(id, &target, true).is_ok()
    }
}

/// A new replica needs a leader to copy from.
pub(super) fn is_free_to_move(partition: &Partition) -> bool {
    partition.leader.is_some() && partition.reassignment.is_none()
}
