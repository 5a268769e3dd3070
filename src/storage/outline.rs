//! What retention and compaction would do to a log, decided from a few numbers for each segment.
//! A log that is not open has an outline too, so it is opened only when there is work.

use std::ops::Range;

use super::state::LogState;
use crate::model::{Offset, Timestamp};

#[derive(Clone, Copy, Debug, Default)]
pub struct RetentionPolicy {
    /// A segment goes once its newest record is older.
    pub age_ms: Option<i64>,
    /// The oldest segment goes if the others have this much.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct CompactionPolicy {
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    /// How long a tombstone stays after the pass that first meets it.
    pub tombstone_ms: i64,
    /// Only tombstones before this offset go: every replica has compacted past them.
    pub tombstones_before: Offset,
    /// Neighbours are merged up to this size.
    pub segment_bytes: u64,
}

#[derive(Debug, Default)]
pub struct Outline {
    start: Offset,
    first_dirty: Offset,
    /// The last stable offset. Compaction stays before it.
    stable: Offset,
    /// Of the segments that have bytes.
    spans: Box<[Span]>,
    /// How many of them lie wholly below the high watermark.
    replicated: usize,
    /// How many of those are finished and committed. No others are deleted or rewritten.
    pub(super) ready: usize,
}

#[derive(Debug)]
struct Span {
    offsets: Range<Offset>,
    size: u64,
    began: Timestamp,
    newest: Timestamp,
    horizon: Option<Timestamp>,
}

fn age(time: Timestamp, now: Timestamp) -> i64 {
    now.0.saturating_sub(time.0)
}

impl Outline {
    /// `committed` is the base of the segment in which the committed batches end.
    pub(super) fn new(state: &LogState, committed: Offset, high_watermark: Offset) -> Self {
        let segments = state.segments.iter().enumerate();
        let spans = segments
            .filter(|(_, segment)| segment.size > 0)
            .map(|(place, segment)| Span {
                offsets: segment.base..state.end_of(place).offset,
                size: segment.size,
                began: segment.began(),
                newest: segment.newest(),
                horizon: segment.horizon,
            });
        let spans: Box<[Span]> = spans.collect();
        let replicated = spans.partition_point(|span| span.offsets.end <= high_watermark);
        let finished = (state.segments).partition_point(|s| s.finished && s.base < committed);
        Self {
            start: state.start,
            first_dirty: state.first_dirty,
            stable: state.transactions.stable(high_watermark),
            spans,
            replicated,
            ready: finished.min(replicated),
        }
    }

    pub fn has_finished_segments(&self) -> bool {
        self.ready > 0
    }

    pub fn needs_retention(&self, policy: &RetentionPolicy, now: Timestamp) -> bool {
        self.expired(policy, now) > 0
    }

    /// How many segments should go, whether or not they are ready.
    pub(super) fn expired(&self, policy: &RetentionPolicy, now: Timestamp) -> usize {
        let mut left: u64 = self.spans.iter().map(|span| span.size).sum();
        let expired = self.spans[..self.replicated].iter().take_while(|span| {
            left -= span.size;
            span.offsets.end <= self.start
                || policy.bytes.is_some_and(|bytes| left >= bytes)
                || policy.age_ms.is_some_and(|ms| age(span.newest, now) > ms)
        });
        expired.count()
    }

    pub fn needs_compaction(&self, policy: &CompactionPolicy, now: Timestamp) -> bool {
        self.holds_back_compaction(policy, now)
            || self.compaction_goal(policy, now).is_some()
            || !self.with_expired_tombstones(policy, now).is_empty()
    }

    /// Whether the last segment must be sealed, so that its records are compacted in time.
    pub(super) fn holds_back_compaction(&self, policy: &CompactionPolicy, now: Timestamp) -> bool {
        let last = self.spans[self.ready..].last();
        self.replicated == self.spans.len()
            && last.is_some_and(|span| age(span.began, now) > policy.max_lag_ms)
    }

    /// The offset up to which the log should be compacted now, if enough of it is dirty.
    pub(super) fn compaction_goal(
        &self,
        policy: &CompactionPolicy,
        now: Timestamp,
    ) -> Option<Offset> {
        let ready = &self.spans[..self.ready];
        let ready = &ready[..ready.partition_point(|span| span.offsets.end <= self.stable)];
        let (clean, dirty) =
            ready.split_at(ready.partition_point(|span| span.offsets.end <= self.first_dirty));
        let old_enough =
            |span: &&Span| policy.min_lag_ms == 0 || age(span.newest, now) >= policy.min_lag_ms;
        let dirty = &dirty[..dirty.iter().take_while(old_enough).count()];
        let bytes = |spans: &[Span]| spans.iter().map(|span| span.size).sum::<u64>() as f64;
        let goal = dirty.last()?.offsets.end;
        let overdue = |span: &Span| age(span.began, now) > policy.max_lag_ms;
        let ratio = bytes(dirty) / (bytes(clean) + bytes(dirty));
        (ratio > policy.min_dirty_ratio || dirty.iter().any(overdue)).then_some(goal)
    }

    /// The offsets of the segments that have tombstones to remove.
    pub(super) fn with_expired_tombstones(
        &self,
        policy: &CompactionPolicy,
        now: Timestamp,
    ) -> Vec<Range<Offset>> {
        // A segment counts only once all of it may lose them, or it would be copied again and again.
        let due = self.spans[..self.ready].iter().filter(|span| {
            span.has_expired_tombstones(now) && span.offsets.end <= policy.tombstones_before
        });
        due.map(|span| span.offsets.clone()).collect()
    }

    /// Divides the segments that begin before `end` into runs, each of which becomes one segment.
    pub(super) fn runs_before(&self, end: Offset, segment_bytes: u64) -> Vec<Range<Offset>> {
        let mut runs: Vec<Range<Offset>> = Vec::new();
        let mut size = 0;
        for span in self.spans.iter().take_while(|s| s.offsets.start < end) {
            size += span.size;
            // An index holds offsets as 31 bits above the base.
            let fits = |run: &&mut Range<Offset>| {
                size <= segment_bytes && span.offsets.end.0 - run.start.0 <= i64::from(i32::MAX)
            };
            if let Some(run) = runs.last_mut().filter(fits) {
                run.end = span.offsets.end;
            } else {
                runs.push(span.offsets.clone());
                size = span.size;
            }
        }
        runs
    }
}

impl Span {
    fn has_expired_tombstones(&self, now: Timestamp) -> bool {
        self.horizon.is_some_and(|horizon| horizon <= now)
    }
}
