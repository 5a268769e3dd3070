//! Reading a `.log` file from end to end. These calls block, so they run at start-up, on a helper
//! thread or in a command.

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Context, Result, StorageError};
use super::layout::{BLOCK_BYTES, Cursor, LOG, Point, parse_segment_name, segment_path};
use crate::batch::{self, HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, Aligned, File, FileSystem};

/// The most that one read takes, unless the caller says less.
pub(super) const WINDOW_BYTES: u64 = 256 << 10;

/// No checksum covers a batch's length. A greater one gets memory only if a batch follows there.
const MAX_UNCONFIRMED_BYTES: usize = 8 << 20;

pub(super) fn damage_at(
    path: &Path,
    position: u64,
    damage: impl std::fmt::Display,
) -> StorageError {
    StorageError::damaged(path, format!("the batch at byte {position}: {damage}"))
}

/// Reads a segment's file without a broker, and never changes it.
///
/// A running or killed broker's last segment may end inside a batch or in padding, which counts
/// as damage here.
pub struct SegmentReader(Scan);

/// A batch whose length, checksum and place in the order of offsets are right.
pub struct CheckedBatch<'a> {
    /// Of its first byte in the file.
    pub position: u64,
    pub header: Header,
    /// All of it, with the header.
    pub bytes: &'a [u8],
}

impl SegmentReader {
    /// If the file has a segment's name, no offset in it may be below that number.
    pub fn open(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).to("open", path)?;
        let name = path.file_name().and_then(|name| name.to_str());
        let base = name.and_then(parse_segment_name).unwrap_or_default().0;
        let at = Point {
            offset: base,
            cursor: Cursor::new(base, 0),
        };
        let mut scan = Scan::new(Arc::new(file), path.into(), at, WINDOW_BYTES)?;
        scan.allow_gaps();
        Ok(Self(scan))
    }

    /// `None` at the file's end. An error names the file and the byte, and ends the walk: nothing
    /// says where the next batch begins.
    pub fn next_batch(&mut self) -> Result<Option<CheckedBatch<'_>>> {
        let position = self.0.at.cursor.position;
        if position == self.0.size {
            return Ok(None);
        }
        Ok(Some(CheckedBatch {
            position,
            header: self.0.next_batch()?,
            bytes: &self.0.batch,
        }))
    }

    /// The offset after the last batch that was returned.
    pub fn next_offset(&self) -> Offset {
        self.0.at.offset
    }
}

/// Reads a segment's batches in order, and checks each one's checksum and offset.
pub(super) struct Scan {
    input: Blocks,
    path: PathBuf,
    size: u64,
    at: Point,
    gaps: bool,
    batch: Vec<u8>,
    /// The segment may be active: anything may follow its last batch, and direct writes may change
    /// its last block.
    is_live: bool,
}

/// Reads in whole blocks, as direct I/O must.
pub(super) struct Blocks {
    file: Arc<dyn File>,
    window: Aligned,
    held: Range<u64>,
    position: u64,
}

impl Blocks {
    pub fn new(file: Arc<dyn File>, position: u64, window_bytes: u64) -> Self {
        Self {
            file,
            window: Aligned::new(window_bytes.max(1).next_multiple_of(BLOCK_BYTES) as usize),
            held: 0..0,
            position,
        }
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.held.contains(&self.position) {
            let start = self.position - self.position % BLOCK_BYTES;
            self.held = start..start + self.file.read_at(&mut self.window, start)? as u64;
        }
        let [from, to] = [self.position, self.held.end].map(|at| (at - self.held.start) as usize);
        let read = self.window.get(from..to).unwrap_or_default().read(buffer)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Scan {
    pub fn open(fs: &dyn FileSystem, dir: &Path, at: Point) -> Result<Self> {
        let path = segment_path(dir, at.cursor.segment, LOG);
        let file = fs.open(&path, Access::Read).to("open", &path)?;
        let mut scan = Self::new(file, path, at, WINDOW_BYTES)?;
        scan.is_live = true;
        Ok(scan)
    }

    pub fn new(file: Arc<dyn File>, path: PathBuf, at: Point, window_bytes: u64) -> Result<Self> {
        let size = file.size().to("read", &path)?;
        let left = size.saturating_sub(at.cursor.block_start().position);
        Ok(Self {
            input: Blocks::new(file, at.cursor.position, left.min(window_bytes)),
            path,
            size,
            at,
            gaps: false,
            batch: Vec::new(),
            is_live: false,
        })
    }

    /// Batches may skip offsets, as compaction leaves them, here or on a leader.
    pub fn allow_gaps(&mut self) {
        self.gaps = true;
    }

    /// The end of the last batch.
    pub fn at(&self) -> Point {
        self.at
    }

    /// What follows the header of the last batch.
    pub fn body(&self) -> &[u8] {
        &self.batch[HEADER_BYTES..]
    }

    pub fn next_batch(&mut self) -> Result<Header> {
        let damaged =
            |damage: &dyn std::fmt::Display| damage_at(&self.path, self.at.cursor.position, damage);
        if self.at.cursor.plus(HEADER_BYTES).position > self.size {
            return Err(damaged(&"it runs past the file's end"));
        }
        self.input.position = self.at.cursor.position;
        self.batch.resize(HEADER_BYTES, 0);
        self.input
            .read_exact(&mut self.batch)
            .to("read", &self.path)?;
        let header = Header::parse(&self.batch).map_err(|damage| damaged(&damage))?;
        let cursor = self.at.cursor.plus(header.size());
        if cursor.position > self.size {
            return Err(damaged(&"it runs past the file's end"));
        }
        if header.size() > MAX_UNCONFIRMED_BYTES && !self.may_end_at(cursor.position)? {
            return Err(damaged(&"no batch begins where it ends"));
        }
        self.batch.resize(header.size(), 0);
        self.input
            .read_exact(&mut self.batch[HEADER_BYTES..])
            .to("read", &self.path)?;
        batch::verify(&self.batch).map_err(|damage| damaged(&damage))?;
        let may_begin = header.base_offset() == self.at.offset
            || (self.gaps && header.base_offset() > self.at.offset);
        if !may_begin {
            return Err(damaged(&format!(
                "it should have offset {}",
                self.at.offset
            )));
        }
        if !(header.base_offset()..Offset::MAX).contains(&header.last_offset()) {
            return Err(damaged(&"its last offset is out of range"));
        }
        let offset = header.last_offset().next();
        self.at = Point { offset, cursor };
        Ok(header)
    }

    fn may_end_at(&self, position: u64) -> Result<bool> {
        if self.is_live || position == self.size {
            return Ok(true);
        }
        let mut header = Vec::new();
        let blocks = Blocks::new(self.input.file.clone(), position, BLOCK_BYTES);
        (blocks.take(HEADER_BYTES as u64).read_to_end(&mut header)).to("read", &self.path)?;
        Ok(Header::parse(&header).is_ok())
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        if self.is_live {
            self.input.file.forget_cached();
        }
    }
}
