//! A topic's settings: its own overrides, over the node's keys, over the defaults.

use std::fmt::Debug;
use std::str::FromStr;

use super::kind::items;
use super::live::NodeLayers;
use super::table::{Setting, TOPIC};
use super::{ConfigError, LiveConfig, Overrides, Scope, ThrottledReplicas};
use crate::batch::Codec;

/// The active settings of one topic. `docs/configuration.md` describes each.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u64,
    pub index_interval_bytes: u64,
    pub max_message_bytes: usize,
    pub message_timestamp_type: TimestampType,
    pub message_timestamp_before_max_ms: i64,
    pub message_timestamp_after_max_ms: i64,
    pub cleanup_policy: CleanupPolicy,
    /// In these two, a negative value means no limit.
    pub retention_ms: i64,
    pub retention_bytes: i64,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    /// `None` keeps the producer's codec.
    pub compression_type: Option<Codec>,
    pub compression_gzip_level: i32,
    pub compression_zstd_level: i32,
    /// `None` means half the replicas, rounded up.
    pub min_insync_replicas: Option<u16>,
    pub unclean_leader_election_enable: bool,
    pub leader_replication_throttled_replicas: ThrottledReplicas,
    pub follower_replication_throttled_replicas: ThrottledReplicas,
    pub write_behind: bool,
    /// `i64::MAX` where it is not set.
    pub flush_ms: u64,
    /// `i64::MAX` where it is not set.
    pub flush_messages: u64,
}

/// Whose clock dates a topic's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimestampType {
    CreateTime,
    LogAppendTime,
}

/// The words in `cleanup.policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub compact: bool,
    pub delete: bool,
}

impl TopicConfig {
    /// A stored value that is not valid, as after a change of version, counts as not set.
    pub fn resolve(node: &LiveConfig, overrides: &Overrides) -> Self {
        let defaults = &node.topic_defaults;
        match overrides.is_empty() {
            true => defaults.plain.clone(),
            false => Self::read(&Layers::new(&defaults.values, overrides)),
        }
    }

    fn read(layers: &Layers) -> Self {
        let has_policy =
            |word| items(layers.active("cleanup.policy").unwrap_or("")).any(|w| w == word);
        let throttled = |name| ThrottledReplicas::parse(layers.active(name).unwrap_or(""));
        Self {
            segment_bytes: (layers.optional("internal.segment.bytes"))
                .unwrap_or_else(|| layers.get("segment.bytes")),
            segment_ms: layers.get("segment.ms"),
            segment_jitter_ms: layers.get("segment.jitter.ms"),
            segment_index_bytes: layers.get("segment.index.bytes"),
            index_interval_bytes: layers.get("index.interval.bytes"),
            max_message_bytes: layers.get("max.message.bytes"),
            message_timestamp_type: match layers.active("message.timestamp.type") {
                Some("LogAppendTime") => TimestampType::LogAppendTime,
                _ => TimestampType::CreateTime,
            },
            message_timestamp_before_max_ms: layers.get("message.timestamp.before.max.ms"),
            message_timestamp_after_max_ms: layers.get("message.timestamp.after.max.ms"),
            cleanup_policy: CleanupPolicy {
                compact: has_policy("compact"),
                delete: has_policy("delete"),
            },
            retention_ms: layers.get("retention.ms"),
            retention_bytes: layers.get("retention.bytes"),
            delete_retention_ms: layers.get("delete.retention.ms"),
            min_compaction_lag_ms: layers.get("min.compaction.lag.ms"),
            max_compaction_lag_ms: layers.get("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: layers.get("min.cleanable.dirty.ratio"),
            compression_type: match layers.active("compression.type") {
                None | Some("producer") => None,
                Some("uncompressed") => Some(Codec::None),
                Some(codec) => Some(parse(codec)),
            },
            compression_gzip_level: layers.get("compression.gzip.level"),
            compression_zstd_level: layers.get("compression.zstd.level"),
            min_insync_replicas: (layers.optional::<u32>("min.insync.replicas"))
                .map(|count| count.try_into().unwrap_or(u16::MAX)),
            unclean_leader_election_enable: layers.get("unclean.leader.election.enable"),
            leader_replication_throttled_replicas: throttled(
                "leader.replication.throttled.replicas",
            ),
            follower_replication_throttled_replicas: throttled(
                "follower.replication.throttled.replicas",
            ),
            write_behind: layers.get("write.behind"),
            flush_ms: layers.get("flush.ms"),
            flush_messages: layers.get("flush.messages"),
        }
    }
}

pub(super) fn default_min_insync(replicas: usize) -> usize {
    replicas.div_ceil(2)
}

/// Checks the settings of a topic against each other.
pub(super) fn check_together(node: &LiveConfig, overrides: &Overrides) -> Result<(), ConfigError> {
    let layers = Layers::new(&node.topic_defaults.values, overrides);
    let [min, max] = ["min.compaction.lag.ms", "max.compaction.lag.ms"]
        .map(|name| layers.find(place(name)).map_or(0, parse::<i64>));
    if min > max {
        return Err(ConfigError::Conflict(format!(
            "conflict topic config setting min.compaction.lag.ms ({min}) > max.compaction.lag.ms ({max})"
        )));
    }
    Ok(())
}

/// Checks what the node's keys give a topic that sets nothing.
pub(super) fn check_defaults(node: &LiveConfig) -> Result<(), ConfigError> {
    // As in Kafka, only a topic itself can ask for that.
    if let Some((key, "0", _)) = (node.layers.given(TOPIC[place("retention.ms")].synonyms)).next() {
        let reason = "It would delete all records at once. Give at least 1, or -1 for no limit";
        return Err(ConfigError::invalid(key.name, "0", reason));
    }
    check_together(node, &Overrides::new())
}

/// What holds for a topic that sets nothing.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TopicDefaults {
    /// For each row of the table.
    values: Vec<Option<String>>,
    plain: TopicConfig,
}

impl TopicDefaults {
    pub fn new(node: &NodeLayers) -> Self {
        let value = |setting: &Setting| match node.inherited(setting) {
            Some((value, _)) => Some(value),
            None => setting.default_value().map(String::from),
        };
        let values: Vec<_> = TOPIC.iter().map(value).collect();
        let plain = TopicConfig::read(&Layers::new(&values, &Overrides::new()));
        Self { values, plain }
    }
}

/// Checked overrides on top of the node's defaults.
struct Layers<'a> {
    node: &'a [Option<String>],
    topic: Vec<(String, String)>,
}

impl<'a> Layers<'a> {
    fn new(node: &'a [Option<String>], overrides: &Overrides) -> Self {
        let topic = Scope::Topic.valid(overrides).collect();
        Self { node, topic }
    }

    fn find(&self, row: usize) -> Option<&str> {
        match self.topic.iter().find(|(name, _)| name == TOPIC[row].name) {
            Some((_, value)) => Some(value),
            None => self.node[row].as_deref(),
        }
    }

    fn active(&self, name: &str) -> Option<&str> {
        let row = place(name);
        assert!(TOPIC[row].active, "only active settings are read");
        self.find(row)
    }

    fn optional<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        self.active(name).map(parse)
    }

    fn get<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.optional(name).expect("the setting has a default")
    }
}

fn place(name: &str) -> usize {
    let row = TOPIC.iter().position(|setting| setting.name == name);
    row.expect("the name is in the table")
}

pub(super) fn parse<T: FromStr<Err: Debug>>(value: &str) -> T {
    value.parse().expect("the value was checked")
}
