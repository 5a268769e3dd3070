//! Reading a `.log` file. These calls block, so they run at start-up or on a helper thread.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Context, Result, StorageError};
use super::format::read_partial_block;
use super::index::{Index, Lookup};
use super::layout::{Cursor, LOG, Point, segment_path};
use super::select::{Batches, Want, select};
use crate::batch::{self, HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, File, FileRange, FileSystem};

/// Fewer bytes than this are copied: that is cheaper than a `sendfile` of their own.
const MIN_FILE_RANGE: u64 = 64 << 10;

/// How far past a read the page cache is filled, in reads of the same size.
const READS_AHEAD: u64 = 2;

/// A read of bytes that are no longer in memory.
pub(super) struct ColdRead {
    pub dir: Arc<Path>,
    pub index: Index,
    pub finished: bool,
    /// Where the read must end at the latest.
    pub limit: Point,
    /// The blocks before this position never change, and only they may enter the page cache.
    pub stable: u64,
    /// The bytes from `stable` to `limit`, if memory still has them.
    pub last_block: Option<Vec<u8>>,
    pub want: Want,
    /// The position of the wanted batch, if known.
    pub start: Option<u64>,
}

/// The batches read: those in `file`, then those in `bytes`.
pub(super) struct ColdBatches {
    pub file: Option<FileRange>,
    pub bytes: Vec<u8>,
    pub next: Point,
}

impl ColdRead {
    pub fn run(mut self, fs: &dyn FileSystem) -> Result<ColdBatches> {
        let base = self.limit.cursor.segment;
        let path = segment_path(&self.dir, base, LOG);
        let end = self.limit.cursor.position;
        let last_block = match self.last_block.take() {
            Some(bytes) => bytes,
            None => read_partial_block(fs, &path, end)?,
        };
        // The kernel's own read-ahead could run past `stable`.
        let access = if self.finished {
            Access::Read
        } else {
            Access::ReadExactly
        };
        // Until its first block is written, a segment has no file.
        let file = (self.stable > 0).then(|| fs.open(&path, access).to("open", &path));
        let segment = SegmentFile {
            file: file.transpose()?,
            index: self.index.offsets(fs, &self.dir, base),
            path,
            stable: self.stable,
            last_block,
        };
        let selection = select(&segment, &self.want, self.start, self.limit)?;
        let Range { start, end } = selection.bytes;
        let ahead = end + READS_AHEAD * (end - start);
        if let Some(file) = &segment.file {
            file.prefetch(start..ahead.min(self.stable));
        }

        let range = start..end.min(self.stable).max(start);
        let as_file = self.want.files && range.end - range.start >= MIN_FILE_RANGE;
        let copy_from = if as_file { range.end } else { start };
        let mut bytes = vec![0; (end - copy_from) as usize];
        segment.read(&mut bytes, copy_from)?;
        let file = segment.file.filter(|_| as_file);
        Ok(ColdBatches {
            file: file.map(|file| FileRange { file, range }),
            bytes,
            next: Point {
                offset: selection.next,
                cursor: Cursor::new(base, end),
            },
        })
    }
}

struct SegmentFile<'a> {
    file: Option<Arc<dyn File>>,
    index: Lookup<'a>,
    path: PathBuf,
    stable: u64,
    last_block: Vec<u8>,
}

impl SegmentFile<'_> {
    fn read(&self, bytes: &mut [u8], position: u64) -> Result<()> {
        let in_file = self.stable.saturating_sub(position).min(bytes.len() as u64);
        let (from_file, from_block) = bytes.split_at_mut(in_file as usize);
        if let Some(file) = &self.file {
            file.read_exact_at(from_file, position)
                .to("read", &self.path)?;
        }
        let start = position.saturating_sub(self.stable) as usize;
        let block = self.last_block.get(start..start + from_block.len());
        let past_the_end = || damage_at(&self.path, position, "it runs past the segment's end");
        from_block.copy_from_slice(block.ok_or_else(past_the_end)?);
        Ok(())
    }

    /// An index has no checksum, so its entry counts only if the batch that it names is there.
    fn indexed(&self, before: impl Fn(Offset, u64) -> bool) -> u64 {
        let Some((offset, position)) = self.index.last_batch(before) else {
            return 0;
        };
        if self
            .header_at(position)
            .is_ok_and(|header| header.last_offset() == offset)
        {
            return position;
        }
        tracing::warn!(
            "The index of {} does not match it at byte {position}, so reads are slow. Delete the \
             .index file and restart to rebuild it",
            self.path.display()
        );
        0
    }
}

