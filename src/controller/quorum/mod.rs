//! The metadata log on `openraft`, which no other module names. Lives on the controller's thread.

mod election;
mod file;
mod leading;
mod log;
mod machine;
mod network;
mod standing;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::{Raft, SnapshotPolicy};
use tokio::sync::watch;

use self::election::{Contact, Pace};
pub use self::file::{FileError, FrameFile, Place};
pub use self::leading::{Edit, NotCommitted};
use self::log::{LogReader, OpenedLog, Owner};
use self::machine::Machine;
use self::network::Network;
pub use self::network::{RaftAnswer, RaftCall};
pub use self::standing::{Member, RaftId, Standing};
use super::feed::Feed;
use super::net::Greeter;
use crate::config::Config;
use crate::metadata::Change;
use crate::model::{Guard, NodeId};
use crate::runtime::unpinned;

/// Below `metadata.log.dir`. No partition's directory has this name: theirs end in a number.
pub const DIRECTORY: &str = "__cluster_metadata";
const LOG_FILE: &str = "log";
const SNAPSHOT_FILE: &str = "snapshot";

/// Above this size a snapshot replaces the log's entries, in the file and in memory.
const MAX_LOG_BYTES: u64 = 1 << 20;

#[cfg(not(test))]
openraft::declare_raft_types!(pub Types: D = Change, R = (), Node = Member);
#[cfg(test)]
openraft::declare_raft_types!(
    pub Types: D = Change, R = (), Node = Member, AsyncRuntime = crate::sim::world::raft::Runtime
);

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
    #[error("the metadata log failed: {0}")]
    Raft(Box<dyn std::error::Error + Send + Sync>),
}

fn failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> QuorumError {
    QuorumError::Raft(cause.into())
}

/// This node's member of the quorum. It does nothing of its own accord unless [`Self::run`] runs.
#[derive(Clone)]
pub struct Quorum {
    pub id: RaftId,
    config: Arc<Config>,
    raft: Raft<Types, Machine>,
    log: LogReader,
    feed: Feed,
    standing: watch::Sender<Standing>,
    contact: Contact,
    pace: Pace,
}

impl Quorum {
    /// `directory` is the one named [`DIRECTORY`].
    pub async fn open(
        config: &Arc<Config>,
        directory: Place,
        feed: &Feed,
        greeter: &Greeter,
    ) -> Result<Self, QuorumError> {
        let (node, published) = (config.node_id, feed.clone());
        let raft_id = match Guard::FreshRaftId.holds() {
            true => fastrand::u64(..),
            false => node.0 as u64,
        };
        let read = move || read(&directory, Owner { node, raft_id }, published);
        let (log, machine) = unpinned::blocking(read).await?;
        let (reader, pace) = (log.reader.clone(), Pace::of(config));
        let id = reader.owner().raft_id;
        let (standing, contact) = (watch::Sender::default(), Contact::new());
        let network = Network {
            greeter: greeter.clone(),
            standing: standing.subscribe(),
            contact: contact.clone(),
            pace,
        };
        let raft = Raft::new(id, settings(pace), network, log.start(), machine);
        let quorum = Self {
            id,
            config: config.clone(),
            raft: raft.await.map_err(failed)?,
            log: reader,
            feed: feed.clone(),
            standing,
            contact,
            pace,
        };
        // Raft reports its state before it handles its first request.
        quorum.raft.is_initialized().await.map_err(failed)?;
        quorum.update_standing();
        Ok(quorum)
    }

    pub fn is_empty(&self) -> bool {
        self.log.is_empty() && self.feed.applied() == 0
    }

    /// Begins the log with these voters, and stands for election.
    pub async fn found(&self, voters: BTreeMap<RaftId, Member>) -> Result<(), QuorumError> {
        self.raft.initialize(voters).await.map_err(failed)
    }

    /// Returns when Raft has stopped by itself, as it does after any failed write.
    pub async fn run(&self) -> QuorumError {
        tokio::select! {
            biased;
            cause = self.watch() => cause,
            never = self.campaign() => match never {},
        }
    }

    async fn watch(&self) -> QuorumError {
        let mut metrics = self.raft.metrics();
        let mut examined = 0;
        loop {
            if let Err(cause) = &metrics.borrow_watched().running_state {
                return failed(cause.clone());
            }
            self.update_standing();
            if self.log.file_bytes() > max_log_bytes() && self.feed.applied() > examined {
                examined = self.feed.applied();
                drop(self.raft.trigger().snapshot().await);
            }
            if metrics.changed().await.is_err() {
                let last = metrics.borrow_watched().running_state.clone();
                return last.err().map_or_else(|| failed("its task ended"), failed);
            }
        }
    }

    /// The committed changes that follow `applied` entries, if the log still has them.
    pub fn changes_since(&self, applied: u64) -> Option<(u64, Vec<Change>)> {
        let end = self.feed.applied().max(applied);
        Some((end, self.log.changes(applied..end)?))
    }

    pub async fn stop(&self) {
        if let Err(cause) = self.raft.try_shutdown().await {
            tracing::error!("the metadata quorum did not stop cleanly: {cause}");
        }
    }
}

fn max_log_bytes() -> u64 {
    #[cfg(test)]
    if crate::sim::world::is_running() {
        return crate::sim::MAX_METADATA_LOG_BYTES;
    }
    MAX_LOG_BYTES
}

fn settings(pace: Pace) -> Arc<openraft::Config> {
    let lease = pace.lease.as_millis() as u64;
    Arc::new(openraft::Config {
        cluster_name: "bobbin".to_owned(),
        heartbeat_interval: pace.heartbeat.as_millis() as u64,
        // The upper one is also the library's lease. `election.rs` has the timer.
        election_timeout_min: lease - 1,
        election_timeout_max: lease,
        enable_elect: false,
        enable_pre_vote: Some(true),
        // It would campaign without a pre-vote, and so depose its successor.
        enable_leader_restore: Some(false),
        // Turned on while there are followers; without them it would only wake the thread.
        enable_tick: false,
        // The connection gives up by itself when it makes no progress.
        install_snapshot_timeout: 3_600_000,
        backoff: Some("20ms 40ms 80ms ...200ms".to_owned()),
        // The library counts entries, and one entry can be megabytes: see `MAX_LOG_BYTES`.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: 0,
        ..openraft::Config::default()
    })
}

/// `fresh` becomes the owner if there is no log yet. Blocks.
fn read(directory: &Place, fresh: Owner, feed: Feed) -> Result<(OpenedLog, Machine), QuorumError> {
    directory.create_directory()?;
    let (log_file, snapshot) = (directory.join(LOG_FILE), directory.join(SNAPSHOT_FILE));
    let machine = Machine::open(snapshot.clone(), feed)?;
    if machine.applied().is_some() && !log_file.exists()? {
        let path = log_file.path;
        return Err(FileError::Missing { path }.into());
    }
    let log = OpenedLog::read(log_file, fresh)?;
    let owner = log.reader.owner().node;
    if owner != fresh.node {
        return Err(QuorumError::OtherNode {
            directory: directory.path.clone(),
            owner,
            configured: fresh.node,
        });
    }
    if machine.applied() < log.reader.purged() {
        let path = snapshot.path;
        return Err(FileError::Missing { path }.into());
    }
    Ok((log, machine))
}

/// Runs file work on the blocking pool, so that Raft's timers go on meanwhile.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
) -> io::Result<T> {
    unpinned::blocking(work).await.map_err(io::Error::other)
}
