//! A node's heartbeats, and the lease that their answers give.

use std::pin::pin;
use std::time::{Duration, Instant};

use super::line::{Line, Route};
use super::search::{find, moved};
use crate::controller::hub::Hub;
use crate::controller::net::message::{Ack, Answer, Beat, Call, Refusal};
use crate::metadata::{Address, NodeState};
use crate::model::NodeId;
use crate::peer::version::FEATURES;
use crate::runtime::{now, unpinned};

/// A process that holds this node's id for so many sessions is alive, and this one gives up.
const SESSIONS_TO_OUTWAIT: u32 = 2;
/// A node gives its partitions up when a core has not pulsed for this long, or for a session if
/// that is longer.
const MAX_STALL: Duration = Duration::from_secs(5);

struct Heart<'a> {
    hub: &'a Hub,
    line: Line,
    controllers: Vec<Address>,
    /// The oldest pulse, and for how many heartbeats it has stood still. They are counted rather
    /// than timed, so that a pause of the whole process is not taken for a core's.
    pulse: (Option<u64>, u32),
}

/// Returns when the controller has refused this node for good.
pub async fn run(hub: &Hub) -> Refusal {
    let mut heart = Heart {
        hub,
        line: Line::default(),
        controllers: Vec::new(),
        pulse: (None, 0),
    };
    let mut last = None;
    loop {
        let route = search(hub, &heart.controllers, &mut last).await;
        let outcome = tokio::select! {
            biased;
            () = replaced(hub, &route) => Ok(()),
            outcome = heart.beat(&route) => outcome,
        };
        let was_answered = hub.route.send_replace(None).is_some();
        hub.metrics.has_controller.set(0);
        if let Err(refusal) = outcome {
            hub.lease.set(Some(now()));
            return refusal;
        }
        if !was_answered {
            unpinned::sleep(hub.config.quorum.heartbeat_interval / 4).await;
        }
    }
}

/// Finds the controller, and logs what is news beside `last`.
async fn search(hub: &Hub, known: &[Address], last: &mut Option<NodeId>) -> Route {
    let mut finding = pin!(find(hub, known));
    let soon = unpinned::timeout(hub.config.broker_session_timeout, &mut finding).await;
    let was_long = soon.is_none();
    if was_long && last.is_some() {
        tracing::warn!(
            "No controller answers: this node or a majority of the voters is cut off or down"
        );
    }
    let route = match soon {
        Some(route) => route,
        None => finding.await,
    };
    let before = last.replace(route.node);
    let is_another = before.is_some_and(|before| before != route.node);
    hub.metrics.controller_changes.add(is_another.into());
    if (before.is_none() || is_another || was_long) && !hub.is_alone() {
        tracing::info!("Node {} is the active controller", route.node);
    }
    route
}

/// Returns when Raft has news of a leader on another node.
async fn replaced(hub: &Hub, route: &Route) {
    let mut standings = hub.quorum.as_ref().map(|quorum| quorum.standings());
    loop {
        moved(&mut standings).await;
        let leader = hub.quorum.as_ref().and_then(|q| q.standing().leader_node());
        if leader.is_some_and(|leader| leader != route.node) {
            return;
        }
    }
}

impl Heart<'_> {
    /// Returns when that controller no longer answers.
    async fn beat(&mut self, route: &Route) -> Result<(), Refusal> {
        let hub = self.hub;
        let (interval, session) = (
            hub.config.quorum.heartbeat_interval,
            hub.config.broker_session_timeout,
        );
        let (mut wishes, mut images) = (hub.wish.clone(), hub.feed.images());
        let mut standings = hub.quorum.as_ref().map(|quorum| quorum.standings());
        let mut refusals = 0;
        loop {
            wishes.mark_unchanged();
            let (sent, applied, is_stalled) = (now(), hub.feed.applied(), self.is_stalled());
            if is_stalled || (hub.lease.is_endless() && !hub.is_sole_voter()) {
                // Now a fence can follow, and it must not find a lease.
                hub.lease.set(Some(sent));
            }
            let call = Call::Beat(self.compose(is_stalled));
            let ack = match self.line.call(hub, route, &call, session / 3).await {
                Answer::Beat(Ok(ack)) => ack,
                Answer::Beat(Err(Refusal::Taken(node)))
                    if interval * refusals < session * SESSIONS_TO_OUTWAIT =>
                {
                    hub.waits_for(format!(
                        "the end of another process's session as node {node}"
                    ));
                    refusals += 1;
                    unpinned::sleep(interval).await;
                    continue;
                }
                Answer::Beat(Err(refusal)) => return Err(refusal),
                _ => return Ok(()),
            };
            refusals = 0;
            let barrier = ack.barrier;
            let due = sent + interval.min(ack.lease / 3).max(interval / 10);
            if self.accept(route, ack, sent, due, is_stalled).await && applied < barrier {
                // The controller waits to hear that this node has caught up.
                continue;
            }
            let next = async {
                if hub.is_alone() {
                    while hub.is_alone() && images.changed().await.is_ok() {}
                    // The cores have not been watched meanwhile.
                    self.pulse.1 = 0;
                } else {
                    unpinned::sleep_until(due).await;
                    self.pulse.1 += 1;
                }
            };
            tokio::select! {
                biased;
                Ok(()) = wishes.changed() => {}
                () = moved(&mut standings) => {}
                () = next => {}
            }
        }
    }

    /// Whether the image has reached the barrier by the time that the next heartbeat is due.
    async fn accept(
        &mut self,
        route: &Route,
        ack: Ack,
        sent: Instant,
        due: Instant,
        is_stalled: bool,
    ) -> bool {
        let hub = self.hub;
        self.controllers = ack.controllers;
        hub.metrics.has_controller.set(1);
        hub.is_seated.send_replace(ack.is_seated);
        let route = Some(route.clone());
        hub.route
            .send_if_modified(|last| std::mem::replace(last, route) != *last);
        let reached = unpinned::timeout(due - now(), hub.feed.reach(ack.barrier)).await;
        if reached.is_some() && !is_stalled {
            hub.lease
                .set((!hub.is_sole_voter()).then_some(sent + ack.lease));
        }
        reached.is_some()
    }

    fn is_stalled(&mut self) -> bool {
        let config = &self.hub.config;
        let oldest = self.hub.lease.oldest_pulse();
        if oldest.is_none() || oldest != self.pulse.0 {
            self.pulse = (oldest, 0);
        }
        let limit = config.broker_session_timeout.max(MAX_STALL);
        let stood = |beats| config.quorum.heartbeat_interval * beats > limit;
        if stood(self.pulse.1) && !stood(self.pulse.1 - 1) {
            tracing::warn!("A core or its disk makes no progress, so this node asks to be fenced");
        }
        stood(self.pulse.1)
    }

    fn compose(&self, is_stalled: bool) -> Beat {
        let (hub, wish) = (self.hub, *self.hub.wish.borrow());
        Beat {
            cluster: hub.greeter.hello().cluster,
            seat: hub.quorum.as_ref().map(|quorum| hub.seat(quorum)),
            directories: hub.directories.clone(),
            incarnation: wish.incarnation,
            state: if is_stalled {
                NodeState::Fenced
            } else {
                wish.state
            },
            applied: hub.feed.applied(),
            features: FEATURES.map(|(name, levels)| (name.into(), levels)).into(),
        }
    }
}
