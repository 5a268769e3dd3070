//! What a log remembers of transactions: the open ones, each producer's last marker, and the aborts.
//!
//! All of it follows from the batches, so leaders, followers and recovery arrive at the same.

use std::cell::Ref;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::aborts::{Abort, Aborts};
use super::log::Log;
use super::producers::MAX_PRODUCERS;
use crate::batch::{Header, Marker, Outcome};
use crate::model::{Offset, ProducerId, Timestamp};

/// What a producer's batches take in memory, and what its last marker does.
const PRODUCER_BYTES: usize = 300;
const MARKER_BYTES: usize = 120;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transactions {
    open: BTreeMap<ProducerId, OpenTransaction>,
    /// The first offset of each of those.
    firsts: BTreeSet<Offset>,
    /// Those whose marker a truncation may still take, in the markers' order.
    closed: VecDeque<Closed>,
    /// The markers of all other transactions are before this.
    closed_from: Offset,
    markers: BTreeMap<ProducerId, LastMarker>,
    /// Those of all other producers are before this.
    markers_from: Offset,
    pub(super) aborts: Aborts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenTransaction {
    pub first: Offset,
    pub epoch: i16,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Closed {
    producer: ProducerId,
    was: OpenTransaction,
    marker: Offset,
    /// Where the oldest transaction began that was open up to the marker.
    oldest: Offset,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LastMarker {
    pub epoch: i16,
    pub coordinator_epoch: i32,
    pub offset: Offset,
    /// By the broker's clock.
    pub time: Timestamp,
    /// The leader's note of that coordinator's latest delivery.
    #[serde(skip)]
    pub delivery: Option<Offset>,
    /// Likewise, that it ended a transaction of the epoch before its own.
    #[serde(skip)]
    pub raised_epoch: bool,
}

impl Transactions {
    #[inline]
    pub fn open(&self, producer: ProducerId) -> Option<OpenTransaction> {
        self.open.get(&producer).copied()
    }

    pub(super) fn is_sound(&self) -> bool {
        let firsts = BTreeSet::from_iter(self.open.values().map(|open| open.first));
        let mut markers = (self.markers.values().map(|last| last.offset))
            .chain(self.closed.iter().map(|closed| closed.marker))
            .chain(self.aborts.pending().iter().map(|abort| abort.marker));
        firsts == self.firsts
            && firsts.len() == self.open.len()
            && markers.all(|marker| marker < Offset::MAX)
            && self.aborts.stored.is_sound()
    }

    pub fn open_count(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub fn last_marker(&self, producer: ProducerId) -> Option<&LastMarker> {
        self.markers.get(&producer)
    }

    /// The producers that have an open transaction or a marker. Some come twice.
    pub fn producers(&self) -> impl Iterator<Item = ProducerId> {
        self.open.keys().chain(self.markers.keys()).copied()
    }

    /// Whether a producer without a last marker has had none from `offset` on.
    pub fn has_all_markers_from(&self, offset: Offset) -> bool {
        self.markers_from <= offset
    }

    /// Before this offset every transaction has a marker below the high watermark.
    #[inline]
    pub(super) fn stable(&self, high_watermark: Offset) -> Offset {
        let next = (self.closed).partition_point(|closed| closed.marker < high_watermark);
        let oldest = match self.closed.get(next) {
            Some(closed) => Some(closed.oldest),
            None => self.firsts.first().copied(),
        };
        oldest.map_or(high_watermark, |oldest| oldest.min(high_watermark))
    }

    /// For a batch that is flagged as transactional.
    pub(super) fn apply(&mut self, header: &Header, body: &[u8], now: Timestamp) {
        let (producer, offset) = (header.producer_id(), header.base_offset());
        if let Some(marker) = Marker::read(header, body) {
            self.close(marker, offset);
            self.remember(marker, offset, now);
        } else if !header.is_control() && header.record_count() > 0 {
            // Not for a batch that compaction has emptied: its marker may be gone.
            let (first, epoch) = (offset, header.producer_epoch());
            let open = self.open.entry(producer);
            let open = open.or_insert(OpenTransaction { first, epoch });
            open.epoch = epoch;
            self.firsts.insert(open.first);
        }
    }

    fn close(&mut self, marker: Marker, offset: Offset) {
        let producer = marker.producer.id;
        let Some(was) = self.open.remove(&producer) else {
            return;
        };
        self.closed.push_back(Closed {
            producer,
            was,
            marker: offset,
            oldest: *self.firsts.first().expect("this one at least"),
        });
        self.firsts.remove(&was.first);
        if marker.outcome == Outcome::Abort {
            self.aborts.push(Abort {
                producer,
                first: was.first,
                marker: offset,
                stable: self.firsts.first().copied().unwrap_or(offset.next()),
            });
        }
    }

    fn remember(&mut self, marker: Marker, offset: Offset, time: Timestamp) {
        let before = self.last_marker(marker.producer.id);
        let before = before.filter(|last| last.coordinator_epoch == marker.coordinator_epoch);
        let last = LastMarker {
            epoch: marker.producer.epoch,
            coordinator_epoch: marker.coordinator_epoch,
            offset,
            time,
            delivery: before.and_then(|last| last.delivery),
            raised_epoch: false,
        };
        self.markers.insert(marker.producer.id, last);
        if self.markers.len() > MAX_PRODUCERS {
            let mut offsets = Vec::from_iter(self.markers.values().map(|marker| marker.offset));
            let (_, &mut newest, _) = offsets.select_nth_unstable(MAX_PRODUCERS / 10);
            self.forget(|marker| marker.offset <= newest);
        }
    }

    pub(super) fn note_delivery(
        &mut self,
        marker: Marker,
        delivery: Option<Offset>,
        raised_epoch: bool,
    ) {
        if let Some(last) = self.markers.get_mut(&marker.producer.id)
            && last.coordinator_epoch == marker.coordinator_epoch
        {
            last.delivery = last.delivery.max(delivery);
            last.raised_epoch = raised_epoch;
        }
    }

    pub(super) fn expire(&mut self, silent_since: Timestamp) {
        self.forget(|marker| marker.time <= silent_since);
    }

    fn forget(&mut self, is_old: impl Fn(&LastMarker) -> bool) {
        self.markers.retain(|producer, marker| {
            let goes = is_old(marker) && !self.open.contains_key(producer);
            if goes {
                self.markers_from = self.markers_from.max(marker.offset.next());
            }
            !goes
        });
    }

    /// Lets go of what only a truncation below the high watermark could need.
    pub(super) fn confirm(&mut self, high_watermark: Offset) {
        while let Some(closed) = self.closed.front().filter(|c| c.marker < high_watermark) {
            self.closed_from = closed.marker.next();
            self.closed.pop_front();
        }
        if self.closed.is_empty() {
            self.closed.shrink_to(4);
        }
    }

    /// None, for a log that starts over in the same directory.
    pub(super) fn successor(&self) -> Self {
        let aborts = self.aborts.successor();
        Self {
            aborts,
            ..Self::default()
        }
    }

    /// Whether [`Self::cut`] knows all the transactions that are open at `end`.
    pub(super) fn can_cut(&self, end: Offset) -> bool {
        self.closed_from <= end
    }

    /// Takes back the batches from `end` on, but for their aborts. A marker's epochs stay: they
    /// were decided, whether or not this log has the marker.
    pub(super) fn cut(&mut self, end: Offset) {
        while let Some(closed) = self.closed.back().filter(|closed| closed.marker >= end) {
            self.open.insert(closed.producer, closed.was);
            self.closed.pop_back();
        }
        self.open.retain(|_, open| open.first < end);
        self.firsts = self.open.values().map(|open| open.first).collect();
        self.markers_from = self.markers_from.min(end);
        for marker in self.markers.values_mut().filter(|m| m.offset >= end) {
            (marker.offset, marker.delivery) = (Offset(end.0 - 1), None);
        }
    }

    /// At least its size when encoded.
    pub(super) fn encoded_bound(&self) -> usize {
        96 + 33 * self.open.len()
            + 43 * self.closed.len()
            + 38 * self.markers.len()
            + 40 * self.aborts.pending().len()
    }
}

impl Log {
    #[inline]
    pub fn transactions(&self) -> Ref<'_, Transactions> {
        Ref::map(self.inner.borrow(), |inner| &inner.state.transactions)
    }

    /// Before this offset every transaction has a marker below the high watermark.
    #[inline]
    pub fn last_stable_offset(&self) -> Offset {
        let state = &self.inner.borrow().state;
        (state.transactions.stable(self.high_watermark())).max(state.start)
    }

    /// An abort whose marker is before this has no records left, and is not told.
    pub(super) fn aborts_from(&self) -> Offset {
        self.inner.borrow().state.first_dirty
    }

    /// The highest in the producer's last batch and its last marker.
    pub fn producer_epoch(&self, id: ProducerId) -> Option<i16> {
        let written = self.producers().get(id).map(|producer| producer.epoch);
        written.max(self.transactions().last_marker(id).map(|last| last.epoch))
    }

    /// See [`LastMarker::delivery`].
    pub fn note_delivery(&self, marker: Marker, delivery: Option<Offset>, raised_epoch: bool) {
        (self.inner.borrow_mut().state.transactions).note_delivery(marker, delivery, raised_epoch);
    }

    /// About the memory that [`Self::expire_producers`] can free.
    pub fn producer_bytes(&self) -> usize {
        PRODUCER_BYTES * self.producers().len() + MARKER_BYTES * self.transactions().markers.len()
    }

    /// The times by which [`Self::expire_producers`] goes.
    pub fn visit_producer_times(&self, visit: impl FnMut(Timestamp)) {
        let state = &self.inner.borrow().state;
        let written = state.producers.iter().map(|(_, state)| state.last_seen);
        let marked = state.transactions.markers.values().map(|last| last.time);
        written.chain(marked).for_each(visit);
    }
}
