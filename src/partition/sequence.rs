//! Idempotence: whether a batch is its producer's next, a retry, or out of order.

use crate::batch::Header;
use crate::model::{Offset, ProducerId, Timestamp};
use crate::storage::{ProducerState, Producers, StoredBatch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("the producer's epoch is {sent}, and the partition has seen {current}")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the batch starts at sequence {sent}, and the next is {expected}")]
    OutOfOrder { sent: i32, expected: i32 },
}

/// A batch that is in the log already.
pub(super) enum Retry {
    Of(StoredBatch),
    /// The original lies before this offset. Java's producer limits its requests for each
    /// connection, so a new leader can take any number while the old one has yet to answer.
    Before(Offset),
}

pub(super) fn known(
    producers: &Producers,
    id: ProducerId,
    silent_since: Timestamp,
) -> Option<&ProducerState> {
    producers
        .get(id)
        .filter(|producer| producer.last_seen > silent_since)
}

/// As in Kafka, a producer that is unknown, or was last seen before `silent_since`, may start at
/// any sequence.
pub(super) fn check(
    producers: &Producers,
    header: &Header,
    silent_since: Timestamp,
) -> Result<Option<Retry>, SequenceError> {
    let Some(producer) = known(producers, header.producer_id(), silent_since) else {
        return Ok(None);
    };
    let (sent, current) = (header.producer_epoch(), producer.epoch);
    let expected = match sent.cmp(&current) {
        std::cmp::Ordering::Less => return Err(SequenceError::StaleEpoch { sent, current }),
        std::cmp::Ordering::Greater => 0,
        std::cmp::Ordering::Equal => {
            let sequences = (header.base_sequence(), header.last_sequence());
            let same =
                |batch: &&StoredBatch| (batch.first_sequence, batch.last_sequence) == sequences;
            if let Some(original) = producer.batches().find(same) {
                return Ok(Some(Retry::Of(*original)));
            }
            if producer.has_forgotten(sequences) {
                return Ok(Some(Retry::Before(producer.latest().base_offset)));
            }
            producer.latest().last_sequence.wrapping_add(1) & i32::MAX
        }
    };
    match header.base_sequence() {
        sent if sent == expected => Ok(None),
        sent => Err(SequenceError::OutOfOrder { sent, expected }),
    }
}
