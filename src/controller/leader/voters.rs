//! Who belongs to the quorum. A controller that reports becomes a learner. It gets a vote if it is
//! configured to, if an operator says so, or in place of its own self with a lost disk.

use std::collections::BTreeSet;
use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::sessions::Sessions;
use super::{Office, RETRY_PAUSE};
use crate::controller::net::message::{Answer, Seat};
use crate::controller::quorum::{Edit, RaftId, Standing};
use crate::metadata::NodeState;
use crate::model::{DirectoryId, NodeId};
use crate::runtime::unpinned;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct VoterChange {
    pub node: NodeId,
    /// That of the node's metadata log.
    pub directory: DirectoryId,
    pub add: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum VoterError {
    #[error("Node {0} is a voter already.")]
    Duplicate(NodeId),
    #[error("Node {0} is not a voter.")]
    NotAVoter(NodeId),
    #[error(
        "The metadata log of node {0} has the directory id {1}, and the request names another."
    )]
    Directory(NodeId, DirectoryId),
    #[error(
        "No controller with node.id={0} has caught up with the quorum. Start it with the \
         controller role, and wait until it is ready."
    )]
    NotReady(NodeId),
    #[error(
        "Node {0} would take its vote back. Stop it first, or take it out of its \
         controller.quorum.voters and turn controller.quorum.auto.join.enable off."
    )]
    WouldReturn(NodeId),
    #[error(
        "The change would lose the quorum: {alive} of {voters} voters would be running, and more \
         than half must be."
    )]
    NoMajority { alive: usize, voters: usize },
}

/// Kafka's tools tell a voter's disks apart by this.
pub fn directory_of(id: RaftId) -> DirectoryId {
    // With the first byte cleared it cannot begin with a dash, which tools would take for an option.
    DirectoryId(Uuid::from_u64_pair(id >> 8, id))
}

impl Office {
    pub(super) async fn keep_members(&self) -> Infallible {
        loop {
            // It was elected only to commit its own removal.
            while !self.quorum.standing().voters.contains(&self.quorum.id) {
                self.hand_over().await;
                unpinned::sleep(RETRY_PAUSE * 5).await;
            }
            let editing = self.editing.lock().await;
            let edit = next_edit(&self.quorum.standing(), &self.sessions(), self.quorum.id);
            let outcome = match edit {
                Some(edit) => Some(self.edit(edit).await),
                None => None,
            };
            drop(editing);
            match outcome {
                Some(true) => {}
                Some(false) => unpinned::sleep(RETRY_PAUSE * 5).await,
                None => self.voters.notified().await,
            }
        }
    }

    async fn edit(&self, edit: Edit) -> bool {
        let changes_voters = matches!(edit, Edit::Voters(_));
        let is_done = self.quorum.edit(edit).await;
        if is_done && changes_voters {
            let standing = self.quorum.standing();
            let nodes = standing.voters.iter().map(|id| standing.members[id].node.0);
            tracing::info!(
                "The quorum's voters are now {:?}",
                BTreeSet::from_iter(nodes)
            );
        }
        is_done
    }

    pub async fn change_voters(&self, change: VoterChange) -> Answer {
        let _editing = self.editing.lock().await;
        if self.quorum.standing().next_voters.is_some() || !self.quorum.confirm().await {
            return Answer::NotLeader;
        }
        let planned = plan(&self.quorum.standing(), &self.sessions(), change);
        match planned {
            Err(refusal) => Answer::VotersChanged(Err(refusal)),
            // The next leader removes this one, so that the quorum is never without.
            Ok(voters) if !voters.contains(&self.quorum.id) => {
                self.hand_over().await;
                Answer::NotLeader
            }
            Ok(voters) => match self.edit(Edit::Voters(voters)).await {
                true => Answer::VotersChanged(Ok(())),
                false => Answer::Unknown,
            },
        }
    }

