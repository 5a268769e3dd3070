//! The APIs of transactions. The decisions are in [`crate::transaction`]; these files know what
//! differs between versions.

pub mod add_offsets_to_txn;
pub mod add_partitions_to_txn;
pub mod describe_transactions;
pub mod end_txn;
pub mod init_producer_id;
pub mod list_transactions;
pub mod txn_offset_commit;
pub mod write_txn_markers;

use kafka_protocol::ResponseError;

/// In each API but InitProducerId.
const FIRST_VERSION_WITH_FENCED: i16 = 2;

/// Older clients know a fenced producer only by its epoch.
fn fenced(error: ResponseError, is_known: bool) -> ResponseError {
    match error {
        ResponseError::ProducerFenced if !is_known => ResponseError::InvalidProducerEpoch,
        error => error,
    }
}

/// What a write gets whose partition the coordinator has not confirmed. `None` says that the
/// coordinator could not tell, and that the write should be sent again.
pub(super) fn unconfirmed(error: ResponseError, knows_abortable: bool) -> Option<ResponseError> {
    use ResponseError::*;
    match error {
        TransactionAbortable if !knows_abortable => Some(InvalidTxnState),
        NetworkException | CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator => {
            None
        }
        error => Some(fenced(error, false)),
    }
}
