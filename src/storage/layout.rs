//! Names of files, and places in them.

use std::path::{Path, PathBuf};

use crate::model::Offset;
use crate::runtime::BLOCK;

pub(super) const BLOCK_BYTES: u64 = BLOCK as u64;

pub(super) const LOG: &str = "log";
pub(super) const OFFSET_INDEX: &str = "index";
pub(super) const TIME_INDEX: &str = "timeindex";
pub(super) const EXTENSIONS: [&str; 3] = [LOG, OFFSET_INDEX, TIME_INDEX];

pub fn partition_dir_name(topic: &str, index: i32) -> String {
    format!("{topic}-{index}")
}

pub(super) fn segment_path(dir: &Path, base: Offset, extension: &str) -> PathBuf {
    dir.join(format!("{:020}.{extension}", base.0))
}

/// Where the cleaner writes the file that replaces a segment's for the `cleanings`th time.
pub(super) fn cleaned_path(dir: &Path, base: Offset, extension: &str, cleanings: u32) -> PathBuf {
    segment_path(dir, base, extension).with_added_extension(format!("cleaned{cleanings}"))
}

/// The base offset and extension, if this names a file of a segment.
pub(super) fn parse_segment_name(name: &str) -> Option<(Offset, &str)> {
    let (base, extension) = name.split_once('.')?;
    let known = EXTENSIONS.contains(&extension);
    Some((Offset(base.parse().ok().filter(|_| known)?), extension))
}

/// The base offset and the number of the cleaning, if this names a file that the cleaner wrote.
pub(super) fn parse_cleaned_name(name: &str) -> Option<(Offset, u32)> {
    let (name, suffix) = name.rsplit_once('.')?;
    let cleanings = suffix.strip_prefix("cleaned")?.parse().ok()?;
    Some((parse_segment_name(name)?.0, cleanings))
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
