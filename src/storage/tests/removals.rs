//! The part of the oracle that knows which records a cleaned log may lack.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::ledger::{Batch, Ledger};
use crate::batch::{self, Header};
use crate::model::{Offset, Timestamp};
use crate::storage::{CompactionPolicy, RetentionPolicy};

/// How a partition is cleaned, and what has been asked of it so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cleaning {
    pub retention: RetentionPolicy,
    pub compaction: Option<CompactionPolicy>,
    /// Records have one of this many keys.
    pub keys: u32,
    pub key_bytes: usize,
    /// The time given to the last retention or compaction.
    pub now: Timestamp,
    /// The highest start that was asked for, and the highest that was acknowledged.
    pub asked: Offset,
    pub promised: Offset,
    /// The start that has been found to be right.
    pub checked: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    pub time: Timestamp,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

pub fn records_of(batch: &[u8]) -> Vec<Record> {
    let mut records = Vec::new();
    batch::for_each_record(batch, |record| {
        records.push(Record {
            offset: record.offset,
            time: record.timestamp,
            key: record.key.map(<[u8]>::to_vec),
            value: record.value.map(<[u8]>::to_vec),
        });
    })
    .unwrap();
    records
}

impl Ledger {
    fn records(&self, offsets: Range<Offset>) -> impl Iterator<Item = &Record> {
        let batches = self.batches[self.count_before(offsets.start)..].iter();
        (batches.flat_map(|batch| &batch.records))
            .skip_while(move |record| record.offset < offsets.start)
            .take_while(move |record| record.offset < offsets.end)
    }

    pub fn may_be_compacted(&self, record: &Record) -> bool {
        let Some(policy) = self.cleaning.compaction else {
            return false;
        };
        if self.replica.excused.contains(&record.offset) {
            return true;
        }
        // Records are dated up to 20 ms ahead.
        let age = self.cleaning.now.0 - (record.time.0 - 20);
        let mut later = self.records(record.offset.next()..self.replicated());
        record.offset < self.replicated()
            && (policy.min_lag_ms == 0 || age >= policy.min_lag_ms)
            && (later.any(|later| later.key == record.key)
                || (record.value.is_none() && age >= policy.tombstone_ms))
    }

    /// Checks that these offsets may be without records.
    pub fn check_gap(&self, offsets: Range<Offset>) {
        let gap = offsets.start.max(self.cleaning.checked)..offsets.end;
        for record in self.records(gap) {
            let offset = record.offset;
            assert!(self.may_be_compacted(record), "offset {offset} is lost");
        }
    }

    /// Checks that the log has a reason to start at `start`.
    pub fn check_start(&mut self, start: Offset) {
        let Cleaning { retention, now, .. } = self.cleaning;
        assert!(start >= self.cleaning.promised, "deleted records are back");
        assert!(
            start <= self.replicated().max(self.origin),
            "{start} is not replicated"
        );
        let is_surplus = |offset| {
            let later = self.batches[self.count_before(offset) + 1..].iter();
            let later: usize = later.map(|batch| batch.bytes.len()).sum();
            retention.bytes.is_some_and(|bytes| later as u64 >= bytes)
        };
        for record in self.records(self.cleaning.checked.max(self.cleaning.asked)..start) {
            let old = (retention.age_ms).is_some_and(|ms| now.0 - record.time.0 > ms);
            let offset = record.offset;
            let may_go = old || is_surplus(offset) || self.may_be_compacted(record);
            assert!(may_go, "{offset} went early");
        }
        self.cleaning.checked = start;
    }

    /// Checks that `stored` is what compaction may have left of a batch, with nothing but a gap
    /// between `from` and it. Returns that batch's place.
    pub fn check_compacted(&self, from: Offset, stored: &[u8]) -> usize {
        let header = batch::verify(stored).unwrap();
        assert!(header.last_offset() >= from, "an earlier batch");
        let place = self.count_before(header.base_offset());
        let Batch {
            header: original,
            records,
            ..
        } = &self.batches[place];
        let identity = |header: &Header| {
            let offsets = (header.base_offset(), header.last_offset());
            let sequences = (header.base_sequence(), header.last_sequence());
            (
                offsets,
                header.leader_epoch(),
                header.producer_id(),
                sequences,
            )
        };
        assert_eq!(identity(&header), identity(original));
        let (mut from, left) = (from, records_of(stored));
        for record in &left {
            assert!(records.contains(record), "{} is altered", record.offset);
            self.check_gap(from..record.offset);
            from = from.max(record.offset.next());
        }
        self.check_gap(from..header.last_offset().next());
        if let Some(newest) = left.iter().map(|record| record.time).max() {
            assert_eq!(header.max_timestamp(), newest);
            assert_eq!(header.codec(), original.codec());
        }
        place
    }

    /// Checks the answer to a search by time among `offsets`.
    pub fn check_search(
        &self,
        time: Timestamp,
        offsets: Range<Offset>,
        found: Option<(Offset, Timestamp)>,
    ) {
        let end = found.map_or(offsets.end, |(offset, _)| offset);
        for record in self.records(offsets.start..end).filter(|r| r.time >= time) {
            self.check_gap(record.offset..record.offset.next());
        }
        if let Some((offset, at)) = found {
            assert!(offset >= offsets.start && at >= time);
            assert_eq!(self.records(offset..self.end()).next().unwrap().time, at);
        }
    }

    /// Checks that whoever reads just these offsets ends with each key's latest value, or with none
    /// where that is a tombstone.
    pub fn check_latest(&self, read: &BTreeSet<Offset>) {
        let (mut latest, mut replayed) = (BTreeMap::new(), BTreeMap::new());
        for record in self.records(self.cleaning.checked..self.end()) {
            latest.insert(&record.key, &record.value);
            if read.contains(&record.offset) {
                replayed.insert(&record.key, &record.value);
            }
        }
        let excused = self.records(self.origin..self.end());
        let excused = excused.filter(|record| self.replica.excused.contains(&record.offset));
        let excused: BTreeSet<_> = excused.map(|record| &record.key).collect();
        latest.retain(|key, value| value.is_some() && !excused.contains(key));
        replayed.retain(|key, value| value.is_some() && !excused.contains(key));
        assert!(latest == replayed, "a key has another value");
    }
}
