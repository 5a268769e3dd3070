//! A log's aborted transactions, in the order of their markers. Calls with a file system block.
//!
//! They are numbered, and each file holds a fixed range of numbers. So the log's state has only two
//! counts, and the newest aborts, which a checkpoint carries until there are enough for a write.
//! Only whole blocks are written, so a torn write takes no abort that a state has let go of.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::error::{Context, Result, StorageError};
use super::format::MAX_NUMBER;
use crate::batch::crc32c;
use crate::model::{Offset, ProducerId};
use crate::runtime::{Access, BLOCK, File, FileSystem};

const EXTENSION: &str = "aborts";
const VERSION: u32 = 1;

/// A checksum, the version, and an abort's four numbers.
const ENTRY_BYTES: usize = 40;

/// The rest of a block is zeroes.
const PER_BLOCK: u64 = if cfg!(test) { 2 } else { 102 };

const PER_FILE: u64 = PER_BLOCK * if cfg!(test) { 4 } else { 320 };

/// A checkpoint writes the pending aborts once there are this many.
const MAX_CARRIED: usize = if cfg!(test) { 3 } else { 256 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abort {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// No later abort began before this.
    pub(super) stable: Offset,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Aborts {
    pub stored: Stored,
    pending: Vec<Abort>,
}

/// The aborts that are durable in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stored {
    pub first: u64,
    end: u64,
    /// The offset after the last one's marker.
    pub before: Offset,
}

fn path_of(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{:020}.{EXTENSION}", number - number % PER_FILE))
}

fn position_of(number: u64) -> u64 {
    number % PER_FILE / PER_BLOCK * BLOCK as u64 + number % PER_BLOCK * ENTRY_BYTES as u64
}

/// Divides the numbers by their files.
fn by_file(numbers: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let files = numbers.start / PER_FILE..numbers.end.div_ceil(PER_FILE);
    let part = move |file: u64| {
        (file * PER_FILE).max(numbers.start)..((file + 1) * PER_FILE).min(numbers.end)
    };
    files.map(part).filter(|part| !part.is_empty())
}

impl Abort {
    fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u32_le(0);
        out.put_u32_le(VERSION);
        for number in [self.producer.0, self.first.0, self.marker.0, self.stable.0] {
            out.put_i64_le(number);
        }
        let checksum = crc32c(&out[start + 4..]);
        out[start..][..4].copy_from_slice(&checksum.to_le_bytes());
    }

    fn decode(mut entry: &[u8]) -> Option<Self> {
        let is_sound = entry.get_u32_le() == crc32c(entry) && entry.get_u32_le() == VERSION;
        is_sound.then(|| Self {
            producer: ProducerId(entry.get_i64_le()),
            first: Offset(entry.get_i64_le()),
            marker: Offset(entry.get_i64_le()),
            stable: Offset(entry.get_i64_le()),
        })
    }
}

impl Aborts {
    /// None, with numbers that share no file with these.
    pub fn successor(&self) -> Self {
        let first = (self.stored.end + 1).next_multiple_of(PER_FILE);
        let mut next = Self::default();
        (next.stored.first, next.stored.end) = (first, first);
        next
    }

    pub fn push(&mut self, abort: Abort) {
        self.pending.push(abort);
    }

    pub fn pending(&self) -> &[Abort] {
        &self.pending
    }

    pub fn is_due(&self) -> bool {
        self.pending.len() >= MAX_CARRIED
    }

    /// How many of the pending ones fill whole blocks.
    pub fn writable(&self) -> usize {
        self.pending.len() - self.pending.len() % PER_BLOCK as usize
    }

    /// Puts those in their files, and hands each of those to `written` for a flush.
    pub fn write(
        &self,
        fs: &dyn FileSystem,
        dir: &Path,
        mut written: impl FnMut(&dyn File, &Path) -> Result<()>,
    ) -> Result<()> {
        let (first, mut blocks) = (self.stored.end, self.pending.chunks(PER_BLOCK as usize));
        for part in by_file(first..first + self.writable() as u64) {
            let (path, mut bytes) = (path_of(dir, part.start), Vec::new());
            for block in (blocks.by_ref()).take(part.clone().count() / PER_BLOCK as usize) {
                block.iter().for_each(|abort| abort.encode(&mut bytes));
                bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
            }
            let file = fs.open(&path, Access::Write).to("open", &path)?;
            (file.write_all_at(&bytes, position_of(part.start))).to("write", &path)?;
            written(&*file, &path)?;
        }
        Ok(())
    }

