//! A segment's two sparse indexes, in Kafka's formats.
//!
//! Only entries that are not yet in the files are in memory. They are part of the log's state, so a
//! checkpoint carries a few of them in the journal instead of flushing two more files.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::error::{Context, Result};
use super::layout::{OFFSET_INDEX, TIME_INDEX, segment_path};
use crate::model::{Offset, Timestamp};
use crate::runtime::{Access, File, FileSystem};

/// A batch's last offset, less the segment's base, and its position.
const OFFSET_ENTRY: usize = 8;
/// The greatest timestamp so far, and the last offset of its batch, less the segment's base.
const TIME_ENTRY: usize = 12;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Index {
    offsets: Table,
    times: Table,
    last_position: u64,
    last_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Table {
    /// The bytes that are durable in the file.
    stored: u64,
    pending: Vec<u8>,
}

impl Table {
    fn size(&self) -> u64 {
        self.stored + self.pending.len() as u64
    }
}

impl Index {
    /// `size` is the segment's, if that may get more entries.
    pub fn is_sound(&self, size: Option<u64>) -> bool {
        self.offsets.stored.max(self.times.stored) <= u32::MAX.into()
            && size.is_none_or(|size| self.last_position <= size)
    }

    /// Whether a batch at `position` gets entries.
    pub fn is_due(&self, position: u64, interval: u64) -> bool {
        position - self.last_position > interval
    }

    pub fn add_offset(&mut self, relative: u32, position: u64) {
        self.last_position = position;
        self.offsets.pending.put_u32(relative);
        self.offsets.pending.put_u32(position as u32);
    }

    pub fn add_time(&mut self, timestamp: Timestamp, relative: u32) {
        if timestamp > self.last_time.unwrap_or(Timestamp::NONE) {
            self.last_time = Some(timestamp);
            self.times.pending.put_i64(timestamp.0);
            self.times.pending.put_u32(relative);
        }
    }

    /// Whether a file would pass `limit`. The time index keeps room for its closing entry.
    pub fn is_full(&self, limit: u64) -> bool {
        self.offsets.size() + OFFSET_ENTRY as u64 > limit
            || self.times.size() + 2 * TIME_ENTRY as u64 > limit
    }

    pub fn pending_bytes(&self) -> usize {
        self.offsets.pending.len() + self.times.pending.len()
    }

    pub fn has_files(&self) -> bool {
        self.offsets.stored > 0
    }

    fn files(&self, name: impl Fn(&'static str) -> PathBuf) -> [(PathBuf, &Table); 2] {
        [(OFFSET_INDEX, &self.offsets), (TIME_INDEX, &self.times)]
            .map(|(extension, table)| (name(extension), table))
    }

    /// Brings both files up to date, and hands each to `written` for a flush.
    pub fn write(
        &self,
        fs: &dyn FileSystem,
        dir: &Path,
        base: Offset,
        written: impl FnMut(&dyn File, &Path) -> Result<()>,
    ) -> Result<()> {
        self.write_as(fs, |extension| segment_path(dir, base, extension), written)
    }

    /// Like [`Self::write`], given the path for each extension.
    pub fn write_as(
        &self,
        fs: &dyn FileSystem,
        name: impl Fn(&'static str) -> PathBuf,
        mut written: impl FnMut(&dyn File, &Path) -> Result<()>,
    ) -> Result<()> {
        for (path, table) in self.files(name) {
            let file = fs.open(&path, Access::Write).to("open", &path)?;
            file.write_all_at(&table.pending, table.stored)
                .to("write", &path)?;
            if file.size().to("read", &path)? != table.size() {
                file.set_size(table.size()).to("truncate", &path)?;
            }
            written(&*file, &path)?;
        }
        Ok(())
    }

    /// Notes that `copy`, an earlier clone of this index, was written and flushed.
    pub fn mark_stored(&mut self, copy: &Self) {
        for (table, copy) in [
            (&mut self.offsets, &copy.offsets),
            (&mut self.times, &copy.times),
        ] {
            table.pending = table.pending.split_off(copy.pending.len());
            table.stored = copy.size();
        }
    }

    /// The index of a settled segment without the batches from `offset` on.
    pub fn before(&self, fs: &dyn FileSystem, dir: &Path, base: Offset, offset: Offset) -> Self {
        let (offsets, times) = (self.offsets(fs, dir, base), self.times(fs, dir, base));
        let (batches, last_position) = offsets
            .search::<OFFSET_ENTRY, _>(|mut entry| {
                (offsets.offset(entry.get_u32()) < offset).then(|| entry.get_u32())
            })
            .unwrap_or_default();
        let (maxima, last_time) = times
            .search::<TIME_ENTRY, _>(|mut entry| {
                let time = Timestamp(entry.get_i64());
                (times.offset(entry.get_u32()) < offset).then_some(time)
            })
            .unwrap_or_default();
        let table = |stored| Table {
            stored,
            pending: Vec::new(),
        };
        Self {
            offsets: table(batches * OFFSET_ENTRY as u64),
            times: table(maxima * TIME_ENTRY as u64),
            last_position: last_position.unwrap_or(0).into(),
            last_time,
        }
    }

    /// Whether the files are there, and no shorter than they were. `expected` says that they were
    /// written, even if without entries.
    pub fn is_whole(
        &self,
        fs: &dyn FileSystem,
        dir: &Path,
        base: Offset,
        expected: bool,
    ) -> Result<bool> {
        for (path, table) in self.files(|extension| segment_path(dir, base, extension)) {
            let whole = match fs.open(&path, Access::Read).if_present("open", &path)? {
                Some(file) => file.size().to("read", &path)? >= table.stored,
                None => table.stored == 0 && !expected,
            };
            if !whole {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn offsets<'a>(&'a self, fs: &dyn FileSystem, dir: &Path, base: Offset) -> Lookup<'a> {
        Lookup::open(
            &self.offsets,
            fs,
            &segment_path(dir, base, OFFSET_INDEX),
            base,
        )
    }

    /// Searches an [excerpt](Lookup::excerpt), without a file.
    pub fn offsets_in_memory(&self, base: Offset) -> Lookup<'_> {
        Lookup {
            table: &self.offsets,
            file: None,
            base,
        }
    }

    pub fn times<'a>(&'a self, fs: &dyn FileSystem, dir: &Path, base: Offset) -> Lookup<'a> {
        Lookup::open(&self.times, fs, &segment_path(dir, base, TIME_INDEX), base)
    }
}

/// Searches one table. An answer is only a place to start from, so a table that cannot be read
/// has none, and the caller starts from the segment's beginning.
pub(super) struct Lookup<'a> {
    table: &'a Table,
    file: Option<Arc<dyn File>>,
    base: Offset,
}

