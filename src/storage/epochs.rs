//! Where each leader epoch of a log begins.

use serde::{Deserialize, Serialize};

use crate::batch::Header;
use crate::model::{LeaderEpoch, Offset};

/// The epochs that have batches, with their first offsets; both rise.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub(super) fn apply(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.latest().is_none_or(|latest| epoch > latest) {
            self.0.push((epoch, offset));
        }
    }

    /// The epoch that holds `start` begins there from now on.
    pub(super) fn forget_before(&mut self, start: Offset) {
        let begun = self.0.partition_point(|&(_, first)| first <= start);
        if let Some(holder) = begun.checked_sub(1) {
            self.0.drain(..holder);
            self.0[0].1 = start;
        }
    }

    pub(super) fn cut(&mut self, end: Offset) {
        self.0.retain(|&(_, first)| first < end);
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|&(epoch, _)| epoch)
    }

    /// The epoch in which `offset` was written.
    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let after = self.0.partition_point(|&(_, start)| start <= offset);
        Some(self.0[after.checked_sub(1)?].0)
    }

    /// Whether the batch has the epoch of its offsets, as far as that is known.
    pub fn agree_with(&self, batch: &Header) -> bool {
        (self.at(batch.last_offset())).is_none_or(|epoch| epoch == batch.leader_epoch())
    }

    /// The latest epoch up to `epoch`, and the offset at which the one after `epoch` begins.
    pub fn around(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Option<Offset>) {
        let after = self.0.partition_point(|&(known, _)| known <= epoch);
        let floor = after.checked_sub(1).map(|floor| self.0[floor].0);
        (floor, self.0.get(after).map(|&(_, start)| start))
    }
}
