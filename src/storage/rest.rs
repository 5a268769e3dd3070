//! A settled log: a directory that holds all of it. These calls block.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{Context, Result, StorageError};
use super::format::{Format, MAX_COUNT};
use super::layout::{Cursor, LOG, Point, parse_segment_name, segment_path};
use super::leftovers::{Leftovers, remove_segment};
use super::outline::Outline;
use super::patch::{PATCH_FILE, Patch};
use super::retrace::retrace;
use super::segment::Segment;
use super::segment_file::Scan;
use super::state::LogState;
use super::{cut, roster, salvage};
use crate::model::{Offset, PartitionId, Timestamp};
use crate::runtime::{Access, FileSystem};

/// What a log's directory and small files may take on disk.
pub(super) const LOG_OVERHEAD_BYTES: u64 = 32 << 10;

/// Counts a log's spells in the journal. Entries of a generation that was settled never replay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Generation(pub u32);

impl Generation {
    /// No spell has it. Its entry voids the log's earlier ones in that journal.
    pub const VOID: Self = Self(0);
}

#[derive(Serialize, Deserialize)]
pub(super) struct StateFile {
    pub id: PartitionId,
    /// The last generation that was settled.
    pub generation: Generation,
    /// Or the damage that recovery found.
    pub state: Result<LogState, String>,
}

impl Format for StateFile {
    const MAGIC: [u8; 4] = *b"BOBP";
    const VERSION: u16 = LogState::VERSION;

    fn added_since(version: u16) -> Option<Vec<u8>> {
        LogState::added_since(version)
    }

    fn is_sound(&self) -> bool {
        self.generation.0 < MAX_COUNT && self.state.as_ref().ok().is_none_or(LogState::is_sound)
    }
}

impl StateFile {
    pub fn path(dir: &Path) -> PathBuf {
        dir.join("partition.state")
    }

    pub fn read(fs: &dyn FileSystem, dir: &Path, id: PartitionId) -> Result<Option<Self>> {
        match Self::load(fs, &Self::path(dir))? {
            Some(file) if file.id != id => {
                let (topic, index) = (file.id.topic, file.id.index);
                let reason = format!("it holds partition {index} of the topic with id {topic}");
                Err(StorageError::damaged(dir, reason))
            }
            None if roster::has(fs, dir)? => {
                let reason = "the partition was stored here, and its partition.state is gone";
                Err(StorageError::damaged(dir, reason))
            }
            file => Ok(file),
        }
    }
}

/// Reads a settled log's state, and checks the files against it. Without files, the log is new.
pub(super) fn load(
    fs: &dyn FileSystem,
    dir: &Path,
    id: PartitionId,
    now: Timestamp,
) -> Result<(Generation, LogState)> {
    let loaded = load_whole(fs, dir, id, now);
    let marker = salvage::marker(dir);
    let leave = fs.open(&marker, Access::Read);
    if leave.if_present("open", &marker)?.is_none() {
        return loaded;
    }
    let loaded = match loaded {
        Err(damage @ StorageError::Damaged { .. }) => {
            let (generation, old) = match StateFile::load(fs, &StateFile::path(dir)) {
                Ok(Some(file)) if file.id != id => return Err(damage),
                Ok(Some(file)) => (file.generation, file.state.ok()),
                _ => (Generation::default(), None),
            };
            tracing::error!("Salvaging a partition: {damage}");
            salvage::salvage(fs, dir, (id, generation), old.as_ref(), now)?;
            load_whole(fs, dir, id, now)?
        }
        other => other?,
    };
    fs.remove_file(&marker).to("remove", &marker)?;
    fs.flush_dir(dir).to("flush", dir)?;
    Ok(loaded)
}

