//! What is known about one segment, and when the next begins.

use serde::{Deserialize, Serialize};

use super::format::{MAX_COUNT, MAX_NUMBER};
use super::index::Index;
use super::layout::Cursor;
use crate::batch::Header;
use crate::model::{Offset, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Segment {
    pub base: Offset,
    pub size: u64,
    pub max_timestamp: Timestamp,
    /// The last offset of the first batch with `max_timestamp`.
    pub offset_of_max: Offset,
    /// The first batch's greatest timestamp.
    first_timestamp: Timestamp,
    created: Timestamp,
    /// When it last took an append, by the broker's clock.
    pub modified: Timestamp,
    pub index: Index,
    /// It is sealed, and its files are exact and durable. Its batches may be replaced or cut off,
    /// but no other bytes ever take their place in the file.
    pub finished: bool,
    /// How often the cleaner has replaced its files.
    pub cleanings: u32,
    /// The earliest time at which one of its tombstones may go.
    pub horizon: Option<Timestamp>,
}

/// A segment is sealed before the batch that would take it past one of these.
#[derive(Clone, Copy, Debug)]
pub struct RollPolicy {
    pub bytes: u64,
    pub index_bytes: u64,
    pub age_ms: i64,
}

impl Segment {
    pub fn new(base: Offset, now: Timestamp) -> Self {
        Self {
            base,
            size: 0,
            max_timestamp: Timestamp::NONE,
            offset_of_max: base,
            first_timestamp: Timestamp::NONE,
            created: now,
            modified: now,
            index: Index::default(),
            finished: false,
            cleanings: 0,
            horizon: None,
        }
    }

    /// A segment passes the 4 GiB that an index can name by one batch at most.
    pub fn is_sound(&self) -> bool {
        self.size < 1 << 33
            && (Offset::NONE.0..MAX_NUMBER as i64).contains(&self.offset_of_max.0)
            && self.cleanings < MAX_COUNT
            && self.index.is_sound((!self.finished).then_some(self.size))
    }

    pub fn is_cleaned(&self) -> bool {
        self.cleanings > 0
    }

    /// The time of its first batch; the broker's, if that has none.
    pub fn began(&self) -> Timestamp {
        match self.first_timestamp {
            Timestamp(0..) => self.first_timestamp,
            _ => self.created,
        }
    }

    /// The time of its newest record; the broker's, if none has one.
    pub fn newest(&self) -> Timestamp {
        match self.max_timestamp {
            Timestamp(0..) => self.max_timestamp,
            _ => self.modified,
        }
    }

    pub fn end(&self) -> Cursor {
        Cursor::new(self.base, self.size)
    }

    pub fn must_roll(&self, next: &Header, policy: &RollPolicy, now: Timestamp) -> bool {
        // As in Kafka, age goes by the records' own times where they have any.
        let age = if self.first_timestamp > Timestamp::NONE {
            next.max_timestamp()
                .0
                .saturating_sub(self.first_timestamp.0)
        } else {
            now.0.saturating_sub(self.created.0)
        };
        self.size > 0
            && (self.size + next.size() as u64 > policy.bytes
                || age > policy.age_ms
                || self.index.is_full(policy.index_bytes)
                || next.last_offset().0 - self.base.0 > i64::from(i32::MAX))
    }

    pub fn apply(&mut self, header: &Header, index_interval: u64) {
        if self.size == 0 {
            self.first_timestamp = header.max_timestamp();
        }
        // A batch that compaction has emptied keeps a time that no record has.
        if header.max_timestamp() > self.max_timestamp && header.record_count() > 0 {
            self.max_timestamp = header.max_timestamp();
            self.offset_of_max = header.last_offset();
        }
        if self.index.is_due(self.size, index_interval)
            && let Some(relative) = self.relative(header.last_offset())
        {
            self.index.add_offset(relative, self.size);
            self.index_max_timestamp();
        }
        self.size += header.size() as u64;
    }

    /// A sealed segment's time index ends with its greatest timestamp.
    pub fn index_max_timestamp(&mut self) {
        if let Some(relative) = self.relative(self.offset_of_max) {
            self.index.add_time(self.max_timestamp, relative);
        }
    }

    /// `None` if an index cannot hold it. Only a first batch, after a wide gap, lies that far out,
    /// and the segment then takes no other.
    fn relative(&self, offset: Offset) -> Option<u32> {
        i32::try_from(offset.0 - self.base.0)
            .ok()
            .map(|delta| delta as u32)
    }
}
