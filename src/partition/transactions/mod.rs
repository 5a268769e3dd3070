//! A leader's part in transactions: which batches may open one, and which markers may end it.

#[cfg(test)]
mod tests;

use super::{Acks, Declined, Partition, Term};
use crate::batch::{HEADER_BYTES, Header, Identity};
use crate::model::{Guard, LeaderEpoch, Offset, Timestamp};
use crate::peer::Order;
use crate::runtime::Piece;
use crate::storage::{Abort, Found, Unavailable, Want};

/// With this many open in a partition, another producer must try again later.
const MAX_OPEN_TRANSACTIONS: usize = 5_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("the batch is part of a transaction, and the request has no transactional id")]
    NoId,
    #[error("the producer's epoch is {sent}, and the partition has seen {current}")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the producer's transaction has ended, or lacks the partition")]
    NotOpen,
    #[error("the producer's transaction may have ended meanwhile")]
    Unsure,
    #[error("the producer has an open transaction, and the batch is not part of it")]
    Outside,
    #[error("the partition has {MAX_OPEN_TRANSACTIONS} open transactions")]
    TooManyOpen,
    #[error("a later coordinator has written a marker for the producer")]
    CoordinatorFenced,
    #[error(transparent)]
    Declined(#[from] Declined),
}

/// Leave for a producer to write in a transaction. It is taken before the coordinator is asked, and
/// is void if the transaction's marker comes before the write: nothing would end that write.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    term: Term,
    end: Offset,
    /// The write itself adds the partition, and the transaction's marker will raise the epoch.
    pub(super) adds: bool,
    /// The transaction has no records here, so it must not be used before the coordinator agrees.
    pub needs_coordinator: bool,
    /// That of the producer's last marker. An earlier coordinator would not know of that end.
    pub coordinator_epoch: i32,
}

impl Partition {
    /// Before this, every transaction has a marker that the in-sync replicas have.
    pub fn last_stable_offset(&self) -> Offset {
        self.log.last_stable_offset()
    }

    /// Like [`Self::read`], with the aborted transactions that have records among those read.
    pub async fn read_committed(
        &self,
        want: Want,
        pieces: &mut Vec<Piece>,
    ) -> Result<(Found, Vec<Abort>), Unavailable> {
        self.store.read_committed(&self.log, want, pieces).await
    }

    pub fn permit(&self, producer: Identity, adds: bool) -> Result<Permit, TransactionError> {
        let term = self.term().ok_or(Declined::NotLeader)?;
        self.check_producer_epoch(producer)?;
        Ok(Permit {
            term,
            end: self.log.end_offset(),
            adds,
            needs_coordinator: !self.is_open(producer),
            coordinator_epoch: (self.log.transactions().last_marker(producer.id))
                .map_or(-1, |marker| marker.coordinator_epoch),
        })
    }

    /// Whether a batch of the producer's transaction may be the next in the log.
    pub fn check_permit(&self, producer: Identity, permit: Permit) -> Result<(), TransactionError> {
        self.check_producer_epoch(producer)?;
        if self.is_open(producer) {
            return Ok(());
        }
        if self.term() != Some(permit.term) {
            return Err(Declined::NotLeader.into());
        }
        let transactions = self.log.transactions();
        let is_overtaken = match transactions.last_marker(producer.id) {
            Some(marker) if marker.offset < permit.end => false,
            Some(_) if !permit.adds => true,
            // It is the last transaction's, or else its epoch would have shown it.
            Some(marker) if marker.raised_epoch || marker.epoch < producer.epoch => false,
            None if transactions.has_all_markers_from(permit.end) => false,
            _ => return Err(TransactionError::Unsure),
        };
        if (is_overtaken && Guard::OvertakenWrites.holds()) || !permit.needs_coordinator {
            Err(TransactionError::NotOpen)
        } else if transactions.open_count() >= MAX_OPEN_TRANSACTIONS {
            Err(TransactionError::TooManyOpen)
        } else {
            Ok(())
        }
    }

    fn is_open(&self, producer: Identity) -> bool {
        let open = self.log.transactions().open(producer.id);
        open.is_some_and(|open| open.epoch == producer.epoch)
    }

    fn check_producer_epoch(&self, producer: Identity) -> Result<(), TransactionError> {
        let sent = producer.epoch;
        match self.log.producer_epoch(producer.id) {
            Some(current) if sent < current => Err(TransactionError::StaleEpoch { sent, current }),
            _ => Ok(()),
        }
    }

    /// Whether the marker may be the next batch in the log of the leader at `epoch`. `false` says
    /// that the log has it already.
    pub fn check_marker(&self, order: Order, epoch: LeaderEpoch) -> Result<bool, TransactionError> {
        // Only this leader knows which deliveries it has had.
        self.check_epoch(epoch).map_err(|_| Declined::NotLeader)?;
        let (marker, transactions) = (order.marker, self.log.transactions());
        let last = transactions.last_marker(marker.producer.id);
        if last.is_some_and(|last| {
            last.coordinator_epoch == marker.coordinator_epoch
                && order.delivery.is_some()
                && order.delivery <= last.delivery
        }) {
            return Ok(false);
        }
        self.check_producer_epoch(marker.producer)?;
        let (sent, current) = (marker.producer.epoch, marker.producer.epoch);
        if order.raises_epoch && self.is_open(marker.producer) && sent != i16::MAX {
            return Err(TransactionError::StaleEpoch { sent, current });
        }
        match last.is_some_and(|last| last.coordinator_epoch > marker.coordinator_epoch) {
            true => Err(TransactionError::CoordinatorFenced),
            false => Ok(true),
        }
    }

    /// Returns once the in-sync replicas have the marker.
    pub async fn mark(&self, order: Order, epoch: LeaderEpoch) -> Result<(), TransactionError> {
        let (mut policy, now) = (self.settings.get().policy, Timestamp::now());
        policy.is_essential = true;
        let batch = order.marker.to_batch(now);
        let admitted = self.store.admit(&self.log, batch.len(), &policy).await;
        let term = self.accepts(Acks::InSync)?;
        admitted.map_err(Declined::from)?;
        if !self.check_marker(order, epoch)? {
            return Ok(self.all_committed(term).await?);
        }
        let parts = (
            Header::parse(&batch).expect("built"),
            &batch[HEADER_BYTES..],
        );
        let receipt = self.write(parts, &policy, term, now);
        self.note_delivery(order);
        Ok(self.committed(receipt).await?)
    }

    /// The log has the marker, so [`Self::check_marker`] is to know a retry.
    pub fn note_delivery(&self, order: Order) {
        (self.log).note_delivery(order.marker, order.delivery, order.raises_epoch);
    }
}
