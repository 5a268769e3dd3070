//! A leader's appends: producers' batches, and the broker's own.

use super::acks::{Acks, Declined, Receipt};
use super::sequence::{self, Retry, SequenceError};
use super::{Partition, Permit, Settings, Term, TransactionError, heavy};
use crate::batch::{self, Damage, HEADER_BYTES, Header, Identity, Refusal, Valid};
use crate::model::{Offset, ProducerId, Timestamp};
use crate::storage::AppendPolicy;

/// A batch that is in the log, now or from an earlier try.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    /// [`Offset::NONE`] for a retry whose original is no longer remembered.
    pub base_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// The producer may be told only when [`Partition::poll_ack`] allows.
    pub receipt: Receipt,
    /// How many records were added: none by a retry.
    pub records: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    #[error(transparent)]
    Invalid(#[from] Refusal),
    #[error("the batch is larger than the topic's segment.bytes")]
    LargerThanSegment,
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(transparent)]
    Declined(#[from] Declined),
}

impl Partition {
    pub fn knows_producer(&self, id: ProducerId) -> bool {
        sequence::known(
            &self.log.producers(),
            id,
            self.silent_since(Timestamp::now()),
        )
        .is_some()
    }

    /// A producer that was last seen by then has expired.
    fn silent_since(&self, now: Timestamp) -> Timestamp {
        Timestamp(
            now.0
                .saturating_sub(self.settings.get().policy.producer_expiry_ms),
        )
    }

    /// Checks and appends a producer's batch. It waits only for room, not for the commit. A batch
    /// has a permit if it is part of a transaction.
    pub async fn append(
        &self,
        records: &[u8],
        produce_version: i16,
        acks: Acks,
        permit: Option<Permit>,
        now: Timestamp,
    ) -> Result<Appended, AppendError> {
        let Settings {
            mut rules,
            policy,
            compression,
            ..
        } = self.settings.get();
        let memory = self.home.config.request_memory();
        rules.produce_version = produce_version;
        rules.max_decompressed = rules.max_decompressed.min(memory.decoded);
        let Valid {
            mut header,
            mut body,
            log_append_time,
        } = match batch::validate(records, &rules, now) {
            Ok(valid) => valid,
            Err(refusal) if refusal == Damage::Expansion.into() => {
                Box::pin(heavy::validate(records, rules, memory.bytes, now)).await?
            }
            Err(refusal) => return Err(refusal.into()),
        };
        if header.is_transactional() && permit.is_none() {
            return Err(TransactionError::NoId.into());
        }
        let recompressed;
        if let Some(target) = compression.filter(|target| target.codec != header.codec()) {
            let work = heavy::recompress(header, body, target, rules.max_bytes);
            recompressed = Box::pin(work).await?;
            (header, body) = (recompressed.header, &recompressed.body);
        }
        if header.size() as u64 > policy.roll.bytes {
            return Err(AppendError::LargerThanSegment);
        }
        let admitted = self.store.admit(&self.log, header.size(), &policy).await;
        let term = self.accepts(acks)?;
        admitted.map_err(Declined::from)?;

        if header.has_producer_id()
            && let Some(retry) = self.check_producer(&header, permit, now)?
        {
            let (base_offset, log_append_time, awaited) = match retry {
                // Kafka sends the time whichever clock the topic uses.
                Retry::Of(batch) => (
                    batch.base_offset,
                    Some(batch.max_timestamp),
                    batch.base_offset,
                ),
                Retry::Before(offset) => (Offset::NONE, None, offset),
            };
            return Ok(Appended {
                base_offset,
                log_append_time,
                receipt: Receipt {
                    ticket: self.log.ticket_for(awaited),
                    term,
                },
                records: 0,
            });
        }
        Ok(Appended {
            base_offset: self.log.end_offset(),
            log_append_time,
            records: header.record_count() as u64,
            receipt: self.write((header, body), &policy, term, now),
        })
    }

    fn check_producer(
        &self,
        header: &Header,
        permit: Option<Permit>,
        now: Timestamp,
    ) -> Result<Option<Retry>, AppendError> {
        let (id, producers) = (header.producer_id(), self.log.producers());
        let is_open = self.log.transactions().open(id).is_some();
        let silent_since = if is_open {
            Timestamp(i64::MIN)
        } else {
            self.silent_since(now)
        };
        let checked = sequence::check(&producers, header, silent_since);
        if let Ok(Some(retry)) = checked {
            return Ok(Some(retry));
        }
        // A leader that has been replaced lacks the batches that its successor took.
        if checked.is_err() && self.is_replicated() && !self.holds_lease() {
            return Err(Declined::NotLeader.into());
        }
        match permit {
            Some(permit) => self.check_permit(Identity::of(header), permit)?,
            None if is_open => return Err(TransactionError::Outside.into()),
            None => {}
        }
        // Each such transaction starts its sequences anew, so a lost first batch always shows.
        let sent = header.base_sequence();
        if permit.is_some_and(|permit| permit.adds)
            && !is_open
            && sent != 0
            && producers.get(id).is_none()
        {
            return Err(SequenceError::OutOfOrder { sent, expected: 0 }.into());
        }
        Ok(checked?)
    }

    /// Appends a batch that the broker has built from what it knew in `term`. The topic's limits on
    /// producers do not apply.
    pub async fn append_own(
        &self,
        batch: &[u8],
        term: Term,
        now: Timestamp,
    ) -> Result<Receipt, Declined> {
        let policy = self.settings.get().policy;
        let header = Header::parse(batch).expect("a built batch");
        let admitted = self.store.admit(&self.log, batch.len(), &policy).await;
        if self.accepts(Acks::InSync)? != term {
            return Err(Declined::NotLeader);
        }
        admitted?;
        Ok(self.write((header, &batch[HEADER_BYTES..]), &policy, term, now))
    }

    /// Appends an admitted batch, and sends it to the followers while it is being flushed.
    pub(super) fn write(
        &self,
        (mut header, body): (Header, &[u8]),
        policy: &AppendPolicy,
        term: Term,
        now: Timestamp,
    ) -> Receipt {
        header.stamp(self.log.end_offset(), self.epoch.get());
        let ticket = self.store.append(&self.log, (&header, body), policy, now);
        self.announce();
        Receipt { ticket, term }
    }
}
