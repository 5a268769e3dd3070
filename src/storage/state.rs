//! Everything about a log but its bytes. It changes only by `apply` and `roll`, live and in recovery.

use serde::{Deserialize, Serialize};

use super::epochs::Epochs;
use super::format::Format;
use super::layout::Point;
use super::producers::Producers;
use super::segment::Segment;
use crate::batch::Header;
use crate::model::{Offset, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LogState {
    /// Never empty. The last takes the appends, and the finished ones come first.
    pub segments: Vec<Segment>,
    pub next_offset: Offset,
    pub epochs: Epochs,
    pub producers: Producers,
    /// The setting as of the last append, for recovery and for rebuilding an index.
    pub index_interval: u64,
}

impl Format for LogState {
    const MAGIC: [u8; 4] = *b"BOBL";
    const VERSION: u16 = 1;
}

impl LogState {
    pub fn new(now: Timestamp) -> Self {
        Self {
            segments: vec![Segment::new(Offset(0), now)],
            next_offset: Offset(0),
            epochs: Epochs::default(),
            producers: Producers::default(),
            index_interval: 0,
        }
    }

    pub fn apply(&mut self, header: &Header, now: Timestamp) {
        assert_eq!(header.base_offset(), self.next_offset);
        let interval = self.index_interval;
        self.active_mut().apply(header, interval);
        self.epochs.apply(header.leader_epoch(), self.next_offset);
        self.producers.apply(header, now);
        self.next_offset = header.last_offset().next();
    }

    pub fn roll(&mut self, now: Timestamp) {
        self.active_mut().index_max_timestamp();
        self.segments.push(Segment::new(self.next_offset, now));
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
        64 + 112 * self.segments.len()
            + 16 * self.epochs.len()
            + 176 * self.producers.len()
            + pending.sum::<usize>()
    }
}
