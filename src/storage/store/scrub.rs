//! Checking finished segments for damage, and patching them.

use std::rc::Rc;

use super::Store;
use crate::model::{Offset, Timestamp};
use crate::storage::error::{StorageError, Unavailable};
use crate::storage::log::Log;
use crate::storage::patch::{Fit, Patch};
use crate::storage::scrub::Scrub;
use crate::storage::segment_file::WINDOW_BYTES;

/// The size of a read while producers are at work, whose commits may queue behind it in the device.
const POLITE_IO_BYTES: u64 = 64 << 10;

impl Store {
    /// Takes one step, if `scrub` has work. It stops before any damage, which it returns.
    pub async fn scrub(
        &self,
        log: &Log,
        scrub: &mut Scrub,
    ) -> Result<Option<StorageError>, Unavailable> {
        let _layout = log.layout.read().await;
        self.check().and(log.check())?;
        if !scrub.has_work(log) {
            return Ok(None);
        }
        let (mut going, dir, epochs) = (*scrub, log.dir.clone(), log.epochs().clone());
        let io_bytes = match self.producers_at_work() {
            true => POLITE_IO_BYTES,
            false => WINDOW_BYTES,
        };
        let step = self.offload(move |fs, _| (going.run(fs, &dir, &epochs, io_bytes), going));
        let (checked, gone) = step.await;
        self.check().and(log.check())?;
        (self.env.metrics.scrub_bytes).add(gone.position() - scrub.position());
        *scrub = gone;
        Ok(checked.err().filter(|_| scrub.has_work(log)))
    }

    /// Finishes the segment that holds `offset`, unless the log is too busy for that.
    pub async fn finish_segment(
        &self,
        log: &Rc<Log>,
        offset: Offset,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        let _cleaning = log.cleaning.lock().await;
        self.check().and(log.check())?;
        let is_unfinished = || Scrub::of(log, offset).is_none();
        self.seal_if(log, is_unfinished, now).await
    }

    /// Replaces the damage at which `scrub` has stopped, if `batches` fit. They are another
    /// replica's, from [`Scrub::offset`] on. The scrub then goes over them.
    pub async fn patch(
        self: &Rc<Self>,
        log: &Rc<Log>,
        scrub: &mut Scrub,
        batches: Vec<u8>,
    ) -> Result<Fit, Unavailable> {
        let (log, stopped) = (log.clone(), *scrub);
        let patched = self.detached(|store| async move {
            let _cleaning = log.cleaning.lock().await;
            store.check().and(log.check())?;
            if !stopped.has_work(&log) {
                return Err(Unavailable::Deleted);
            }
            let (dir, epochs) = (log.dir.clone(), log.epochs().clone());
            let applied = store.offload(move |fs, _| {
                match Patch::draft(fs, &dir, (&stopped, &epochs), &batches) {
                    Ok(patch) => patch.apply(fs, &dir).map(|()| Fit::Exact),
                    Err(fit) => Ok(fit),
                }
            });
            let fit = store.survive(applied.await)?;
            if fit == Fit::Exact {
                log.inner.borrow_mut().cleaner_rests_until = Timestamp::NONE;
            }
            Ok(fit)
        });
        let fit = patched.await?;
        if fit == Fit::Exact {
            scrub.next = scrub.sure;
        }
        Ok(fit)
    }
}
