//! Reading committed batches, from memory if it has them and else from the segments.

use std::ops::Range;

use super::Store;
use crate::batch::{self, Header};
use crate::model::{Offset, PartitionId, Timestamp};
use crate::runtime::Piece;
use crate::storage::cold::{ColdBatches, ColdRead, Window};
use crate::storage::error::{Result, StorageError, Unavailable};
use crate::storage::layout::{Cursor, Point};
use crate::storage::log::{Inner, Log};
use crate::storage::segment::Segment;
use crate::storage::select::{Want, select};

/// A search by time reads this much at once, but always a whole batch.
const SEARCH_BYTES: usize = 64 << 10;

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
    /// Adds whole batches of one segment to `pieces`, from the first that ends at or after the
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
        if want.offset >= committed.offset || (want.max_bytes == 0 && !want.at_least_one) {
            if want.offset == committed.offset {
                log.inner
                    .borrow_mut()
                    .readers
                    .note(want.offset, committed, self.ticks.get());
            }
            return Ok(Found {
                bytes: 0,
                next: want.offset,
            });
        }
        let (bytes, next) = match Self::read_tail(log, want, pieces) {
            Some(read) => read,
            None => Box::pin(self.read_files(log, want, pieces)).await?,
        };
        let inner = &mut *log.inner.borrow_mut();
        inner.readers.note(want.offset, next, self.ticks.get());
        if self.memory.cached.get() > 0 {
            self.release(inner);
        }
        Ok(Found {
            bytes,
            next: next.offset.max(want.offset),
        })
    }

    /// Reads from memory, if that has the offset.
    fn read_tail(log: &Log, want: Want, pieces: &mut Vec<Piece>) -> Option<(usize, Point)> {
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
        let limit = state.end_of(place).min(log.committed());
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
        let read = windows
            .get(&key)?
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
        let _layout = log.layout.read().await;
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

    /// The first committed record from the log's start on whose timestamp is at least `timestamp`.
    pub async fn find_by_time(
        &self,
        log: &Log,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let mut from = log.start_offset();
        while from < log.committed_offset() {
            let (segment, end) = {
                let state = &log.inner.borrow().state;
                from = from.max(state.start);
                let mut places = state.segment_of(from)..state.segments.len();
                match places.find(|&place| state.segments[place].max_timestamp >= timestamp) {
                    Some(place) => (state.segments[place].clone(), state.end_of(place).offset),
                    None => break,
                }
            };
            let near = if segment.max_timestamp == timestamp {
                Ok(segment.offset_of_max)
            } else {
                self.near_time(log, segment, timestamp).await
            };
            let found = match near {
                Ok(near) => self.search(log, near.max(from)..end, from, timestamp).await,
                Err(cause) => Err(cause),
            };
            match found {
                Ok(None) => from = end,
                Err(Unavailable::Deleted) => {}
                found => return found,
            }
        }
        Ok(None)
    }

    /// An offset before which all of the segment's timestamps are below `timestamp`.
    async fn near_time(
        &self,
        log: &Log,
        segment: Segment,
        timestamp: Timestamp,
    ) -> Result<Offset, Unavailable> {
        let (dir, base, last) = (log.dir.clone(), segment.base, segment.offset_of_max);
        let lookup =
            self.offload(move |fs, _| segment.index.times(fs, &dir, base).last_before(timestamp));
        let Some((offset, time)) = lookup.await.filter(|&(offset, _)| offset <= last) else {
            return Ok(base);
        };
        // An index has no checksum, so its entry counts only if the batch that it names is there.
        log.commit(log.ticket_for(offset)).await?;
        let (batch, _) = self.read_bytes(log, offset, 0).await?;
        let named = |header: Header| (header.last_offset(), header.max_timestamp());
        let genuine = Header::parse(&batch).is_ok_and(|header| named(header) == (offset, time));
        Ok(if genuine { offset } else { base })
    }

    /// The first record with the greatest timestamp in the segments from the log's start on. As in
    /// Kafka, it may lie before the start in the first of them.
    pub async fn find_latest_time(
        &self,
        log: &Log,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let latest = || {
            let state = &log.inner.borrow().state;
            let segments = state.segments[state.segment_of(state.start)..].iter();
            let maxima = segments.map(|s| (s.max_timestamp, s.offset_of_max));
            let latest = maxima.rev().max_by_key(|&(timestamp, _)| timestamp);
            latest.filter(|&(timestamp, _)| timestamp != Timestamp::NONE)
        };
        while let Some((timestamp, offset)) = latest() {
            log.commit(log.ticket_for(offset)).await?;
            let batch = offset..offset.next();
            let found = self.search(log, batch, Offset(0), timestamp).await;
            // Otherwise the record may just have been removed.
            if matches!(found, Ok(Some(_))) || latest() == Some((timestamp, offset)) {
                return found;
            }
        }
        Ok(None)
    }

    /// Looks at the records from `from` on in the batches that hold `offsets`, and maybe later ones.
    async fn search(
        &self,
        log: &Log,
        offsets: Range<Offset>,
        from: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let mut offset = offsets.start;
        while offset < offsets.end.min(log.committed_offset()) {
            let (bytes, next) = self.read_bytes(log, offset, SEARCH_BYTES).await?;
            for stored in batch::split(&bytes) {
                let found =
                    stored.and_then(|(_, bytes)| batch::find_by_time(bytes, from, timestamp));
                let found = found.map_err(|damage| StorageError::damaged(&log.dir, damage));
                if let Some(found) = Self::readable(log, found)? {
                    return Ok(Some(found));
                }
            }
            offset = next;
            self.env.disk.yield_if_due().await;
        }
        Ok(None)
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
