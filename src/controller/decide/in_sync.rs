//! Leaders' proposals for their in-sync sets.

use serde::{Deserialize, Serialize};

use super::settle::{is_serving, keep_in_sync};
use super::{Decider, Decision};
use crate::controller::Caller;
use crate::metadata::Partition;
use crate::model::{Guard, Incarnation, LeaderEpoch, NodeId, PartitionId, PartitionVersion};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InSyncProposal {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
    pub version: PartitionVersion,
    /// With the leader. Each member is named as the leader saw it keep up.
    pub in_sync: Vec<(NodeId, Incarnation)>,
}

impl Decider<'_> {
    pub fn alter_in_sync(&self, caller: Caller, proposals: &[InSyncProposal]) -> Decision {
        let mut draft = self.draft();
        for proposal in proposals {
            let partition = (self.current(caller)).and(draft.image.partition(proposal.partition));
            let named = (Some(caller.node), proposal.leader_epoch, proposal.version);
            if partition.is_none_or(|p| (p.leader, p.leader_epoch, p.version) != named) {
                continue;
            }
            draft.change(proposal.partition, |_, next| {
                // Also after a refusal, so that a late copy of the proposal cannot be accepted.
                next.version.0 = next.version.0.wrapping_add(1);
                if self.is_acceptable(next, &proposal.in_sync) {
                    let is_member = |node| proposal.in_sync.iter().any(|&(id, _)| id == node);
                    keep_in_sync(next, is_member);
                    next.in_sync = next.nodes().filter(|&node| is_member(node)).collect();
                }
            });
        }
        draft.finish(())
    }

    /// A member that has restarted since the leader saw it may have come back with an empty disk.
    /// Those that are in sync already have not: a registration takes them out.
    fn is_acceptable(&self, partition: &Partition, members: &[(NodeId, Incarnation)]) -> bool {
        let may_be_member = |&(node, incarnation): &(NodeId, Incarnation)| {
            partition.in_sync.contains(&node)
                || ((self.current(Caller { node, incarnation }).is_some()
                    || !Guard::Incarnations.holds())
                    && is_serving(self.image, partition, node))
        };
        let has_leader = members.iter().any(|m| Some(m.0) == partition.leader);
        has_leader && members.iter().all(may_be_member)
    }
}
