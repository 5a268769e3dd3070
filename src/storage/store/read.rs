//! Reading batches, from memory if it has them and else from the segments.

use super::Store;
use crate::model::{Offset, PartitionId};
use crate::runtime::Piece;
use crate::storage::cold::{ColdBatches, ColdRead, Window};
use crate::storage::error::{Result, Unavailable};
use crate::storage::layout::{Cursor, Point};
use crate::storage::log::{Inner, Log};
use crate::storage::readers::BYTES_PER_TICK;
use crate::storage::segment::Segment;
use crate::storage::select::{Want, select};

/// Names a version of a segment, and where in it a window's reader goes on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WindowKey {
    partition: PartitionId,
    cleanings: u32,
    at: Cursor,
}

/// What a read returned.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub bytes: usize,
    /// The offset that follows.
    pub next: Offset,
}

impl Store {
    /// Adds whole, committed batches of one segment to `pieces`, from the first that ends at or after the
    /// offset. Records before the log's start are read as long as their segment is there.
    pub async fn read(
        &self,
        log: &Log,
        want: Want,
        pieces: &mut Vec<Piece>,
    ) -> Result<Found, Unavailable> {
        self.check()?;
        log.check()?;
        let committed = log.committed();
        if let Some(nothing) = self.read_nothing(log, want, committed) {
            return Ok(nothing);
        }
        let metrics = &self.env.metrics;
        let (read, source) = match Self::read_tail(log, want, committed, pieces) {
            Some(read) => (read, &metrics.memory_read_bytes),
            None => {
                let read = Box::pin(self.read_files(log, want, pieces)).await?;
                (read, &metrics.segment_read_bytes)
            }
        };
        source.add(read.0 as u64);
        Ok(self.note_read(log, want, read))
    }

    /// Like [`Self::read`], but up to the log's end, committed or not, and from memory alone.
    /// `None` says that memory lacks the offset, or that the log is unavailable.
    pub fn read_recent(&self, log: &Log, want: Want, pieces: &mut Vec<Piece>) -> Option<Found> {
        self.check().and(log.check()).ok()?;
        let end = log.inner.borrow().state.end();
        self.read_nothing(log, want, end).or_else(|| {
            let read = Self::read_tail(log, want, end, pieces)?;
            self.env.metrics.memory_read_bytes.add(read.0 as u64);
            Some(self.note_read(log, want, read))
        })
    }

    pub(super) fn reader_ticks(&self) -> u64 {
        self.ticks.get() + self.appended.get() / BYTES_PER_TICK
    }

    /// Answers a read that can return no batch before `end`.
    fn read_nothing(&self, log: &Log, want: Want, end: Point) -> Option<Found> {
        if want.offset == end.offset {
            let readers = &mut log.inner.borrow_mut().readers;
            readers.note_waiting(end, self.reader_ticks());
        }
        let no_room = want.max_bytes == 0 && !want.at_least_one;
        (want.offset >= end.offset.min(want.before) || no_room).then_some(Found {
            bytes: 0,
            next: want.offset,
        })
    }

    fn note_read(&self, log: &Log, want: Want, (bytes, next): (usize, Point)) -> Found {
        let inner = &mut *log.inner.borrow_mut();
        inner.readers.note(want.offset, next, self.reader_ticks());
        if self.memory.cached.get() > 0 {
            self.trim_tail(inner);
        }
        Found {
            bytes,
            next: next.offset.max(want.offset),
        }
    }

    /// Reads from memory, if that has the offset.
    fn read_tail(
        log: &Log,
        want: Want,
        end: Point,
        pieces: &mut Vec<Piece>,
    ) -> Option<(usize, Point)> {
        let Inner {
            state,
            tail,
            readers,
            ..
        } = &*log.inner.borrow();
        if want.offset < tail.first()?.offset.max(state.segments[0].base) {
            return None;
        }
        let place = state.segment_of(want.offset);
        let base = state.segments[place].base;
        let limit = state.end_of(place).min(end);
        let start = readers.position_of(want.offset, base);
        let Ok(selection) = select(&tail.segment(base), &want, start, limit);
        let (from, to) = (
            Cursor::new(base, selection.bytes.start),
            selection.bytes.end,
        );
        pieces.extend(tail.slices(from, to).map(Piece::Memory));
        let next = Point {
            offset: selection.next,
            cursor: Cursor::new(base, to),
        };
        Some(((to - from.position) as usize, next))
    }

    /// Says how to read an offset that memory lacks. That never comes back into memory.
    fn plan_cold_read(
        &self,
        log: &Log,
        want: Want,
        previous: Option<Window>,
    ) -> Result<ColdRead, Unavailable> {
        let Inner {
            state,
            tail,
            readers,
            written,
            ..
        } = &*log.inner.borrow();
        if want.offset < state.segments[0].base {
            return Err(Unavailable::Deleted);
        }
        let place = state.segment_of(want.offset);
        let segment = &state.segments[place];
        let limit = state.end_of(place).min(log.committed());
        let first = tail.first();
        let limit = first.map_or(limit, |first| limit.min(first));
        let stable = limit.cursor.min(*written);
        let last_block = (first.is_some() || stable == limit.cursor).then(|| {
            tail.bytes(stable, limit.cursor.position)
                .collect::<Vec<_>>()
                .concat()
        });
        Ok(ColdRead {
            dir: log.dir.clone(),
            index: segment.index.clone(),
            finished: segment.finished,
            limit,
            stable: stable.position,
            last_block,
            want,
            start: readers.position_of(want.offset, segment.base),
            previous,
            now: self.env.disk.now(),
        })
    }

