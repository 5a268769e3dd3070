//! The settings of a node's transaction coordinators.

use super::Fallback::{Derived, Value};
use super::Kind::Int;
use super::Setting;

const MAX: i32 = i32::MAX;

#[rustfmt::skip]
pub const TRANSACTIONS: &[Setting] = &[
    Setting::active("transaction.max.timeout.ms", Int(1, MAX), Value("900000"),
        "The longest timeout that a producer may ask for its [transactions](transactions.md)."),
    Setting::active("transactional.id.expiration.ms", Int(1, MAX), Value("604800000"),
        "A transactional id is forgotten that has had no transaction for this long."),
    Setting::active("transaction.abort.timed.out.transaction.cleanup.interval.ms", Int(1, MAX),
        Value("1000"),
        "How often each core looks for transactions past their timeout, and for idle ids. \
         Kafka's default is 10000."),
    Setting::active("transaction.state.log.num.partitions", Int(1, 10_000), Value("50"),
        "Partitions of `__transaction_state`. It counts only when that is created."),
    Setting::active("transaction.state.log.segment.bytes", Int(1 << 20, MAX), Value("104857600"),
        "`segment.bytes` of `__transaction_state`. It counts only when that is created."),
    Setting::active("transaction.state.log.replication.factor", Int(1, i16::MAX as i32), Value("3"),
        "Replicas of `__transaction_state`. It has fewer while there are fewer nodes, and gains \
         the rest as they join."),
    Setting::active("transaction.state.log.min.isr", Int(1, MAX),
        Derived("as for other topics"),
        "`min.insync.replicas` of `__transaction_state`. It counts only when that is created."),
];
