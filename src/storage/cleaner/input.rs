//! The batches of finished segments, read past the page cache into one buffer.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Source;
use crate::batch::{HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, Aligned, BLOCK, File, FileSystem};
use crate::storage::error::{Context, Result, StorageError};
use crate::storage::layout::{LOG, segment_path};
use crate::storage::segment_file::damage_at;

/// The size of one read or write. Each costs CPU time whatever its size.
pub(super) const IO_BYTES: usize = 1 << 20;

/// The size while producers are at work, whose commits may queue behind it in the device.
pub(super) const POLITE_IO_BYTES: usize = 64 << 10;

pub(super) struct Input {
    dir: Arc<Path>,
    /// Those that are left, last first.
    sources: Vec<Source>,
    file: Option<Arc<dyn File>>,
    path: PathBuf,
    /// The part of the open segment that has not been returned.
    bytes: Range<u64>,
    offsets: Range<Offset>,
    /// The position of the batch that an error is about.
    batch: u64,
    pub io_bytes: usize,
    buffer: Aligned,
    /// The start of `bytes`, at the same place in its block as in the file.
    unread: Range<usize>,
}

impl Input {
    pub fn new(dir: Arc<Path>) -> Self {
        Self {
            dir,
            sources: Vec::new(),
            file: None,
            path: PathBuf::new(),
            bytes: 0..0,
            offsets: Offset(0)..Offset(0),
            batch: 0,
            io_bytes: IO_BYTES,
            buffer: Aligned::new(0),
            unread: 0..0,
        }
    }

    pub fn begin(&mut self, mut sources: Vec<Source>) {
        sources.reverse();
        (self.sources, self.bytes) = (sources, 0..0);
        self.offsets.start = self.offsets.end;
    }

    /// The offset that follows the last source.
    pub fn end(&self) -> Offset {
        let last = self.sources.first();
        last.map_or(self.offsets.end, |last| last.offsets.end)
    }

    pub fn damaged(&self, damage: impl std::fmt::Display) -> StorageError {
        damage_at(&self.path, self.batch, damage)
    }

    /// Checks the batch's size and offsets, which its checksum does not cover, and not that.
    pub fn next(&mut self, fs: &dyn FileSystem) -> Result<Option<(Header, &[u8])>> {
        while self.bytes.is_empty() {
            if !self.offsets.is_empty() {
                return Err(self.damaged("it should end where the next segment begins"));
            }
            self.file = None;
            let Some(source) = self.sources.pop() else {
                return Ok(None);
            };
            self.path = segment_path(&self.dir, source.offsets.start, LOG);
            let file = fs.open(&self.path, Access::ReadDirect);
            self.file = Some(file.to("open", &self.path)?);
            (self.bytes, self.offsets, self.unread) = (0..source.size, source.offsets, 0..0);
        }
        self.batch = self.bytes.start;
        self.fill(HEADER_BYTES)?;
        let header = Header::parse(&self.buffer[self.unread.clone()]);
        let header = header.map_err(|damage| self.damaged(damage))?;
        let (first, last) = (header.base_offset(), header.last_offset());
        if first < self.offsets.start || last < first || last >= self.offsets.end {
            return Err(self.damaged("its offsets are out of order"));
        }
        self.fill(header.size())?;
        let start = self.unread.start;
        self.offsets.start = last.next();
        self.bytes.start += header.size() as u64;
        self.unread.start += header.size();
        Ok(Some((header, &self.buffer[start..self.unread.start])))
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        let left = (self.bytes.end - self.bytes.start) as usize;
        if wanted > left {
            return Err(self.damaged("it runs past the segment's end"));
        }
        if self.unread.len() >= wanted {
            return Ok(());
        }
        let kept = self.unread.start / BLOCK * BLOCK..self.unread.end;
        self.unread = self.unread.start - kept.start..kept.len();
        let room = self.unread.start + left.min(wanted + IO_BYTES);
        if self.buffer.len() < room {
            let mut larger = Aligned::new(room.next_power_of_two().max(BLOCK));
            larger[..kept.len()].copy_from_slice(&self.buffer[kept]);
            self.buffer = larger;
        } else {
            self.buffer.copy_within(kept, 0);
        }
        let file = self.file.as_ref().expect("bytes are left");
        while self.unread.len() < wanted {
            let size = self.io_bytes.min(left - self.unread.len());
            let blocks = &mut self.buffer[self.unread.end..][..size.next_multiple_of(BLOCK)];
            let read = file.read_at(blocks, self.bytes.start + self.unread.len() as u64);
            if read.to("read", &self.path)? < size {
                return Err(StorageError::damaged(&self.path, "it ends too early"));
            }
            self.unread.end += size;
        }
        Ok(())
    }
}
