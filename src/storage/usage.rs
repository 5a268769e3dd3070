//! The size of a log that is not open, from its files alone.

use super::DataDirectory;
use super::error::{Context, StorageError};
use super::layout::{LOG, parse_segment_name};
use crate::runtime::{Access, FileSystem};

impl DataDirectory {
    /// The bytes of the batches in the settled log `name`. Blocks.
    pub fn settled_size(&self, name: &str) -> Result<u64, StorageError> {
        let dir = self.root.join(name);
        self.backlog.settle(&self.fs, &self.root, &dir)?;
        let files = self.fs.list(&dir).if_present("list", &dir)?;
        let is_log = |file: &&String| parse_segment_name(file).is_some_and(|(_, kind)| kind == LOG);
        let size = |file: &String| {
            let path = dir.join(file);
            let size = self
                .fs
                .open(&path, Access::Read)
                .and_then(|file| file.size());
            Ok(size.if_present("measure", &path)?.unwrap_or(0))
        };
        files.iter().flatten().filter(is_log).map(size).sum()
    }
}
