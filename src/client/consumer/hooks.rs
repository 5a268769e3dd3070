//! The application's own code that a consumer calls.

use super::{Control, Records};
use crate::client::{BoxError, OffsetAndMetadata, TopicPartition, hook::survive};

/// Hears of a rebalance, within [`poll`](super::Consumer::poll) and on its thread. The group waits
/// for each call, and then for the commits that it has started, so it need not block on those.
pub trait Listener: Send {
    /// These partitions are new, and none of their records has been returned yet: the place to
    /// seek or pause. It ends every rebalance, also one that adds nothing.
    fn assigned(&mut self, _consumer: &Control, _partitions: &[TopicPartition]) {}

    /// These partitions are about to go to another member: the place for a last commit. The
    /// automatic one follows this call.
    fn revoked(&mut self, _consumer: &Control, _partitions: &[TopicPartition]) {}

    /// The consumer has dropped out of its group. Others may have these partitions already, and
    /// commits fail. As in Java, it calls [`Self::revoked`] unless it is given a body of its own.
    fn lost(&mut self, consumer: &Control, partitions: &[TopicPartition]) {
        self.revoked(consumer, partitions);
    }
}

/// Watches or filters what a consumer reads and commits. An error or a panic is logged, and the
/// records go on to the next interceptor and to the application.
pub trait Interceptor: Send + Sync {
    /// Runs within [`poll`](super::Consumer::poll), before that returns any records.
    fn on_consume(&self, _records: &mut Records) -> Result<(), BoxError> {
        Ok(())
    }

    /// Runs on the client's own thread once the group has stored `offsets`. It must not block.
    fn on_commit(&self, _offsets: &[(TopicPartition, OffsetAndMetadata)]) -> Result<(), BoxError> {
        Ok(())
    }
}

pub(super) fn intercept(call: impl FnOnce() -> Result<(), BoxError>) {
    survive("a consumer's interceptor", call);
}
