//! The wire codes of errors that several APIs share.

use kafka_protocol::ResponseError;

use crate::partition::{Declined, EpochMismatch, TransactionError};
use crate::shard::NotServed;
use crate::storage::Unavailable;

impl From<NotServed> for ResponseError {
    fn from(cause: NotServed) -> Self {
        match cause {
            NotServed::Denied => Self::TopicAuthorizationFailed,
            NotServed::UnknownTopicId => Self::UnknownTopicId,
            NotServed::UnknownPartition => Self::UnknownTopicOrPartition,
            NotServed::NotLeader(_) => Self::NotLeaderOrFollower,
            NotServed::Unavailable(cause) => cause.into(),
        }
    }
}

impl From<Unavailable> for ResponseError {
    fn from(cause: Unavailable) -> Self {
        match cause {
            Unavailable::Removed => Self::UnknownTopicOrPartition,
            Unavailable::Deleted => Self::OffsetOutOfRange,
            Unavailable::Truncated | Unavailable::Released => Self::NotLeaderOrFollower,
            _ => Self::KafkaStorageError,
        }
    }
}

impl From<Declined> for ResponseError {
    fn from(cause: Declined) -> Self {
        match cause {
            Declined::NotLeader => Self::NotLeaderOrFollower,
            Declined::TooFewInSync => Self::NotEnoughReplicas,
            Declined::Unavailable(cause) => cause.into(),
        }
    }
}

impl From<TransactionError> for ResponseError {
    fn from(cause: TransactionError) -> Self {
        match cause {
            TransactionError::NoId => Self::TransactionalIdAuthorizationFailed,
            TransactionError::StaleEpoch { .. } => Self::InvalidProducerEpoch,
            TransactionError::NotOpen | TransactionError::Outside => Self::InvalidTxnState,
            // Producers of every version send again after this.
            TransactionError::TooManyOpen | TransactionError::Unsure => Self::NotEnoughReplicas,
            TransactionError::CoordinatorFenced => Self::TransactionCoordinatorFenced,
            TransactionError::Declined(cause) => cause.into(),
        }
    }
}

impl From<EpochMismatch> for ResponseError {
    fn from(mismatch: EpochMismatch) -> Self {
        match mismatch {
            EpochMismatch::Older => Self::FencedLeaderEpoch,
            EpochMismatch::Newer => Self::UnknownLeaderEpoch,
        }
    }
}

/// For the versions of Produce and Fetch from before `KAFKA_STORAGE_ERROR`: an error that their
/// clients know, and retry.
pub(super) fn for_old_client(error: ResponseError) -> ResponseError {
    match error {
        ResponseError::KafkaStorageError => ResponseError::NotLeaderOrFollower,
        other => other,
    }
}