    async fn read_files(
        &self,
        log: &Log,
        want: Want,
        pieces: &mut Vec<Piece>,
    ) -> Result<(usize, Point), Unavailable> {
        let read = match self.read_window(log, want) {
            Some(read) => read,
            None => self.read_on_helper(log, want).await?,
        };
        let mut bytes = read.bytes.len();
        if let Some(file) = read.file {
            bytes += (file.range.end - file.range.start) as usize;
            pieces.push(Piece::File(file));
            let sent = &mut log.inner.borrow_mut().state.sent;
            *sent = read.next.offset.max(*sent);
        }
        if !read.bytes.is_empty() {
            let buffer = self.env.pool.take(read.bytes.len());
            buffer.append(&read.bytes);
            pieces.push(Piece::Memory(buffer.into()));
        }
        Ok((bytes, read.next))
    }

    /// Serves a reader that goes on where it stopped from its window, if that is enough.
    fn read_window(&self, log: &Log, want: Want) -> Option<ColdBatches> {
        let (key, limit) = Self::window_key(log, want.offset)?;
        let mut windows = self.windows.borrow_mut();
        let read =
            windows
                .get_mut(&key)?
                .read(&want, key.at.position, limit, self.env.disk.now())?;
        let window = windows.remove(&key)?;
        windows.insert(
            WindowKey {
                at: read.next.cursor,
                ..key
            },
            window,
        );
        Some(read)
    }

    /// Where the window is of a reader that stopped at `offset`, and how far it may read.
    fn window_key(log: &Log, offset: Offset) -> Option<(WindowKey, Point)> {
        let Inner { state, readers, .. } = &*log.inner.borrow();
        let place = (offset >= state.segments[0].base).then(|| state.segment_of(offset))?;
        let Segment {
            base, cleanings, ..
        } = state.segments[place];
        let at = Cursor::new(base, readers.position_of(offset, base)?);
        let key = WindowKey {
            partition: log.id,
            cleanings,
            at,
        };
        Some((key, state.end_of(place).min(log.committed())))
    }

    async fn read_on_helper(&self, log: &Log, want: Want) -> Result<ColdBatches, Unavailable> {
        let cuts = log.cuts();
        let _layout = log.layout.read().await;
        log.check_uncut(cuts)?;
        // A swap that failed leaves the files unlike the state.
        self.alive()?;
        log.check()?;
        let key = Self::window_key(log, want.offset);
        let previous = key.and_then(|(key, _)| self.windows.borrow_mut().remove(&key));
        let cold = self.plan_cold_read(log, want, previous)?;
        let cleanings = {
            let state = &log.inner.borrow().state;
            state.segments[state.segment_of(want.offset)].cleanings
        };
        let (read, window) = Self::readable(log, self.offload(|fs, _| cold.run(fs)).await)?;
        let mut windows = self.windows.borrow_mut();
        if let Some(window) = window.filter(|_| windows.len() < self.limits.windows) {
            let (partition, at) = (log.id, read.next.cursor);
            windows.insert(
                WindowKey {
                    partition,
                    cleanings,
                    at,
                },
                window,
            );
        }
        Ok(read)
    }

    /// Another log's bytes, or this one's after a cut, must not be served from its windows.
    pub(super) fn close_windows(&self, log: &Log) {
        (self.windows.borrow_mut()).retain(|key, _| key.partition != log.id);
    }

    /// Closes the files of readers that have not come back, on a helper thread: whoever closes a
    /// removed file last pays for freeing it.
    pub(super) async fn drop_old_windows(&self) {
        let now = self.env.disk.now();
        let old = |_: &_, window: &mut Window| window.cached_until + super::upkeep::TICK <= now;
        let old: Vec<_> = self.windows.borrow_mut().extract_if(.., old).collect();
        if !old.is_empty() {
            self.offload(|_, _| drop(old)).await;
        }
    }

    /// Reports a failed read. It puts nothing at risk, so the rest of the log stays in service.
    pub(super) fn readable<T>(log: &Log, read: Result<T>) -> Result<T, Unavailable> {
        log.check()?;
        read.map_err(|error| {
            tracing::error!("A read failed: {error}");
            Unavailable::Unreadable
        })
    }

    /// A copy of at least one batch from `offset` on, if there is any, and the offset after it.
    pub async fn read_bytes(
        &self,
        log: &Log,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<(Vec<u8>, Offset), Unavailable> {
        let want = Want {
            offset,
            before: Offset::MAX,
            max_bytes,
            at_least_one: true,
            files: false,
        };
        let mut pieces = Vec::new();
        let found = self.read(log, want, &mut pieces).await?;
        let mut bytes = Vec::with_capacity(found.bytes);
        for piece in pieces {
            match piece {
                Piece::Memory(slice) => bytes.extend_from_slice(&slice),
                Piece::File(_) => unreachable!("not asked for"),
            }
        }
        Ok((bytes, found.next))
    }
}
