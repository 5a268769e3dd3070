//! What follows from a view: which nodes can stop, and what keeps one from being emptied. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use super::text::partitions;
use super::view::{Placement, View, has};
use crate::cli::output::list;
use crate::client::admin::{Quorum, Voter};
use crate::model::NodeId;

/// A voter that has not had the leader's whole log for this long is not counted on.
const MAX_VOTER_DELAY: Duration = Duration::from_secs(5);

/// The replicas that a reassignment is still adding do not count.
fn replication_factor(placement: &Placement) -> usize {
    placement.replicas.len() - placement.adding.len().min(placement.replicas.len())
}

pub fn is_under_replicated(placement: &Placement) -> bool {
    placement.leader.is_some() && placement.in_sync.len() < replication_factor(placement)
}

/// The in-sync replicas that `acks=all` needs, of a topic with this setting.
pub fn min_in_sync(placement: &Placement, setting: Option<&usize>) -> usize {
    setting.map_or(1, |&count| count.min(replication_factor(placement)))
}

/// Why a node cannot be emptied.
pub struct Obstacle {
    pub reason: String,
    /// It does not go away when nodes return.
    pub is_lasting: bool,
}

impl View {
    pub fn is_current(&self, voter: &Voter) -> bool {
        // A node that is only a controller does not register.
        self.nodes.get(&voter.node).is_none_or(|node| node.is_up)
            && voter.behind.is_some_and(|time| time <= MAX_VOTER_DELAY)
    }

    /// Why the node is not safe to stop; empty if it is.
    pub fn objections(
        &self,
        node: NodeId,
        quorum: Option<&Quorum>,
        minimums: &BTreeMap<String, usize>,
    ) -> Vec<String> {
        let (mut offline, mut refusing) = (Vec::new(), Vec::new());
        for (name, placement) in &self.partitions {
            if has(&placement.in_sync, node) {
                match placement.in_sync.len() - 1 {
                    0 => offline.push(name),
                    left if left < min_in_sync(placement, minimums.get(&*name.topic)) => {
                        refusing.push(name)
                    }
                    _ => {}
                }
            }
        }
        let partitions = [
            (offline, "would go offline"),
            (
                refusing,
                "would have fewer in-sync replicas than min.insync.replicas",
            ),
        ]
        .into_iter()
        .filter(|(names, _)| !names.is_empty())
        .map(|(names, fate)| format!("{} {fate}", partitions(&names)));
        partitions
            .chain(self.objection_of_quorum(node, quorum))
            .collect()
    }

    fn objection_of_quorum(&self, node: NodeId, quorum: Option<&Quorum>) -> Option<String> {
        let Some(Quorum { voters, .. }) = quorum else {
            return Some("the quorum does not answer, so no other node could take over".into());
        };
        let current = voters.iter().filter(|voter| self.is_current(voter));
        let left = current.filter(|voter| voter.node != node).count();
        let (all, needed) = (voters.len(), voters.len() / 2 + 1);
        (left < needed && voters.iter().any(|voter| voter.node == node)).then(|| {
            format!("the quorum would be lost: it needs {needed} of its {all} voters, and {left} would be left")
        })
    }

    pub fn obstacle(&self, node: NodeId) -> Option<Obstacle> {
        let (mut homeless, mut leaderless, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        let mut awaited = Vec::new();
        for (name, placement) in self.partitions_on(node) {
            let is_leaving = has(&placement.removing, node);
            let takers = self.nodes.iter().filter(|&(&id, other)| match is_leaving {
                true => has(&placement.adding, id),
                false => !other.is_draining && !has(&placement.replicas, id),
            });
            let (up, down): (Vec<_>, Vec<_>) = takers.partition(|(_, other)| other.is_up);
            // A move under way may yet free a node.
            if up.is_empty() && down.is_empty() && placement.removing.is_empty() {
                homeless.push(name);
            } else if placement.leader.is_none() {
                leaderless.push(name);
            } else if !down.is_empty() && (is_leaving || up.is_empty()) {
                waiting.push(name);
                awaited.extend(down.into_iter().map(|(&id, _)| id));
            }
        }
        awaited.sort();
        awaited.dedup();
        let reason = if !homeless.is_empty() {
            format!(
                "no other node is left for {}: each has a replica already, or is draining. Add a \
                 node, or lower the replication factor with a reassignment",
                partitions(&homeless)
            )
        } else if !leaderless.is_empty() {
            format!(
                "there is no leader to copy {} from",
                partitions(&leaderless)
            )
        } else if !waiting.is_empty() {
            format!(
                "the nodes that could take {} are down: {}",
                partitions(&waiting),
                list(awaited)
            )
        } else {
            return None;
        };
        let is_lasting = !homeless.is_empty();
        Some(Obstacle { reason, is_lasting })
    }
}
