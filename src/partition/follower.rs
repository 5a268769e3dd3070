//! A follower's side of replication: copying the leader's batches, and cutting what it lacks.

use std::rc::Rc;

use super::Partition;
use super::role::{Feed, Role};
use crate::batch::{self, Damage, HEADER_BYTES, Header};
use crate::model::{BrokerId, Guard, LeaderEpoch, Offset, Timestamp};
use crate::peer::{Marks, Position, Stop};
use crate::storage::{Producers, Unavailable};

#[derive(Clone, Debug, thiserror::Error)]
pub enum CopyError {
    #[error("the leader sent a damaged batch: {0}")]
    Damaged(#[from] Damage),
    #[error("the leader sent a batch from offset {0}, which lies before this log's end")]
    Overlap(Offset),
    #[error("the leader sent a batch whose offsets are out of order")]
    Disorder,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

fn is_in_order(header: &Header, following: &[u8]) -> bool {
    let next = Header::parse(following).map_or(Offset::MAX, |next| next.base_offset());
    (header.base_offset()..next).contains(&header.last_offset())
}

impl Partition {
    /// The broker to follow, if another leads.
    pub fn leader_to_follow(&self) -> Option<BrokerId> {
        let follows = matches!(*self.role.borrow(), Role::Follower(_));
        self.metadata.borrow().leader_broker().filter(|_| follows)
    }

    /// Takes `feed` as the stream from [`Self::leader_to_follow`], in place of any other.
    pub fn follow(&self, feed: Rc<dyn Feed>) -> Position {
        assert!(self.leader_to_follow().is_some());
        self.become_a(Role::Follower(Some(feed)));
        Position {
            leader_epoch: self.epoch.get(),
            end: self.log.end_offset(),
            last_epoch: self.log.epochs().latest(),
        }
    }

    /// Appends batches as they are, for as long as `is_wanted`. It waits only for room.
    pub async fn copy(
        &self,
        mut batches: &[u8],
        is_wanted: impl Fn() -> bool,
        now: Timestamp,
    ) -> Result<(), CopyError> {
        while !batches.is_empty() {
            let header = batch::verify(batches)?;
            let (batch, rest) = batches.split_at(header.size());
            // No checksum covers its offset, and a wrong one would pass for a gap.
            if header.base_offset() != self.log.end_offset() && !is_in_order(&header, rest) {
                return Err(CopyError::Disorder);
            }
            let mut policy = self.settings.get().policy;
            policy.is_essential |= header.is_control();
            self.store.admit(&self.log, batch.len(), &policy).await?;
            if !is_wanted() {
                break;
            }
            if header.base_offset() < self.log.end_offset() {
                return Err(CopyError::Overlap(header.base_offset()));
            }
            let parts = (&header, &batch[HEADER_BYTES..]);
            self.store.append(&self.log, parts, &policy, now);
            batches = rest;
        }
        Ok(())
    }

    /// Takes the marks of the leader whose stream it has. Its start is left to [`Self::start_at`].
    pub fn take_marks(&self, marks: Marks) {
        self.log.bound_high_watermark(marks.high_watermark);
        self.cleaned_by_all.set(marks.cleaned);
    }

    /// Gives up what precedes the leader's start, as far as this log has it.
    pub async fn start_at(&self, start: Offset) -> Result<(), Unavailable> {
        let last = Offset(start.min(self.log.end_offset()).0 - 1);
        self.log.commit(self.log.ticket_for(last)).await?;
        let start = start.min(self.high_watermark());
        self.store.delete_before(&self.log, start).await
    }

    /// Does what the leader of `epoch` has asked for, unless that epoch is over. A log that is
    /// emptied goes on with the producers that the leader has `handed` over, or else with its own.
    pub async fn cut(
        &self,
        epoch: LeaderEpoch,
        stop: Stop,
        handed: Option<Producers>,
    ) -> Result<(), Unavailable> {
        if self.leader_to_follow().is_none() || self.epoch.get() != epoch {
            return Ok(());
        }
        self.become_a(Role::Cutting);
        let (store, log, now) = (&self.store, &self.log, Timestamp::now());
        let end = log.end_offset();
        let restart = async |start| {
            let producers = handed.filter(|_| Guard::HandedProducers.holds());
            let producers = producers.unwrap_or_else(|| log.producers().clone());
            store.restart_with(log, start, &producers, now).await
        };
        let outcome = match stop {
            Stop::NotNow => Ok(()),
            Stop::StartOver(start) => restart(start).await,
            Stop::Diverged(shared, leaders_end) => {
                // The shared epoch may end sooner here, or be missing. Then the next round goes on.
                let own_end = log.epochs().around(shared).1.unwrap_or(end);
                let kept = match Guard::CutByEpoch.holds() {
                    true => own_end.min(leaders_end),
                    false => log.high_watermark(),
                };
                match kept > log.start_offset() {
                    true => store.truncate(log, kept, now).await,
                    // This also forgets the last epoch of a log that is empty already.
                    false => restart(kept).await,
                }
            }
        };
        if log.end_offset() < end {
            self.home.metrics.truncations.add(1);
            #[cfg(test)]
            crate::sim::observer::count("truncations");
        }
        if !self.is_retired() {
            self.become_a(Role::Follower(None));
            self.take_role();
        }
        outcome
    }
}
