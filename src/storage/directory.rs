//! A data directory as a whole: its locks and its identity. These calls block.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::error::{Context, StorageError};
use super::format::Format;
use super::reserve::Reserve;
use crate::model::{ClusterId, DirectoryId, NodeId};
use crate::runtime::{Access, FileSystem, RealFileSystem};

/// A process that was just killed may hold its lock this long.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error(
        "cannot write to the data directory {}: {cause}. Give this user access to it, or name \
         another in log.dirs",
        path.display()
    )]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error(
        "the data directory {} is locked by another process. Stop that one, or name another \
         directory in log.dirs",
        .0.display()
    )]
    Locked(PathBuf),
    #[error(
        "{} is a data directory of Apache Kafka, which Bobbin cannot take over. Name an empty \
         directory in log.dirs",
        .0.display()
    )]
    Kafka(PathBuf),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Whom a directory belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub directory: DirectoryId,
}

impl Format for Identity {
    const MAGIC: [u8; 4] = *b"BOBD";
    const VERSION: u16 = 1;
}

/// A directory that this process has locked.
pub struct DataDirectory {
    pub root: Arc<Path>,
    pub fs: Reserve,
    pub backlog: Backlog,
    /// That of the process, and that of its writes. A simulated directory has none.
    locks: Option<[File; 2]>,
}

impl DataDirectory {
    /// Creates the directory if need be, locks it, and waits out the last process's writes.
    pub fn lock(path: &Path) -> Result<Self, DirectoryError> {
        let unwritable = |cause| DirectoryError::Unwritable {
            path: path.into(),
            cause,
        };
        #[cfg(test)]
        if crate::sim::world::is_running() {
            let fs = Arc::new(crate::sim::world::Host::current().disk_at(path));
            return Ok(Self {
                root: path.into(),
                fs: Reserve::open(fs, path).map_err(unwritable)?,
                backlog: Backlog::default(),
                locks: None,
            });
        }
        // A controller writes that file too, for Kafka's tools.
        if path.join("meta.properties").exists() && !path.join(".writes").exists() {
            return Err(DirectoryError::Kafka(path.into()));
        }
        let root = create_durably(path).map_err(unwritable)?;
        let open = |name| {
            File::options()
                .append(true)
                .create(true)
                .open(root.join(name))
        };
        let process_lock = open(".lock").map_err(unwritable)?;
        let began = Instant::now();
        while let Err(error) = process_lock.try_lock() {
            match error {
                TryLockError::Error(cause) => return Err(unwritable(cause)),
                _ if began.elapsed() > EXIT_PATIENCE => return Err(DirectoryError::Locked(root)),
                _ => std::thread::sleep(Duration::from_millis(5)),
            }
        }
        let write_lock = open(".writes").map_err(unwritable)?;
        write_lock.lock().map_err(unwritable)?;
        let fs = RealFileSystem::new(&root.join(".lock")).map_err(unwritable)?;
        Ok(Self {
            fs: Reserve::open(Arc::new(fs), &root).map_err(unwritable)?,
            root: root.into(),
            backlog: Backlog::default(),
            locks: Some([process_lock, write_lock]),
        })
    }

    /// Every core that writes here must pass this to [`crate::runtime::hold_until_drained`].
    pub fn write_lock(&self) -> Option<BorrowedFd<'_>> {
        self.locks.as_ref().map(|[_, writes]| writes.as_fd())
    }

    fn identity_path(&self) -> PathBuf {
        self.root.join("identity")
    }

    /// `None` for a directory that no cluster has used.
    pub fn identity(&self) -> Result<Option<Identity>, StorageError> {
        let identity = Identity::load(&self.fs, &self.identity_path())?;
        let journals = self.root.join(super::recovery::JOURNAL_COUNT);
        if identity.is_none() && self.fs.open(&journals, Access::Read).is_ok() {
            return Err(StorageError::damaged(
                &self.identity_path(),
                "it is missing",
            ));
        }
        Ok(identity)
    }

    pub fn claim(&self, identity: Identity) -> Result<(), StorageError> {
        identity.save(&self.fs, &self.identity_path())
    }

    /// The path that clients know it by.
    pub fn public_path(&self) -> PathBuf {
        std::path::absolute(&self.root).unwrap_or_else(|_| self.root.to_path_buf())
    }

    pub fn space(&self) -> Result<crate::runtime::Space, StorageError> {
        self.fs.space().to("measure", &self.root)
    }
}

/// Returns the absolute path.
fn create_durably(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let created: Vec<&Path> = path.ancestors().take_while(|dir| !dir.exists()).collect();
    fs::create_dir_all(&path)?;
    for parent in created.iter().filter_map(|dir| dir.parent()) {
        File::open(parent)?.sync_all()?;
    }
    Ok(path)
}
