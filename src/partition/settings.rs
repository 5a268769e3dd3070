//! A topic's settings, in the terms of validation and of storage.

use std::time::Duration;

use crate::batch::Rules;
use crate::config::{Config, TimestampType, TopicConfig};
use crate::storage::{AppendPolicy, Durability, RollPolicy};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub(super) rules: Rules,
    pub(super) policy: AppendPolicy,
}

impl Settings {
    /// Each call draws its own jitter, so that a topic's partitions do not all roll at once.
    pub fn new(node: &Config, topic: &TopicConfig) -> Self {
        let jitter = fastrand::i64(0..topic.segment_jitter_ms.min(topic.segment_ms).max(1));
        let durability = if topic.write_behind {
            Durability::WriteBehind {
                flush_after: Duration::from_millis(topic.flush_ms),
                flush_records: topic.flush_messages,
            }
        } else {
            Durability::Flush
        };
        Self {
            rules: Rules {
                max_bytes: topic.max_message_bytes,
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
                    age_ms: topic.segment_ms - jitter,
                },
                index_interval: topic.index_interval_bytes,
                durability,
                producer_expiry_ms: node.producer_id_expiration_ms,
            },
        }
    }
}
