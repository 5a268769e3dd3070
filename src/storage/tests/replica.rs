//! What replication does to a log, and the part of the oracle that follows it: the high watermark's
//! bound moves, and the log is cut back.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::FutureExt;

use super::ledger::Ledger;
use super::load::{Client, Load};
use super::node::wall_clock;
use crate::model::Offset;
use crate::storage::{Log, Unavailable};

#[derive(Default)]
pub struct Replica {
    /// The log has peers, so its high watermark is bounded.
    pub has_peers: bool,
    /// Its batches may skip offsets.
    pub gaps: bool,
    /// The high watermark was never allowed past this.
    pub allowed: Offset,
    /// A cut that was asked for, and may or may not have happened.
    pub pending: Option<Pending>,
    /// Records that compaction may have removed for the sake of others that were then cut.
    pub excused: BTreeSet<Offset>,
}

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    Truncate(Offset),
    Restart(Offset),
}

#[derive(Clone, Copy)]
pub struct Pending {
    cut: Cut,
    /// What [`Log::cuts`] said before.
    cuts: u32,
}

impl Ledger {
    /// No record from here on has been below the high watermark.
    pub fn replicated(&self) -> Offset {
        match self.replica.has_peers {
            true => self.replica.allowed.max(self.cleaning.asked),
            false => Offset::MAX,
        }
    }

    /// Follows a cut that has ended. Its caller may be gone, or not be the first to run.
    pub fn catch_up(&mut self, log: &Log) {
        let ended = !log.is_being_cut() && log.check().is_ok();
        if let Some(Pending { cut, cuts }) = self.replica.pending.take_if(|_| ended)
            && log.cuts() != cuts
        {
            assert!(
                self.follow_cut(cut, log, self.batches.len()),
                "{cut:?} ended at {}",
                log.end_offset()
            );
            self.expect_all();
        }
    }

    /// A log that was opened in the middle of a cut has all of it or none.
    pub fn resolve_cut(&mut self, log: &Log) {
        if let Some(Pending { cut, .. }) = self.replica.pending.take() {
            self.follow_cut(cut, log, self.shown);
        }
    }

    /// Returns whether `log` looks as `cut` leaves it. It must have what precedes the cut of the
    /// first `needed` batches.
    fn follow_cut(&mut self, cut: Cut, log: &Log, needed: usize) -> bool {
        let (Cut::Truncate(offset) | Cut::Restart(offset)) = cut;
        let (start, end) = (log.start_offset(), log.end_offset());
        let knows_nothing = log.producers().iter().count() == 0 && log.epochs().latest().is_none();
        let restarted = (start, end) == (offset, offset) && knows_nothing;
        let sealed = log.inner.borrow().state.active().size == 0;
        match cut {
            Cut::Restart(_) if !restarted => return false,
            Cut::Restart(_) => {}
            Cut::Truncate(_) if end > offset || !sealed => return false,
            Cut::Truncate(_) => {
                self.cleaning.promised = self.cleaning.promised.min(end);
                let checked = self.cleaning.checked.max(start);
                self.check_start(start);
                self.cleaning.checked = checked;
                let kept = &self.batches[..needed.min(self.count_before(offset))];
                let last = kept
                    .last()
                    .map_or(end, |last| last.header.last_offset().next());
                self.check_gap(end..last);
            }
        }
        let records = self.batches.iter().flat_map(|batch| &batch.records);
        let excused = records.filter(|record| record.offset < end && self.may_be_compacted(record));
        self.replica.excused = excused.map(|record| record.offset).collect();
        let mut later = BTreeMap::new();
        for batch in self.batches.iter_mut().rev() {
            let count = later.entry(batch.header.producer_id()).or_insert(0);
            *count += 1;
            batch.forgotten |= *count > 5;
        }
        self.keep(if restarted { 0 } else { self.count_before(end) });
        if restarted {
            (self.origin, self.replica.excused) = (end, BTreeSet::new());
        }
        self.replica.allowed = self.replica.allowed.clamp(start, end);
        self.cleaning.asked = self.cleaning.asked.min(end);
        self.cleaning.promised = self.cleaning.promised.min(end);
        self.cleaning.checked = start;
        self.epoch += 1;
        assert_eq!(self.end(), end, "not a border between batches");
        assert!(log.high_watermark() <= end && log.cleaned_offset() <= end);
        true
    }
}

impl Client {
    pub fn bound(&self, bound: Offset) {
        let (before, bytes) = (self.log.high_watermark(), self.log.visible_bytes());
        let allowed = &mut self.ledger().replica.allowed;
        *allowed = bound.max(*allowed);
        self.log.bound_high_watermark(bound);
        let after = before.max(bound.min(self.log.committed_offset()));
        assert_eq!(self.log.high_watermark(), after);
        assert_eq!(self.log.visible_bytes() != bytes, after > before);
    }

    /// Nothing else may be cutting the log.
    pub async fn cut(&self, cut: Cut) -> Result<(), Unavailable> {
        let (store, log, now) = (&self.store, &self.log, wall_clock(&self.executor));
        log.check()?;
        let cuts = log.cuts();
        let needed = !matches!(cut, Cut::Truncate(offset) if offset >= log.end_offset());
        self.ledger().replica.pending = needed.then_some(Pending { cut, cuts });
        match cut {
            Cut::Truncate(offset) => store.truncate(log, offset, now).await?,
            Cut::Restart(offset) => store.restart_at(log, offset, now).await?,
        }
        assert_eq!(log.cuts(), cuts + u32::from(needed));
        Ok(())
    }

    /// Moves the bound, and now and then cuts the log.
    pub async fn replicator(self, load: Load) -> Result<(), Unavailable> {
        let mut rng = self.executor.rng();
        for _ in 0..load.batches {
            self.pause(load.longest_pause * 2).await;
            self.log.check()?;
            let (mark, end) = (self.log.high_watermark().0, self.log.end_offset().0);
            let cut = match rng.u8(..32) {
                0..3 => Cut::Truncate(Offset(rng.i64(mark..=end))),
                3 => Cut::Truncate(Offset(rng.i64(self.log.start_offset().0..=end))),
                4 => Cut::Truncate(Offset((end - rng.i64(0..60)).max(0))),
                5 if rng.bool() => Cut::Restart(Offset((end + rng.i64(-20..20)).max(0))),
                _ => {
                    self.bound(Offset(end + rng.i64(-6..3)));
                    continue;
                }
            };
            if rng.bool() {
                self.cut(cut).await?;
            } else {
                self.cut(cut).now_or_never().transpose()?;
                let now = wall_clock(&self.executor);
                self.store.truncate(&self.log, Offset::MAX, now).await?;
                assert!(!self.log.is_being_cut());
            }
        }
        Ok(())
    }
}
