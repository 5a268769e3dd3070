//! A partition that this core leads: what it accepts, and what it tells readers about offsets.

mod cleaning;
mod heavy;
mod offsets;
mod sequence;
mod settings;

use std::cell::Cell;
use std::rc::Rc;

pub use cleaning::DeleteError;
pub use offsets::{EpochEnd, EpochMismatch, Located, Query};
pub use sequence::SequenceError;
pub use settings::{Settings, compaction_policy, retention_policy};

use crate::batch::{self, Damage, HEADER_BYTES, Header, Refusal, Valid};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::storage::{Durability, Found, Log, Piece, Store, Ticket, Unavailable, Want};

pub struct Partition {
    store: Rc<Store>,
    log: Rc<Log>,
    epoch: Cell<LeaderEpoch>,
    settings: Cell<Settings>,
}

/// A batch that is in the log, now or from an earlier try.
#[derive(Clone, Copy, Debug)]
pub struct Appended {
    pub base_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// The producer may be told only when the log has committed this.
    pub ticket: Ticket,
    /// How many records were added: none by a retry.
    pub records: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum AppendError {
    #[error(transparent)]
    Invalid(#[from] Refusal),
    #[error("the batch is larger than the topic's segment.bytes")]
    LargerThanSegment,
    #[error("transactions are not offered")]
    Transactional,
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Partition {
    pub fn new(store: Rc<Store>, log: Rc<Log>, epoch: LeaderEpoch, settings: Settings) -> Self {
        log.bound_high_watermark(Offset::MAX);
        let (epoch, settings) = (Cell::new(epoch), Cell::new(settings));
        Self {
            store,
            log,
            epoch,
            settings,
        }
    }

    /// Follows a change of the metadata.
    pub fn update(&self, epoch: LeaderEpoch, settings: Settings) {
        self.epoch.set(epoch);
        self.settings.set(settings);
    }

    pub fn log(&self) -> &Rc<Log> {
        &self.log
    }

    pub fn high_watermark(&self) -> Offset {
        self.log.high_watermark()
    }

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

    /// Checks and appends a producer's batch. It waits only for room, not for the commit.
    pub async fn append(
        &self,
        records: &[u8],
        produce_version: i16,
        now: Timestamp,
    ) -> Result<Appended, AppendError> {
        let Settings {
            mut rules,
            policy,
            compression,
            ..
        } = self.settings.get();
        rules.produce_version = produce_version;
        let Valid {
            mut header,
            mut body,
            log_append_time,
        } = match batch::validate(records, &rules, now) {
            Ok(valid) => valid,
            Err(refusal) if refusal == Damage::Expansion.into() => {
                Box::pin(heavy::validate(records, rules, now)).await?
            }
            Err(refusal) => return Err(refusal.into()),
        };
        if header.is_transactional() {
            return Err(AppendError::Transactional);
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
        self.store.admit(&self.log, header.size(), &policy).await?;

        let silent_since = self.silent_since(now);
        if let Some(original) = sequence::check(&self.log.producers(), &header, silent_since)? {
            return Ok(Appended {
                base_offset: original.base_offset,
                // Kafka sends this whichever clock the topic uses.
                log_append_time: Some(original.max_timestamp),
                ticket: self.log.ticket_for(original.base_offset),
                records: 0,
            });
        }
        let base_offset = self.log.end_offset();
        header.stamp(base_offset, self.epoch.get());
        Ok(Appended {
            base_offset,
            log_append_time,
            ticket: self.store.append(&self.log, (&header, body), &policy, now),
            records: header.record_count() as u64,
        })
    }

    /// Appends a batch that the broker has built. The topic's limits on producers do not apply, and
    /// its commit always waits for the flush.
    pub async fn append_own(&self, batch: &[u8], now: Timestamp) -> Result<Ticket, Unavailable> {
        let mut policy = self.settings.get().policy;
        policy.durability = Durability::Flush;
        let mut header = Header::parse(batch).expect("a built batch");
        self.store.admit(&self.log, batch.len(), &policy).await?;
        header.stamp(self.log.end_offset(), self.epoch.get());
        let parts = (&header, &batch[HEADER_BYTES..]);
        Ok(self.store.append(&self.log, parts, &policy, now))
    }

    /// Waits for the commit of all appends so far.
    pub async fn all_committed(&self) -> Result<(), Unavailable> {
        let last = Offset(self.log.end_offset().0 - 1);
        self.log.commit(self.log.ticket_for(last)).await
    }

    /// Whole batches, at least one, and the offset that follows them.
    pub async fn read_bytes(
        &self,
        offset: Offset,
        max_bytes: usize,
    ) -> Result<(Vec<u8>, Offset), Unavailable> {
        self.store.read_bytes(&self.log, offset, max_bytes).await
    }

    pub async fn read(&self, want: Want, pieces: &mut Vec<Piece>) -> Result<Found, Unavailable> {
        self.store.read(&self.log, want, pieces).await
    }

    /// Ends all use of a partition whose topic is deleted.
    pub async fn discard(&self) {
        self.store.discard(&self.log).await;
    }
}
