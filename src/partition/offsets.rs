//! Questions about offsets and leader epochs.
//!
//! The log knows only the epochs that have batches. The current one, while it has none, begins at
//! the log's end.

use super::Partition;
use crate::model::{LeaderEpoch, Offset, Timestamp};
use crate::storage::Unavailable;

/// A client's idea of the current leader epoch is not the leader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochMismatch {
    Older,
    Newer,
}

/// An epoch, and the offset after its last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpochEnd {
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

#[derive(Clone, Copy, Debug)]
pub enum Query {
    Earliest,
    Latest,
    LastStable,
    MaxTimestamp,
    /// The first record at or after this time.
    Time(Timestamp),
}

#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Partition {
    pub fn check_epoch(&self, claimed: LeaderEpoch) -> Result<(), EpochMismatch> {
        match self.epoch.get() {
            current if claimed == current || claimed == LeaderEpoch::NONE => Ok(()),
            current if claimed < current => Err(EpochMismatch::Older),
            _ => Err(EpochMismatch::Newer),
        }
    }

    /// Where `epoch` ends or, if the log lacks it, the one before it. `None` for a future epoch.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd> {
        let current = self.epoch.get();
        if epoch == LeaderEpoch::NONE || epoch > current {
            return None;
        }
        let (floor, next_begins) = self.log.epochs().around(epoch);
        Some(EpochEnd {
            epoch: floor.filter(|_| epoch < current).unwrap_or(epoch),
            offset: next_begins.unwrap_or(self.log.end_offset()),
        })
    }

    /// Whether the high watermark is at least what any earlier leader has shown.
    pub fn has_settled_watermark(&self) -> bool {
        let term_start = self.leading(|leader| leader.followers.term_start());
        term_start.is_some_and(|start| self.high_watermark() >= start)
    }

    pub async fn locate(&self, query: Query) -> Result<Option<Located>, Unavailable> {
        self.store.check()?;
        let found = match query {
            Query::Earliest => Some((self.log.start_offset(), Timestamp::NONE)),
            Query::Latest => Some((self.high_watermark(), Timestamp::NONE)),
            Query::LastStable => Some((self.last_stable_offset(), Timestamp::NONE)),
            Query::MaxTimestamp => self.store.find_latest_time(&self.log).await?,
            Query::Time(time) => self.store.find_by_time(&self.log, time).await?,
        };
        Ok(found.map(|(offset, timestamp)| {
            let stored = self
                .log
                .epochs()
                .at(offset)
                .filter(|_| offset < self.log.end_offset());
            let epoch = stored.unwrap_or(self.epoch.get());
            Located {
                offset,
                timestamp,
                epoch,
            }
        }))
    }
}
