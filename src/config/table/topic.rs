//! The settings of a topic: all of Kafka 4.4's, with its types and ranges, and `write.behind`.
//!
//! To put an inactive one to work, make its row active and read it in `TopicConfig::read`.

use super::Fallback::{self, Derived, Value};
use super::Kind::{AnyOf, Bool, GzipLevel, Int, Long, OneOf, Ratio, Replicas};
use super::{Setting, Synonym, key};

const MAX: i32 = i32::MAX;
pub const UNLIMITED: Fallback = Value("9223372036854775807");
const WEEK: Fallback = Value("604800000");

pub const NO_TIERS: &str = "There is no tiered storage.";

/// A key that only the node's file can set.
const fn fixed(name: &'static str, unit_ms: Option<i64>) -> Synonym {
    Synonym {
        name,
        unit_ms,
        dynamic: false,
    }
}

const fn minutes(name: &'static str) -> Synonym {
    fixed(name, Some(60_000))
}

const fn hours(name: &'static str) -> Synonym {
    fixed(name, Some(3_600_000))
}

#[rustfmt::skip]
pub const TOPIC: &[Setting] = &[
    Setting::active("segment.bytes", Int(1 << 20, MAX), Value("1073741824"),
        "A new segment starts before the current one would exceed this size.")
        .or(&[key("log.segment.bytes")]),
    Setting::active("internal.segment.bytes", Int(1, MAX), Derived("none"),
        "Replaces `segment.bytes` and may be smaller than its minimum. For tests."),
    Setting::active("segment.ms", Long(1), WEEK,
        "A new segment starts when the current one is this old.")
        .or(&[key("log.roll.ms"), hours("log.roll.hours")]),
    Setting::active("segment.jitter.ms", Long(0), Value("0"),
        "A random time up to this is taken off `segment.ms` for each segment.")
        .or(&[key("log.roll.jitter.ms"), hours("log.roll.jitter.hours")]),
    Setting::active("segment.index.bytes", Int(4, MAX), Value("10485760"),
        "A new segment starts when an index of the current one reaches this size.")
        .or(&[key("log.index.size.max.bytes")]),
    Setting::active("index.interval.bytes", Int(0, MAX), Value("4096"),
        "Bytes of batches between two index entries.")
        .or(&[key("log.index.interval.bytes")]),
    Setting::active("max.message.bytes", Int(0, MAX), Value("1048588"),
        "A batch that is larger, as the producer sent it or once recompressed, is refused.")
        .or(&[key("message.max.bytes")]),
    Setting::active("message.timestamp.type", OneOf(&["CreateTime", "LogAppendTime"]),
        Value("CreateTime"),
        "Whether records carry the producer's time or the broker's.")
        .or(&[key("log.message.timestamp.type")]),
    Setting::active("message.timestamp.before.max.ms", Long(0), UNLIMITED,
        "With `CreateTime`, a record dated further in the past is refused.")
        .or(&[key("log.message.timestamp.before.max.ms")]),
    Setting::active("message.timestamp.after.max.ms", Long(0), Value("3600000"),
        "With `CreateTime`, a record dated further in the future is refused.")
        .or(&[key("log.message.timestamp.after.max.ms")]),
    Setting::active("cleanup.policy", AnyOf(&["compact", "delete"]), Value("delete"),
        "With `delete`, retention removes old segments. With `compact`, each key's older records \
         are removed, and records without a key are refused.")
        .or(&[key("log.cleanup.policy")]),
    Setting::active("retention.ms", Long(-1), WEEK,
        "With `delete`, a segment goes once its newest record is older; -1 means never. \
         The node's keys cannot be 0.")
        .or(&[key("log.retention.ms"), minutes("log.retention.minutes"), hours("log.retention.hours")]),
    Setting::active("retention.bytes", Long(i64::MIN), Value("-1"),
        "With `delete`, a partition's oldest segment goes if the others have this much; \
         negative means never.")
        .or(&[key("log.retention.bytes")]),
    Setting::active("delete.retention.ms", Long(0), Value("86400000"),
        "How long a tombstone stays after compaction has removed the records before it.")
        .or(&[key("log.cleaner.delete.retention.ms")]),
    Setting::active("min.compaction.lag.ms", Long(0), Value("0"),
        "A segment with a younger record is not compacted yet.")
        .or(&[key("log.cleaner.min.compaction.lag.ms")]),
    Setting::active("max.compaction.lag.ms", Long(1), UNLIMITED,
        "A segment whose first batch is older is sealed and compacted, whatever the dirty ratio.")
        .or(&[key("log.cleaner.max.compaction.lag.ms")]),
    Setting::active("min.cleanable.dirty.ratio", Ratio, Value("0.5"),
        "A partition is compacted once more than this share of its sealed bytes is new.")
        .or(&[key("log.cleaner.min.cleanable.ratio")]),
    Setting::active("compression.type",
        OneOf(&["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"]), Value("producer"),
        "A batch that arrives in another codec is stored in this one; `producer` keeps each as it is.")
        .or(&[key("compression.type")]),
    Setting::active("compression.gzip.level", GzipLevel, Value("-1"),
        "The level for batches that are recompressed with gzip.")
        .or(&[key("compression.gzip.level")]),
    Setting::active("compression.zstd.level", Int(-131_072, 22), Value("3"),
        "The level for batches that are recompressed with zstd.")
        .or(&[key("compression.zstd.level")]),
    Setting::active("min.insync.replicas", Int(1, MAX), Derived("half the replicas, rounded up"),
        "In-sync replicas that a write with `acks=all` needs. As in Kafka, never more than the \
         partition has replicas.")
        .or(&[key("min.insync.replicas")]),
    Setting::active("unclean.leader.election.enable", Bool, Value("false"),
        "Where no replica with all acknowledged records is left, elects one without. \
         The records that it lacks are lost.")
        .or(&[key("unclean.leader.election.enable")]),
    Setting::active("leader.replication.throttled.replicas", Replicas, Value(""),
        "The replicas that `leader.replication.throttled.rate` holds back while they lead. \
         A broker id counts for its node."),
    Setting::active("follower.replication.throttled.replicas", Replicas, Value(""),
        "The replicas that `follower.replication.throttled.rate` holds back while they follow."),
    Setting::active("write.behind", Bool, Value("false"),
        "Acknowledges before the flush, as Kafka does. Acknowledged records then survive a \
         killed process, but not a power loss.")
        .or(&[key("write.behind")]),
    Setting::active("flush.ms", Long(0), UNLIMITED,
        "With `write.behind`, the longest that a record stays unflushed. \
         Without it, every acknowledged record is flushed already.")
        .or(&[key("flush.ms"), key("log.flush.interval.ms"), fixed("log.flush.scheduler.interval.ms", None)]),
    Setting::active("flush.messages", Long(1), UNLIMITED,
        "With `write.behind`, this many unflushed records in a partition force a flush.")
        .or(&[key("flush.messages"), key("log.flush.interval.messages")]),

    Setting::inactive("file.delete.delay.ms", Long(0), Value("60000"),
        "A file is removed at once; replies that are being sent from it are not affected.")
        .or(&[key("log.segment.delete.delay.ms")]),
    Setting::inactive("compression.lz4.level", Int(1, 17), Value("9"), "The LZ4 encoder has one level.")
        .or(&[key("compression.lz4.level")]),
    Setting::inactive("max.decompressed.message.bytes", Int(1, MAX - 8), Value("2147483639"),
        "Decompression is capped for a batch, not for each record.")
        .or(&[key("max.decompressed.message.bytes")]),
    Setting::inactive("preallocate", Bool, Value("false"), "Storage decides what it preallocates.")
        .or(&[key("log.preallocate")]),
    Setting::inactive("errors.deadletterqueue.group.enable", Bool, Value("false"),
        "There are no share groups."),
    Setting::inactive("remote.storage.enable", Bool, Value("false"), NO_TIERS)
        .only(&["false"], "There is no tiered storage, so no remote copy would be made. Remove it"),
    Setting::inactive("remote.log.copy.disable", Bool, Value("false"), NO_TIERS),
    Setting::inactive("remote.log.delete.on.disable", Bool, Value("false"), NO_TIERS),
    Setting::inactive("remote.copy.lag.ms", Long(-1), Value("0"), NO_TIERS)
        .or(&[key("log.remote.copy.lag.ms")]),
    Setting::inactive("remote.copy.lag.bytes", Long(-1), Value("-1"), NO_TIERS)
        .or(&[key("log.remote.copy.lag.bytes")]),
    Setting::inactive("local.retention.ms", Long(-2), Value("-2"), NO_TIERS)
        .or(&[key("log.local.retention.ms")]),
    Setting::inactive("local.retention.bytes", Long(-2), Value("-2"), NO_TIERS)
        .or(&[key("log.local.retention.bytes")]),
];
