//! Holding a log still, and cutting it back.
//!
//! The log is settled first, which drains its writes and makes its journal entries obsolete. The cut
//! then goes into its state file, under a new generation, before any file changes or any append.

use std::rc::Rc;

use super::Store;
use super::checkpoint::Goal;
use crate::model::{Offset, Timestamp};
use crate::storage::cut::{self, Border};
use crate::storage::error::{StorageError, Unavailable};
use crate::storage::log::Log;
use crate::storage::producers::Producers;
use crate::storage::rest::StateFile;
use crate::storage::retrace;
use crate::storage::state::LogState;
use crate::storage::transactions::Transactions;

/// Makes a log's appends and deletions of records wait, and its compaction give way, until dropped.
pub struct Hold {
    store: Rc<Store>,
    log: Rc<Log>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.log.holds.set(self.log.holds.get() - 1);
        self.store.progress.notify();
    }
}

enum Cut {
    Truncate,
    Restart(Producers),
}

fn uncuttable(error: StorageError) -> Unavailable {
    tracing::error!("A log cannot be cut back: {error}");
    Unavailable::from(&error)
}

impl Store {
    pub fn hold(self: &Rc<Self>, log: &Rc<Log>) -> Hold {
        if log.holds.replace(log.holds.get() + 1) == 0 {
            log.held_since.set(self.ticks.get());
        }
        let (store, log) = (self.clone(), log.clone());
        Hold { store, log }
    }

    /// Durably removes the batches that end at or after `offset`; before the log's start, that is
    /// [`Self::restart_at`]. The high watermark and its bound go no further than what is left.
    ///
    /// Appends wait from the first poll on. If the caller is dropped the cut still happens, so
    /// before trusting the log's end, wait for a call with [`Offset::MAX`], which cuts nothing.
    /// [`Unavailable::Lost`] says that a batch near the cut is damaged.
    pub async fn truncate(
        self: &Rc<Self>,
        log: &Rc<Log>,
        offset: Offset,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        if offset >= log.end_offset() && !log.is_being_cut() {
            return self.check().and(log.check());
        }
        self.cut(log, Cut::Truncate, offset, now).await
    }

    /// Durably empties the log and forgets its producers. It then starts and ends at `offset`.
    /// Otherwise like [`Self::truncate`].
    pub async fn restart_at(
        self: &Rc<Self>,
        log: &Rc<Log>,
        offset: Offset,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        (self.restart_with(log, offset, &Producers::default(), now)).await
    }

    /// Like [`Self::restart_at`], but it then knows what `producers` wrote before `offset`.
    pub async fn restart_with(
        self: &Rc<Self>,
        log: &Rc<Log>,
        offset: Offset,
        producers: &Producers,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        let cut = Cut::Restart(producers.before(offset));
        self.cut(log, cut, offset, now).await
    }

    async fn cut(
        self: &Rc<Self>,
        log: &Rc<Log>,
        kind: Cut,
        offset: Offset,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        assert!(offset >= Offset(0));
        let (log, hold) = (log.clone(), self.hold(log));
        let turn = log.waiting_cuts.borrow().end;
        log.waiting_cuts.borrow_mut().end += 1;
        let cut = self.detached(|store| async move {
            let _hold = hold;
            let is_next = || log.waiting_cuts.borrow().start == turn;
            log.progress.until(is_next).await;
            let outcome = store.run_cut(&log, kind, offset, now).await;
            log.waiting_cuts.borrow_mut().start += 1;
            log.progress.notify();
            outcome
        });
        cut.await
    }

    async fn run_cut(
        &self,
        log: &Rc<Log>,
        kind: Cut,
        offset: Offset,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        let _cleaning = log.cleaning.lock().await;
        let kind = match kind {
            Cut::Truncate if offset >= log.end_offset() => return self.check().and(log.check()),
            Cut::Truncate if offset < log.start_offset() => Cut::Restart(Producers::default()),
            kind => kind,
        };
        self.settle(log).await?;
        let border = match kind {
            Cut::Truncate => self.find_border(log, offset).await?,
            Cut::Restart(_) => Border::at(offset),
        };
        let transactions = self.transactions_at(log, &kind, border.offset).await?;
        self.cut_at(log, kind, (border, transactions), now).await
    }

