//! Names of files, and places in them.

use std::path::{Path, PathBuf};

use crate::model::Offset;
use crate::runtime::BLOCK;

pub(super) const BLOCK_BYTES: u64 = BLOCK as u64;

pub(super) const LOG: &str = "log";
pub(super) const OFFSET_INDEX: &str = "index";
pub(super) const TIME_INDEX: &str = "timeindex";

pub fn partition_dir_name(topic: &str, index: i32) -> String {
    format!("{topic}-{index}")
}

pub(super) fn segment_path(dir: &Path, base: Offset, extension: &str) -> PathBuf {
    dir.join(format!("{:020}.{extension}", base.0))
}

/// The base offset and extension, if this names a file of a segment.
pub(super) fn parse_segment_name(name: &str) -> Option<(Offset, &str)> {
    let (base, extension) = name.split_once('.')?;
    let known = [LOG, OFFSET_INDEX, TIME_INDEX].contains(&extension);
    Some((Offset(base.parse().ok().filter(|_| known)?), extension))
}

/// A byte of a log. Cursors sort in the log's order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cursor {
    /// The segment's base offset.
    pub segment: Offset,
    pub position: u64,
}

impl Cursor {
    pub fn new(segment: Offset, position: u64) -> Self {
        Self { segment, position }
    }

    pub fn block_start(self) -> Self {
        Self::new(self.segment, self.position - self.position % BLOCK_BYTES)
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self::new(self.segment, self.position + bytes as u64)
    }

    /// The bytes from `earlier` up to here, if both are in one segment.
    pub fn since(self, earlier: Self) -> Option<usize> {
        (self.segment == earlier.segment).then(|| (self.position - earlier.position) as usize)
    }
}

/// A border between batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Point {
    /// The first offset after it.
    pub offset: Offset,
    pub cursor: Cursor,
}
