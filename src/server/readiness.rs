//! Whether the node is ready, and if not, what it waits for: for `/ready`, systemd and the log.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::sync::watch;

use crate::runtime::unpinned;

/// A shorter wait is not logged, and the log says no more than one thing in this time.
const LOG_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
enum Phase {
    Waiting(String),
    Ready,
    Stopping,
}

#[derive(Clone)]
pub struct Readiness(watch::Sender<Phase>);

impl Default for Readiness {
    fn default() -> Self {
        Self(watch::Sender::new(Phase::Waiting("its start".into())))
    }
}

impl Readiness {
    pub fn check(&self) -> Result<(), String> {
        match &*self.0.borrow() {
            Phase::Waiting(reason) => Err(format!("the node waits for {reason}")),
            Phase::Ready => Ok(()),
            Phase::Stopping => Err("the node is stopping".into()),
        }
    }

    pub(super) fn waits_for(&self, reason: &str) {
        self.0.send_replace(Phase::Waiting(reason.into()));
    }

    pub(super) fn ready(&self) {
        self.0.send_replace(Phase::Ready);
    }

    pub(super) fn stopping(&self) {
        tracing::info!("Stopping");
        self.0.send_replace(Phase::Stopping);
    }

    /// Does nothing unless systemd has started the node as a service that notifies.
    pub(super) async fn keep_systemd_told(self) {
        let mut phases = self.0.subscribe();
        phases.mark_changed();
        while phases.changed().await.is_ok() {
            let status = self.check().err().unwrap_or("the node is ready".into());
            let mut states = vec![NotifyState::Status(&status)];
            states.extend(match *phases.borrow() {
                Phase::Waiting(_) => None,
                Phase::Ready => Some(NotifyState::Ready),
                Phase::Stopping => Some(NotifyState::Stopping),
            });
            if let Err(error) = sd_notify::notify(&states) {
                tracing::warn!("Cannot tell systemd that {status}: {error}");
            }
        }
    }

    pub(super) async fn keep_log(&self) -> Infallible {
        let (mut phases, mut said) = (self.0.subscribe(), Phase::Ready);
        loop {
            unpinned::sleep(LOG_PAUSE).await;
            let is_news = |phase: &Phase| matches!(phase, Phase::Waiting(_)) && *phase != said;
            said = phases
                .wait_for(is_news)
                .await
                .expect("the sender is here")
                .clone();
            if let Phase::Waiting(reason) = &said {
                tracing::info!("This node waits for {reason}");
            }
        }
    }
}