    /// Puts all of a held log in its directory.
    pub(super) async fn settle(&self, log: &Rc<Log>) -> Result<(), Unavailable> {
        loop {
            self.check()?;
            log.check()?;
            if log.inner.borrow().pin.is_none() {
                break;
            }
            self.checkpoint(vec![log.clone()], Goal::Settle).await?;
        }
        // A frame that became durable later would commit the log up to where it ended before.
        Ok(self.durable_before(self.flush_everything()).await?)
    }

    async fn find_border(&self, log: &Log, offset: Offset) -> Result<Border, Unavailable> {
        let segment = {
            let state = &log.inner.borrow().state;
            state.segments[state.segment_of(offset)].clone()
        };
        let (dir, settled) = (log.dir.clone(), segment.clone());
        let found = self.offload(move |fs, _| Border::find(fs, &dir, settled, offset));
        let mut border = found.await.map_err(uncuttable)?;
        if let Some(kept) = &mut border.kept {
            let latest = self.latest_before(log, segment, border.offset).await?;
            (kept.max_timestamp, kept.offset_of_max) = latest;
            kept.index_max_timestamp();
        }
        Ok(border)
    }

    /// What a settled log's transactions will be after a cut at `end`.
    async fn transactions_at(
        &self,
        log: &Log,
        kind: &Cut,
        end: Offset,
    ) -> Result<Transactions, Unavailable> {
        let (dir, state) = (log.dir.clone(), log.inner.borrow().state.clone());
        let keeps_some = matches!(kind, Cut::Truncate) && end > state.start;
        let found = self.offload(move |fs, _| match keeps_some {
            true => retrace::before_cut(fs, &dir, state, end),
            false => Ok(state.transactions.successor()),
        });
        found.await.map_err(uncuttable)
    }

    async fn cut_at(
        &self,
        log: &Log,
        kind: Cut,
        (border, transactions): (Border, Transactions),
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        let _layout = log.layout.write().await;
        let _files = log.files.lock().await;
        self.alive()?;
        log.check()?;
        self.close_windows(log);
        self.forget_excerpts(log);
        let mut file = {
            let inner = &mut *log.inner.borrow_mut();
            let state = &mut inner.state;
            match kind {
                Cut::Truncate => {
                    // Shortening a file zeroes the rest of its last page, even in a socket's queue.
                    let in_use = border.kept.as_ref().filter(|_| state.sent > border.offset);
                    let overlong = in_use.filter(|kept| !state.overlong.contains(&kept.base));
                    state.overlong.extend(overlong.map(|kept| kept.base));
                    state.cut(border.offset, border.kept, now);
                }
                Cut::Restart(producers) => {
                    *state = LogState::starting_at(border.offset, now);
                    state.producers = producers;
                }
            }
            state.transactions = transactions;
            log.follow_cut(inner);
            StateFile {
                id: log.id,
                generation: inner.generation,
                state: Ok(LogState {
                    cutting: Some(border.last_block),
                    ..inner.state.clone()
                }),
            }
        };
        let dir = log.dir.clone();
        let recorded = self.offload(move |fs, _| cut::record(fs, &dir, &mut file).map(|()| file));
        let recorded = self.survive(recorded.await).inspect_err(|_| {
            // Its end in memory may not be the one on disk.
            log.abandon(Unavailable::Offline);
        });
        let recorded = recorded?.state.expect("just built");
        let inner = &mut *log.inner.borrow_mut();
        inner.state.segments = recorded.segments;
        (inner.durable_start, inner.durable_clean) = (recorded.start, recorded.first_dirty);
        Ok(())
    }

    /// Makes `copy`, which has taken all batches of the held log `original`, durable with the
    /// original's start, high watermark, epochs and producers.
    pub async fn finish_copy(
        self: &Rc<Self>,
        copy: &Rc<Log>,
        original: &Rc<Log>,
    ) -> Result<(), Unavailable> {
        let (copy, original) = (copy.clone(), original.clone());
        let finished = self.detached(|store| async move {
            store.settle(&copy).await?;
            if copy.end_offset() != original.end_offset() {
                return Err(Unavailable::Truncated);
            }
            copy.advance_start(original.start_offset());
            copy.bound_high_watermark(original.high_watermark());
            {
                let (state, model) = (&mut copy.inner.borrow_mut().state, original.inner.borrow());
                state.epochs = model.state.epochs.clone();
                state.producers = model.state.producers.clone();
            }
            if copy.inner.borrow().generation == Default::default() {
                // It has never had files, and needs none.
                return Ok(());
            }
            store.record_state(&copy).await
        });
        finished.await
    }
}
