//! Getting a damaged partition back, without what follows the damage. These calls block.

use std::path::{Path, PathBuf};

use super::error::{Context, Result, StorageError};
use super::layout::parse_segment_name;
use super::persist::{self, Plan};
use super::rest::{Generation, list_segments};
use super::segment_file::Scan;
use super::state::LogState;
use crate::model::{Offset, PartitionId, Timestamp};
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

/// Settles the log with the unbroken run of whole batches that begins in the segment of `start`, or
/// else in the first. The segment in which the run ends is cut there, and the others are renamed.
pub(super) fn salvage(
    fs: &dyn FileSystem,
    dir: &Path,
    (id, generation): (PartitionId, Generation),
    start: Offset,
    now: Timestamp,
) -> Result<()> {
    let mut bases = list_segments(fs, dir)?;
    bases.drain(..bases.partition_point(|&base| base <= start).max(1) - 1);
    let mut state = LogState::starting_at(bases.first().copied().unwrap_or(start), now);
    state.index_interval = INDEX_INTERVAL;
    for &base in &bases {
        if base != state.next_offset {
            continue;
        }
        if base > state.active().base {
            state.roll(now);
        }
        let mut scan = Scan::open(fs, dir, state.end())?;
        // Any segment but the last may be compacted.
        scan.allow_gaps_before(bases[bases.len() - 1]);
        loop {
            match scan.next_batch() {
                Ok(header) => {
                    state.next_offset = header.base_offset();
                    state.apply(&header, now);
                }
                Err(StorageError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            }
        }
    }
    state.advance_start(start.min(state.next_offset));
    let kept = |base| (state.segments.binary_search_by_key(&base, |s| s.base)).is_ok();
    for name in fs.list(dir).to("list", dir)? {
        if parse_segment_name(&name).is_some_and(|(base, _)| !kept(base)) {
            let path = dir.join(name);
            fs.rename(&path, &path.with_added_extension("lost"))
                .to("rename", &path)?;
        }
    }
    tracing::error!(
        "Salvaged {}: it starts at offset {}, and its records from offset {} on are lost",
        dir.display(),
        state.start,
        state.next_offset
    );
    let root = dir.parent().expect("inside a data directory");
    let plan = Plan::settle(&dir.into(), id, generation, &state);
    persist::run(fs, root, &[plan])
}
