//! A topic's settings, in the terms of validation and of storage.

use std::time::Duration;

use crate::batch::{Codec, Compression, Rules};
use crate::config::{LiveConfig, TimestampType, TopicConfig};
use crate::metadata::is_internal_topic;
use crate::model::Offset;
use crate::storage::{AppendPolicy, CompactionPolicy, Durability, RetentionPolicy, RollPolicy};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub(super) rules: Rules,
    pub(super) policy: AppendPolicy,
    pub(super) compression: Option<Compression>,
    pub(super) retention: RetentionPolicy,
    pub(super) compaction: Option<CompactionPolicy>,
    pub(super) only_compacted: bool,
}

impl Settings {
    /// Each call draws its own jitter, so that a topic's partitions do not all roll at once.
    pub fn new(node: &LiveConfig, topic: &TopicConfig, name: &str) -> Self {
        let compaction = compaction_policy(topic);
        let segment_ms = (topic.segment_ms).min(compaction.map_or(i64::MAX, |c| c.max_lag_ms));
        let jitter = fastrand::i64(0..topic.segment_jitter_ms.min(segment_ms).max(1));
        // What a coordinator has answered must last, whatever the defaults for topics are.
        let durability = if topic.write_behind && !is_internal_topic(name) {
            Durability::WriteBehind {
                flush_after: Duration::from_millis(topic.flush_ms),
                flush_records: topic.flush_messages,
            }
        } else {
            Durability::Flush
        };
        let level = |codec| match codec {
            Codec::Gzip => topic.compression_gzip_level,
            Codec::Zstd => topic.compression_zstd_level,
            Codec::None | Codec::Snappy | Codec::Lz4 => 0,
        };
        Self {
            compression: (topic.compression_type).map(|codec| Compression {
                codec,
                level: level(codec),
            }),
            retention: retention_policy(topic),
            compaction,
            only_compacted: topic.cleanup_policy.compact && !topic.cleanup_policy.delete,
            rules: Rules {
                max_bytes: topic.max_message_bytes,
                max_decompressed: super::heavy::MAX_DECOMPRESSED_ON_CORE,
                log_append_time: topic.message_timestamp_type == TimestampType::LogAppendTime,
                before_max_ms: topic.message_timestamp_before_max_ms,
                after_max_ms: topic.message_timestamp_after_max_ms,
                keys_required: topic.cleanup_policy.compact,
                produce_version: i16::MAX,
            },
            policy: AppendPolicy {
                roll: RollPolicy {
                    bytes: topic.segment_bytes,
                    index_bytes: topic.segment_index_bytes,
                    age_ms: segment_ms - jitter,
                },
                index_interval: topic.index_interval_bytes,
                durability,
                producer_expiry_ms: node.producer_id_expiration_ms,
                is_essential: is_internal_topic(name),
            },
        }
    }
}

pub fn retention_policy(topic: &TopicConfig) -> RetentionPolicy {
    let limit = |value: i64| (topic.cleanup_policy.delete && value >= 0).then_some(value);
    RetentionPolicy {
        age_ms: limit(topic.retention_ms),
        bytes: limit(topic.retention_bytes).map(i64::unsigned_abs),
    }
}

pub fn compaction_policy(topic: &TopicConfig) -> Option<CompactionPolicy> {
    topic.cleanup_policy.compact.then_some(CompactionPolicy {
        min_dirty_ratio: topic.min_cleanable_dirty_ratio,
        min_lag_ms: topic.min_compaction_lag_ms,
        max_lag_ms: topic.max_compaction_lag_ms,
        tombstone_ms: topic.delete_retention_ms,
        tombstones_before: Offset::MAX,
        segment_bytes: topic.segment_bytes,
    })
}
