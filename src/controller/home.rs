//! A node's `metadata.log.dir`, and the small files there that are not Raft's. Every call blocks.

use std::path::Path;
use std::sync::Arc;

use super::quorum::{DIRECTORY, FileError, FrameFile, Place};
use crate::model::{ClusterId, DirectoryId, Incarnation, NodeId};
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

    /// Kafka's `add-controller` reads the voter's directory id from this file. Bobbin never does.
    pub(super) fn write_meta_properties(
        &self,
        cluster: ClusterId,
        node: NodeId,
        directory: DirectoryId,
    ) -> Result<(), FileError> {
        let text = format!(
            "# Written by Bobbin, for kafka-metadata-quorum add-controller.\n\
             version=1\ncluster.id={cluster}\nnode.id={node}\ndirectory.id={directory}\n"
        );
        self.0
            .join("meta.properties")
            .replace(text.as_bytes())
            .map(drop)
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
