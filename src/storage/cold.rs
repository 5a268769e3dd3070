//! Reading batches that are no longer in memory.
//!
//! A helper thread finds them, and loads a window of the segment into the page cache. A switch of
//! threads costs as much as sending a few hundred kilobytes, so while a reader keeps coming back at
//! once, its windows grow, and the core itself serves it from them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::{Context, Result, StorageError};
use super::format::read_partial_block;
use super::index::{Index, Lookup};
use super::layout::{Cursor, LOG, Point, segment_path};
use super::segment_file::damage_at;
use super::select::{Batches, Selection, Want, select};
use crate::batch::{HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{Access, File, FileRange, FileSystem};

/// Fewer bytes than this are copied: that is cheaper than a `sendfile` of their own.
const MIN_FILE_RANGE: u64 = 64 << 10;

/// A window reaches at most this far past the read that loads it.
const MAX_AHEAD: u64 = 8 << 20;

/// Pages that were just read are the last that the kernel evicts. One that lost them this soon would
/// be evicting the core's own code as well.
const CACHED_FOR: Duration = Duration::from_millis(50);

/// The kernel's own read-ahead takes a fifth of the CPU time of ours, because it uses larger pages.
/// It stays away from blocks that may change by this many times its setting, and reaches four.
const READ_AHEAD_MARGIN: u64 = 6;

/// A read for a helper thread.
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
    /// The window of the read that ended at `start`.
    pub previous: Option<Window>,
    pub now: Instant,
}

/// The batches read: those in `file`, then those in `bytes`.
pub(super) struct ColdBatches {
    pub file: Option<FileRange>,
    pub bytes: Vec<u8>,
    pub next: Point,
}

/// A part of a segment that is in the page cache.
pub(super) struct Window {
    /// Stays open from window to window, because the kernel's read-ahead grows with it.
    file: Arc<dyn File>,
    /// With the device's read-ahead of that time, which the file keeps.
    opened: (Access, u64),
    path: PathBuf,
    index: Index,
    range: Range<u64>,
    pub cached_until: Instant,
    /// A size that its reader's next batch does not fit in, and where that begins. A full reply
    /// has a few bytes left for each of its other partitions.
    too_small: Option<(usize, Point)>,
    /// Its reader takes long ranges. A short read is then what a full reply has left, and is likely
    /// to end at the first header.
    takes_files: bool,
}

