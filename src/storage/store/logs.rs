//! Logs' comings and goings.
//!
//! A store that lets go of a log voids the log's entries in its journal. So only the last store to
//! have a log can replay anything into it, also after it was removed and added again.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::{Failed, Phase, Store};
use crate::model::{PartitionId, Timestamp};
use crate::storage::error::Unavailable;
use crate::storage::journal::Entry;
use crate::storage::layout::Cursor;
use crate::storage::log::Log;
use crate::storage::rest::{self, Generation};
use crate::storage::roster;

impl Store {
    /// Opens the log in the directory `name`; if there never was one, a new log. It must not be
    /// open, here or in another store: [`Self::release`] and [`Self::discard`] end that.
    pub async fn open(
        &self,
        id: PartitionId,
        name: &str,
        now: Timestamp,
    ) -> Result<Rc<Log>, Unavailable> {
        self.check()?;
        let dir: Arc<Path> = self.env.root.join(name).into();
        self.replay(&dir).await?;
        let loading = dir.clone();
        match self
            .offload(move |fs, _| rest::load(fs, &loading, id, now))
            .await
        {
            Ok((generation, state)) => Ok(Rc::new(Log::settled(id, dir, generation, state))),
            Err(error) => {
                tracing::error!("Partition {name} is offline: {error}");
                Err((&error).into())
            }
        }
    }

    /// Returns once a log that is not open is settled.
    pub(super) async fn replay(&self, dir: &Path) -> Result<(), Failed> {
        if !self.env.backlog.is_unfinished() {
            return Ok(());
        }
        let (backlog, dir) = (self.env.backlog.clone(), dir.to_owned());
        let settled = self.offload(move |fs, root| backlog.settle(fs, root, &dir));
        self.survive(settled.await)
    }

    /// Returns once the last process's journals are retired.
    pub(super) async fn finish_backlog(&self) -> Result<(), Failed> {
        while self.env.backlog.is_unfinished() {
            let backlog = self.env.backlog.clone();
            self.survive(self.offload(move |fs, root| backlog.step(fs, root)).await)?;
        }
        Ok(())
    }

    /// Settles the log and ends all use of it, so that any store of this directory may open it.
    pub async fn release(self: &Rc<Self>, log: &Rc<Log>) -> Result<(), Unavailable> {
        let (log, hold) = (log.clone(), self.hold(log));
        let released = self.detached(|store| async move {
            let _hold = hold;
            let _cleaning = log.cleaning.lock().await;
            store.settle(&log).await?;
            let _layout = log.layout.write().await;
            // The high watermark and the files that were sent may be newer than the stored state.
            if log.inner.borrow().generation != Generation::default() {
                store.record_state(&log).await?;
            }
            log.abandon(Unavailable::Released);
            Ok(store.let_go(&log).await?)
        });
        released.await
    }

    /// Ends all use of a log that is to be removed or set aside. What only the journal had of it
    /// is gone. After an error the journal may still have it, so no store may remove its files.
    pub async fn discard(self: &Rc<Self>, log: &Rc<Log>) -> Result<(), Unavailable> {
        log.abandon(Unavailable::Removed);
        let log = log.clone();
        let discarded = self.detached(|store| async move {
            let _cleaning = log.cleaning.lock().await;
            store.let_go(&log).await
        });
        Ok(discarded.await?)
    }

    async fn let_go(&self, log: &Rc<Log>) -> Result<(), Failed> {
        {
            // Not held while waiting for room: the checkpoint that makes it may want this lock.
            let _files = log.files.lock().await;
            self.close_windows(log);
            let inner = &mut *log.inner.borrow_mut();
            self.pin(log, inner, None);
            (inner.tail, inner.file) = Default::default();
        }
        self.progress.notify();
        if !log.inner.borrow().journaled {
            return Ok(());
        }
        // A full journal is being freed, or retired.
        self.work.notify();
        let retired = || self.phase.get() == Phase::Closed;
        self.wait(&self.progress, || {
            retired() || self.journal.borrow().fits(0)
        })
        .await?;
        if !retired() {
            let void = Entry {
                generation: Generation::VOID,
                ..Self::entry(log, &log.inner.borrow(), Cursor::default())
            };
            let seq = self.journal.borrow_mut().append(&void, 0, []);
            self.staged.notify();
            self.work.notify();
            self.durable_before(seq + 1).await?;
        }
        log.inner.borrow_mut().journaled = false;
        Ok(())
    }

    /// Durably removes the logs in the directories `names`, which are not open.
    pub async fn remove(&self, names: Vec<String>) -> Result<(), Unavailable> {
        self.check()?;
        // Or their entries there could be replayed into the next logs of these names.
        self.finish_backlog().await?;
        let removed = self.offload(move |fs, root| roster::remove(fs, root, &names));
        Ok(self.survive(removed.await)?)
    }

    /// Durably gives up a lost log that is not open, so that it next opens as a new one. Its files
    /// stay in `<name>.damaged`, in the place of any earlier ones.
    pub async fn set_aside(&self, name: &str, id: PartitionId) -> Result<(), Unavailable> {
        self.check()?;
        self.finish_backlog().await?;
        let owned = name.to_owned();
        let moved = self.offload(move |fs, root| roster::set_aside(fs, root, owned));
        if let Some(aside) = self.survive(moved.await)? {
            let (topic, aside) = (id.topic, aside.display());
            tracing::warn!("The files of {name}, topic id {topic}, are set aside in {aside}");
        }
        Ok(())
    }
}
