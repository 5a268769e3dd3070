//! The task that decides when to checkpoint: for journal space, for memory, for idle logs, and at
//! the end.

use std::cmp::Reverse;
use std::rc::Rc;
use std::time::Duration;

use super::checkpoint::Goal;
use super::{Failed, Phase, Store};
use crate::runtime::BLOCK;
use crate::storage::journal::{Seq, Superblock};
use crate::storage::log::Log;

/// Also the longest that write-behind leaves an append unflushed.
pub(super) const TICK: Duration = Duration::from_secs(1);

/// A log without an append for this many ticks is settled, which frees its memory and spares the
/// next start its replay.
const IDLE_TICKS: u64 = 30;

/// Idle logs are looked for this often, so that many share their flushes.
const IDLE_CHECK_TICKS: u64 = 5;

/// How many logs share the flushes of one checkpoint.
const LOGS_PER_CHECKPOINT: usize = 256;

impl Store {
    pub(super) fn start_upkeep(self: &Rc<Self>) {
        self.spawn(Self::tick);
        self.spawn(Self::keep_up);
        self.spawn(|store| async move { store.finish_backlog().await });
    }

    pub(super) fn upkeep_is_due(&self) -> bool {
        self.journal_is_crowded() || self.memory_is_crowded()
    }

    fn journal_is_crowded(&self) -> bool {
        self.journal.borrow().used() > self.capacity / 2
    }

    fn memory_is_crowded(&self) -> bool {
        self.memory.dirty.get() > self.limits.dirty_bytes / 4 * 3
    }

    async fn tick(self: Rc<Self>) -> Result<(), Failed> {
        loop {
            self.env.disk.sleep(TICK).await;
            self.check().or(Err(Failed))?;
            self.ticks.set(self.ticks.get() + 1);
            self.journal.borrow_mut().stage_witness();
            self.flush_everything();
            self.staged.notify();
            self.work.notify();
            self.review_space().await?;
            self.drop_old_windows().await;
            if self.memory.cached.get() > 0 {
                for log in self.pinned_before(Seq::MAX, usize::MAX) {
                    self.trim_tail(&mut log.inner.borrow_mut());
                    self.env.disk.yield_if_due().await;
                }
            }
        }
    }

    async fn keep_up(self: Rc<Self>) -> Result<(), Failed> {
        let mut idle_check = IDLE_CHECK_TICKS;
        let mut idle = Vec::new();
        while self.phase.get() == Phase::Open {
            if self.journal_is_crowded() {
                self.free_journal().await?;
            }
            if self.memory_is_crowded() {
                self.free_memory().await?;
            }
            if idle.is_empty() && self.ticks.get() >= idle_check {
                idle_check = self.ticks.get() + IDLE_CHECK_TICKS;
                idle = self.pinned_before(Seq::MAX, usize::MAX);
                idle.retain(|log| {
                    log.inner.borrow().last_append_tick + IDLE_TICKS <= self.ticks.get()
                });
            }
            if !idle.is_empty() {
                let some = idle.split_off(idle.len().saturating_sub(LOGS_PER_CHECKPOINT));
                self.checkpoint(some, Goal::Settle).await?;
                self.advance_head().await?;
            }
            let due = || {
                self.upkeep_is_due()
                    || !idle.is_empty()
                    || self.ticks.get() >= idle_check
                    || self.phase.get() != Phase::Open
            };
            self.wait(&self.work, due).await?;
        }
        while self.settle_oldest().await? {}
        self.finish_backlog().await?;
        self.durable_before(self.flush_everything()).await?;
        let retired = Superblock {
            salt: None,
            ..self.superblock()
        };
        self.update_superblock(retired).await?;
        self.enter(Phase::Closed);
        Ok(())
    }

    /// Up to `most` logs that pin a frame before `end`, oldest first.
    fn pinned_before(&self, end: Seq, most: usize) -> Vec<Rc<Log>> {
        let pins = self.pins.borrow();
        let old = pins.iter().take_while(|((seq, _), _)| *seq < end);
        old.take(most).map(|(_, log)| log.clone()).collect()
    }

    /// Moves the oldest pins outside the newest quarter of the ring, a few logs at a time. It stops as
    /// soon as it may: the later a log's turn comes, the more it has to write for the same work.
    async fn free_journal(&self) -> Result<(), Failed> {
        let keep_from = self.journal.borrow().first_within(self.capacity / 4);
        loop {
            self.checkpoint(
                self.pinned_before(keep_from, LOGS_PER_CHECKPOINT),
                Goal::Carry,
            )
            .await?;
            self.advance_head().await?;
            if !self.journal_is_crowded() || self.pinned_before(keep_from, 1).is_empty() {
                return Ok(());
            }
        }
    }

    /// Writes the largest tails out, and settles logs if their last blocks alone are too many.
    async fn free_memory(&self) -> Result<(), Failed> {
        let enough = || self.memory.dirty.get() <= self.limits.dirty_bytes / 2;
        let mut logs = self.pinned_before(Seq::MAX, usize::MAX);
        logs.retain(|log| log.inner.borrow().tail.dirty_bytes() > BLOCK);
        logs.sort_by_cached_key(|log| Reverse(log.inner.borrow().tail.dirty_bytes()));
        for log in logs {
            let _files = log.files.lock().await;
            if enough() || self.journal_is_crowded() {
                return Ok(());
            }
            if log.check().is_ok() {
                let end = log.inner.borrow().state.end().cursor;
                self.write_out(&log, end.block_start(), false).await?;
                let inner = &mut *log.inner.borrow_mut();
                inner.tail.shrink(inner.state.end().cursor, &self.memory);
                self.trim_tail(inner);
                self.progress.notify();
            }
        }
        let last_blocks = self.pins.borrow().len() * BLOCK;
        if last_blocks > self.limits.dirty_bytes / 2 {
            self.settle_oldest().await?;
        } else if self.memory_is_crowded() {
            // What is left came meanwhile. Give its own writes a moment.
            self.env.disk.sleep(Duration::from_millis(1)).await;
        }
        self.progress.notify();
        Ok(())
    }

    /// Returns whether there were any.
    async fn settle_oldest(&self) -> Result<bool, Failed> {
        let logs = self.pinned_before(Seq::MAX, LOGS_PER_CHECKPOINT);
        let any = !logs.is_empty();
        self.checkpoint(logs, Goal::Settle).await?;
        Ok(any)
    }
}
