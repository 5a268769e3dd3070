//! The metadata log on `openraft`, which no other module names. Lives on the controller's thread.

mod file;
mod log;
mod machine;
mod network;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::{Raft, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use self::file::FileError;
use self::log::{Log, LogReader, Owner};
use self::machine::Machine;
use crate::metadata::{Address, Change, Image, Record};
use crate::model::NodeId;

/// Below `metadata.log.dir`. No partition's directory has this name: theirs end in a number.
pub const DIRECTORY: &str = "__cluster_metadata";
const LOG_FILE: &str = "log";
const SNAPSHOT_FILE: &str = "snapshot";

/// Above this size a snapshot replaces the log's entries, in the file and in memory.
const MAX_LOG_BYTES: u64 = 1 << 20;

openraft::declare_raft_types!(pub Types: D = Change, R = (), Node = Member);

/// What the quorum knows of one of its members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    node: NodeId,
    /// Where the others reach it; a sole member has none.
    address: Option<Address>,
}

#[derive(Debug, thiserror::Error)]
pub enum QuorumError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "the metadata in {directory:?} belongs to node.id={owner}, but node.id is {configured}; \
         set node.id={owner}, or give this node directories of its own"
    )]
    OtherNode {
        directory: PathBuf,
        owner: NodeId,
        configured: NodeId,
    },
    #[error("the metadata quorum failed: {0}")]
    Raft(Box<dyn std::error::Error + Send + Sync>),
}

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> QuorumError {
    QuorumError::Raft(cause.into())
}

pub struct Quorum {
    raft: Raft<Types, Machine>,
    log: LogReader,
    images: watch::Receiver<Arc<Image>>,
}

impl Quorum {
    /// Whether a quorum was ever started under this `metadata.log.dir`.
    pub fn exists(parent: &Path) -> bool {
        let directory = parent.join(DIRECTORY);
        directory.join(LOG_FILE).exists() || directory.join(SNAPSHOT_FILE).exists()
    }

    /// Returns once this node leads and its image holds the whole log.
    pub async fn start(parent: &Path, node: NodeId) -> Result<Self, QuorumError> {
        let (log, machine) = open(&parent.join(DIRECTORY), node)?;
        let (reader, images) = (log.reader().clone(), machine.images());
        let id = reader.owner().raft_id;
        let raft = Raft::new(id, settings(), network::NoPeers, log, machine);
        let raft = raft.await.map_err(failed)?;
        if !raft.is_initialized().await.map_err(failed)? {
            let address = None;
            let members = BTreeMap::from([(id, Member { node, address })]);
            raft.initialize(members).await.map_err(failed)?;
        }
        // A sole voter has no leader to hear from, so it need not wait out an election timeout.
        raft.trigger().elect(false).await.map_err(failed)?;

        let quorum = Self {
            raft,
            log: reader,
            images,
        };
        let wait = quorum.raft.wait(None);
        let caught_up = wait.metrics(
            |now| {
                let applied = now.last_applied.map(|id| id.leader_id.term);
                now.state.is_leader() && applied == Some(now.current_term)
            },
            "an entry of this leader's term is applied",
        );
        tokio::select! {
            Ok(_) = caught_up => {}
            cause = quorum.failure() => return Err(cause),
        }
        Ok(quorum)
    }

    /// Closes once the quorum and the runtime under it are gone.
    pub fn images(&self) -> &watch::Receiver<Arc<Image>> {
        &self.images
    }

    /// Returns once the records are durable, as one entry, and an image with them is published.
    pub async fn commit(&self, records: Vec<Record>) -> Result<(), QuorumError> {
        let written = self.raft.client_write(Change::new(records)).await;
        written.map_err(failed)?;
        if self.log.file_bytes() > MAX_LOG_BYTES {
            self.raft.trigger().snapshot().await.map_err(failed)?;
        }
        Ok(())
    }

    /// Waits until Raft has stopped by itself, as it does after any failed write.
    pub async fn failure(&self) -> QuorumError {
        let mut metrics = self.raft.metrics();
        loop {
            let closed = metrics.changed().await.is_err();
            match &metrics.borrow_watched().running_state {
                Err(cause) => return failed(cause.clone()),
                Ok(()) if closed => return failed("its task ended"),
                Ok(()) => {}
            }
        }
    }

    pub async fn stop(self) {
        if let Err(cause) = self.raft.try_shutdown().await {
            tracing::error!("the metadata quorum did not stop cleanly: {cause}");
        }
    }
}

fn settings() -> Arc<openraft::Config> {
    Arc::new(openraft::Config {
        cluster_name: "bobbin".to_owned(),
        heartbeat_interval: 100,
        election_timeout_min: 500,
        election_timeout_max: 1000,
        // Without followers, the heartbeat timer would only wake the thread.
        enable_tick: false,
        enable_pre_vote: Some(true),
        // The library counts entries, and one entry can be megabytes: see `MAX_LOG_BYTES`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        ..openraft::Config::default()
    })
}

fn open(directory: &Path, node: NodeId) -> Result<(Log, Machine), QuorumError> {
    file::create_directory(directory)?;
    let (log_path, snapshot_path) = (directory.join(LOG_FILE), directory.join(SNAPSHOT_FILE));
    let machine = Machine::open(snapshot_path.clone())?;
    if machine.applied().is_some() && !log_path.exists() {
        return Err(FileError::Missing { path: log_path }.into());
    }
    let raft_id = fastrand::u64(..);
    let log = Log::open(&log_path, Owner { node, raft_id })?;
    let owner = log.reader().owner().node;
    if owner != node {
        return Err(QuorumError::OtherNode {
            directory: directory.to_owned(),
            owner,
            configured: node,
        });
    }
    if machine.applied() < log.reader().purged() {
        let path = snapshot_path;
        return Err(FileError::Missing { path }.into());
    }
    Ok((log, machine))
}

/// Runs file work on the blocking pool, so that Raft's timers go on meanwhile.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
) -> io::Result<T> {
    (tokio::task::spawn_blocking(work).await?).map_err(io::Error::other)
}