    /// Notes that the first `count` pending ones were written and flushed.
    pub fn mark_stored(&mut self, count: usize) {
        if let Some(last) = self.pending[..count].last() {
            self.stored.before = last.marker.next();
            self.stored.end += count as u64;
            self.pending = self.pending.split_off(count);
        }
    }

    /// Takes back those whose marker is at `end` or later.
    pub fn cut(&mut self, fs: &dyn FileSystem, dir: &Path, end: Offset) -> Result<()> {
        self.pending.retain(|abort| abort.marker < end);
        let stored = &mut self.stored;
        if end < stored.before {
            let kept = stored.search(fs, dir, end)?;
            stored.end = kept - kept % PER_BLOCK;
            self.pending = read(fs, dir, stored.end..kept)?;
            let last = stored.end.saturating_sub(1).max(stored.first)..stored.end;
            let last = read(fs, dir, last)?.pop();
            stored.before = last.map_or(Offset(0), |abort| abort.marker.next());
        }
        Ok(())
    }
}

impl Stored {
    pub fn is_sound(self) -> bool {
        self.first <= self.end && self.end < MAX_NUMBER
    }

    /// Whether the files are there, and no shorter than they were.
    pub fn is_whole(self, fs: &dyn FileSystem, dir: &Path) -> Result<bool> {
        for part in by_file(self.first..self.end) {
            let path = path_of(dir, part.start);
            let file = fs.open(&path, Access::Read).if_present("open", &path)?;
            let size = file.map_or(Ok(0), |file| file.size()).to("read", &path)?;
            if size <= position_of(part.end - 1) + (ENTRY_BYTES as u64 - 1) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Up to `count` of those whose marker is at `offset` or later.
    pub fn read_from(
        self,
        fs: &dyn FileSystem,
        dir: &Path,
        offset: Offset,
        count: u64,
    ) -> Result<Vec<Abort>> {
        let first = self.search(fs, dir, offset)?;
        read(fs, dir, first..self.end.min(first + count))
    }

    pub fn has_full_file(self) -> bool {
        self.end - self.first > PER_FILE
    }

    /// The number with which the first file begins that is needed from `offset` on.
    pub fn first_needed(self, fs: &dyn FileSystem, dir: &Path, offset: Offset) -> Result<u64> {
        // The last one stays, since `before` stands for it.
        let number = self.search(fs, dir, offset)?.min(self.end - 1);
        Ok(number - number % PER_FILE)
    }

    /// Call this only once no state can come back that has an earlier first number.
    pub fn remove_older_files(self, fs: &dyn FileSystem, dir: &Path) -> Result<()> {
        for name in fs.list(dir).to("list", dir)? {
            let number = name
                .strip_suffix(EXTENSION)
                .and_then(|n| n.strip_suffix('.'));
            if number.is_some_and(|n| n.parse().is_ok_and(|n: u64| n < self.first)) {
                let path = dir.join(name);
                fs.remove_file(&path).to("remove", &path)?;
            }
        }
        Ok(())
    }

    /// The number of the first whose marker is at `offset` or later.
    fn search(self, fs: &dyn FileSystem, dir: &Path, offset: Offset) -> Result<u64> {
        let (mut low, mut high) = (self.first, self.end);
        while low < high {
            let middle = low.midpoint(high);
            match read(fs, dir, middle..middle + 1)?[0].marker < offset {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(low)
    }
}

fn read(fs: &dyn FileSystem, dir: &Path, numbers: Range<u64>) -> Result<Vec<Abort>> {
    let mut aborts = Vec::new();
    for part in by_file(numbers) {
        let path = path_of(dir, part.start);
        let place = |number| (position_of(number) - position_of(part.start)) as usize;
        let mut bytes = vec![0; place(part.end - 1) + ENTRY_BYTES];
        let file = fs.open(&path, Access::Read).to("open", &path)?;
        (file.read_exact_at(&mut bytes, position_of(part.start))).to("read", &path)?;
        for number in part.clone() {
            let entry = &bytes[place(number)..][..ENTRY_BYTES];
            let reason = "an entry's checksum or version does not match. Delete the file and \
                          restart, and it is rebuilt";
            aborts.push(Abort::decode(entry).ok_or_else(|| StorageError::damaged(&path, reason))?);
        }
    }
    Ok(aborts)
}
