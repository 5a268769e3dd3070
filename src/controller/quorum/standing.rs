//! Who leads and who belongs to the quorum, as far as this member knows.

use std::collections::{BTreeMap, BTreeSet};

use openraft::async_runtime::WatchReceiver;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Quorum;
use crate::metadata::Address;
use crate::model::NodeId;

/// Names one metadata log. A node whose disk was wiped has another.
pub type RaftId = u64;

/// What the quorum knows of one of its members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    /// Where the others reach it; a node without a controller listener has none.
    pub address: Option<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub term: u64,
    pub leader: Option<RaftId>,
    /// Voters and learners.
    pub members: BTreeMap<RaftId, Member>,
    /// Where to call each member. `controller.quorum.voters` overrides what is stored, so that a
    /// quorum whose addresses have all changed finds itself again.
    pub addresses: BTreeMap<RaftId, Address>,
    /// During a change, the old ones and the new.
    pub voters: BTreeSet<RaftId>,
    /// The new ones alone, while a change needs a majority of both.
    pub next_voters: Option<BTreeSet<RaftId>>,
}

impl Standing {
    pub fn is_sole_voter(&self, id: RaftId) -> bool {
        self.voters.len() == 1 && self.voters.contains(&id)
    }

    pub fn leader_node(&self) -> Option<NodeId> {
        Some(self.members.get(&self.leader?)?.node)
    }

    pub fn leader_address(&self) -> Option<&Address> {
        self.addresses.get(&self.leader?)
    }

    pub fn voter_on(&self, node: NodeId) -> Option<RaftId> {
        (self.voters.iter().copied()).find(|id| self.members[id].node == node)
    }
}

impl Quorum {
    pub fn standing(&self) -> watch::Ref<'_, Standing> {
        self.standing.borrow()
    }

    pub fn standings(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    pub(super) fn update_standing(&self) {
        let next = self.read_standing();
        if self.standing().leader == Some(self.id) && next.leader != Some(self.id) {
            self.contact.note_deposed();
        }
        self.feed.metrics.term.set(next.term);
        self.feed.metrics.voters.set(next.voters.len() as u64);
        let has_followers = next.members.len() > 1;
        let is_new = self
            .standing
            .send_if_modified(|last| std::mem::replace(last, next) != *last);
        if is_new {
            self.raft.runtime_config().tick(has_followers);
        }
    }

    fn read_standing(&self) -> Standing {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let membership = metrics.membership_config.membership();
        let address = |(&id, member): (&RaftId, &Member)| {
            let mut seeds = self.config.quorum.seeds.iter();
            let listed = seeds.find(|seed| seed.node == Some(member.node));
            Some((id, listed.map(Address::from).or(member.address.clone())?))
        };
        // After a restart the stored vote may name this member, which has yet to be elected.
        let is_real = |&leader: &RaftId| leader != self.id || metrics.state.is_leader();
        Standing {
            term: metrics.current_term,
            leader: metrics.current_leader.filter(is_real),
            members: (membership.nodes().map(|(&id, member)| (id, member.clone()))).collect(),
            addresses: membership.nodes().filter_map(address).collect(),
            voters: membership.voter_ids().collect(),
            next_voters: membership
                .get_joint_config()
                .iter()
                .skip(1)
                .next_back()
                .cloned(),
        }
    }
}
