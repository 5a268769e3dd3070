//! When a leader takes an append, and when it may acknowledge it.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use super::{Partition, Term};
use crate::model::{Guard, Offset};
use crate::runtime;
use crate::storage::{Ticket, Unavailable};

/// Who must have an append before its acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    InSync,
}

/// Stands for an append that may not be acknowledged yet.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub(super) ticket: Ticket,
    /// In another term, other records may have these offsets.
    pub(super) term: Term,
}

/// Why an append is not taken, or not acknowledged. In the second case it may yet be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    #[error("this broker does not lead the partition, or cannot tell whether it still does")]
    NotLeader,
    #[error("fewer replicas are in sync than min.insync.replicas asks for")]
    TooFewInSync,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Partition {
    /// Whether an append would be taken now.
    #[inline]
    pub fn accepts(&self, acks: Acks) -> Result<Term, Declined> {
        let term = self.term().ok_or(Declined::NotLeader)?;
        if self.is_replicated.get() {
            self.check_prospects(acks)?;
        }
        Ok(term)
    }

    /// Without the controller's lease, only followers can show that nobody else leads.
    fn check_prospects(&self, acks: Acks) -> Result<(), Declined> {
        let prospects = self.leading(|leader| {
            let has_witnesses =
                !leader.is_alone && !leader.has_too_few && leader.followers.hears_all_awaited();
            if acks == Acks::InSync && leader.has_too_few {
                Err(Declined::TooFewInSync)
            } else if has_witnesses || self.holds_lease() {
                Ok(())
            } else {
                Err(Declined::NotLeader)
            }
        });
        prospects.unwrap_or(Err(Declined::NotLeader))
    }

    pub(super) fn holds_lease(&self) -> bool {
        self.home.lease.holds(runtime::now()) || !Guard::Lease.holds()
    }

    /// Ready with `Ok` once the append may be acknowledged.
    #[inline]
    pub fn poll_ack(
        &self,
        receipt: Receipt,
        acks: Acks,
        task: &Context,
    ) -> Poll<Result<(), Declined>> {
        if self.term() != Some(receipt.term) {
            return Poll::Ready(Err(Declined::NotLeader));
        }
        ready!(self.log.poll_commit(receipt.ticket, task))?;
        match self.is_replicated.get() {
            true => self.poll_followers(receipt.ticket, acks, task),
            // No other replica could have been elected.
            false => Poll::Ready(Ok(())),
        }
    }

    fn poll_followers(
        &self,
        ticket: Ticket,
        acks: Acks,
        task: &Context,
    ) -> Poll<Result<(), Declined>> {
        self.tell_readers_on_followers();
        if acks == Acks::Leader && self.holds_lease() {
            return Poll::Ready(Ok(()));
        }
        if self.log.poll_replicated(ticket, task)?.is_pending() {
            self.check_prospects(acks)?;
            return Poll::Pending;
        }
        let has_witnesses = self.leading(|leader| !leader.is_alone) == Some(true);
        let is_sure = has_witnesses || self.holds_lease();
        Poll::Ready(is_sure.then_some(()).ok_or(Declined::NotLeader))
    }

    /// Whether only followers are still missing.
    pub fn waits_for_followers(&self, receipt: Receipt) -> bool {
        self.is_replicated.get() && self.log.committed_offset() >= receipt.ticket.end()
    }

    pub fn is_replicated(&self) -> bool {
        self.is_replicated.get()
    }

    /// Waits until the in-sync replicas have the append.
    pub async fn committed(&self, receipt: Receipt) -> Result<(), Declined> {
        poll_fn(|task| self.poll_ack(receipt, Acks::InSync, task)).await
    }

    /// Waits until the in-sync replicas have all appends so far.
    pub async fn all_committed(&self, term: Term) -> Result<(), Declined> {
        let ticket = self.log.ticket_for(Offset(self.log.end_offset().0 - 1));
        self.committed(Receipt { ticket, term }).await
    }
}