impl ColdRead {
    /// This blocks.
    pub fn run(mut self, fs: &dyn FileSystem) -> Result<(ColdBatches, Option<Window>)> {
        let (base, limit) = (self.limit.cursor.segment, self.limit.cursor.position);
        let path = segment_path(&self.dir, base, LOG);
        let previous = self.previous.take();
        let used_up = previous
            .as_ref()
            .filter(|window| self.now < window.cached_until);
        let ahead = used_up.map_or(0, |window| window.range.end - window.range.start);
        let ahead = (2 * ahead).min(MAX_AHEAD);

        let first = self.start.unwrap_or_else(|| {
            let index = self.index.offsets(fs, &self.dir, base);
            index
                .last_batch(|offset, _| offset <= self.want.offset)
                .map_or(0, |(_, position)| position)
        });
        let read_ahead = if self.finished { 0 } else { fs.read_ahead() };
        let onwards_end = (self.stable).saturating_sub(READ_AHEAD_MARGIN * read_ahead);
        let open = |access| match &previous {
            Some(window) if window.opened == (access, read_ahead) => Ok(window.file.clone()),
            _ => fs.open(&path, access).to("open", &path),
        };
        // Until its first block is written, a segment has no file.
        let exact = (onwards_end < self.stable).then(|| open(Access::ReadExactly));
        let onwards = (first < onwards_end || exact.is_none() && self.stable > 0)
            .then(|| open(Access::ReadOnwards));
        let (exact, onwards) = (exact.transpose()?, onwards.transpose()?);
        let mut segment = SegmentFile {
            // A search may look anywhere.
            file: exact.clone().or(onwards.clone()),
            index: self.index.offsets(fs, &self.dir, base),
            path: &path,
            stable: self.stable,
            last_block: match self.last_block.take() {
                Some(bytes) => bytes,
                None => read_partial_block(fs, &path, limit)?,
            },
            excerpt: (0, Vec::new()),
        };
        let load = |Range { start, end }: Range<u64>| {
            let (early, late) = (
                start..end.min(onwards_end),
                start.max(onwards_end)..end.min(self.stable),
            );
            if let Some(file) = onwards.as_ref().filter(|_| !early.is_empty()) {
                file.load(early).to("read", &path)?;
            }
            if let Some(file) = exact.as_ref().filter(|_| !late.is_empty()) {
                // Earlier read-ahead has marked a page at which it goes on, whoever reads that,
                // unless the pages that follow are there already.
                file.prefetch(late.start..self.stable.min(late.end + read_ahead));
                file.load(late).to("read", &path)?;
            }
            Ok::<_, StorageError>(())
        };
        // Loading in order, before the search looks at the far end, keeps read-ahead going.
        let loaded = first + self.want.max_bytes as u64 + ahead;
        load(first..loaded)?;
        let selection = select(&segment, &self.want, self.start, self.limit)?;
        let end = loaded.max(selection.bytes.end + ahead);
        if end > loaded {
            load(loaded..end)?;
        }

        let range = selection.bytes.start..end.min(self.stable);
        let mut access = Access::ReadExactly;
        if range.end <= onwards_end {
            (segment.file, access) = (onwards, Access::ReadOnwards);
        }
        let cached_until = self.now + CACHED_FOR;
        let batches = segment.batches(selection, base, self.want.files, cached_until)?;
        let index = (!range.is_empty())
            .then(|| segment.index.excerpt(range.clone()))
            .flatten();
        let window = segment.file.zip(index).map(|(file, index)| Window {
            file,
            opened: (access, read_ahead),
            path,
            index,
            range,
            cached_until,
            too_small: None,
            takes_files: batches.file.is_some(),
        });
        Ok((batches, window))
    }
}

impl Window {
    /// Reads from `start` without blocking, if the window has all that this takes.
    pub fn read(
        &mut self,
        want: &Want,
        start: u64,
        limit: Point,
        now: Instant,
    ) -> Option<ColdBatches> {
        let size_decides = !want.at_least_one && want.before >= limit.offset;
        if let Some((bytes, next)) = self.too_small
            && size_decides
            && want.max_bytes <= bytes
        {
            let (file, bytes) = (None, Vec::new());
            return Some(ColdBatches { file, bytes, next });
        }
        let reach = limit
            .cursor
            .position
            .min(start + (want.max_bytes + HEADER_BYTES) as u64);
        if now >= self.cached_until || reach > self.range.end {
            return None;
        }
        let base = limit.cursor.segment;
        // Whatever goes wrong here, the helper's read reports.
        let mut excerpt = Vec::new();
        if reach - start < MIN_FILE_RANGE && !self.takes_files {
            excerpt = vec![0; (reach - start) as usize];
            self.file.read_exact_at(&mut excerpt, start).ok()?;
        }
        let part = WindowPart {
            start,
            segment: SegmentFile {
                file: Some(self.file.clone()),
                index: self.index.offsets_in_memory(base),
                path: &self.path,
                stable: self.range.end,
                last_block: Vec::new(),
                excerpt: (start, excerpt),
            },
        };
        let selection = select(&part, want, Some(start), limit).ok()?;
        let is_empty = selection.bytes.is_empty();
        let batches = (part.segment).batches(selection, base, want.files, self.cached_until);
        let batches = batches.ok()?;
        self.too_small = (is_empty && size_decides).then_some((want.max_bytes, batches.next));
        self.takes_files = batches.file.is_some() || is_empty && self.takes_files;
        Some(batches)
    }
}

