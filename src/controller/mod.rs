//! Cluster decisions and the quorum, on one unpinned thread that is mostly idle.
//!
//! `decide/` turns requests into records, `quorum/` makes them durable and publishes the image,
//! and `driver` carries requests from the one to the other. This file owns the thread.

mod decide;
mod driver;
mod handle;
mod lease;
mod quorum;
mod request;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tokio::sync::{mpsc, oneshot};

pub use decide::{
    AlterError, Alteration, CreateError, Decider, Decision, DirectoryMoveError, ElectError,
    Election, FeatureError, FeatureUpdate, GrowError, Growth, InSyncProposal, InvalidAssignment,
    InvalidName, MAX_PARTITIONS_PER_REQUEST, NewTopic, ReassignError, RegisterError, Registration,
    Target, TooManyPartitions, UnknownTopic, UnregisterError, Upkeep, check_name,
    default_replication_factor,
};
pub use handle::{ControllerHandle, Unanswered};
pub use lease::Lease;
pub use quorum::{DIRECTORY as METADATA_DIRECTORY, FileError, QuorumError};
pub use request::{Caller, Request, Response};

use crate::config::Config;
use crate::metadata::Record;
use crate::model::ClusterId;
use quorum::Quorum;

/// With this many requests waiting, a further one waits in its caller.
const MAX_QUEUED_REQUESTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start the controller's thread: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
}

/// The running controller. Dropping it stops it.
pub struct Controller {
    handle: ControllerHandle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Controller {
    /// Whether this `metadata.log.dir` holds metadata. If not, [`Self::start`] forms a cluster.
    pub fn is_formed(metadata_log_dir: &Path) -> bool {
        Quorum::exists(metadata_log_dir)
    }

    /// Blocks until the image holds all that was ever acknowledged. The caller has locked the
    /// directory.
    pub fn start(config: &Arc<Config>) -> Result<Self, StartError> {
        let (started, start) = std::sync::mpsc::sync_channel(1);
        let (stop, stopping) = oneshot::channel();
        let config = config.clone();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .thread_name("metadata-io")
            .build()
            .map_err(StartError::Thread)?;
        let main = move || {
            let quorum = match runtime.block_on(open(&config)) {
                Ok(quorum) => quorum,
                Err(error) => return drop(started.send(Err(error))),
            };
            let (requests, inbox) = mpsc::channel(MAX_QUEUED_REQUESTS);
            let handle = ControllerHandle::new(config.clone(), requests, quorum.images().clone());
            drop(started.send(Ok(handle)));
            runtime.block_on(driver::run(&config, quorum, inbox, stopping));
        };
        let thread = thread::Builder::new().name("controller".to_owned());
        let thread = thread.spawn(main).map_err(StartError::Thread)?;
        match start.recv().expect("the controller's thread reports") {
            Ok(handle) => Ok(Self {
                handle,
                running: Some((stop, thread)),
            }),
            Err(error) => {
                thread.join().expect("the controller does not panic");
                Err(error.into())
            }
        }
    }

    pub fn handle(&self) -> ControllerHandle {
        self.handle.clone()
    }

    /// Blocks until nothing writes to the directory any more. Waiting requests get [`Unanswered`].
    pub fn stop(self) {}
}

impl Drop for Controller {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has already been printed.
            drop(thread.join());
        }
    }
}

async fn open(config: &Config) -> Result<Quorum, QuorumError> {
    let quorum = Quorum::start(&config.metadata_log_dir, config.node_id).await?;
    if !quorum.images().borrow().is_formed() {
        let id = ClusterId::random();
        quorum.commit(vec![Record::ClusterFormed(id)]).await?;
        tracing::info!(%id, "formed a new cluster");
    }
    Ok(quorum)
}
