//! Freeing the journal. A checkpoint moves the pins of a few logs forward, or settles them; the
//! head then follows the oldest pin.

use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::OwnedMutexGuard;

use super::{Failed, Store};
use crate::runtime::{BLOCK, Slice};
use crate::storage::error::Context;
use crate::storage::format::Format;
use crate::storage::journal::{JournalFile, SUPERBLOCKS, Seq, Superblock};
use crate::storage::layout::{Cursor, Point};
use crate::storage::log::Log;
use crate::storage::persist::{Plan, Scrap};
use crate::storage::tail::Tail;

/// A checkpoint's further writes wait, so that commits do not queue behind many in the device.
const WRITES_IN_FLIGHT: usize = 2;

/// A tail up to this size is carried forward whole, and costs its log no write and no flush.
const MAX_TAIL_CARRIED: usize = 16 << 10;

/// Up to this much of a log is written as a [`Scrap`].
const MAX_SCRAP_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// Put the log's state and last bytes in the journal again, and flush what precedes them.
    Carry,
    /// Write all of the log to its directory. This needs no room in the journal.
    Settle,
}

/// One log's part in a checkpoint.
pub(super) struct Step {
    log: Rc<Log>,
    _files: OwnedMutexGuard<()>,
    end: Point,
    action: Action,
    scrap: Option<Scrap>,
}

impl Step {
    /// How far its segments are to be written.
    fn reach(&self) -> Cursor {
        match self.action {
            Action::Settle(_) => self.end.cursor,
            _ => self.end.cursor.block_start(),
        }
    }
}

enum Action {
    Done,
    /// Flush the whole blocks before the end, then pin this frame.
    Repin(Seq),
    Settle(Plan),
}

impl Store {
    /// Lets `logs` do without the frames that they pin now. Appends go on meanwhile.
    pub(super) async fn checkpoint(&self, logs: Vec<Rc<Log>>, goal: Goal) -> Result<(), Failed> {
        let (mut steps, mut direct) = (Vec::new(), Vec::new());
        for log in logs {
            self.env.disk.yield_if_due().await;
            let files = log.files.clone().lock_owned().await;
            self.alive()?;
            let mut inner = log.inner.borrow_mut();
            if log.check().is_err() {
                self.pin(&log, &mut inner, None);
            } else if inner.direct.is_some() {
                // Its next round moves its pin.
                inner.bytes_since_state = usize::MAX;
                direct.push((log.clone(), inner.pin));
            } else if inner.open {
                drop(inner);
                let step = self.begin_step(log, files, goal);
                steps.extend((!matches!(step.action, Action::Done)).then_some(step));
            }
        }
        self.finish_steps(steps).await?;
        for (log, pin) in direct {
            let moved = || {
                let inner = log.inner.borrow();
                inner.pin != pin || inner.direct.is_none() || log.check().is_err()
            };
            self.wait(&self.progress, moved).await?;
        }
        self.env.metrics.checkpoints.add(1);
        Ok(())
    }

    /// Then a log brings along no more than it must.
    pub(super) fn carries_much(&self) -> bool {
        self.carried.get() as u64 >= self.capacity / 8
    }

    pub(super) fn begin_step(&self, log: Rc<Log>, files: OwnedMutexGuard<()>, goal: Goal) -> Step {
        let mut guard = log.inner.borrow_mut();
        let inner = &mut *guard;
        let end = inner.state.end();
        let most = match self.carries_much() {
            true => BLOCK - 1,
            false => MAX_TAIL_CARRIED,
        };
        let small = inner.flushed == inner.written
            && inner.unwritten() <= most
            && inner.state.unfinished().len() == 1
            && !inner.new_names;
        let from = if small {
            inner.written
        } else {
            end.cursor.block_start()
        };
        // If carrying filled much of each lap, the journal would do little else.
        let affordable = (self.carried.get() as u64) < self.capacity / 4;
        let carried = if goal == Goal::Carry && affordable {
            self.carry(&log, inner, from)
        } else {
            None
        };
        let action = match carried {
            Some(seq) if small => {
                self.pin(&log, inner, Some(seq));
                Action::Done
            }
            Some(seq) => Action::Repin(seq),
            None => {
                // An append from now on begins the next generation, at `end`. That must wait if
                // the journal lacks bytes before it.
                inner.open = false;
                log.note_high_watermark(inner);
                inner.paused = inner.direct.take().is_some();
                Action::Settle(Plan::settle(
                    &log.dir,
                    log.id,
                    inner.generation,
                    &inner.state,
                ))
            }
        };
        drop(guard);
        Step {
            log,
            _files: files,
            end,
            action,
            scrap: None,
        }
    }