/// The batches of a window from `start` on. It never looks before that, where pages may be missing.
struct WindowPart<'a> {
    start: u64,
    segment: SegmentFile<'a>,
}

impl Batches for WindowPart<'_> {
    type Error = StorageError;

    fn header_at(&self, position: u64) -> Result<Header> {
        self.segment.header_at(position)
    }

    fn near_offset(&self, offset: Offset) -> u64 {
        self.indexed(|last_offset, _| last_offset <= offset)
    }

    fn near_position(&self, position: u64) -> u64 {
        self.indexed(|_, indexed| indexed <= position)
    }
}

impl WindowPart<'_> {
    fn indexed(&self, before: impl Fn(Offset, u64) -> bool) -> u64 {
        let entry = self.segment.index.last_batch(before);
        let entry = entry.filter(|&entry| entry.1 > self.start && self.segment.has(entry));
        entry.map_or(self.start, |(_, position)| position)
    }
}

struct SegmentFile<'a> {
    file: Option<Arc<dyn File>>,
    index: Lookup<'a>,
    path: &'a Path,
    /// The file is read only before this position.
    stable: u64,
    /// The bytes from there on.
    last_block: Vec<u8>,
    /// A position and the bytes from there, so that a small read takes one system call.
    excerpt: (u64, Vec<u8>),
}

impl SegmentFile<'_> {
    fn batches(
        &self,
        selection: Selection,
        base: Offset,
        files: bool,
        cached_until: Instant,
    ) -> Result<ColdBatches> {
        let Range { start, end } = selection.bytes;
        let range = start..end.min(self.stable).max(start);
        let as_file = files && range.end - range.start >= MIN_FILE_RANGE;
        let copy_from = if as_file { range.end } else { start };
        let mut bytes = vec![0; (end - copy_from) as usize];
        self.read(&mut bytes, copy_from)?;
        let file = self.file.clone().filter(|_| as_file);
        Ok(ColdBatches {
            file: file.map(|file| FileRange {
                file,
                range,
                cached_until,
            }),
            bytes,
            next: Point {
                offset: selection.next,
                cursor: Cursor::new(base, end),
            },
        })
    }

    fn read(&self, bytes: &mut [u8], position: u64) -> Result<()> {
        let (first, excerpt) = &self.excerpt;
        if let Some(start) = position.checked_sub(*first)
            && let Some(known) = excerpt.get(start as usize..start as usize + bytes.len())
        {
            bytes.copy_from_slice(known);
            return Ok(());
        }
        let in_file = self.stable.saturating_sub(position).min(bytes.len() as u64);
        let (from_file, from_block) = bytes.split_at_mut(in_file as usize);
        if let Some(file) = &self.file {
            file.read_exact_at(from_file, position)
                .to("read", self.path)?;
        }
        let start = position.saturating_sub(self.stable) as usize;
        let block = self.last_block.get(start..start + from_block.len());
        let past_the_end = || damage_at(self.path, position, "it runs past the segment's end");
        from_block.copy_from_slice(block.ok_or_else(past_the_end)?);
        Ok(())
    }

    /// An index has no checksum, so its entry counts only if the batch that it names is there.
    fn has(&self, (last_offset, position): (Offset, u64)) -> bool {
        self.header_at(position)
            .is_ok_and(|header| header.last_offset() == last_offset)
    }

    fn indexed(&self, before: impl Fn(Offset, u64) -> bool) -> u64 {
        let Some((offset, position)) = self.index.last_batch(before) else {
            return 0;
        };
        if self.has((offset, position)) {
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
        Header::parse(&header).map_err(|damage| damage_at(self.path, position, damage))
    }

    fn near_offset(&self, offset: Offset) -> u64 {
        self.indexed(|last_offset, _| last_offset <= offset)
    }

    fn near_position(&self, position: u64) -> u64 {
        self.indexed(|_, indexed| indexed <= position)
    }
}
