//! Reading a `.log` file from end to end. These calls block, so they run at start-up or on a helper
//! thread.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::{Context, Result, StorageError};
use super::layout::{LOG, Point, segment_path};
use crate::batch::{self, HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, File, FileSystem};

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
    gaps: bool,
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
            gaps: false,
            batch,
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
        let after_gap = self.gaps
            && (self.at.offset..Offset::MAX).contains(&header.base_offset())
            && (header.base_offset()..Offset::MAX).contains(&header.last_offset());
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
