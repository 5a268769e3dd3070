//! What can go wrong with stored data.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::parse_segment_name;
use crate::model::Offset;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error(
        "{} has format version {version}, which a newer Bobbin wrote. Upgrade to open it",
        path.display()
    )]
    Version { path: PathBuf, version: u16 },
}

impl StorageError {
    pub(super) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            reason: reason.to_string(),
        }
    }

    /// The base offset of the segment whose file this is about, if it is one.
    pub(super) fn segment(&self) -> Option<Offset> {
        let (Self::Io { path, .. } | Self::Damaged { path, .. } | Self::Version { path, .. }) =
            self;
        Some(parse_segment_name(path.file_name()?.to_str()?)?.0)
    }
}

pub(super) type Result<T, E = StorageError> = std::result::Result<T, E>;

pub(super) trait Context<T> {
    /// Names the call that failed. Data that should be there and is not counts as damage.
    fn to(self, action: &'static str, path: &Path) -> Result<T>;

    /// Like [`Self::to`], for a file that need not exist.
    fn if_present(self, action: &'static str, path: &Path) -> Result<Option<T>>;
}

impl<T> Context<T> for io::Result<T> {
    fn to(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => StorageError::damaged(path, "it is missing"),
            io::ErrorKind::UnexpectedEof => StorageError::damaged(path, "it ends too early"),
            _ => StorageError::Io {
                action,
                path: path.into(),
                cause,
            },
        })
    }

    fn if_present(self, action: &'static str, path: &Path) -> Result<Option<T>> {
        match self {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.to(action, path).map(Some),
        }
    }
}

/// Why a running store does not serve a request. The cause is in the broker's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the partition's data directory is offline")]
    Offline,
    #[error("the partition was deleted")]
    Removed,
    #[error("the partition's files cannot be read")]
    Unreadable,
    #[error("the partition's files are missing or damaged")]
    Lost,
    #[error("the log was cut back meanwhile")]
    Truncated,
    #[error("the log has left this core")]
    Released,
    #[error("the log is being cut back, or moved to another directory")]
    Held,
    #[error("the records were deleted")]
    Deleted,
    #[error("the data directory is low on space")]
    LowSpace,
    #[error("the partition's list of segments and producers needs a larger journal.bytes")]
    StateTooLarge,
}

impl From<&StorageError> for Unavailable {
    fn from(error: &StorageError) -> Self {
        match error {
            StorageError::Damaged { .. } => Self::Lost,
            StorageError::Io { .. } | StorageError::Version { .. } => Self::Unreadable,
        }
    }
}
