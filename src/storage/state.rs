//! Everything about a log but its bytes. Appends change it by `apply` and `roll`, live and in
//! recovery. Any other change is durable only once the whole state has been stored again.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::format::{Format, MAX_NUMBER};
use super::layout::Point;
use super::producers::Producers;
use super::segment::Segment;
use super::transactions::Transactions;
use crate::batch::Header;
use crate::model::{Offset, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LogState {
    /// Never empty. The last takes the appends, and the finished ones come first.
    pub segments: Vec<Segment>,
    /// The first offset that clients may read. It may lie inside a segment, or past several.
    pub start: Offset,
    /// Compaction has seen the keys before this offset.
    pub first_dirty: Offset,
    pub next_offset: Offset,
    pub epochs: Epochs,
    pub producers: Producers,
    /// The setting as of the last append, for recovery and for rebuilding an index.
    pub index_interval: u64,
    /// As of when the state was last stored. It counts as no higher than the end.
    pub high_watermark: Offset,
    /// Replies may have been sent from the files up to this offset.
    pub sent: Offset,
    /// The segments whose files go on past their size, with batches that were cut off.
    pub overlong: Vec<Offset>,
    /// A cut is decided, and the files may not have followed yet. This has the last, partial block
    /// of a segment that is to be shortened, because doing so may tear it.
    pub cutting: Option<Vec<u8>>,
    pub transactions: Transactions,
}

impl Format for LogState {
    const MAGIC: [u8; 4] = *b"BOBL";
    const VERSION: u16 = 3;

    fn added_since(version: u16) -> Option<Vec<u8>> {
        let second = (Offset::MAX, Offset(0), Vec::<Offset>::new(), None::<()>);
        let third = Transactions::default();
        let added = match version {
            1 => postcard::to_stdvec(&(second, third)),
            2 => postcard::to_stdvec(&third),
            _ => return None,
        };
        Some(added.expect("plain data"))
    }

    fn is_sound(&self) -> bool {
        let Some((active, sealed)) = self.segments.split_last() else {
            return false;
        };
        let offsets = self.segments[0].base..=self.next_offset;
        let precedes = |(segment, next): (&Segment, &Segment)| {
            segment.size > 0 && segment.base < next.base && (segment.finished || !next.finished)
        };
        let shortened = self.cutting.as_ref().zip(sealed.last());
        offsets.start().0 >= 0
            && self.next_offset.0 < MAX_NUMBER as i64
            && [self.start, self.first_dirty, active.base]
                .iter()
                .all(|it| offsets.contains(it))
            && sealed.iter().zip(&self.segments[1..]).all(precedes)
            && !active.finished
            && (active.size == 0) == (active.base == self.next_offset)
            && shortened.is_none_or(|(block, segment)| block.len() as u64 <= segment.size)
            && self.segments.iter().all(Segment::is_sound)
            && self.producers.is_sound()
            && self.transactions.is_sound()
    }
}

impl LogState {
    pub fn new(now: Timestamp) -> Self {
        Self::starting_at(Offset(0), now)
    }

    pub fn starting_at(start: Offset, now: Timestamp) -> Self {
        Self {
            segments: vec![Segment::new(start, now)],
            start,
            first_dirty: start,
            next_offset: start,
            epochs: Epochs::default(),
            producers: Producers::default(),
            index_interval: 0,
            high_watermark: start,
            sent: Offset(0),
            overlong: Vec::new(),
            cutting: None,
            transactions: Transactions::default(),
        }
    }

    /// A gap before the batch counts as part of it: of its segment, and of its leader epoch.
    pub fn apply(&mut self, header: &Header, body: &[u8], now: Timestamp) {
        assert!(header.base_offset() >= self.next_offset);
        let interval = self.index_interval;
        let active = self.active_mut();
        active.apply(header, interval);
        active.modified = now;
        self.epochs.apply(header.leader_epoch(), self.next_offset);
        if header.is_transactional() {
            self.transactions.apply(header, body, now);
        }
        self.producers.apply(header, now, &self.transactions);
        self.next_offset = header.last_offset().next();
    }

    /// Forgets the producers that have been silent since then, but for those in a transaction.
    pub fn expire_producers(&mut self, silent_since: Timestamp) {
        self.producers.expire(silent_since, &self.transactions);
        self.transactions.expire(silent_since);
    }

    pub fn roll(&mut self, now: Timestamp) {
        self.active_mut().index_max_timestamp();
        self.segments.push(Segment::new(self.next_offset, now));
    }

    pub fn advance_start(&mut self, offset: Offset) {
        self.start = self.start.max(offset);
        self.first_dirty = self.first_dirty.max(offset);
        self.epochs.forget_before(self.start);
    }

    /// Takes out the first `count` segments, which are finished.
    pub fn delete_segments(&mut self, count: usize) -> Vec<Segment> {
        self.advance_start(self.segments[count].base);
        self.overlong
            .retain(|&base| base >= self.segments[count].base);
        self.segments.drain(..count).collect()
    }

    /// Ends a settled log at `end`, a border between batches, and starts a segment there. `kept` is
    /// what is left of the segment in which that lies, unless it is nothing. Transactions are left
    /// to the caller.
    pub fn cut(&mut self, end: Offset, kept: Option<Segment>, now: Timestamp) {
        let first_changed = kept.as_ref().map_or(end, |kept| kept.base);
        self.segments.retain(|segment| segment.base < first_changed);
        self.segments.extend(kept);
        self.overlong.retain(|&base| base < end);
        self.epochs.cut(end);
        self.producers.cut(end);
        if end <= self.start {
            (self.segments, self.overlong, self.epochs) = Default::default();
            self.start = end;
        }
        self.segments.push(Segment::new(end, now));
        self.next_offset = end;
        (self.first_dirty, self.sent) = (self.first_dirty.min(end), self.sent.min(end));
    }

    /// The empty segment that a cleaned copy of the segments with these offsets starts as.
    pub fn successor_of(&self, run: &Range<Offset>) -> Segment {
        let run = &self.segments[self.places_of(run)];
        let mut segment = Segment::new(run[0].base, run[run.len() - 1].modified);
        segment.cleanings = run[0].cleanings + 1;
        segment
    }

    /// Puts `segment` in the place of those with these offsets, and returns them.
    pub fn replace(&mut self, run: &Range<Offset>, segment: Segment) -> Vec<Segment> {
        let places = self.places_of(run);
        self.overlong.retain(|base| !run.contains(base));
        self.segments.splice(places, [segment]).collect()
    }

    /// The places in `segments` of those that hold any of `offsets`.
    pub fn places_of(&self, offsets: &Range<Offset>) -> Range<usize> {
        let end = (self.segments).partition_point(|segment| segment.base < offsets.end);
        self.segment_of(offsets.start)..end
    }

    pub fn active(&self) -> &Segment {
        self.segments.last().expect("never empty")
    }

    fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("never empty")
    }

    pub fn end(&self) -> Point {
        Point {
            offset: self.next_offset,
            cursor: self.active().end(),
        }
    }

    /// The place in `segments` of the one that holds `offset`.
    pub fn segment_of(&self, offset: Offset) -> usize {
        self.segments
            .partition_point(|segment| segment.base <= offset)
            - 1
    }

    /// The end of the segment at `place`.
    pub fn end_of(&self, place: usize) -> Point {
        Point {
            offset: self
                .segments
                .get(place + 1)
                .map_or(self.next_offset, |next| next.base),
            cursor: self.segments[place].end(),
        }
    }

    /// The active segment, and before it the sealed ones whose files are still to be finished.
    pub fn unfinished(&self) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.finished)..]
    }

    /// At least the size of the encoded state.
    pub fn encoded_bound(&self) -> usize {
        let pending = self
            .unfinished()
            .iter()
            .map(|segment| segment.index.pending_bytes());
        112 + 112 * self.segments.len()
            + 16 * (self.epochs.len() + self.overlong.len())
            + 176 * self.producers.len()
            + self.transactions.encoded_bound()
            + pending.sum::<usize>()
    }
}