    /// Copies what the segments lack of the logs that lack little.
    async fn take_scraps(&self, steps: &mut [Step]) -> Result<(), Failed> {
        let (mut room, mut began) = (self.limits.dirty_bytes / 8, None);
        for step in steps {
            self.env.disk.yield_if_due().await;
            let (inner, reach) = (step.log.inner.borrow(), step.reach());
            if let Some(size @ 1..=MAX_SCRAP_BYTES) = reach.since(inner.written)
                && size <= room
            {
                let mut bytes = Vec::with_capacity(size);
                (inner.tail.bytes(inner.written, reach.position))
                    .for_each(|part| bytes.extend(part));
                let at = inner.written;
                step.scrap = Some(Scrap { at, bytes });
                (room, began) = (room - size, began.max(Some(inner.began)));
            }
        }
        // As for any write that may tear a block with acknowledged bytes.
        self.durable_before(began.map_or(0, |began| began + 1))
            .await
    }

    pub(super) async fn finish_steps(&self, mut steps: Vec<Step>) -> Result<(), Failed> {
        self.take_scraps(&mut steps).await?;
        let large = steps.iter().filter(|step| step.scrap.is_none());
        let writes = stream::iter(large).map(|step| self.write_out(&step.log, step.reach(), false));
        writes
            .buffer_unordered(WRITES_IN_FLIGHT)
            .try_collect::<()>()
            .await?;

        let logs: Vec<Rc<Log>> = steps.iter().map(|step| step.log.clone()).collect();
        let plan = |step: &mut Step| {
            let plan = match step.action {
                Action::Repin(_) => self.flush_plan(&step.log, step.reach()),
                _ => match std::mem::replace(&mut step.action, Action::Done) {
                    Action::Settle(plan) => plan,
                    _ => unreachable!("finished steps are left out"),
                },
            };
            plan.with(step.scrap.take())
        };
        self.persist(&logs, steps.iter_mut().map(plan).collect())
            .await?;

        for Step {
            log, end, action, ..
        } in &steps
        {
            let inner = &mut *log.inner.borrow_mut();
            if let Action::Repin(seq) = *action {
                self.pin(log, inner, Some(seq));
                continue;
            }
            log.advance(*end, true);
            inner.paused = false;
            self.pin(log, inner, inner.open.then_some(inner.began));
            if !inner.open {
                (inner.tail, inner.file) = (Tail::default(), None);
            }
        }
        Ok(())
    }

    /// Frees the frames that no log pins.
    pub(in crate::storage) async fn advance_head(&self) -> Result<(), Failed> {
        // A pin may rest on an entry that is only staged.
        let end = self.flush_everything();
        let oldest = || self.pins.borrow().keys().next().map_or(end, |pin| pin.0);
        let before = oldest();
        self.durable_before(end).await?;
        // Meanwhile a log may have joined the last of those frames.
        let oldest = before.min(oldest());
        let Some(head) = self.journal.borrow().place_after_head(oldest) else {
            return Ok(());
        };
        self.update_superblock(Superblock {
            head,
            ..self.superblock()
        })
        .await?;
        self.journal.borrow_mut().free_before(head);
        self.progress.notify();
        Ok(())
    }

    pub(super) fn superblock(&self) -> Superblock {
        Superblock {
            prepared: self.prepared.get(),
            ..self.journal_file.borrow().superblock
        }
    }

    /// Each write flushes only itself. A flush of the file could take the error of a lost frame
    /// away from the flush that acknowledges that frame.
    pub(super) async fn update_superblock(&self, superblock: Superblock) -> Result<(), Failed> {
        let JournalFile { file, path, .. } = self.journal_file.borrow().clone();
        let block = self.env.pool.take(BLOCK);
        block.append(&superblock.encode());
        block.pad_to_block();
        let block = vec![Slice::from(block)];
        for position in SUPERBLOCKS {
            let disk = &self.env.disk;
            let write = disk.write(file.clone(), position, block.clone(), true);
            self.survive(write.await.to("write", &path))?;
        }
        self.journal_file.borrow_mut().superblock = superblock;
        Ok(())
    }
}