impl<'a> Lookup<'a> {
    fn open(table: &'a Table, fs: &dyn FileSystem, path: &Path, base: Offset) -> Self {
        let file = fs.open(path, Access::Read).ok();
        Self { table, file, base }
    }

    /// The last batch in the offset index whose last offset and position satisfy `before`.
    pub fn last_batch(&self, before: impl Fn(Offset, u64) -> bool) -> Option<(Offset, u64)> {
        self.last::<OFFSET_ENTRY, _>(|mut entry| {
            let batch = (self.offset(entry.get_u32()), u64::from(entry.get_u32()));
            before(batch.0, batch.1).then_some(batch)
        })
    }

    /// An index in memory with the entries for the batches that start in `range`, and the one before.
    pub fn excerpt(&self, range: Range<u64>) -> Option<Index> {
        let [first, end] = [range.start, range.end].map(|position| {
            let before =
                |entry: &[u8]| (u64::from((&entry[4..]).get_u32()) <= position).then_some(());
            self.search::<OFFSET_ENTRY, _>(before)
                .map(|(count, _)| count * OFFSET_ENTRY as u64)
        });
        let first = first?.saturating_sub(OFFSET_ENTRY as u64);
        let mut excerpt = Index::default();
        excerpt.offsets.pending = vec![0; end?.checked_sub(first)? as usize];
        self.read(&mut excerpt.offsets.pending, first)?;
        Some(excerpt)
    }

    /// The last entry in the time index up to whose offset every timestamp is below `timestamp`.
    pub fn last_before(&self, timestamp: Timestamp) -> Option<(Offset, Timestamp)> {
        self.last::<TIME_ENTRY, _>(|mut entry| {
            let time = Timestamp(entry.get_i64());
            (time < timestamp).then(|| (self.offset(entry.get_u32()), time))
        })
    }

    /// The last entry in the time index whose batch ends at or before `offset`.
    pub fn latest_up_to(&self, offset: Offset) -> Option<(Offset, Timestamp)> {
        self.last::<TIME_ENTRY, _>(|mut entry| {
            let (time, last) = (Timestamp(entry.get_i64()), self.offset(entry.get_u32()));
            (last <= offset).then_some((last, time))
        })
    }

    fn offset(&self, relative: u32) -> Offset {
        Offset(self.base.0 + i64::from(relative))
    }

    /// The last entry that `accept` takes, given that it takes a prefix of the table.
    fn last<const N: usize, T>(&self, accept: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        self.search::<N, T>(accept)?.1
    }

    /// The length of that prefix, and its last entry.
    fn search<const N: usize, T>(
        &self,
        accept: impl Fn(&[u8]) -> Option<T>,
    ) -> Option<(u64, Option<T>)> {
        let (mut low, mut high) = (0, self.table.size() / N as u64);
        let mut found = None;
        while low < high {
            let middle = low.midpoint(high);
            let mut entry = [0; N];
            self.read(&mut entry, middle * N as u64)?;
            match accept(&entry) {
                Some(value) => (found, low) = (Some(value), middle + 1),
                None => high = middle,
            }
        }
        Some((low, found))
    }

    fn read(&self, bytes: &mut [u8], position: u64) -> Option<()> {
        let Table { stored, pending } = self.table;
        let in_file = stored.saturating_sub(position).min(bytes.len() as u64);
        let (from_file, from_memory) = bytes.split_at_mut(in_file as usize);
        if in_file > 0 {
            self.file
                .as_ref()?
                .read_exact_at(from_file, position)
                .ok()?;
        }
        let start = position.saturating_sub(*stored) as usize;
        from_memory.copy_from_slice(&pending[start..][..from_memory.len()]);
        Some(())
    }
}
