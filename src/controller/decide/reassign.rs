//! Starting and cancelling reassignments. They complete as their partition settles.

use serde::{Deserialize, Serialize};

use super::create::{MAX_REPLICAS_PER_NODE, check_brokers};
use super::draft::Draft;
use super::settle::drop_replicas;
use super::{Decider, Decision, InvalidAssignment};
use crate::metadata::{Partition, Reassignment, Replica};
use crate::model::{BrokerId, CoreIndex, NodeId, PartitionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ReassignError {
    #[error("The partition does not exist.")]
    UnknownPartition,
    #[error(transparent)]
    Assignment(#[from] InvalidAssignment),
    #[error("The replication factor would change from {from} to {to}, which the request forbids.")]
    ReplicationFactor { from: usize, to: usize },
    #[error("The partition is not being reassigned.")]
    NotInProgress,
    #[error(
        "Only replicas that the running reassignment adds hold every committed record, so they \
         cannot be given up. Wait until one of the others is in sync."
    )]
    WouldLoseRecords,
    #[error("Node {0} would hold more than {MAX_REPLICAS_PER_NODE} replicas.")]
    NodeFull(NodeId),
}

impl Decider<'_> {
    pub fn reassign(
        &self,
        targets: &[(PartitionId, Option<Vec<BrokerId>>)],
        allow_replication_factor_change: bool,
    ) -> Decision<Vec<Result<(), ReassignError>>> {
        let mut draft = self.draft();
        let reassign = |(id, brokers): &(PartitionId, Option<Vec<BrokerId>>)| {
            let partition = draft.image.partition(*id);
            let partition = partition.ok_or(ReassignError::UnknownPartition)?;
            let Some(brokers) = brokers else {
                return draft.cancel_reassignment(*id);
            };
            let target = check_brokers(self.image, id.index, brokers)?;
            let from = partition.replicas.len() - partition.removing().len();
            let to = target.len();
            if from != to && !allow_replication_factor_change {
                return Err(ReassignError::ReplicationFactor { from, to });
            }
            draft.reassign(*id, &target, false)
        };
        let reply = targets.iter().map(reassign).collect();
        draft.finish(reply)
    }
}

impl Draft<'_> {
    /// A replica that stays on its node takes its new core at once, since nothing is copied. A
    /// reassignment that is under way is replaced, and what it has copied is kept if it is wanted.
    pub(super) fn reassign(
        &mut self,
        id: PartitionId,
        target: &[(NodeId, CoreIndex)],
        automatic: bool,
    ) -> Result<(), ReassignError> {
        let old = self.image.partition(id).expect("it exists").clone();
        self.place_for(id.topic);
        let mut replicas = Vec::new();
        for &(node, core) in target {
            replicas.push(match old.replica_on(node) {
                Some(&replica) => Replica { core, ..replica },
                None if self.placer().replicas_on(node) >= MAX_REPLICAS_PER_NODE => {
                    return Err(ReassignError::NodeFull(node));
                }
                None => (self.placer().place_on(node, core, false))
                    .ok_or(InvalidAssignment::Offline(BrokerId::of(node, core)))?,
            });
        }
        let is_wanted = |node: &NodeId| target.iter().any(|(wanted, _)| wanted == node);
        let abandoned = old.adding().iter().copied().filter(|n| !is_wanted(n));
        let abandoned: Vec<_> = abandoned.collect();
        check_dispensable(&old, &abandoned)?;

        let (original, was_pinned) = match &old.reassignment {
            Some(running) => (running.original.clone(), running.was_pinned),
            None => (old.nodes().collect(), old.pinned),
        };
        let wanted = target.iter().map(|&(node, _)| node);
        let moving = Reassignment {
            adding: wanted.filter(|node| !original.contains(node)).collect(),
            removing: original.iter().copied().filter(|n| !is_wanted(n)).collect(),
            automatic,
            original,
            was_pinned,
        };
        replicas.extend(moving.removing.iter().flat_map(|&n| old.replica_on(n)));
        self.change(id, |_, next| {
            drop_replicas(next, &abandoned);
            next.replicas = replicas;
            next.pinned |= !automatic;
            let is_done = moving.adding.is_empty() && moving.removing.is_empty();
            next.reassignment = (!is_done).then(|| Box::new(moving));
        });
        Ok(())
    }

    pub(super) fn cancel_reassignment(&mut self, id: PartitionId) -> Result<(), ReassignError> {
        let old = self.image.partition(id).expect("it exists").clone();
        let moving = old.reassignment.as_ref();
        let moving = moving.ok_or(ReassignError::NotInProgress)?;
        check_dispensable(&old, &moving.adding)?;
        self.change(id, |_, next| {
            drop_replicas(next, &moving.adding);
            let place = |r: &Replica| moving.original.iter().position(|&node| node == r.node);
            next.replicas.sort_by_key(place);
            (next.reassignment, next.pinned) = (None, moving.was_pinned);
        });
        Ok(())
    }
}

/// The best logs that the partition has must not all be among those that leave.
fn check_dispensable(partition: &Partition, leaving: &[NodeId]) -> Result<(), ReassignError> {
    let mut best = [&partition.in_sync[..], &partition.eligible].concat();
    if best.is_empty() {
        best.clone_from(&partition.last_known);
    }
    match !best.is_empty() && best.iter().all(|node| leaving.contains(node)) {
        true => Err(ReassignError::WouldLoseRecords),
        false => Ok(()),
    }
}
