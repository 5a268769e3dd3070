//! The part of the handle that is about this node's place in the cluster, and about the quorum.

use std::time::Instant;

use tokio::sync::{mpsc, oneshot, watch};

use super::handle::{ControllerHandle, Unanswered};
use super::lease::Lease;
use super::member::{Errand, Progress, Route, Wish};
use super::net::message::{Answer, Call};
use super::{QuorumView, VoterChange, VoterError};
use crate::metadata::{Image, NodeState};
use crate::model::CoreIndex;

#[derive(Clone)]
pub(super) struct Presence {
    pub lease: Lease,
    pub wish: watch::Sender<Wish>,
    pub progress: watch::Receiver<Progress>,
    pub applied: watch::Receiver<u64>,
    pub route: watch::Receiver<Option<Route>>,
    pub errands: mpsc::Sender<Errand>,
}

impl ControllerHandle {
    /// Returns once the image holds all that was committed before this start. Until then
    /// `waits_for` hears of each thing that the node waits for.
    pub async fn join(&self, mut waits_for: impl FnMut(&str)) -> Result<(), Unanswered> {
        let mut progress = self.presence.progress.clone();
        let has_joined = |progress: &Progress| match progress {
            Progress::Waiting(reason) => {
                waits_for(reason);
                false
            }
            Progress::Joined => true,
        };
        let joined = progress.wait_for(has_joined).await;
        joined.map(drop).map_err(|_| Unanswered)
    }

    /// Asks for this state with every heartbeat from now on. Returns once the image has it, which
    /// takes a quorum; a node that was fenced before it could stop counts as stopping.
    pub async fn set_state(&self, state: NodeState) -> Result<(), Unanswered> {
        self.presence.wish.send_modify(|wish| wish.state = state);
        let has_it = |image: &Image| {
            let own = image.node(self.config.node_id).map(|node| node.state);
            own == Some(state) || (own == Some(NodeState::Fenced) && state == NodeState::Stopping)
        };
        let mut images = self.images();
        let reached = images.wait_for(|image| has_it(image)).await;
        reached.map(drop).map_err(|_| Unanswered)
    }

    /// Waits until an active controller answers this node's heartbeats, or until none does.
    pub async fn until_controlled(&self, is: bool) {
        let mut routes = self.presence.route.clone();
        if routes
            .wait_for(|route| route.is_some() == is)
            .await
            .is_err()
        {
            std::future::pending().await
        }
    }

    /// How many entries of the metadata log the latest image holds.
    pub fn applied(&self) -> u64 {
        *self.presence.applied.borrow()
    }

    pub fn lease(&self) -> Lease {
        self.presence.lease.clone()
    }

    /// Each core calls it every 250 ms while it and its directories make progress. A node with a
    /// core that has ceased to is fenced.
    pub fn pulse(&self, core: CoreIndex, now: Instant) {
        self.presence.lease.pulse(core, now);
    }

    pub async fn describe_quorum(&self) -> Result<QuorumView, Unanswered> {
        match self.errand(Call::DescribeQuorum).await? {
            Answer::Quorum(view) => Ok(view),
            _ => Err(Unanswered),
        }
    }

    pub async fn change_voters(
        &self,
        change: VoterChange,
    ) -> Result<Result<(), VoterError>, Unanswered> {
        match self.errand(Call::ChangeVoters(change)).await? {
            Answer::VotersChanged(outcome) => Ok(outcome),
            _ => Err(Unanswered),
        }
    }

    async fn errand(&self, call: Call) -> Result<Answer, Unanswered> {
        let (reply, answer) = oneshot::channel();
        let sent = self.presence.errands.send((call, reply)).await;
        sent.map_err(|_| Unanswered)?;
        answer.await.map_err(|_| Unanswered)
    }
}
