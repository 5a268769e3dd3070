//! What the controller does of its own accord, and when. A round that finds the image as an idle
//! round left it ends at once.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::balance::{Duty, Pace};
use super::draft::Draft;
use super::{Decider, Decision, Election};
use crate::metadata::{Image, NodeState, Partition};
use crate::model::{Incarnation, NodeId};

/// With this many of the controller's own moves under way, a further one waits.
pub(super) const MAX_MOVES: usize = 32;

/// Further partitions get their preferred leader in the next round.
pub(super) const MAX_ELECTIONS_PER_ROUND: usize = 1000;

/// Balancing waits until no node has joined, left or restarted for this long, and a move is given
/// up when its destination has been away for this long.
pub(super) const STEADY_AFTER: Duration = Duration::from_secs(10);

/// What upkeep remembers between rounds. A controller begins anew each time it becomes the leader.
#[derive(Default)]
pub struct Upkeep {
    /// Each node as it is, and when it was first seen so.
    nodes: BTreeMap<NodeId, ((Incarnation, NodeState), Instant)>,
    /// The last image that called for no move, with the nodes that were steady then.
    settled: Option<(Image, Vec<NodeId>)>,
    /// The last image that called for no preferred election.
    preferred: Option<Image>,
    preferred_due: Option<Instant>,
    replicas: Pace,
    leaders: Pace,
    /// How many replicas had nowhere to go when that was last logged.
    stranded: usize,
}

impl Upkeep {
    /// How often the leader calls [`Decider::upkeep`].
    pub const INTERVAL: Duration = Duration::from_millis(500);

    fn steady_nodes(&mut self, image: &Image, now: Instant) -> Vec<NodeId> {
        self.nodes.retain(|&id, (seen, _)| {
            (image.node(id)).is_some_and(|node| *seen == (node.incarnation, node.state))
        });
        for node in image.nodes() {
            let seen = ((node.incarnation, node.state), now);
            self.nodes.entry(node.id).or_insert(seen);
        }
        let steady = (self.nodes.iter()).filter(|(_, (_, since))| *since + STEADY_AFTER <= now);
        steady.map(|(&id, _)| id).collect()
    }
}

impl Decider<'_> {
    pub fn upkeep(&self, upkeep: &mut Upkeep, now: Instant) -> Decision {
        let mut draft = self.draft();
        let interval = self.config.leader_imbalance_check_interval;
        if upkeep.preferred_due.is_none() {
            // This controller's file may differ from that of the one before.
            (self.image.topics()).for_each(|topic| draft.follow_settings(topic));
        }
        let is_due = *upkeep.preferred_due.get_or_insert(now + interval) <= now;
        if is_due && self.config.auto_leader_rebalance_enable {
            let mut elected = 0;
            if upkeep.preferred.as_ref() != Some(self.image) {
                elected = draft.elect_preferred();
                upkeep.preferred = (elected == 0).then(|| self.image.clone());
            }
            if elected < MAX_ELECTIONS_PER_ROUND {
                upkeep.preferred_due = Some(now + interval);
            }
        }

        let steady = upkeep.steady_nodes(self.image, now);
        let settled = upkeep.settled.as_ref();
        if settled.is_some_and(|(image, nodes)| image == self.image && *nodes == steady) {
            return draft.finish(());
        }
        draft.move_replicas(upkeep, &steady);
        let decision = draft.finish(());
        upkeep.settled = (decision.records.is_empty()).then(|| (self.image.clone(), steady));
        decision
    }
}

impl Draft<'_> {
    fn elect_preferred(&mut self) -> usize {
        let image = self.image.clone();
        let usurped = image.partitions().filter(|(_, partition)| {
            let preferred = partition.replicas[0].node;
            partition.leader != Some(preferred) && !image.is_draining(preferred)
        });
        let elected = usurped.filter(|&(id, _)| self.hold(Election::Preferred, id).is_ok());
        elected.take(MAX_ELECTIONS_PER_ROUND).count()
    }

    fn move_replicas(&mut self, upkeep: &mut Upkeep, steady: &[NodeId]) {
        let mut room = MAX_MOVES.saturating_sub(self.review_moves(steady));
        self.add_missing_replicas(&mut room);
        let stranded = self.drain(&mut room);
        if stranded > 0 && upkeep.stranded == 0 {
            tracing::warn!(
                "{stranded} replicas cannot leave draining nodes: every other node has one of \
                 that partition, or is down. Add a node, or lower the replication factor"
            );
        }
        upkeep.stranded = stranded;

        if self.config.auto_balance_enable && steady.len() == self.image.nodes().len() {
            self.balance(Duty::Replica, &mut upkeep.replicas, &mut room);
            // Each move may take a leadership along, so these are evened out afterwards.
            if room == MAX_MOVES {
                let mut room = MAX_ELECTIONS_PER_ROUND;
                self.balance(Duty::Leader, &mut upkeep.leaders, &mut room);
            }
        }
    }

    /// Cancels the controller's moves that lead nowhere, and counts those that can make progress.
    fn review_moves(&mut self, steady: &[NodeId]) -> usize {
        let image = self.image.clone();
        let is_hopeless = |partition: &Partition, id: NodeId| {
            let has_died = image.node(id).is_some_and(|node| !node.is_active());
            (has_died && steady.contains(&id))
                || image.is_draining(id)
                || partition.replica_on(id).is_none_or(|r| !image.is_online(r))
        };
        let mut under_way = 0;
        for (id, partition) in image.partitions() {
            if partition.reassignment.as_ref().is_some_and(|r| r.automatic) {
                let gives_up = (partition.adding().iter()).any(|&to| is_hopeless(partition, to));
                let is_cancelled = gives_up && self.cancel_reassignment(id).is_ok();
                under_way += usize::from(!is_cancelled && partition.leader.is_some());
            }
        }
        under_way
    }
}
