//! Looking for damage in a finished segment, past the page cache. `run` blocks.

use std::path::Path;

use super::epochs::Epochs;
use super::error::{Context, Result, StorageError};
use super::layout::{Cursor, LOG, Point, segment_path};
use super::log::Log;
use super::pace::Pace;
use super::segment_file::{Scan, damage_at};
use crate::model::Offset;
use crate::runtime::{Access, FileSystem};

/// After this many bytes a scrub returns to its core, which paces it.
const STEP_BYTES: u64 = if cfg!(test) { 8 << 10 } else { 1 << 20 };

/// How far one segment has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Scrub {
    /// All before this is whole. No checksum covers a batch's offset, so one that follows a gap is
    /// vouched for only by the next.
    pub(super) sure: Point,
    /// The batch to check next.
    pub(super) next: Point,
    pub(super) end: Point,
    pub(super) cleanings: u32,
    cuts: u32,
}

impl Scrub {
    /// Of the segment that holds `offset`, or else of the first, if it is finished.
    pub fn of(log: &Log, offset: Offset) -> Option<Self> {
        let state = &log.inner.borrow().state;
        let place = state.segment_of(offset.max(state.segments[0].base));
        let segment = &state.segments[place];
        let start = Point {
            offset: segment.base,
            cursor: Cursor::new(segment.base, 0),
        };
        segment.finished.then(|| Self {
            sure: start,
            next: start,
            end: state.end_of(place),
            cleanings: segment.cleanings,
            cuts: log.cuts(),
        })
    }

    /// Where any damage that was found begins.
    pub fn offset(&self) -> Offset {
        self.sure.offset
    }

    /// The offset after the segment.
    pub fn end(&self) -> Offset {
        self.end.offset
    }

    /// The bytes that have passed.
    pub fn position(&self) -> u64 {
        self.next.cursor.position
    }

    /// Whether it has bytes left, of a file that has not been deleted, cleaned or cut since.
    pub fn has_work(&self, log: &Log) -> bool {
        let version = |it: &Self| (it.end, it.cleanings, it.cuts);
        let current = Self::of(log, self.end.cursor.segment);
        self.next.cursor < self.end.cursor && current.as_ref().map(version) == Some(version(self))
    }

    /// Goes on for a step, and stops before a batch that is damaged or cannot be read.
    pub(super) fn run(
        &mut self,
        fs: &dyn FileSystem,
        dir: &Path,
        epochs: &Epochs,
        io_bytes: u64,
    ) -> Result<(), StorageError> {
        let path = segment_path(dir, self.end.cursor.segment, LOG);
        let file = fs.open(&path, Access::ReadDirect).to("open", &path)?;
        let mut scan = Scan::new(file, path.clone(), self.next, io_bytes)?;
        scan.allow_gaps();
        let mut pace = Pace::new();
        while self.next.cursor < self.end.cursor && pace.bytes < STEP_BYTES {
            let (header, after) = (scan.next_batch()?, scan.at());
            let damaged = |reason| Err(damage_at(&path, self.position(), reason));
            let is_inside = after.cursor < self.end.cursor && after.offset < self.end.offset;
            if !is_inside && after != self.end {
                return damaged("it should end where the next segment begins");
            } else if !epochs.agree_with(&header) {
                return damaged("its leader epoch is not the one that wrote its offset");
            }
            let follows_gap = header.base_offset() > self.next.offset;
            self.sure = if follows_gap { self.next } else { after };
            self.next = after;
            pace.count(header.size());
        }
        Ok(())
    }
}
