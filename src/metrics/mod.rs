//! Per-core counters and histograms.
//!
//! A core writes its own [`CoreMetrics`] and nothing else does; the HTTP thread reads them all
//! through an [`Exporter`].

mod cell;
mod errors;
mod export;
mod histogram;
mod lag;
mod process;
mod quorum;
mod stages;
mod tls;
mod topics;

use std::time::Duration;

pub use cell::{Counter, Gauge};
pub use export::Exporter;
use histogram::Histogram;
pub use lag::{Lag, LagLabels};
pub use quorum::QuorumMetrics;
pub use stages::Stage;
pub use tls::TlsMetrics;
pub use topics::Traffic;

/// One counter or gauge, as the exporter finds it in every core.
struct Series<T> {
    name: &'static str,
    help: &'static str,
    of: fn(&CoreMetrics) -> &T,
}

/// Turns each line into a field of [`CoreMetrics`] and a series named `bobbin_<field>`. A field
/// in microseconds or milliseconds becomes a series in seconds.
macro_rules! core_metrics {
    (
        counters { $($counter:ident: $counter_help:literal,)* }
        gauges { $($gauge:ident: $gauge_help:literal,)* }
    ) => {
        /// What one core has done. Only that core may write to it.
        // Two cache lines, because the prefetcher loads them in pairs.
        #[repr(align(128))]
        #[derive(Debug, Default)]
        pub struct CoreMetrics {
            $(#[doc = $counter_help] pub $counter: Counter,)*
            $(#[doc = $gauge_help] pub $gauge: Gauge,)*
            pub group_lag: Lag,
            pub errors: errors::Errors,
            pub stages: stages::Stages,
            pub topics: topics::Topics,
            requests: Box<[(&'static str, Histogram)]>,
        }

        const COUNTERS: &[Series<Counter>] = &[
            $(Series { name: stringify!($counter), help: $counter_help, of: |m| &m.$counter },)*
        ];
        const GAUGES: &[Series<Gauge>] = &[
            $(Series { name: stringify!($gauge), help: $gauge_help, of: |m| &m.$gauge },)*
        ];
    };
}

core_metrics! {
    counters {
        bytes_in: "Bytes of record batches appended for producers.",
        bytes_out: "Bytes of record batches sent to consumers.",
        messages_in: "Records appended for producers.",
        messages_out: "Records sent to consumers.",
        logins: "SASL logins that have succeeded, with renewals.",
        failed_logins: "SASL logins that have failed.",
        expired_sessions: "Connections closed for a request after the end of their SASL session.",
        elections: "New leaders of partitions in the whole cluster, counted on core 0.",
        unclean_elections: "Those of them that may have lacked committed records.",
        journal_commits: "Group commits to the journals.",
        journal_bytes: "Bytes written to the journals.",
        segment_bytes: "Bytes written to segments.",
        tls_handshakes: "TLS handshakes completed with clients and followers.",
        tls_handshake_failures: "TLS handshakes that either end refused.",
        checkpoints: "Checkpoints completed.",
        retention_segments: "Segments that retention has deleted.",
        retention_bytes: "Bytes in the segments that retention has deleted.",
        compaction_passes: "Passes of compaction completed.",
        compaction_failures: "Passes of compaction given up, for lack of space or at damage.",
        compaction_bytes_in: "Bytes in the segments that compaction has replaced.",
        compaction_bytes_out: "Bytes in the segments that replaced them.",
        scrub_bytes: "Bytes of closed segments that were checked for damage.",
        damage_found: "Damaged places found in segments. One that stays counts again when it is next found.",
        damage_healed: "Those of them that were patched from another replica, or whose replica is copied anew.",
        replication_bytes_in: "Bytes of record batches received from leaders.",
        replication_bytes_out: "Bytes of record batches sent to followers.",
        in_sync_shrinks: "Replicas that have left the in-sync sets of the core's leaders.",
        in_sync_expands: "Replicas that have joined the in-sync sets of the core's leaders.",
        truncations: "Times that a follower has cut off records that its leader lacks.",
        authorization_denials: "Checks of the rights of the core's clients that failed.",
        transaction_commits: "Transactions that the core's coordinators have committed.",
        transaction_aborts: "Transactions that they have aborted.",
        produce_throttle_milliseconds: "Throttles imposed for producer_byte_rate.",
        fetch_throttle_milliseconds: "Throttles imposed for consumer_byte_rate.",
        request_throttle_milliseconds: "Throttles imposed for request_percentage.",
        connections_accepted: "Connections taken from the core's ports.",
        connections_delayed: "Those that had to wait at a limit on connections.",
        connections_refused: "Those that were closed at such a limit.",
        connections_expired: "Those that were closed for being idle, or late with a handshake or a transfer.",
        connections_evicted: "Those that were closed because others needed their memory.",
        request_bytes: "Bytes of clients' requests, without TLS.",
        reply_bytes: "Bytes of the replies to them, without TLS.",
        slow_requests: "Requests that took longer than slow.request.threshold.ms.",
        memory_read_bytes: "Bytes of record batches that readers found in memory.",
        segment_read_bytes: "Those that they took from segments, which may be in the page cache.",
        memory_wait_microseconds: "The time that requests and replies have waited for memory.",
        busy_microseconds: "The CPU time of the core's thread.",
        stalls: "Turns of the core that took over 10 ms.",
        cross_core_wakes: "Times that the core has woken a task of another core.",
        ring_enters: "System calls into the core's io_uring.",
    }
    gauges {
        offline_partitions: "Partitions of the whole cluster without a leader, counted on core 0.",
        connections: "Open connections of clients and followers.",
        requests_in_progress: "Requests that are read and not answered, with those that wait.",
        replies_in_progress: "Connections whose replies wait for the socket.",
        memory_limit_bytes: "The core's share of memory.bytes.",
        memory_bytes: "Bytes of the memory budget in use.",
        memory_waiters: "Connections that wait for their share of the budget.",
        quota_accounts: "Clients and addresses that the node tracks for quotas, counted on core 0.",
        cleaner_memory_bytes: "Bytes that the running pass of compaction holds for its keys.",
        groups: "Groups that the core coordinates.",
        group_memory_bytes: "Bytes of group.coordinator.memory.bytes in use.",
        group_lag_omitted: "Pairs of a group and a topic whose lag is not measured.",
        under_replicated_partitions: "Partitions that the core leads with a replica out of sync.",
        under_min_in_sync_partitions: "Partitions that it leads below min.insync.replicas.",
        replica_lag_records: "The most records that a follower of one of its leaders lacks.",
        open_transactions: "Transactions of the core's coordinators that have begun and lack markers.",
        oldest_transaction_milliseconds: "The age of the oldest of those.",
        last_stable_offset_lag: "The most offsets by which a partition that the core leads is held back for read_committed.",
        transaction_memory_bytes: "Bytes that the core's transactional ids take.",
        producer_memory_bytes: "Bytes that the core's partitions hold for their producers.",
        offline_directories: "Data directories that the core no longer uses after a failure.",
        full_directories: "Data directories in which the core refuses records for lack of space.",
    }
}

impl CoreMetrics {
    /// `apis` are the values of the `api` label.
    pub fn new(apis: &[&'static str]) -> Self {
        Self {
            requests: apis
                .iter()
                .map(|&api| (api, Histogram::default()))
                .collect(),
            ..Self::default()
        }
    }

    /// Counts one request. `api_index` is the API's place in the list given to [`Self::new`].
    #[inline]
    pub fn record_request(&self, api_index: usize, duration: Duration) {
        self.requests[api_index].1.record(duration, 1);
    }
}
