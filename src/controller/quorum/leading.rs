//! What only the leader can do with the log: add to it, change its members, and hand it over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::type_config::alias::LeaderIdOf;
use openraft::vote::RaftLeaderId;
use openraft::{ChangeMembers, Instant as _, LogIdOptionExt, ReadPolicy};

use super::{Member, Quorum, RaftId, Types};
use crate::metadata::{Change, Record};
use crate::runtime::unpinned;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotCommitted {
    /// It never entered the log: this member does not lead, or has not heard a majority lately.
    Rejected,
    /// Another leader may yet commit it.
    Unknown,
}

/// A change of the membership.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Adds a learner, or changes a member's address.
    Set(RaftId, Member),
    Forget(RaftId),
    /// Those that lose their vote stay on as learners.
    Voters(BTreeSet<RaftId>),
}

impl Quorum {
    /// Returns once the records are durable on a majority, as one entry, and an image with them is
    /// published. They were decided in `term`, and are rejected in any other.
    pub async fn commit(&self, term: u64, records: Vec<Record>) -> Result<(), NotCommitted> {
        let (responder, outcome) = ProgressResponder::complete_only();
        let leader = LeaderIdOf::<Types>::new(term, self.id).to_committed();
        let write = self.raft.write(Change::new(records)).with_leader(leader);
        let queued = write.responder(responder).await;
        queued.map_err(|_| NotCommitted::Rejected)?;
        match outcome.await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Err(NotCommitted::Rejected),
            _ => Err(NotCommitted::Unknown),
        }
    }

    /// Asks a majority whether this member still leads. If so, its image holds every commit.
    pub async fn confirm(&self) -> bool {
        (self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await).is_ok()
    }

    /// How long ago the last message was sent that a majority has acknowledged.
    pub fn majority_age(&self) -> Option<Duration> {
        if self.standing().is_sole_voter(self.id) {
            return Some(Duration::ZERO);
        }
        let acked = self.raft.metrics().borrow_watched().last_quorum_acked?;
        Some(acked.elapsed())
    }

    /// How many entries each member is known to hold.
    pub fn log_ends(&self) -> BTreeMap<RaftId, u64> {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let matched = metrics.replication.iter().flatten();
        matched.map(|(&id, last)| (id, last.next_index())).collect()
    }

    /// Whether the change is committed.
    pub async fn edit(&self, edit: Edit) -> bool {
        let change = match edit {
            Edit::Set(id, member) => ChangeMembers::SetNodes([(id, member)].into()),
            Edit::Forget(id) => ChangeMembers::RemoveNodes([id].into()),
            Edit::Voters(voters) => ChangeMembers::ReplaceAllVoters(voters),
        };
        let outcome = self.raft.change_membership(change, true).await;
        self.update_standing();
        (outcome.inspect_err(|error| tracing::debug!("the members stay: {error}"))).is_ok()
    }

    /// Returns when another member leads, or after the time that an election may take.
    pub async fn hand_over(&self, to: RaftId) {
        let mut standings = self.standings();
        drop(self.raft.trigger().transfer_leader(to).await);
        // Only the library's own timer gets a leader out of a transfer that has failed.
        self.raft.runtime_config().elect(true);
        let (term, raft, mut terms) = (self.standing().term, self.raft.clone(), self.standings());
        unpinned::spawn(async move {
            drop(terms.wait_for(|standing| standing.term != term).await);
            raft.runtime_config().elect(false);
        });
        let moved = standings.wait_for(|s| s.leader.is_some_and(|leader| leader != self.id));
        unpinned::timeout(self.pace.timeout, async { drop(moved.await) }).await;
    }
}
