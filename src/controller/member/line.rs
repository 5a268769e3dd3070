//! Calls to the active controller, which may be this node.

use std::time::Duration;

use crate::controller::hub::Hub;
use crate::controller::net::Link;
use crate::controller::net::message::{Answer, Call};
use crate::controller::net::service::{Origin, answer};
use crate::metadata::Address;
use crate::model::NodeId;
use crate::runtime::{now, unpinned};

/// A request that finds no active controller for this long is left unanswered.
const SEARCH_PATIENCE: Duration = Duration::from_secs(4);
/// So is one whose commit takes longer than this.
pub const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// Before a call is repeated that the controller would not take.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub node: NodeId,
    /// Absent for this node.
    pub address: Option<Address>,
}

/// Keeps its connection from one call to the next.
#[derive(Default)]
pub struct Line(Option<Link>);

impl Line {
    /// Gives [`Answer::NotLeader`] only if the call had no effect.
    pub async fn call(
        &mut self,
        hub: &Hub,
        route: &Route,
        call: &Call,
        patience: Duration,
    ) -> Answer {
        let Some(address) = &route.address else {
            let hello = hub.greeter.hello();
            let answered = answer(
                hub,
                Origin {
                    hello,
                    connection: 0,
                },
                call.clone(),
            );
            return match hub.is_sole_voter() {
                // Nobody else could answer, so a slow disk is waited for.
                true => answered.await,
                false => unpinned::timeout(patience, answered)
                    .await
                    .unwrap_or(Answer::Unknown),
            };
        };
        let kept = self.0.take().filter(|link| link.address == *address);
        let link = kept.unwrap_or_else(|| Link::new(&hub.greeter, address.clone()));
        let link = self.0.insert(link);
        if link
            .connect(patience.min(hub.config.quorum.fetch_timeout))
            .await
            .is_err()
        {
            return Answer::NotLeader;
        }
        link.call(call, patience).await.unwrap_or(Answer::Unknown)
    }

    /// Has the call taken once, by whichever controller is active. If the answer tells of a
    /// commit, the image holds it.
    pub async fn ask(&mut self, hub: &Hub, call: &Call) -> Option<Answer> {
        let give_up = now() + SEARCH_PATIENCE;
        let mut routes = hub.route.subscribe();
        loop {
            let found = async { routes.wait_for(Option::is_some).await.ok()?.clone() };
            let route = match hub.is_sole_voter() {
                true => found.await?,
                false => unpinned::timeout(give_up - now(), found).await??,
            };
            let other = |next: &Option<Route>| next.as_ref().is_some_and(|next| *next != route);
            let replaced = async {
                drop(routes.wait_for(other).await);
                // One that has handed over may be about to answer.
                unpinned::sleep(RETRY_PAUSE * 5).await;
            };
            let answer = tokio::select! {
                biased;
                answer = self.call(hub, &route, call, ANSWER_PATIENCE) => answer,
                () = replaced => Answer::Unknown,
            };
            match answer {
                Answer::NotLeader if now() < give_up => unpinned::sleep(RETRY_PAUSE).await,
                Answer::NotLeader | Answer::Unknown => return None,
                Answer::Decided(applied, _) => {
                    unpinned::timeout(ANSWER_PATIENCE, hub.feed.reach(applied)).await?;
                    return Some(answer);
                }
                answer => return Some(answer),
            }
        }
    }
}
