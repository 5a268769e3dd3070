//! What the transaction coordinators of a node are set to.

use std::time::Duration;

use super::values::Values;

/// `docs/configuration.md` describes each setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionConfig {
    pub max_timeout_ms: i32,
    pub idle_ms: i64,
    pub check_interval: Duration,
    pub topic_partitions: i32,
    pub topic_segment_bytes: u64,
    pub topic_replication_factor: i16,
    pub topic_min_in_sync: Option<i32>,
}

impl TransactionConfig {
    pub(super) fn new(values: &Values) -> Self {
        let check_ms = values.get("transaction.abort.timed.out.transaction.cleanup.interval.ms");
        Self {
            max_timeout_ms: values.get("transaction.max.timeout.ms"),
            idle_ms: values.get("transactional.id.expiration.ms"),
            check_interval: Duration::from_millis(check_ms),
            topic_partitions: values.get("transaction.state.log.num.partitions"),
            topic_segment_bytes: values.get("transaction.state.log.segment.bytes"),
            topic_replication_factor: values.get("transaction.state.log.replication.factor"),
            topic_min_in_sync: values.optional("transaction.state.log.min.isr"),
        }
    }
}
