//! The node's keys that clients may change while it runs, besides the topic settings' defaults.
//!
//! To put an inactive one to work, make its row active and read it in `LiveConfig::resolve`.

use super::Fallback::{self, Value};
use super::Kind::{self, Bool, Double, Int, Long, Text};
use super::Setting;
use super::group::{AT_ONCE, NO_SHARE_GROUPS, NO_STREAMS_GROUPS, ONE_THREAD};
use super::topic::{NO_TIERS, UNLIMITED};

const MAX: i32 = i32::MAX;

const NO_CLEANER: &str =
    "Each core has one cleaner, which sizes its own buffers and yields to requests.";
const NO_PLUG_INS: &str = "Java plug-ins cannot run here.";

/// These stay dynamic after `listener.name.NAME.`.
pub const PER_LISTENER: [&str; 3] = [
    "max.connections",
    "max.connection.creation.rate",
    "num.network.threads",
];

const fn active(name: &'static str, kind: Kind, default: Fallback, doc: &'static str) -> Setting {
    Setting::active(name, kind, default, doc).dynamic()
}

const fn inactive(name: &'static str, kind: Kind, default: Fallback, why: &'static str) -> Setting {
    Setting::inactive(name, kind, default, why).dynamic()
}

#[rustfmt::skip]
pub const DYNAMIC: &[Setting] = &[
    active("producer.id.expiration.ms", Int(1, MAX), Value("86400000"),
        "A partition forgets an idempotent producer that has not written for this long."),
    active("log.cleaner.backoff.ms", Long(0), Value("15000"),
        "How long a core's cleaner pauses after it has been over all compacted partitions."),
    active("log.cleaner.dedupe.buffer.size", Long(0), Value("134217728"),
        "Most memory for keys during compaction, besides `memory.bytes` and for all cores \
         together. A key takes about 22 bytes; more keys than fit take more passes."),

    inactive("log.cleaner.io.buffer.load.factor", Double, Value("0.9"), NO_CLEANER),
    inactive("log.cleaner.io.buffer.size", Int(0, MAX), Value("524288"), NO_CLEANER),
    inactive("log.cleaner.io.max.bytes.per.second", Double, Value("1.7976931348623157E308"),
        NO_CLEANER),
    inactive("log.cleaner.threads", Int(0, MAX), Value("1"), NO_CLEANER),

    inactive("background.threads", Int(1, MAX), Value("10"), ONE_THREAD),
    inactive("num.io.threads", Int(1, MAX), Value("8"), ONE_THREAD),
    inactive("num.network.threads", Int(1, MAX), Value("3"), ONE_THREAD),
    inactive("num.recovery.threads.per.data.dir", Int(1, MAX), Value("2"), ONE_THREAD),
    inactive("group.coordinator.cached.buffer.max.bytes", Int(512 << 10, MAX), Value("1048588"),
        ONE_THREAD),
    inactive("group.consumer.assignor.offload.enable", Bool, Value("true"), ONE_THREAD),

    inactive("group.consumer.assignment.interval.ms", Int(0, MAX), Value("1000"), AT_ONCE),

    inactive("num.replica.fetchers", Int(1, MAX), Value("1"),
        "Each core follows its own partitions, over one connection to each leading core."),

    inactive("config.providers", Text("list"), Value(""), NO_PLUG_INS),
    inactive("metric.reporters", Text("list"), Value(""), NO_PLUG_INS),

    inactive("transaction.partition.verification.enable", Bool, Value("true"),
        "A partition always verifies that it is in the transaction."),

    inactive("errors.deadletterqueue.auto.create.topics.enable", Bool, Value("false"),
        NO_SHARE_GROUPS),
    inactive("errors.deadletterqueue.topic.name.prefix", Text("text"), Value("dlq."),
        NO_SHARE_GROUPS),
    inactive("group.share.assignment.interval.ms", Int(0, MAX), Value("1000"), NO_SHARE_GROUPS),
    inactive("group.share.assignor.offload.enable", Bool, Value("true"), NO_SHARE_GROUPS),
    inactive("share.coordinator.cached.buffer.max.bytes", Int(512 << 10, MAX), Value("1048588"),
        NO_SHARE_GROUPS),

    inactive("group.streams.assignment.interval.ms", Int(0, MAX), Value("1000"), NO_STREAMS_GROUPS),
    inactive("group.streams.assignor.offload.enable", Bool, Value("true"), NO_STREAMS_GROUPS),

    inactive("follower.fetch.last.tiered.offset.enable", Bool, Value("false"), NO_TIERS),
    inactive("remote.fetch.max.wait.ms", Int(1, MAX), Value("500"), NO_TIERS),
    inactive("remote.list.offsets.request.timeout.ms", Long(1), Value("30000"), NO_TIERS),
    inactive("remote.log.index.file.cache.total.size.bytes", Long(1), Value("1073741824"),
        NO_TIERS),
    inactive("remote.log.manager.copier.thread.pool.size", Int(1, MAX), Value("10"), NO_TIERS),
    inactive("remote.log.manager.copy.max.bytes.per.second", Long(1), UNLIMITED, NO_TIERS),
    inactive("remote.log.manager.expiration.thread.pool.size", Int(1, MAX), Value("10"), NO_TIERS),
    inactive("remote.log.manager.fetch.max.bytes.per.second", Long(1), UNLIMITED, NO_TIERS),
    inactive("remote.log.manager.follower.thread.pool.size", Int(1, MAX), Value("2"), NO_TIERS),
    inactive("remote.log.reader.threads", Int(1, MAX), Value("10"), NO_TIERS),
];
