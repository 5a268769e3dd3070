//! What follows for a partition from its nodes' states: who is in sync, who is eligible, who
//! leads, and whether its reassignment is over.

use super::draft::Draft;
use crate::config::TopicConfig;
use crate::metadata::{Image, NodeState, Partition, Topic};
use crate::model::{Guard, NodeId, PartitionId};

/// As in Kafka, a setting above the number of replicas counts as that number.
pub(super) fn min_in_sync(settings: &TopicConfig, replicas: usize) -> u16 {
    (settings.min_insync_replicas)
        .unwrap_or(replicas.div_ceil(2) as u16)
        .min(replicas as u16)
}

/// The state of the replica's node, with a replica that is offline or absent counted as fenced.
fn state(image: &Image, partition: &Partition, node: NodeId) -> NodeState {
    let found = image.node(node).zip(partition.replica_on(node));
    let online = found.filter(|(known, replica)| {
        known.directories.contains(&replica.directory) && !partition.lost.contains(&node)
    });
    online.map_or(NodeState::Fenced, |(known, _)| known.state)
}

/// Whether the node's replica may join the in-sync set or be made the leader.
pub(super) fn is_serving(image: &Image, partition: &Partition, node: NodeId) -> bool {
    state(image, partition, node) == NodeState::Active
}

/// Those that leave stay eligible unless enough are in sync once the partition has settled.
pub(super) fn keep_in_sync(partition: &mut Partition, stays: impl Fn(NodeId) -> bool) {
    let left = partition.in_sync.extract_if(.., |node| !stays(*node));
    partition.eligible.extend(left);
}

/// Takes the node out of every set that says something of its log. True if it was in one.
pub(super) fn distrust(partition: &mut Partition, node: NodeId) -> bool {
    let sets = [
        &mut partition.in_sync,
        &mut partition.eligible,
        &mut partition.last_known,
    ];
    let removed = sets.map(|set| set.extract_if(.., |other| *other == node).count());
    removed != [0; 3]
}

/// Takes the replicas out of the partition.
pub(super) fn drop_replicas(partition: &mut Partition, nodes: &[NodeId]) {
    for &node in nodes {
        distrust(partition, node);
    }
    partition.replicas.retain(|r| !nodes.contains(&r.node));
    partition.lost.retain(|node| !nodes.contains(node));
    (partition.directory_moves).retain(|(node, _)| !nodes.contains(node));
}

