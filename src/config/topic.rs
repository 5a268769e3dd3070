//! A topic's settings: its own overrides, over the node's keys, over the defaults.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;

use super::kind::{Case, items};
use super::table::{self, Setting, TOPIC};
use super::values::Values;
use super::{Config, ConfigError};

/// The active settings of one topic. `docs/configuration.md` describes each.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// Where it is not set, see [`Self::min_insync_of`].
    pub min_insync_replicas: Option<usize>,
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

/// One setting of one topic, as clients are told it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedSetting {
    pub name: &'static str,
    pub value: String,
    pub source: ConfigSource,
    pub read_only: bool,
    pub sensitive: bool,
}

/// Where a value comes from. `as i8` gives Kafka's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ConfigSource {
    DynamicTopic = 1,
    StaticBroker = 4,
    Default = 5,
}

impl TopicConfig {
    /// An error's message is what a client gets with `INVALID_CONFIG`.
    pub fn resolve(
        config: &Config,
        overrides: &BTreeMap<String, String>,
    ) -> Result<Self, ConfigError> {
        let layers = Layers::new(&config.topic_defaults, overrides)?;
        let has_policy =
            |word| items(layers.active("cleanup.policy").unwrap_or("")).any(|w| w == word);
        Ok(Self {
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
            min_insync_replicas: layers.optional("min.insync.replicas"),
            write_behind: layers.get("write.behind"),
            flush_ms: layers.get("flush.ms"),
            flush_messages: layers.get("flush.messages"),
        })
    }

    /// The in-sync replicas that `acks=all` needs of a partition with this many replicas.
    pub fn min_insync_of(&self, replicas: usize) -> usize {
        self.min_insync_replicas
            .unwrap_or(default_min_insync(replicas))
    }

    /// The names among `overrides` that are valid and have no effect.
    pub fn inactive(overrides: &BTreeMap<String, String>) -> Vec<&'static str> {
        let settings = overrides
            .keys()
            .filter_map(|name| table::topic_setting(name));
        settings.filter(|s| !s.active).map(|s| s.name).collect()
    }

    /// Every setting of a topic whose partitions have this many replicas, sorted by name.
    pub fn describe(
        config: &Config,
        overrides: &BTreeMap<String, String>,
        replicas: usize,
    ) -> Result<Vec<DescribedSetting>, ConfigError> {
        let layers = Layers::new(&config.topic_defaults, overrides)?;
        let describe = |setting: &Setting| {
            let (value, source) = match layers.find(setting) {
                // Tools compare this with what they wrote, so it keeps their spelling.
                Some((_, source @ ConfigSource::DynamicTopic)) => {
                    (overrides[setting.name].clone(), source)
                }
                Some((value, source)) => (value.into(), source),
                None if setting.name == "min.insync.replicas" => (
                    default_min_insync(replicas).to_string(),
                    ConfigSource::Default,
                ),
                None => return None,
            };
            Some(DescribedSetting {
                name: setting.name,
                value,
                source,
                // As in Kafka, no topic setting is either.
                read_only: false,
                sensitive: false,
            })
        };
        let mut described: Vec<_> = TOPIC.iter().filter_map(describe).collect();
        described.sort_by_key(|setting| setting.name);
        Ok(described)
    }
}

fn default_min_insync(replicas: usize) -> usize {
    replicas.div_ceil(2)
}

/// What the node's keys say about topics, under the topic settings' names and in their units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TopicDefaults(BTreeMap<&'static str, String>);

impl TopicDefaults {
    pub fn new(values: &Values) -> Result<Self, ConfigError> {
        let given = |setting: &Setting| {
            let mut synonyms = setting.synonyms.iter();
            let (text, unit_ms) =
                synonyms.find_map(|s| Some((values.given(s.name)?, s.unit_ms)))?;
            let value = match (text.parse::<i64>(), unit_ms) {
                // -1 means unlimited in any unit.
                (Ok(count @ 0..), Some(unit_ms)) => (count * unit_ms).to_string(),
                _ => text.into(),
            };
            Some((setting.name, value))
        };
        let defaults = Self(TOPIC.iter().filter_map(given).collect());
        Layers::new(&defaults, &BTreeMap::new())?;
        Ok(defaults)
    }
}

/// Checked overrides on top of the node's defaults.
struct Layers<'a> {
    node: &'a TopicDefaults,
    topic: BTreeMap<&'static str, String>,
}

impl<'a> Layers<'a> {
    fn new(
        node: &'a TopicDefaults,
        overrides: &BTreeMap<String, String>,
    ) -> Result<Self, ConfigError> {
        let mut topic = BTreeMap::new();
        for (name, text) in overrides {
            let setting = table::topic_setting(name)
                .ok_or_else(|| ConfigError::UnknownForTopic(name.clone()))?;
            topic.insert(setting.name, setting.check(name, text, Case::Exact)?);
        }
        let layers = Self { node, topic };
        let [min, max] = ["min.compaction.lag.ms", "max.compaction.lag.ms"].map(|name| {
            layers
                .find(row(name))
                .map_or(0, |(value, _)| parse::<i64>(value))
        });
        if min > max {
            return Err(ConfigError::Conflict(format!(
                "conflict topic config setting min.compaction.lag.ms ({min}) > max.compaction.lag.ms ({max})"
            )));
        }
        Ok(layers)
    }

    fn find(&self, setting: &Setting) -> Option<(&str, ConfigSource)> {
        if let Some(value) = self.topic.get(setting.name) {
            Some((value, ConfigSource::DynamicTopic))
        } else if let Some(value) = self.node.0.get(setting.name) {
            Some((value, ConfigSource::StaticBroker))
        } else {
            Some((setting.default_value()?, ConfigSource::Default))
        }
    }

    fn active(&self, name: &str) -> Option<&str> {
        let setting = row(name);
        assert!(setting.active, "only active settings are read");
        self.find(setting).map(|(value, _)| value)
    }

    fn optional<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        self.active(name).map(parse)
    }

    fn get<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.optional(name).expect("the setting has a default")
    }
}

fn row(name: &str) -> &'static Setting {
    table::topic_setting(name).expect("the name is in the table")
}

fn parse<T: FromStr<Err: Debug>>(value: &str) -> T {
    value.parse().expect("the value was checked")
}