    /// Passes the lead to the running voter with the longest log, if there is one.
    pub async fn hand_over(&self) {
        let heir = {
            let (standing, sessions) = (self.quorum.standing(), self.sessions());
            let ends = self.quorum.log_ends();
            let stays = |id: &RaftId| {
                let beat = sessions
                    .get(standing.members[id].node)
                    .and_then(|s| s.live_beat());
                beat.is_some_and(|beat| {
                    beat.incarnation.is_none() || beat.state == NodeState::Active
                })
            };
            let others = standing
                .voters
                .iter()
                .copied()
                .filter(|&id| id != self.quorum.id);
            let running = others.filter(|&id| is_running(id, &standing, &sessions));
            running.max_by_key(|id| (stays(id), ends.get(id)))
        };
        if let Some(heir) = heir.filter(|_| self.is_upheld()) {
            self.quorum.hand_over(heir).await;
        }
    }
}

/// Whether the membership gives this controller all that it is due.
pub(super) fn is_seated(node: NodeId, seat: &Seat, standing: &Standing) -> bool {
    let voter = standing.voter_on(node);
    standing.members.contains_key(&seat.id)
        && standing.next_voters.is_none()
        && voter.map_or(!seat.wants_vote, |voter| voter == seat.id)
}

fn seat_of(node: NodeId, sessions: &Sessions) -> Option<&Seat> {
    sessions.get(node)?.live_beat()?.seat.as_ref()
}

fn is_running(id: RaftId, standing: &Standing, sessions: &Sessions) -> bool {
    seat_of(standing.members[&id].node, sessions).is_some_and(|seat| seat.id == id)
}

/// The next step towards the membership that the running controllers call for.
pub(super) fn next_edit(standing: &Standing, sessions: &Sessions, own: RaftId) -> Option<Edit> {
    // The last leader left a change half done.
    if let Some(voters) = &standing.next_voters {
        return Some(Edit::Voters(voters.clone()));
    }
    for (node, session) in sessions.lasting() {
        let Some(seat) = seat_of(node, sessions) else {
            continue;
        };
        if standing.members.get(&seat.id) != Some(&seat.member) {
            return Some(Edit::Set(seat.id, seat.member.clone()));
        }
        if session.is_caught_up() && !is_seated(node, seat, standing) {
            // One step, under both majorities. The old self cannot vote again: its log is gone.
            let others = standing
                .voters
                .iter()
                .filter(|id| standing.members[id].node != node);
            return Some(Edit::Voters(others.copied().chain([seat.id]).collect()));
        }
    }
    // A learner that has gone comes back in with its first heartbeat.
    let is_unheard = |node| {
        sessions
            .lasting()
            .any(|(of, s)| of == node && s.holder.is_none())
    };
    let mut learners = (standing.members.iter()).filter(|(id, _)| !standing.voters.contains(id));
    let gone = learners.find(|&(&id, member)| {
        id != own && !is_unheard(member.node) && !is_running(id, standing, sessions)
    });
    gone.map(|(&id, _)| Edit::Forget(id))
}

/// The voters after an operator's change.
pub(super) fn plan(
    standing: &Standing,
    sessions: &Sessions,
    change: VoterChange,
) -> Result<BTreeSet<RaftId>, VoterError> {
    let (node, mut voters) = (change.node, standing.voters.clone());
    let seat = seat_of(node, sessions);
    let id = match (change.add, standing.voter_on(node)) {
        (true, Some(_)) => return Err(VoterError::Duplicate(node)),
        (false, None) => return Err(VoterError::NotAVoter(node)),
        (true, None) => {
            let is_caught_up = sessions.get(node).is_some_and(|s| s.is_caught_up());
            let ready = seat.filter(|seat| is_caught_up && standing.members.contains_key(&seat.id));
            let id = ready.ok_or(VoterError::NotReady(node))?.id;
            voters.insert(id);
            id
        }
        (false, Some(id)) => {
            voters.remove(&id);
            id
        }
    };
    if change.directory != directory_of(id) {
        return Err(VoterError::Directory(node, directory_of(id)));
    }
    let alive = (voters.iter()).filter(|&&id| is_running(id, standing, sessions));
    let alive = alive.count();
    if alive * 2 <= voters.len() {
        let voters = voters.len();
        return Err(VoterError::NoMajority { alive, voters });
    }
    if !change.add && seat.is_some_and(|seat| seat.wants_vote) {
        return Err(VoterError::WouldReturn(node));
    }
    Ok(voters)
}
