//! Reading committed batches, from memory if it has them and else from the segments.

use super::Store;
use crate::batch::{self, Header};
use crate::model::{Offset, Timestamp};
use crate::runtime::{FileRange, Slice};
use crate::storage::error::{Result, StorageError, Unavailable};
use crate::storage::layout::{Cursor, Point};
use crate::storage::log::{Inner, Log};
use crate::storage::segment::Segment;
use crate::storage::segment_file::ColdRead;
use crate::storage::select::{Want, select};

/// A search by time reads this much at once, but always a whole batch.
const SEARCH_BYTES: usize = 64 << 10;

pub enum Piece {
    Memory(Slice),
    File(FileRange),
}

/// What a read returned.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub bytes: usize,
    /// The offset that follows.
    pub next: Offset,
}

impl Store {
    /// Adds whole batches of one segment to `pieces`. The offset must not precede the log's start.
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
            Ok(read) => read,
            Err(cold) => Box::pin(self.read_files(log, *cold, pieces)).await?,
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

    /// Reads from memory, or says how to read from the files.
    fn read_tail(
        log: &Log,
        want: Want,
        pieces: &mut Vec<Piece>,
    ) -> Result<(usize, Point), Box<ColdRead>> {
        let Inner {
            state,
            tail,
            readers,
            written,
            ..
        } = &*log.inner.borrow();
        let place = state.segment_of(want.offset);
        let segment = &state.segments[place];
        let limit = state.end_of(place).min(log.committed());
        let start = readers.position_of(want.offset, segment.base);
        let first = tail.first();
        if first.is_some_and(|first| first.offset <= want.offset) {
            let Ok(selection) = select(&tail.segment(segment.base), &want, start, limit);
            let (from, to) = (
                Cursor::new(segment.base, selection.bytes.start),
                selection.bytes.end,
            );
            pieces.extend(tail.slices(from, to).map(Piece::Memory));
            let next = Point {
                offset: selection.next,
                cursor: Cursor::new(segment.base, to),
            };
            return Ok(((to - from.position) as usize, next));
        }
        let limit = first.map_or(limit, |first| limit.min(first));
        let stable = limit.cursor.min(*written);
        let last_block = (first.is_some() || stable == limit.cursor).then(|| {
            tail.bytes(stable, limit.cursor.position)
                .collect::<Vec<_>>()
                .concat()
        });
        Err(Box::new(ColdRead {
            dir: log.dir.clone(),
            index: segment.index.clone(),
            finished: segment.finished,
            limit,
            stable: stable.position,
            last_block,
            want,
            start,
        }))
    }

    async fn read_files(
        &self,
        log: &Log,
        cold: ColdRead,
        pieces: &mut Vec<Piece>,
    ) -> Result<(usize, Point), Unavailable> {
        let read = Self::readable(log, self.offload(|fs, _| cold.run(fs)).await)?;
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

    /// Reports a failed read. It puts nothing at risk, so the rest of the log stays in service.
    pub(super) fn readable<T>(log: &Log, read: Result<T>) -> Result<T, Unavailable> {
        log.check()?;
        read.map_err(|error| {
            tracing::error!("A read failed: {error}");
            Unavailable::Unreadable
        })
    }

    /// The first committed record whose timestamp is at least `timestamp`.
    pub async fn find_by_time(
        &self,
        log: &Log,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let segment = {
            let segments = &log.inner.borrow().state.segments;
            segments
                .iter()
                .find(|segment| segment.max_timestamp >= timestamp)
                .cloned()
        };
        let Some(segment) = segment else {
            return Ok(None);
        };
        let start = if segment.max_timestamp == timestamp {
            segment.offset_of_max
        } else {
            self.near_time(log, segment, timestamp).await?
        };
        self.search(log, start, timestamp).await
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

    /// The first record with the log's greatest timestamp.
    pub async fn find_latest_time(
        &self,
        log: &Log,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let (timestamp, offset) = {
            let segments = log.inner.borrow();
            let maxima = segments
                .state
                .segments
                .iter()
                .map(|s| (s.max_timestamp, s.offset_of_max));
            maxima
                .rev()
                .max_by_key(|&(timestamp, _)| timestamp)
                .expect("never empty")
        };
        if timestamp == Timestamp::NONE {
            return Ok(None);
        }
        log.commit(log.ticket_for(offset)).await?;
        self.search(log, offset, timestamp).await
    }

    async fn search(
        &self,
        log: &Log,
        mut offset: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        while offset < log.committed_offset() {
            let (bytes, next) = self.read_bytes(log, offset, SEARCH_BYTES).await?;
            for stored in batch::split(&bytes) {
                let found = stored.and_then(|(_, bytes)| batch::find_by_time(bytes, timestamp));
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

impl Piece {
    pub fn size(&self) -> usize {
        match self {
            Self::Memory(slice) => slice.len(),
            Self::File(file) => (file.range.end - file.range.start) as usize,
        }
    }
}
