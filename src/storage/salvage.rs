//! Getting a damaged partition back, without what follows the damage. These calls block.

use std::path::{Path, PathBuf};

use super::error::{Context, Result, StorageError};
use super::layout::parse_segment_name;
use super::persist::{self, Plan};
use super::rest::{Generation, list_segments};
use super::segment_file::Scan;
use super::state::LogState;
use crate::model::{PartitionId, Timestamp};
use crate::runtime::{Access, FileSystem};

/// Kafka's default. The setting itself may have been lost with the state.
const INDEX_INTERVAL: u64 = 4096;

/// A file that gives leave to lose records. It counts for the next time that the log is opened.
pub(super) fn marker(dir: &Path) -> PathBuf {
    dir.join("salvage")
}

/// Gives that leave to every partition in `root`.
pub(super) fn mark_all(fs: &dyn FileSystem, root: &Path) -> Result<()> {
    for name in fs.list(root).to("list", root)? {
        let index = name.rsplit_once('-').map(|(_, index)| index.parse::<i32>());
        if let Some(Ok(_)) = index {
            let marker = marker(&root.join(name));
            fs.open(&marker, Access::Write).to("create", &marker)?;
        }
    }
    fs.flush_all().to("flush", root)
}

/// Settles the log with the unbroken run of whole batches at its start. The segment in which that
/// ends is cut there, and later ones are renamed.
pub(super) fn salvage(
    fs: &dyn FileSystem,
    dir: &Path,
    (id, generation): (PartitionId, Generation),
    now: Timestamp,
) -> Result<()> {
    let mut state = LogState::new(now);
    state.index_interval = INDEX_INTERVAL;
    for base in list_segments(fs, dir)? {
        if base != state.next_offset {
            break;
        }
        if base > state.active().base {
            state.roll(now);
        }
        let mut scan = Scan::open(fs, dir, state.end())?;
        loop {
            match scan.next_batch() {
                Ok(header) => state.apply(&header, now),
                Err(StorageError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            }
        }
    }
    for name in fs.list(dir).to("list", dir)? {
        if parse_segment_name(&name).is_some_and(|(base, _)| base > state.active().base) {
            let path = dir.join(name);
            fs.rename(&path, &path.with_added_extension("lost"))
                .to("rename", &path)?;
        }
    }
    tracing::error!(
        "Salvaged {}: its records from offset {} on are lost",
        dir.display(),
        state.next_offset
    );
    let root = dir.parent().expect("inside a data directory");
    let plan = Plan::settle(&dir.into(), id, generation, &state);
    persist::run(fs, root, &[plan])
}
