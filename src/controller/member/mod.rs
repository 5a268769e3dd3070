//! What every node does as a member of the cluster: it joins, reports to the active controller,
//! passes requests on to it and, without a metadata log of its own, fetches the changes.

mod errands;
mod heartbeat;
mod join;
mod line;
mod observe;
mod search;

use std::convert::Infallible;

use tokio::sync::mpsc;

pub use errands::Errand;
pub use join::JoinError;
pub use line::Route;

use super::ControllerError;
use super::handle::Asked;
use super::hub::Hub;
use crate::metadata::NodeState;
use crate::model::Incarnation;

/// What the node wants to be. Its heartbeats carry it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish {
    pub incarnation: Option<Incarnation>,
    pub state: NodeState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Completes "waits for".
    Waiting(String),
    /// The image has caught up with the active controller's.
    Joined,
}

/// Returns when the node cannot be a member.
pub async fn run(
    hub: &Hub,
    requests: mpsc::Receiver<Asked>,
    errands: mpsc::Receiver<Errand>,
) -> Result<Infallible, ControllerError> {
    let report = async {
        join::vet_if_sole_voter(hub).await?;
        Err(heartbeat::run(hub).await.into())
    };
    let enter = async {
        join::run(hub).await?;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        refused = report => refused,
        refused = enter => refused,
        never = errands::forward(hub, requests) => match never {},
        never = errands::run(hub, errands) => match never {},
        never = observe::run(hub), if hub.quorum.is_none() => match never {},
    }
}
