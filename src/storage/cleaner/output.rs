//! A cleaned segment's files, written past the page cache under names that no reader uses.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::input::IO_BYTES;
use crate::batch::Header;
use crate::model::Timestamp;
use crate::runtime::{Access, Aligned, BLOCK, File, FileSystem};
use crate::storage::error::{Context, Result};
use crate::storage::layout::{LOG, cleaned_path};
use crate::storage::segment::Segment;

pub(super) struct Output {
    dir: Arc<Path>,
    index_interval: u64,
    open: Option<Open>,
    pub io_bytes: usize,
    /// Holds what follows the last whole [`IO_BYTES`] of the segment.
    buffer: Aligned,
}

struct Open {
    segment: Segment,
    file: Arc<dyn File>,
    path: PathBuf,
}

impl Output {
    pub fn new(dir: Arc<Path>, index_interval: u64) -> Self {
        Self {
            dir,
            index_interval,
            open: None,
            io_bytes: IO_BYTES,
            buffer: Aligned::new(IO_BYTES),
        }
    }

    pub fn begin(&mut self, fs: &dyn FileSystem, segment: Segment) -> Result<()> {
        let path = cleaned_path(&self.dir, segment.base, LOG, segment.cleanings);
        let file = fs.open(&path, Access::WriteDirect).to("create", &path)?;
        self.open = Some(Open {
            segment,
            file,
            path,
        });
        Ok(())
    }

    /// `horizon` is when the batch's tombstones may go.
    pub fn append(&mut self, mut batch: &[u8], horizon: Option<Timestamp>) -> Result<()> {
        let Open {
            segment,
            file,
            path,
        } = self.open.as_mut().expect("begun");
        let mut position = segment.size;
        // Batches can grow a little, and an index has 32 bits for a position.
        if position > u32::MAX.into() {
            return Err(io::ErrorKind::FileTooLarge.into()).to("write", path);
        }
        let header = Header::parse(batch).expect("checked or built");
        segment.apply(&header, self.index_interval);
        segment.horizon = segment.horizon.into_iter().chain(horizon).min();
        while !batch.is_empty() {
            let room = &mut self.buffer[position as usize % IO_BYTES..];
            let (now, later) = batch.split_at(batch.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            (batch, position) = (later, position + now.len() as u64);
            if now.len() == room.len() {
                let positions = (position - IO_BYTES as u64..).step_by(self.io_bytes);
                for (piece, at) in self.buffer.chunks(self.io_bytes).zip(positions) {
                    file.write_all_at(piece, at).to("write", path)?;
                }
            }
        }
        Ok(())
    }

    /// Makes the files' contents durable, and not their names.
    pub fn finish(&mut self, fs: &dyn FileSystem) -> Result<Segment> {
        let Open {
            mut segment,
            file,
            path,
        } = self.open.take().expect("begun");
        let rest = segment.size as usize % IO_BYTES;
        let blocks = &self.buffer[..rest.next_multiple_of(BLOCK)];
        file.write_all_at(blocks, segment.size - rest as u64)
            .to("write", &path)?;
        file.set_size(segment.size).to("truncate", &path)?;
        file.flush().to("flush", &path)?;

        segment.index_max_timestamp();
        let index = segment.index.clone();
        let name = |extension| cleaned_path(&self.dir, segment.base, extension, segment.cleanings);
        index.write_as(fs, name, |file, path| file.flush().to("flush", path))?;
        segment.index.mark_stored(&index);
        segment.finished = true;
        Ok(segment)
    }
}
