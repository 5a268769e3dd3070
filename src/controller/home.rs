//! A node's `metadata.log.dir`, and the small files there that are not Raft's. Every call blocks.

use std::path::Path;
use std::sync::Arc;

use super::quorum::{DIRECTORY, FileError, FrameFile, Place};
use crate::model::Incarnation;
use crate::runtime::FileSystem;

const STOPPED_FILE: &str = "stopped";

#[derive(Clone)]
pub struct Home(Place);

impl Home {
    /// The caller has locked the directory.
    pub fn new(fs: Arc<dyn FileSystem>, path: &Path) -> Self {
        let path = path.to_owned();
        Self(Place { fs, path })
    }

    pub(super) fn directory(&self) -> Place {
        self.0.join(DIRECTORY)
    }

    /// Notes that this incarnation has flushed everything. The next has another number, so the
    /// note need not be removed.
    pub fn note_clean_stop(&self, incarnation: Incarnation) -> Result<(), FileError> {
        self.directory().create_directory()?;
        FrameFile::replace(&self.directory().join(STOPPED_FILE), &[incarnation]).map(drop)
    }

    /// A note that cannot be read counts as none, which is the safe side.
    pub fn last_clean_stop(&self) -> Option<Incarnation> {
        let (_, mut notes) = FrameFile::open(&self.directory().join(STOPPED_FILE)).ok()??;
        notes.pop()
    }
}
