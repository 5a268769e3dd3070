//! What a data directory holds, found without a broker and without changing a byte. These calls
//! block.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::error::{Context, Result, StorageError};
use super::format::Format;
use super::journal::{Entry, JournalFile, Reader};
use super::layout::{Cursor, LOG, cleaned_path, segment_path};
use super::recovery::{self, JOURNAL_COUNT};
use super::rest::{self, Generation, StateFile};
use super::roster;
use super::segment_file::{CheckedBatch, SegmentReader};
use super::state::LogState;
use crate::batch::{HEADER_BYTES, Header};
use crate::model::{CoreIndex, Offset, PartitionId};
use crate::runtime::{FileSystem, RealFileSystem};

#[derive(Debug, thiserror::Error)]
pub enum SurveyError {
    #[error("cannot read {}", .0.display())]
    Unreadable(PathBuf, #[source] io::Error),
    /// Its files change, and its direct writes must not meet pages that a reader has cached.
    #[error("a broker is running on {}; stop it first", .0.display())]
    InUse(PathBuf),
    #[error("{} is neither a data directory nor a partition's, and holds none", .0.display())]
    Foreign(PathBuf),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// No broker starts on the directory while this lives.
#[derive(Default)]
pub struct Survey {
    pub logs: Vec<StoredLog>,
    /// What is wrong with the journals and the partitions' states. Segments are yet to be read.
    pub problems: Vec<StorageError>,
    /// The journals' bytes for partitions that no `partition.state` names yet.
    pub unnamed: BTreeMap<PartitionId, u64>,
    /// Without them, as in a copy of one partition's directory, its newest records may be missing.
    pub has_journals: bool,
    _lock: Option<fs::File>,
}

pub struct StoredLog {
    pub name: String,
    pub segments: Vec<StoredSegment>,
}

pub struct StoredSegment {
    pub path: PathBuf,
    /// Its offsets lie below this one.
    end: Offset,
    extent: Extent,
}

enum Extent {
    /// No state says.
    Unknown,
    /// With `overlong`, batches that were cut off follow.
    Exact { size: u64, overlong: bool },
    /// The file is only sure to be whole up to `durable`. A journal has the rest, up to `end`.
    Open { durable: u64, end: u64 },
}

/// What the journals have of one log since it was last settled.
#[derive(Default)]
struct Unsettled {
    state: Vec<u8>,
    /// The segments have all bytes before this.
    durable: Cursor,
    /// By segment.
    ends: BTreeMap<Offset, u64>,
}

impl Survey {
    /// `path` is a data directory, a partition's directory, or one segment's file.
    pub fn of(path: &Path) -> Result<Self, SurveyError> {
        let unreadable = |cause| SurveyError::Unreadable(path.into(), cause);
        let path = &*fs::canonicalize(path).map_err(unreadable)?;
        let fs = &RealFileSystem::new(path).map_err(unreadable)?;
        let mut near = path.ancestors().take(3);
        let root = near.find(|dir| dir.join(JOURNAL_COUNT).is_file());
        let mut survey = Self {
            has_journals: root.is_some(),
            _lock: root.map(lock).transpose()?.flatten(),
            ..Self::default()
        };
        let dir = path.parent().filter(|_| path.is_file()).unwrap_or(path);
        let is_log = path.is_file()
            || StateFile::path(dir).exists()
            || !rest::list_segments(fs, dir)?.is_empty();
        let mut dirs = BTreeSet::new();
        if is_log || root.is_some_and(|root| root != dir) {
            dirs.insert(dir.to_owned());
        } else {
            let names = roster::log_names(fs, dir)?.into_iter();
            dirs.extend(names.map(|name| dir.join(name)).filter(|log| log.is_dir()));
            dirs.extend(roster::names(fs, dir)?.iter().map(|name| dir.join(name)));
            if dirs.is_empty() && root.is_none() {
                return Err(SurveyError::Foreign(path.into()));
            }
        }

        let read = |dir: PathBuf| (read_state(fs, &dir, root.is_some()), dir);
        let states = Vec::from_iter(dirs.into_iter().map(read));
        let known = states
            .iter()
            .filter_map(|(file, _)| file.as_ref().ok()?.as_ref());
        let settled = BTreeMap::from_iter(known.map(|file| (file.id, file.generation)));
        let mut unsettled = BTreeMap::new();
        if let Some(root) = root {
            survey.read_journals(fs, root, &settled, &mut unsettled);
        }
        let has_new_logs = unsettled.keys().any(|id| !settled.contains_key(id));
        for (file, dir) in states {
            let stated = file.and_then(|file| match file {
                Some(file) => {
                    let newer = unsettled.remove(&file.id);
                    stated_segments(fs, &dir, file, newer).map(Some)
                }
                None => Ok(None),
            });
            let is_new = has_new_logs && matches!(stated, Ok(None));
            let mut segments = match survey.note(stated).flatten() {
                Some(segments) => segments,
                None => found_segments(fs, &dir, is_new)?,
            };
            if path.is_file() {
                segments.retain(|segment| segment.path == path);
                if segments.is_empty() {
                    segments.push(StoredSegment::unstated(path.into(), Extent::Unknown));
                }
            }
            let name = dir.file_name().unwrap_or_default().to_string_lossy().into();
            survey.logs.push(StoredLog { name, segments });
        }
        if root == Some(path) {
            let bytes = |(id, log): (_, Unsettled)| (id, log.ends.values().sum());
            survey.unnamed = unsettled.into_iter().map(bytes).collect();
        }
        Ok(survey)
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// Checks every frame that a start would replay.
    fn read_journals(
        &mut self,
        fs: &dyn FileSystem,
        root: &Path,
        settled: &BTreeMap<PartitionId, Generation>,
        unsettled: &mut BTreeMap<PartitionId, Unsettled>,
    ) {
        let count = self.note(recovery::count_journals(fs, root)).unwrap_or(0);
        for core in (0..count).map(CoreIndex) {
            let mut logs = BTreeMap::<_, Unsettled>::new();
            let journal = JournalFile::inspect(fs, &JournalFile::path(root, core));
            let replayed = journal.and_then(|journal| {
                let Some(mut reader) = Reader::new(&journal) else {
                    return Ok(());
                };
                let end = reader.replay(|entry, bytes| {
                    let id = entry.partition;
                    let is_new = entry.generation > settled.get(&id).copied().unwrap_or_default();
                    if entry.generation == Generation::VOID {
                        logs.remove(&id);
                    } else if is_new && (!entry.state.is_empty() || logs.contains_key(&id)) {
                        logs.entry(id).or_default().take(&entry, bytes.len());
                    }
                    Ok(())
                })?;
                reader.check_end(end)
            });
            self.note(replayed);
            unsettled.extend(logs);
        }
    }
}

impl Unsettled {
    fn take(&mut self, entry: &Entry, bytes: usize) {
        if entry.flushed || self.state.is_empty() {
            self.durable = entry.at;
        }
        if !entry.state.is_empty() {
            self.state = entry.state.to_vec();
        }
        let end = entry.at.plus(bytes);
        self.ends.insert(end.segment, end.position);
    }

    fn extent(&self, base: Offset, size: u64) -> Extent {
        let end = self.ends.get(&base).map_or(size, |&end| end.max(size));
        let durable = match base.cmp(&self.durable.segment) {
            std::cmp::Ordering::Less => end,
            std::cmp::Ordering::Equal => self.durable.position,
            std::cmp::Ordering::Greater => 0,
        };
        Extent::Open { durable, end }
    }
}

/// A copy of a data directory may lack the file.
fn lock(root: &Path) -> Result<Option<fs::File>, SurveyError> {
    let path = root.join(".lock");
    let Some(file) = fs::File::open(&path).if_present("open", &path)? else {
        return Ok(None);
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Err(SurveyError::InUse(root.into())),
        Err(TryLockError::Error(cause)) => Err(SurveyError::Unreadable(path, cause)),
    }
}

fn read_state(fs: &dyn FileSystem, dir: &Path, has_roster: bool) -> Result<Option<StateFile>> {
    let path = StateFile::path(dir);
    match StateFile::load(fs, &path)? {
        None if has_roster && roster::has(fs, dir)? => {
            Err(StorageError::damaged(&path, "it is missing"))
        }
        file => Ok(file),
    }
}

/// Those of the log's latest state, and those that it has begun since.
fn stated_segments(
    fs: &dyn FileSystem,
    dir: &Path,
    file: StateFile,
    newer: Option<Unsettled>,
) -> Result<Vec<StoredSegment>> {
    let state = match &newer {
        Some(newer) => LogState::decode(&newer.state, dir)?,
        None => (file.state).map_err(|reason| StorageError::damaged(dir, reason))?,
    };
    let mut segments = BTreeMap::new();
    for segment in &state.segments {
        let (base, size) = (segment.base, segment.size);
        // A crash may have come between the state's change and the rename.
        let cleaned = Some(cleaned_path(dir, base, LOG, segment.cleanings));
        let cleaned = cleaned.filter(|path| segment.is_cleaned() && path.exists());
        let extent = match &newer {
            Some(newer) if !segment.finished => newer.extent(base, size),
            _ if state.cutting.is_some() => Extent::Open { durable: 0, end: 0 },
            _ => Extent::Exact {
                size,
                overlong: state.overlong.contains(&base),
            },
        };
        segments.insert(base, (cleaned, extent));
    }
    let mut end = state.next_offset;
    if let Some(newer) = &newer {
        end = Offset::MAX;
        let begun = rest::list_segments(fs, dir)?.into_iter();
        for base in begun.chain(newer.ends.keys().copied()) {
            if base > state.active().base {
                segments.insert(base, (None, newer.extent(base, 0)));
            }
        }
    }
    let mut stored = Vec::new();
    for (base, (cleaned, extent)) in segments.into_iter().rev() {
        let path = cleaned.unwrap_or_else(|| segment_path(dir, base, LOG));
        let end = std::mem::replace(&mut end, base);
        stored.push(StoredSegment { path, end, extent });
    }
    stored.reverse();
    Ok(stored)
}

/// Those of a log without a state. One that `is_new` has yet to get its first.
fn found_segments(fs: &dyn FileSystem, dir: &Path, is_new: bool) -> Result<Vec<StoredSegment>> {
    let segment = |base| {
        let extent = match is_new {
            true => Extent::Open { durable: 0, end: 0 },
            false => Extent::Unknown,
        };
        StoredSegment::unstated(segment_path(dir, base, LOG), extent)
    };
    Ok(rest::list_segments(fs, dir)?
        .into_iter()
        .map(segment)
        .collect())
}

impl StoredSegment {
    fn unstated(path: PathBuf, extent: Extent) -> Self {
        let end = Offset::MAX;
        Self { path, end, extent }
    }

    /// Shows `visit` each sound batch, up to the first damage. Returns how many more of the
    /// segment's bytes only a journal has.
    pub fn read<E: From<StorageError>>(
        &self,
        mut visit: impl FnMut(CheckedBatch) -> Result<(), E>,
    ) -> Result<u64, E> {
        let damaged = |reason: String| Err(StorageError::damaged(&self.path, reason).into());
        let limit = match self.extent {
            Extent::Open { durable: 0, end } if !self.path.exists() => return Ok(end),
            Extent::Exact { size, .. } => size,
            _ => u64::MAX,
        };
        let (mut reader, mut read) = (SegmentReader::open(&self.path)?, 0);
        while read < limit {
            match reader.next_batch() {
                Ok(Some(batch)) if batch.header.last_offset() >= self.end => {
                    return damaged(format!(
                        "the batch at byte {read}: its offsets are too high"
                    ));
                }
                Ok(Some(batch)) => {
                    read += batch.bytes.len() as u64;
                    visit(batch)?;
                }
                Ok(None) => break,
                Err(StorageError::Damaged { .. }) if self.may_be_unfinished(read) => break,
                Err(problem) => return Err(problem.into()),
            }
        }
        let length = fs::metadata(&self.path).to("read", &self.path)?.len();
        match self.extent {
            Extent::Exact { size, overlong } if read != size || (length > size && !overlong) => {
                damaged(format!("it has {length} bytes, and had {size}"))
            }
            Extent::Open { durable, .. } if length < durable => {
                damaged(format!("it has {length} bytes, and had {durable}"))
            }
            Extent::Open { end, .. } => Ok(end.saturating_sub(read)),
            _ => Ok(0),
        }
    }

    /// Whether the batch that begins there reaches beyond the bytes that are sure to be whole.
    fn may_be_unfinished(&self, position: u64) -> bool {
        let Extent::Open { durable, .. } = self.extent else {
            return false;
        };
        let mut bytes = [0; HEADER_BYTES];
        let read =
            fs::File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, position));
        let header = read.ok().and_then(|()| Header::parse(&bytes).ok());
        position + header.map_or(HEADER_BYTES, |header| header.size()) as u64 > durable
    }
}