fn load_whole(
    fs: &dyn FileSystem,
    dir: &Path,
    id: PartitionId,
    now: Timestamp,
) -> Result<(Generation, LogState)> {
    let mut file = StateFile::read(fs, dir, id)?;
    if let Some(file) = &mut file {
        cut::finish(fs, dir, file)?;
    }
    let names = list(fs, dir)?;
    let last_file = segments_among(&names).pop();
    let Some(file) = file else {
        if last_file.is_some() {
            return Err(StorageError::damaged(
                &StateFile::path(dir),
                "it is missing",
            ));
        }
        return Ok((Generation::default(), LogState::new(now)));
    };
    let mut state = file
        .state
        .map_err(|reason| StorageError::damaged(dir, reason))?;
    let leftovers = Leftovers::among(&names, &state);
    leftovers.finish_swaps(fs, dir)?;
    if has_patch(&names) {
        Patch::finish(fs, dir, &state)?;
    }
    let unknown = last_file.filter(|&base| base > state.active().base);
    if let Some(base) = unknown {
        let path = segment_path(dir, base, LOG);
        // Sealing a quiet log creates the next segment, empty, before the state that has it.
        if base != state.next_offset || size_of_file(fs, &path)? > 0 {
            return Err(StorageError::damaged(
                &path,
                "the partition's state lacks it",
            ));
        }
    }
    for segment in &mut state.segments {
        let path = segment_path(dir, segment.base, LOG);
        let size = size_of_file(fs, &path)?;
        let overlong = size > segment.size && state.overlong.contains(&segment.base);
        if size != segment.size && !overlong {
            let reason = format!("it has {size} bytes, and had {}", segment.size);
            return Err(StorageError::damaged(&path, reason));
        }
        if !segment.index.is_whole(fs, dir, segment.base, true)? {
            rebuild_index(fs, dir, segment, state.index_interval)?;
        }
    }
    leftovers.remove(fs, dir)?;
    if let Some(base) = unknown {
        remove_segment(fs, dir, base)?;
        // Replay would take the file for a roll.
        fs.flush_dir(dir).to("flush", dir)?;
    }
    if !state.transactions.aborts.stored.is_whole(fs, dir)? {
        state.transactions = retrace(fs, dir, &state, state.next_offset)?;
        let mended = StateFile {
            id,
            generation: file.generation,
            state: Ok(state.clone()),
        };
        mended.save(fs, &StateFile::path(dir))?;
        (state.transactions.aborts.stored).remove_older_files(fs, dir)?;
    }
    Ok((file.generation, state))
}

/// See [`Store::outline`](super::Store::outline).
pub(super) fn outline(fs: &dyn FileSystem, dir: &Path, id: PartitionId) -> Option<Outline> {
    let names = list(fs, dir).ok()?;
    if names.is_empty() {
        return Some(Outline::default());
    }
    let state = StateFile::read(fs, dir, id).ok()??.state.ok()?;
    let tidy = state.cutting.is_none()
        && Leftovers::among(&names, &state).is_empty()
        && !has_patch(&names);
    tidy.then(|| Outline::new(&state, state.active().base, Offset::MAX))
}

fn has_patch(names: &[String]) -> bool {
    names.iter().any(|name| name == PATCH_FILE)
}

fn size_of_file(fs: &dyn FileSystem, path: &Path) -> Result<u64> {
    let file = fs.open(path, Access::Read);
    file.and_then(|file| file.size()).to("open", path)
}

fn list(fs: &dyn FileSystem, dir: &Path) -> Result<Vec<String>> {
    Ok(fs.list(dir).if_present("list", dir)?.unwrap_or_default())
}

/// The base offsets of the `.log` files, in order.
pub(super) fn list_segments(fs: &dyn FileSystem, dir: &Path) -> Result<Vec<Offset>> {
    Ok(segments_among(&list(fs, dir)?))
}

fn segments_among(names: &[String]) -> Vec<Offset> {
    let files = names.iter().filter_map(|name| parse_segment_name(name));
    let mut bases: Vec<Offset> = files
        .filter(|file| file.1 == LOG)
        .map(|file| file.0)
        .collect();
    bases.sort_unstable();
    bases
}

pub(super) fn rebuild_index(
    fs: &dyn FileSystem,
    dir: &Path,
    segment: &mut Segment,
    interval: u64,
) -> Result<()> {
    let base = segment.base;
    tracing::info!(
        "Rebuilding the indexes of {}",
        segment_path(dir, base, LOG).display()
    );
    let start = Point {
        offset: base,
        cursor: Cursor::new(base, 0),
    };
    let mut scan = Scan::open(fs, dir, start)?;
    scan.allow_gaps();
    let mut rebuilt = Segment::new(base, Timestamp::NONE);
    while rebuilt.size < segment.size {
        rebuilt.apply(&scan.next_batch()?, interval);
    }
    if segment.finished {
        rebuilt.index_max_timestamp();
    }
    let index = rebuilt.index;
    index.write(fs, dir, base, |file, path| file.flush().to("flush", path))?;
    segment.index = index.clone();
    segment.index.mark_stored(&index);
    fs.flush_dir(dir).to("flush", dir)
}
