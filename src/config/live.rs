//! The node's settings that clients can change: those for this node, over those for the cluster,
//! over the node's file.

use std::fmt;

use super::table::{self, Setting, Synonym};
use super::topic::TopicDefaults;
use super::values::Values;
use super::{Config, ConfigSource, ConnectionLimits, Overrides, Scope};

/// The active dynamic settings of a node. `docs/configuration.md` describes each.
#[derive(Clone, Debug, PartialEq)]
pub struct LiveConfig {
    pub connections: ConnectionLimits,
    pub producer_id_expiration_ms: i64,
    pub log_cleaner_backoff_ms: u64,
    /// For all cores together.
    pub log_cleaner_dedupe_buffer_size: usize,
    /// These four are in bytes a second, for all cores together; `i64::MAX` where there is no limit.
    pub leader_replication_throttled_rate: u64,
    pub follower_replication_throttled_rate: u64,
    pub replica_alter_log_dirs_io_max_bytes_per_second: u64,
    pub balance_throttled_rate: u64,
    pub(super) layers: NodeLayers,
    pub(super) topic_defaults: TopicDefaults,
}

impl LiveConfig {
    /// A stored value that is not valid, as after a change of version, counts as not set.
    pub fn resolve(config: &Config, cluster: &Overrides, node: &Overrides) -> Self {
        let valid = |overrides| Scope::Node.valid(overrides).collect();
        let layers = NodeLayers([
            (ConfigSource::DynamicBroker, valid(node)),
            (ConfigSource::DynamicDefaultBroker, valid(cluster)),
            (ConfigSource::StaticBroker, config.values.given.clone()),
        ]);
        let mut values = Values::default();
        for (_, layer) in layers.0.iter().rev() {
            values.given.extend(layer.clone());
        }
        Self {
            connections: ConnectionLimits::new(config, &values),
            producer_id_expiration_ms: values.get("producer.id.expiration.ms"),
            log_cleaner_backoff_ms: values.get("log.cleaner.backoff.ms"),
            log_cleaner_dedupe_buffer_size: values.get("log.cleaner.dedupe.buffer.size"),
            leader_replication_throttled_rate: values.get("leader.replication.throttled.rate"),
            follower_replication_throttled_rate: values.get("follower.replication.throttled.rate"),
            replica_alter_log_dirs_io_max_bytes_per_second: values
                .get("replica.alter.log.dirs.io.max.bytes.per.second"),
            balance_throttled_rate: values.get("replica.balance.throttled.rate"),
            topic_defaults: TopicDefaults::new(&layers),
            layers,
        }
    }

    /// What `key` was set to for this listener, or else for all.
    pub fn for_listener(&self, listener: &str, key: &str) -> Option<&str> {
        let for_all = || self.layers.0.iter().find_map(|(_, layer)| layer.get(key));
        (self.only_for_listener(listener, key)).or_else(|| for_all().map(String::as_str))
    }

    /// The value of `listener.name.LISTENER.KEY`, in any case of letters.
    pub fn only_for_listener(&self, listener: &str, key: &str) -> Option<&str> {
        let name = format!("listener.name.{listener}.{key}");
        let mut all = self.layers.0.iter().flat_map(|(_, layer)| layer);
        let found = all.find(|(given, _)| given.eq_ignore_ascii_case(&name));
        found.map(|(_, value)| value.as_str())
    }
}

/// Checked values in their usual spelling, the strongest layer first.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct NodeLayers(pub [(ConfigSource, Overrides); 3]);

/// The values may be secrets.
impl fmt::Debug for NodeLayers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.0.iter().flat_map(|(_, layer)| layer.keys());
        f.debug_set().entries(keys).finish()
    }
}

impl NodeLayers {
    /// Each value that one of these keys was given, the one that counts first.
    pub fn given<'a, 's>(
        &'a self,
        synonyms: &'s [Synonym],
    ) -> impl Iterator<Item = (&'s Synonym, &'a str, ConfigSource)> {
        self.0.iter().flat_map(move |(source, layer)| {
            let given =
                |synonym: &'s Synonym| Some((synonym, &**layer.get(synonym.name)?, *source));
            synonyms.iter().filter_map(given)
        })
    }

    /// What the node's keys give a topic's or group's setting, in that setting's unit.
    pub fn inherited(&self, setting: &Setting) -> Option<(String, ConfigSource)> {
        let (synonym, text, source) = self.given(setting.synonyms).next()?;
        let value = match (text.parse::<i64>(), synonym.unit_ms) {
            // -1 means unlimited in any unit.
            (Ok(count @ 0..), Some(unit_ms)) => (count * unit_ms).to_string(),
            _ => text.into(),
        };
        Some((value, source))
    }

    /// The value of a key with a row of its own, or that row's default.
    pub fn value(&self, name: &str) -> Option<&str> {
        let given = self.0.iter().find_map(|(_, layer)| layer.get(name));
        let default = || table::node_rows().find(|s| s.name == name)?.default_value();
        given.map(String::as_str).or_else(default)
    }
}
