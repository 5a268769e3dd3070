//! Removing a partition's records: on request, by retention and by compaction.

use super::{Declined, Partition};
use crate::model::{Guard, Offset, Timestamp};
use crate::storage::{KeyMemory, Unavailable};

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("the topic's cleanup.policy is compact, without delete")]
    OnlyCompacted,
    #[error("the offset is negative, or past the high watermark")]
    OutOfRange,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Partition {
    /// Returns the log's start, once that is durable.
    pub async fn delete_before(&self, offset: Offset) -> Result<Offset, DeleteError> {
        if self.settings.get().only_compacted {
            return Err(DeleteError::OnlyCompacted);
        }
        if !(Offset(0)..=self.high_watermark()).contains(&offset) {
            return Err(DeleteError::OutOfRange);
        }
        let start = offset.max(self.log.start_offset());
        self.store.delete_before(&self.log, start).await?;
        self.announce();
        Ok(start)
    }

    /// Waits until the followers' logs, too, start no earlier.
    pub async fn deleted_everywhere(&self, start: Offset) -> Result<(), Declined> {
        let is_done = || self.leading(|leader| leader.followers.all_start_at(start));
        self.until(|| is_done() != Some(false)).await;
        is_done().map(drop).ok_or(Declined::NotLeader)
    }

    /// Lets go of the segments and the producers that have expired.
    pub async fn retain(&self, now: Timestamp) -> Result<(), Unavailable> {
        let settings = self.settings.get();
        let silent_since = now.0.saturating_sub(settings.policy.producer_expiry_ms);
        self.log.expire_producers(Timestamp(silent_since));
        let start = self.log.start_offset();
        let retained = self.store.retain(&self.log, &settings.retention, now).await;
        if self.log.start_offset() != start {
            self.announce();
        }
        retained
    }

    pub async fn compact(&self, memory: KeyMemory, now: Timestamp) -> Result<(), Unavailable> {
        let Some(mut policy) = self.settings.get().compaction else {
            return Ok(());
        };
        // A replica that still had an older value would keep it for good without the tombstone.
        // So would a copy that is being made in another directory.
        policy.tombstones_before = match self.metadata().directory_move(self.place.node) {
            _ if !Guard::TombstonesWait.holds() => Offset::MAX,
            Some(_) => Offset(0),
            None => self.cleaned_by_all.get(),
        };
        let cleaned = self.log.cleaned_offset();
        let compacted = self.store.compact(&self.log, &policy, memory, now).await;
        if self.log.cleaned_offset() != cleaned {
            #[cfg(test)]
            crate::sim::observer::count("compactions");
            self.announce();
        }
        compacted
    }
}
