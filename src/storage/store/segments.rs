//! Writing tails to their segments, and flushing those. Callers hold the log's `files` lock.

use std::rc::Rc;
use std::sync::Arc;

use super::{Failed, Store};
use crate::model::Offset;
use crate::runtime::{Access, File};
use crate::storage::error::Context;
use crate::storage::layout::{Cursor, LOG, segment_path};
use crate::storage::log::{Inner, Log};
use crate::storage::persist::{self, Plan};

/// Further writes behind the journal wait, so that commits do not queue behind them in the device.
pub(super) const WRITES_IN_FLIGHT: usize = 1;

/// An active segment's index entries go to their files once they take this many bytes: as a rule,
/// and while checkpoints carry much.
const INDEX_BYTES_CARRIED: [usize; 2] = [8 << 10, 1 << 10];

impl Store {
    /// Starts a write behind the journal if the log has gathered enough, or has rolled.
    pub(super) fn queue_write(self: &Rc<Self>, log: &Rc<Log>, inner: &mut Inner) {
        // Partitions that fill evenly must not all be due at once, or commits wait behind the burst.
        let step = self.limits.write_bytes / 32;
        let due = self.limits.write_bytes - step * (log.id.index as usize % 16);
        if !inner.write_queued && inner.unwritten() >= due {
            inner.write_queued = true;
            self.spawn(|store| store.write_behind(log.clone()));
        }
    }

    async fn write_behind(self: Rc<Self>, log: Rc<Log>) -> Result<(), Failed> {
        let _files = log.files.lock().await;
        let turn = self.segment_writes.acquire().await;
        if log.check().is_err() {
            return Ok(());
        }
        let end = log.inner.borrow().state.end().cursor;
        self.write_out(&log, end.block_start(), false).await?;
        drop(turn);
        if log.inner.borrow().state.unfinished()[0].base < end.segment {
            self.flush_log(&log).await?;
        }
        let inner = &mut *log.inner.borrow_mut();
        inner.write_queued = false;
        self.queue_write(&log, inner);
        Ok(())
    }

    /// Writes the log up to `end`, padding the last block of a sealed segment and one that `end`
    /// lies inside. With `flush`, what this call writes is durable.
    pub(super) async fn write_out(
        &self,
        log: &Rc<Log>,
        end: Cursor,
        flush: bool,
    ) -> Result<(), Failed> {
        // The first block may be on disk with acknowledged bytes. If rewriting it tears, the copy
        // with which the generation began must be there.
        let began = log.inner.borrow().began;
        self.durable_before(began + 1).await?;
        let mut refusals = 0;
        loop {
            let (from, to, next, blocks) = {
                let Inner {
                    state,
                    tail,
                    written,
                    ..
                } = &*log.inner.borrow();
                if *written >= end {
                    return Ok(());
                }
                let sealed = state.end_of(state.segment_of(written.segment));
                let (to, next) = if written.segment < end.segment {
                    (sealed.cursor, Cursor::new(sealed.offset, 0))
                } else {
                    (end, end.block_start())
                };
                (
                    *written,
                    to,
                    next,
                    tail.blocks(*written, to.position, &self.env.pool),
                )
            };
            if !blocks.is_empty() {
                let bytes: usize = blocks.iter().map(|block| block.len()).sum();
                self.env.metrics.segment_bytes.add(bytes as u64);
                let file = self.open_segment(log, from).await?;
                let write = (self.env.disk).write(file.clone(), from.position, blocks, flush);
                if let Err(cause) = write.await {
                    let file = (file, segment_path(&log.dir, from.segment, LOG));
                    let place = (from.position, bytes as u64);
                    Box::pin(self.outlast_refusal(file, place, cause, refusals)).await?;
                    refusals += 1;
                    continue;
                }
                self.alive()?;
            }
            let inner = &mut *log.inner.borrow_mut();
            if flush && inner.flushed == from {
                inner.flushed = next;
            }
            inner.written = next;
            self.trim_tail(inner);
            self.progress.notify();
            if to == end {
                return Ok(());
            }
        }
    }

    async fn open_segment(&self, log: &Rc<Log>, at: Cursor) -> Result<Arc<dyn File>, Failed> {
        if let Some((base, file)) = &log.inner.borrow().file
            && *base == at.segment
        {
            return Ok(file.clone());
        }
        let dir = log.dir.clone();
        let opened = self.offload(move |fs, _| {
            if at.position == 0 {
                fs.create_dir(&dir).to("create", &dir)?;
            }
            let path = segment_path(&dir, at.segment, LOG);
            fs.open(&path, Access::WriteDirect).to("open", &path)
        });
        let file = self.survive(opened.await)?;
        let mut open_files = self.open_files.borrow_mut();
        if open_files.len() >= self.limits.open_files
            && let Some(oldest) = open_files.pop_front().and_then(|log| log.upgrade())
        {
            oldest.inner.borrow_mut().file = None;
        }
        let inner = &mut *log.inner.borrow_mut();
        inner.new_names |= at.position == 0;
        if inner.file.replace((at.segment, file.clone())).is_none() {
            open_files.push_back(Rc::downgrade(log));
        }
        Ok(file)
    }

    /// Lets go of the written part of the tail, unless readers are about to need it.
    pub(super) fn trim_tail(&self, inner: &mut Inner) {
        let first = inner.tail.first().map_or(Offset::MAX, |first| first.offset);
        let slowest = inner.readers.slowest(first, self.reader_ticks());
        for keep in [slowest, None] {
            let keep = keep.unwrap_or(Offset(i64::MAX));
            inner
                .tail
                .release(inner.written, keep, inner.state.end(), &self.memory);
            if self.memory.cached.get() <= self.limits.cache_bytes {
                break;
            }
        }
    }

    /// Makes all that is written of `log` durable.
    pub(super) async fn flush_log(&self, log: &Rc<Log>) -> Result<(), Failed> {
        let plan = self.flush_plan(log, log.inner.borrow().written);
        self.persist(std::slice::from_ref(log), vec![plan]).await
    }

    pub(super) fn flush_plan(&self, log: &Log, written: Cursor) -> Plan {
        let inner = log.inner.borrow();
        Plan::flush(
            &log.dir,
            &inner.state,
            (inner.flushed, written),
            inner.new_names,
            INDEX_BYTES_CARRIED[usize::from(self.carries_much())],
        )
    }

    /// Carries out one plan for each log.
    pub(super) async fn persist(
        &self,
        logs: &[Rc<Log>],
        mut plans: Vec<Plan>,
    ) -> Result<(), Failed> {
        if !plans.iter().all(Plan::is_empty) {
            let done = self.offload(|fs, root| persist::run(fs, root, &plans).map(|()| plans));
            plans = self.survive(done.await)?;
        }
        for (log, plan) in logs.iter().zip(plans) {
            let inner = &mut *log.inner.borrow_mut();
            plan.note_done(&mut inner.state);
            if let Some(scrap) = plan.scrap() {
                self.env.metrics.segment_bytes.add(scrap.bytes.len() as u64);
                inner.written = scrap.written();
                self.trim_tail(inner);
            }
            (inner.flushed, inner.new_names) = (inner.written, false);
        }
        self.progress.notify();
        Ok(())
    }
}
