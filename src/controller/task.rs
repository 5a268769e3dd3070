//! All that the controller's thread does, as one future.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot, watch};

use super::feed::Feed;
use super::handle::{Asked, ControllerHandle};
use super::home::Home;
use super::hub::Hub;
use super::lease::Lease;
use super::member::{Errand, JoinError, Progress};
use super::net::message::Refusal;
use super::net::{Greeter, service};
use super::presence::Presence;
use super::quorum::{Quorum, QuorumError};
use super::{MAX_QUEUED_REQUESTS, leader, member};
use crate::config::Config;
use crate::metrics::QuorumMetrics;
use crate::model::{ClusterId, DirectoryId};
use crate::runtime::unpinned::Listener;
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;

#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("cannot start the controller: {0}")]
    Start(#[from] std::io::Error),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// What a node knows of itself before it has heard anybody.
pub struct Site {
    pub config: Arc<Config>,
    pub metrics: Arc<QuorumMetrics>,
    pub tls: Arc<NodeTls>,
    pub logins: Arc<Logins>,
    pub home: Home,
    /// The cluster and the ids that its directories name, if they were used before.
    pub cluster: Option<ClusterId>,
    pub directories: Vec<DirectoryId>,
}

pub struct ControllerTask {
    hub: Hub,
    requests: mpsc::Receiver<Asked>,
    errands: mpsc::Receiver<Errand>,
    stop: oneshot::Receiver<()>,
}

impl ControllerTask {
    /// The task ends when the sender is dropped.
    pub fn new(site: Site) -> (Self, ControllerHandle, oneshot::Sender<()>) {
        let (config, feed) = (site.config, Feed::new(site.metrics.clone()));
        let (requests, request_inbox) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let (errands, errand_inbox) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let (stopper, stop) = oneshot::channel();
        let progress = watch::Sender::new(Progress::Waiting("the metadata log to open".into()));
        let route = watch::Sender::default();
        let presence = Presence {
            lease: Lease::new(config.cores.len()),
            wish: watch::Sender::default(),
            progress: progress.subscribe(),
            applied: feed.counts(),
            route: route.subscribe(),
            errands,
        };
        let hub = Hub {
            config: config.clone(),
            metrics: site.metrics,
            greeter: Greeter::new(
                &config,
                site.tls.clone(),
                site.logins.clone(),
                site.cluster,
                feed.images(),
            ),
            home: site.home,
            quorum: None,
            directories: site.directories,
            lease: presence.lease.clone(),
            wish: presence.wish.subscribe(),
            progress,
            route,
            is_seated: watch::Sender::default(),
            offices: watch::Sender::default(),
            feed,
        };
        let handle = ControllerHandle::new(
            config,
            site.tls,
            site.logins,
            presence,
            requests,
            hub.feed.images(),
        );
        let task = Self {
            hub,
            requests: request_inbox,
            errands: errand_inbox,
            stop,
        };
        (task, handle, stopper)
    }

    /// `listeners` are the controller listeners. A leader hands over before it returns.
    pub async fn run(mut self, listeners: Vec<Listener>) -> Result<(), ControllerError> {
        if self.hub.config.quorum.roles.controller {
            let Hub {
                config,
                feed,
                greeter,
                ..
            } = &self.hub;
            self.hub.quorum =
                Some(Quorum::open(config, self.hub.home.directory(), feed, greeter).await?);
        }
        let hub = &self.hub;
        let stop = async {
            drop(self.stop.await);
            if let Some(office) = hub.office() {
                office.hand_over().await;
            }
        };
        let outcome = tokio::select! {
            biased;
            cause = keep_log(hub, &listeners) => Err(cause.into()),
            Err(refusal) = member::run(hub, self.requests, self.errands) => Err(refusal),
            () = stop => Ok(()),
        };
        if let Some(quorum) = &hub.quorum {
            quorum.stop().await;
        }
        outcome
    }
}

async fn keep_log(hub: &Hub, listeners: &[Listener]) -> QuorumError {
    let Some(quorum) = &hub.quorum else {
        return pending().await;
    };
    let serve = async {
        join_all(
            listeners
                .iter()
                .zip(&hub.config.controller_listeners)
                .map(|(listener, own)| service::serve(hub, listener, &own.name)),
        )
        .await;
        pending::<Infallible>().await
    };
    tokio::select! {
        biased;
        cause = quorum.run() => cause,
        never = serve => match never {},
        never = leader::run(hub, quorum) => match never {},
    }
}