impl Batches for SegmentFile<'_> {
    type Error = StorageError;

    fn header_at(&self, position: u64) -> Result<Header> {
        let mut header = [0; HEADER_BYTES];
        self.read(&mut header, position)?;
        Header::parse(&header).map_err(|damage| damage_at(&self.path, position, damage))
    }

    fn near_offset(&self, offset: Offset) -> u64 {
        self.indexed(|last_offset, _| last_offset <= offset)
    }

    fn near_position(&self, position: u64) -> u64 {
        self.indexed(|_, indexed| indexed <= position)
    }
}

pub(super) fn damage_at(
    path: &Path,
    position: u64,
    damage: impl std::fmt::Display,
) -> StorageError {
    StorageError::damaged(path, format!("the batch at byte {position}: {damage}"))
}

/// Reads a segment's batches in order, and checks each one's checksum and offset.
pub(super) struct Scan {
    input: BufReader<Sequential>,
    path: PathBuf,
    size: u64,
    at: Point,
    gaps_before: Offset,
    batch: Vec<u8>,
}

struct Sequential(Arc<dyn File>, u64);

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read_at(buffer, self.1)?;
        self.1 += read as u64;
        Ok(read)
    }
}

impl Scan {
    pub fn open(fs: &dyn FileSystem, dir: &Path, at: Point) -> Result<Self> {
        let path = segment_path(dir, at.cursor.segment, LOG);
        let file = fs.open(&path, Access::Read).to("open", &path)?;
        let size = file.size().to("read", &path)?;
        let window = size.saturating_sub(at.cursor.position).clamp(1, 256 << 10);
        let input = BufReader::with_capacity(window as usize, Sequential(file, at.cursor.position));
        let batch = Vec::new();
        Ok(Self {
            input,
            path,
            size,
            at,
            gaps_before: at.offset,
            batch,
        })
    }

    /// Batches that end before `offset` may skip offsets, as compaction leaves them.
    pub fn allow_gaps_before(&mut self, offset: Offset) {
        self.gaps_before = offset;
    }

    pub fn next_batch(&mut self) -> Result<Header> {
        let damaged =
            |damage: &dyn std::fmt::Display| damage_at(&self.path, self.at.cursor.position, damage);
        self.batch.resize(HEADER_BYTES, 0);
        self.input
            .read_exact(&mut self.batch)
            .to("read", &self.path)?;
        let header = Header::parse(&self.batch).map_err(|damage| damaged(&damage))?;
        let cursor = self.at.cursor.plus(header.size());
        if cursor.position > self.size {
            return Err(damaged(&"it runs past the file's end"));
        }
        self.batch.resize(header.size(), 0);
        self.input
            .read_exact(&mut self.batch[HEADER_BYTES..])
            .to("read", &self.path)?;
        batch::verify(&self.batch).map_err(|damage| damaged(&damage))?;
        let after_gap = (self.at.offset..self.gaps_before).contains(&header.base_offset())
            && header.last_offset() < self.gaps_before;
        if header.base_offset() != self.at.offset && !after_gap {
            return Err(damaged(&format!(
                "it should have offset {}",
                self.at.offset
            )));
        }
        let offset = header.last_offset().next();
        self.at = Point { offset, cursor };
        Ok(header)
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        // It may have read a last block that direct writes will change.
        self.input.get_ref().0.forget_cached();
    }
}
