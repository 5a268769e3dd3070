//! Finding records by their time, below the high watermark.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::Store;
use crate::batch::{self, Codec, Damage, Header};
use crate::model::{Offset, Timestamp};
use crate::storage::error::{StorageError, Unavailable};
use crate::storage::log::Log;
use crate::storage::segment::Segment;

/// A search reads this much at once, but always a whole batch.
const SEARCH_BYTES: usize = 64 << 10;

thread_local! {
    /// Held by the search that decompresses, so that a core has memory for one.
    static DECOMPRESSING: Arc<Mutex<()>> = Arc::default();
}

/// A greatest timestamp, and the last offset of the first batch that has it.
pub(super) type Latest = (Timestamp, Offset);

impl Store {
    /// The first record from the log's start on whose timestamp is at least `timestamp`.
    pub async fn find_by_time(
        &self,
        log: &Log,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let mut from = log.start_offset();
        while from < log.high_watermark() {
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
                found => return Ok(found?.filter(|found| found.0 < log.high_watermark())),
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
        let genuine = self.has_time(log, offset, time).await?;
        Ok(if genuine { offset } else { base })
    }

    /// An index has no checksum, so its entry counts only if the batch that it names is there.
    async fn has_time(
        &self,
        log: &Log,
        last: Offset,
        time: Timestamp,
    ) -> Result<bool, Unavailable> {
        if last >= log.end_offset() {
            return Ok(false);
        }
        log.commit(log.ticket_for(last)).await?;
        let (batch, _) = self.read_bytes(log, last, 0).await?;
        let named = |header: Header| (header.last_offset(), header.max_timestamp());
        Ok(Header::parse(&batch).is_ok_and(|header| named(header) == (last, time)))
    }

    /// The first record with the greatest timestamp in the segments from the log's start on. As in
    /// Kafka, it may lie before the start in the first of them.
    pub async fn find_latest_time(
        &self,
        log: &Log,
    ) -> Result<Option<(Offset, Timestamp)>, Unavailable> {
        let mut missed = None;
        loop {
            let end = log.high_watermark();
            let (earlier, last) = {
                let state = &log.inner.borrow().state;
                let (first, last) = (state.segment_of(state.start), state.segment_of(end));
                let maxima = state.segments[first..last].iter().rev();
                let maxima = maxima.map(|s| (s.max_timestamp, s.offset_of_max));
                (maxima.max_by_key(|max| max.0), state.segments[last].clone())
            };
            let last = match self.latest_before(log, last, end).await {
                Err(Unavailable::Deleted) => continue,
                last => last?,
            };
            let latest = earlier.filter(|earlier| earlier.0 >= last.0);
            let (timestamp, offset) = latest.unwrap_or(last);
            if timestamp == Timestamp::NONE {
                return Ok(None);
            }
            let batch = offset..offset.next();
            let found = self.search(log, batch, Offset(0), timestamp).await;
            // Otherwise the record may just have been removed.
            if matches!(found, Ok(Some(_))) || missed.replace(offset) == Some(offset) {
                return found;
            }
        }
    }

    /// The latest time among the batches of `segment` that end before `end`, which is committed.
    pub(super) async fn latest_before(
        &self,
        log: &Log,
        segment: Segment,
        end: Offset,
    ) -> Result<Latest, Unavailable> {
        if segment.offset_of_max < end || segment.max_timestamp == Timestamp::NONE {
            return Ok((segment.max_timestamp, segment.offset_of_max));
        }
        let (dir, base, index) = (log.dir.clone(), segment.base, segment.index);
        // Whenever the offset index gets an entry, the time index is brought up to date.
        let lookup = self.offload(move |fs, _| {
            let offsets = index.offsets(fs, &dir, base);
            let (indexed, _) = offsets.last_batch(|last, _| last < end)?;
            Some((indexed, index.times(fs, &dir, base).latest_up_to(indexed)?))
        });
        let (mut offset, mut latest) = (base, (Timestamp::NONE, base));
        if let Some((indexed, (last, time))) = lookup.await
            && self.has_time(log, last, time).await?
        {
            (offset, latest) = (indexed, (time, last));
        }
        // From an index entry it is not far, and damage beyond `end` must not be in the way.
        let at_once = if offset > base { 0 } else { SEARCH_BYTES };
        while offset < end.min(log.committed_offset()) {
            let (bytes, next) = self.read_bytes(log, offset, at_once).await?;
            for stored in batch::split(&bytes) {
                let stored = stored.map_err(|damage| StorageError::damaged(&log.dir, damage));
                let (header, _) = Self::readable(log, stored)?;
                let counts = header.last_offset() < end && header.record_count() > 0;
                if counts && header.max_timestamp() > latest.0 {
                    latest = (header.max_timestamp(), header.last_offset());
                }
            }
            offset = next;
            self.env.disk.yield_if_due().await;
        }
        Ok(latest)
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
            let found = self.search_batches(bytes, from, timestamp).await;
            let found = found.map_err(|damage| StorageError::damaged(&log.dir, damage));
            if let Some(found) = Self::readable(log, found)? {
                return Ok(Some(found));
            }
            offset = next;
            self.env.disk.yield_if_due().await;
        }
        Ok(None)
    }

    /// Decompresses on a helper thread, since a small batch can take long.
    async fn search_batches(
        &self,
        bytes: Vec<u8>,
        from: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, Damage> {
        let decompresses = (batch::split(&bytes).flatten()).any(|(header, _)| {
            header.codec() != Codec::None && header.max_timestamp() >= timestamp
        });
        let search = move || {
            let find = |stored: Result<(Header, &[u8]), Damage>| {
                (stored.and_then(|(_, batch)| batch::find_by_time(batch, from, timestamp)))
                    .transpose()
            };
            batch::split(&bytes).find_map(find).transpose()
        };
        if !decompresses {
            return search();
        }
        let turn = DECOMPRESSING.with(Arc::clone).lock_owned().await;
        let job = self.offload(move |_, _| {
            let (found, _turn) = (search(), turn);
            batch::free_decoders();
            found
        });
        job.await
    }
}