impl Draft<'_> {
    pub(super) fn settle(&mut self, id: PartitionId, old: &Partition, next: &mut Partition) {
        self.drop_absent(next);
        self.elect(id, next);
        if self.complete_reassignment(next) {
            self.elect(id, next);
        }
        if next.replication_factor() != old.replication_factor() {
            next.min_in_sync = min_in_sync(self.settings(id.topic), next.replication_factor());
        }
        if next.in_sync.len() >= usize::from(next.min_in_sync) {
            // The high watermark moves on without the others.
            next.eligible.clear();
            next.last_known.clear();
        }
        next.eligible.retain(|node| !next.in_sync.contains(node));
        next.last_known.retain(|node| !next.in_sync.contains(node));
        match next.leader {
            Some(_) => {
                self.elections.all += u64::from(next.leader != old.leader);
                next.last_leader = None;
                self.rebuild_lost(next);
            }
            None => next.last_leader = old.leader.or(old.last_leader),
        }
    }

    /// Follows a change of the settings that decide `min_in_sync` and unclean elections.
    pub(super) fn follow_settings(&mut self, topic: &Topic) {
        for (id, partition) in topic.partitions_with_ids() {
            let due = min_in_sync(self.settings(id.topic), partition.replication_factor());
            if due != partition.min_in_sync || partition.leader.is_none() {
                self.change(id, |_, next| next.min_in_sync = due);
            }
        }
    }

    /// A leader that is stopping goes on to its end if no other replica is in sync.
    fn drop_absent(&self, next: &mut Partition) {
        let serves = |node: &NodeId| is_serving(&self.image, next, *node);
        if next.in_sync.iter().all(serves) {
            return;
        }
        let mut staying: Vec<_> = next.in_sync.iter().copied().filter(serves).collect();
        if staying.is_empty() {
            let is_stopping = |&node: &_| state(&self.image, next, node) == NodeState::Stopping;
            staying.extend(next.leader.filter(is_stopping));
        }
        keep_in_sync(next, |node| staying.contains(&node));
    }

    fn elect(&mut self, id: PartitionId, next: &mut Partition) {
        if next.leader.is_some_and(|node| next.in_sync.contains(&node)) {
            return;
        }
        let last_leader = next.leader.take().or(next.last_leader);
        let first_of = |set: &[NodeId]| self.first_serving(next, |node| set.contains(&node));
        if let Some(node) = first_of(&next.in_sync) {
            next.leader = Some(node);
        } else if let Some(node) = first_of(&next.eligible) {
            (next.leader, next.in_sync) = (Some(node), vec![node]);
        } else if let Some(node) = self.last_resort(next, last_leader) {
            self.lead_alone(next, node);
        } else if self.first_serving(next, |_| true).is_some()
            && self.settings(id.topic).unclean_leader_election_enable
        {
            self.elect_unclean(next);
        }
    }

    /// Who may lead without the operator's consent, because waiting would bring no better log.
    fn last_resort(&self, next: &Partition, last_leader: Option<NodeId>) -> Option<NodeId> {
        if next.replicas.len() == 1 {
            return self.first_serving(next, |_| true);
        }
        if !next.eligible.is_empty() && Guard::EligibleFirst.holds() {
            return None;
        }
        // An election would give up the files of those that are lost, which may be the best.
        if next.lost.iter().any(|node| next.last_known.contains(node)) {
            return None;
        }
        // The last leader most likely has the longest log.
        let awaited = last_leader.filter(|node| next.last_known.contains(node));
        self.first_serving(next, |node| match awaited {
            Some(awaited) => node == awaited,
            None => next.last_known.contains(&node),
        })
    }

    /// Makes any replica that is online the leader, if there is one.
    pub(super) fn elect_unclean(&mut self, next: &mut Partition) {
        let known = self.first_serving(next, |node| next.last_known.contains(&node));
        let whole = || self.first_serving(next, |node| !next.adding().contains(&node));
        if let Some(node) = (known.or_else(whole)).or_else(|| self.first_serving(next, |_| true)) {
            self.lead_alone(next, node);
        }
    }

    /// From here on, what this replica holds is the partition, and the others follow it.
    fn lead_alone(&mut self, next: &mut Partition, node: NodeId) {
        (next.leader, next.in_sync) = (Some(node), vec![node]);
        next.eligible.clear();
        next.last_known.clear();
        self.elections.unclean += u64::from(next.replicas.len() > 1);
    }

    fn first_serving(&self, next: &Partition, among: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        (next.nodes()).find(|&node| among(node) && is_serving(&self.image, next, node))
    }

    /// As in Kafka, the whole target must be in sync. The controller's own moves replace one
    /// replica with one, so they need not wait for a third that is down.
    fn complete_reassignment(&self, next: &mut Partition) -> bool {
        let Some(moving) = &next.reassignment else {
            return false;
        };
        let is_awaited = |node: &NodeId| match moving.automatic {
            true => moving.adding.contains(node),
            false => !moving.removing.contains(node),
        };
        let is_ready = |node| next.in_sync.contains(&node) && is_serving(&self.image, next, node);
        if !next.nodes().filter(is_awaited).all(is_ready) {
            return false;
        }
        let removing = moving.removing.clone();
        next.reassignment = None;
        drop_replicas(next, &removing);
        true
    }

    /// Now that there is a leader to copy from, lost replicas begin anew in an online directory.
    fn rebuild_lost(&mut self, next: &mut Partition) {
        for node in std::mem::take(&mut next.lost) {
            let replica = next.replicas.iter_mut().find(|r| r.node == node);
            let replica = replica.expect("only a replica is lost");
            if !self.image.is_online(replica) {
                let Some(fresh) = self.placer().place_on(node, replica.core, false) else {
                    next.lost.push(node);
                    continue;
                };
                *replica = fresh;
            }
            distrust(next, node);
        }
    }
}
