//! Getting a damaged partition back, without what follows the damage. These calls block.

use std::path::{Path, PathBuf};

use super::error::{Context, Result, StorageError};
use super::layout::parse_segment_name;
use super::persist::{self, Plan};
use super::rest::{Generation, list_segments};
use super::roster;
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

/// Whether the log in `dir` has that leave.
pub fn may_be_salvaged(fs: &dyn FileSystem, dir: &Path) -> bool {
    fs.open(&marker(dir), Access::Read).is_ok()
}

/// Gives that leave to every partition in `root`.
pub(super) fn mark_all(fs: &dyn FileSystem, root: &Path) -> Result<()> {
    for name in roster::log_names(fs, root)? {
        let marker = marker(&root.join(name));
        fs.open(&marker, Access::Write).to("create", &marker)?;
    }
    fs.flush_all().to("flush", root)
}

/// Settles the log with the unbroken run of whole batches that begins in the segment of the `old`
/// state's start, or else in the first. The segment in which the run ends is cut there, and the others are renamed.
pub(super) fn salvage(
    fs: &dyn FileSystem,
    dir: &Path,
    (id, generation): (PartitionId, Generation),
    old: Option<&LogState>,
    now: Timestamp,
) -> Result<()> {
    let start = old.map_or(Offset(0), |old| old.start);
    let mut bases = list_segments(fs, dir)?;
    bases.drain(..bases.partition_point(|&base| base <= start).max(1) - 1);
    if let Some(old) = old {
        // The others were merged into these.
        let named = |base| (old.segments.binary_search_by_key(&base, |s| s.base)).is_ok();
        let merged = old.segments[0].base..old.active().base;
        bases.retain(|&base| named(base) || !merged.contains(&base));
    }
    let mut state = LogState::starting_at(bases.first().copied().unwrap_or(start), now);
    state.index_interval = INDEX_INTERVAL;
    for &base in &bases {
        if base != state.next_offset {
            continue;
        }
        if base > state.active().base {
            state.roll(now);
        }
        let is_base = |offset| offset > base && bases.binary_search(&offset).is_ok();
        let mut scan = Scan::open(fs, dir, state.end())?;
        scan.allow_gaps();
        // No checksum covers a batch's offset, so a gap is believed only if what follows agrees.
        let mut after_gap: Option<(_, Vec<u8>)> = None;
        // A file may go on past the next one's base, with batches that were cut off.
        while !is_base(state.next_offset) {
            let header = match scan.next_batch() {
                Ok(header) => header,
                Err(StorageError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            };
            if let Some((earlier, body)) = after_gap.take() {
                state.apply(&earlier, &body, now);
            }
            let next = header.last_offset().next();
            let known_end = is_base(next) || old.is_some_and(|old| old.next_offset == next);
            if header.base_offset() == state.next_offset || known_end {
                state.apply(&header, scan.body(), now);
            } else {
                after_gap = Some((header, scan.body().to_vec()));
            }
            state.transactions.confirm(state.next_offset);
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
    let plan = Plan::settle(&dir.into(), id, generation, &state);
    persist::run(fs, roster::root_of(dir), &[plan])
}
