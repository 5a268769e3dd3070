//! Giving the space of a removed segment back without holding up commits.
//!
//! A file system that discards what it frees does so when the file's last descriptor is closed,
//! and a device may serve nothing else meanwhile.

use std::sync::Arc;
use std::time::Duration;

use super::{Failed, Store};
use crate::model::Offset;
use crate::runtime::{BLOCK, File};
use crate::storage::error::Context;
use crate::storage::leftovers::{forget_gently, remove_segment};
use crate::storage::log::Log;

/// Producers count as at work until there has been no commit for this long.
const QUIET_AFTER: Duration = Duration::from_millis(250);

/// The least that one step frees. Discarding it takes about as long as a write behind the journal.
const STEP_BYTES: u64 = 512 << 10;

/// Between steps, so that a commit's write and its flush do not both meet one.
const PAUSE: Duration = Duration::from_micros(500);

impl Store {
    pub(super) fn producers_at_work(&self) -> bool {
        let last = self.last_commit.get();
        last.is_some_and(|at| self.env.disk.now() < at + QUIET_AFTER)
    }

    pub(super) async fn remove_segment(&self, log: &Log, base: Offset) -> Result<(), Failed> {
        let dir = log.dir.clone();
        let removed = self.offload(move |fs, _| remove_segment(fs, &dir, base));
        self.free(log, self.survive(removed.await)?).await
    }

    /// Closes a segment of `log` that has lost its name. While producers are at work it is cut
    /// down in steps first, unless somebody may still see its bytes.
    pub(super) async fn free(&self, log: &Log, file: Option<Arc<dyn File>>) -> Result<(), Failed> {
        let Some(file) = file else {
            return Ok(());
        };
        let (held, dir, gently) = (file.clone(), log.dir.clone(), self.producers_at_work());
        let to_cut = self.offload(move |fs, _| {
            forget_gently(&*held);
            if !(gently && held.is_abandoned()) {
                return Ok(0);
            }
            // A crash must not bring the name back with a part of the bytes.
            fs.flush_dir(&dir).to("flush", &dir)?;
            Ok(held.size().unwrap_or(0))
        });
        let mut size = self.survive(to_cut.await)?;
        let written = || self.env.metrics.segment_bytes.get();
        let mut before = written();
        let has_time = || self.check().and(log.check()).is_ok() && !log.is_held();
        while size > 0 && self.producers_at_work() && has_time() {
            // Freeing outruns the producers, however slow the device's steps are.
            let step = STEP_BYTES.max(2 * (written() - before));
            before = written();
            size = size.saturating_sub(step).next_multiple_of(BLOCK as u64);
            let held = file.clone();
            if self.offload(move |_, _| held.set_size(size)).await.is_err() {
                // Closing frees the rest.
                break;
            }
            self.env.disk.sleep(PAUSE).await;
        }
        self.offload(move |_, _| drop(file)).await;
        Ok(())
    }
}
