//! Moving a log's start, and deleting the segments before it.
//!
//! The state changes in memory, is made durable, and only then do files go.

use std::rc::Rc;

use super::checkpoint::Goal;
use super::{Failed, Store};
use crate::model::{Offset, PartitionId, Timestamp};
use crate::storage::error::Unavailable;
use crate::storage::format::Format;
use crate::storage::log::Log;
use crate::storage::outline::{Outline, RetentionPolicy};
use crate::storage::persist::{self, Plan};
use crate::storage::rest::{self, StateFile};
use crate::storage::tail::Tail;

impl Store {
    /// The outline of the log in the directory `name`, which is not open. `None` says that only
    /// opening it can tell, or put its files in order. The high watermark counts as at the end,
    /// where a sole replica's is once it is open.
    pub async fn outline(&self, id: PartitionId, name: &str) -> Option<Outline> {
        let dir = self.env.root.join(name);
        self.replay(&dir).await.ok()?;
        self.offload(move |fs, _| rest::outline(fs, &dir, id)).await
    }

    /// Durably moves the log's start up to `offset`, which is committed. The next
    /// [`Self::retain`] deletes the segments. Like an append, this waits while the log is held.
    pub async fn delete_before(
        self: &Rc<Self>,
        log: &Rc<Log>,
        offset: Offset,
    ) -> Result<(), Unavailable> {
        self.check()?;
        log.check()?;
        assert!(offset <= log.committed_offset());
        let cuts = log.cuts();
        self.wait(&self.progress, || !log.is_held()).await?;
        log.check().and(log.check_uncut(cuts))?;
        log.advance_start(offset);
        if log.inner.borrow().durable_start >= log.start_offset() {
            return Ok(());
        }
        let log = log.clone();
        self.detached(|store| async move { store.record_state(&log).await })
            .await
    }

    /// Deletes the segments that have expired, unless the log is being compacted.
    pub async fn retain(
        &self,
        log: &Rc<Log>,
        policy: &RetentionPolicy,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        self.check()?;
        log.check()?;
        let Ok(_cleaning) = log.cleaning.try_lock() else {
            return Ok(());
        };
        let all_expired = || {
            let segments = log.inner.borrow().state.segments.len();
            log.outline().expired(policy, now) == segments
        };
        self.seal_if(log, all_expired, now).await?;
        let outline = log.outline();
        let count = outline.expired(policy, now).min(outline.ready);
        if count == 0 {
            return Ok(());
        }
        let deleted = {
            let _layout = log.layout.write().await;
            let inner = &mut *log.inner.borrow_mut();
            inner.close_finished_file();
            inner.state.delete_segments(count)
        };
        self.record_state(log).await?;
        for segment in deleted {
            log.check()?;
            self.remove_segment(log, segment.base).await?;
            self.env.metrics.retention_segments.add(1);
            self.env.metrics.retention_bytes.add(segment.size);
        }
        self.trim_aborts(log).await
    }

    /// Finishes the active segment and starts an empty one, if `due` holds and the log is quiet
    /// for long enough to be settled. A busier log rolls by itself.
    pub(super) async fn seal_if(
        &self,
        log: &Rc<Log>,
        due: impl Fn() -> bool,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        if !due() {
            return Ok(());
        }
        if log.inner.borrow().open {
            self.checkpoint(vec![log.clone()], Goal::Settle).await?;
        }
        let _files = log.files.lock().await;
        self.check()?;
        log.check()?;
        if log.inner.borrow().open || !due() {
            return Ok(());
        }
        let plan = {
            let inner = &mut *log.inner.borrow_mut();
            if inner.state.active().size == 0 {
                return Ok(());
            }
            inner.paused = true;
            log.note_high_watermark(inner);
            let mut rolled = inner.state.clone();
            rolled.roll(now);
            [Plan::settle(&log.dir, log.id, inner.generation, &rolled)]
        };
        let done = self.offload(|fs, root| persist::run(fs, root, &plan).map(|()| plan));
        let [plan] = self.survive(done.await)?;
        let inner = &mut *log.inner.borrow_mut();
        inner.state.roll(now);
        plan.note_done(&mut inner.state);
        let end = inner.state.end();
        (inner.written, inner.flushed) = (end.cursor, end.cursor);
        (inner.tail, inner.paused) = (Tail::default(), false);
        log.commit_empty_segment(end);
        self.progress.notify();
        Ok(())
    }

    /// Returns once every state that a crash can bring back has the changes made so far.
    pub(super) async fn record_state(&self, log: &Rc<Log>) -> Result<(), Unavailable> {
        let files = log.files.lock().await;
        self.alive()?;
        log.check()?;
        let cuts = log.cuts();
        let (start, clean) = (log.start_offset(), log.inner.borrow().state.first_dirty);
        if log.inner.borrow().open {
            drop(files);
            self.checkpoint(vec![log.clone()], Goal::Carry).await?;
            // A direct round that found the journal full is still settling the log.
            drop(log.files.lock().await);
            self.durable_before(self.flush_everything()).await?;
        } else {
            self.rewrite_state_file(log).await?;
        }
        log.check()?;
        log.check_uncut(cuts)?;
        let inner = &mut *log.inner.borrow_mut();
        inner.durable_start = inner.durable_start.max(start);
        inner.durable_clean = inner.durable_clean.max(clean);
        Ok(())
    }

    async fn rewrite_state_file(&self, log: &Log) -> Result<(), Failed> {
        log.note_high_watermark(&mut log.inner.borrow_mut());
        let file = StateFile {
            id: log.id,
            generation: log.inner.borrow().generation,
            state: Ok(log.inner.borrow().state.clone()),
        };
        let path = StateFile::path(&log.dir);
        self.survive(self.offload(move |fs, _| file.save(fs, &path)).await)
    }
}
