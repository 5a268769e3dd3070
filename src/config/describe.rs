//! Settings as clients are told them: each with its value, and where that comes from.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::table::{self, GROUP, NodeKey, Setting, Synonym, TOPIC};
use super::topic::default_min_insync;
use super::{Config, LiveConfig, Overrides, Scope, ValueType, values};

/// Where a value comes from. `as i8` gives Kafka's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i8)]
pub enum ConfigSource {
    DynamicTopic = 1,
    DynamicBroker = 2,
    DynamicDefaultBroker = 3,
    StaticBroker = 4,
    Default = 5,
    DynamicLogger = 6,
    DynamicGroup = 8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedSetting {
    pub name: Cow<'static, str>,
    /// Absent where nothing sets it, and for every secret.
    pub value: Option<String>,
    pub source: ConfigSource,
    /// Kafka's synonyms: the values that apply, the one that counts first. As there, a key in a
    /// coarser unit is listed only after a finer one, so it may count although this is empty.
    pub origins: Vec<Origin>,
    pub read_only: bool,
    pub value_type: ValueType,
    pub active: bool,
    /// What it does, or why it does nothing.
    pub doc: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub name: Cow<'static, str>,
    /// Empty for a secret.
    pub value: String,
    pub source: ConfigSource,
}

impl DescribedSetting {
    fn new(setting: &Setting, value: Option<String>, origins: Vec<Origin>) -> Self {
        Self {
            name: setting.name.into(),
            value,
            source: origins.first().map_or(ConfigSource::Default, |o| o.source),
            origins,
            read_only: false,
            value_type: setting.kind.value_type(),
            active: setting.active,
            doc: setting.doc,
        }
    }

    pub fn is_sensitive(&self) -> bool {
        self.value_type == ValueType::Password
    }
}

fn origin(name: &'static str, value: impl Into<String>, source: ConfigSource) -> Origin {
    let (name, value) = (name.into(), value.into());
    Origin {
        name,
        value,
        source,
    }
}

impl LiveConfig {
    /// Every setting of a topic whose partitions have this many replicas, sorted by name.
    pub fn describe_topic(&self, overrides: &Overrides, replicas: usize) -> Vec<DescribedSetting> {
        let own = Scope::Topic.valid(overrides).collect();
        let describe = |setting: &Setting| {
            let default = match setting.name {
                "min.insync.replicas" => Some(default_min_insync(replicas).to_string()),
                _ => None,
            };
            self.describe_heir(setting, (&own, ConfigSource::DynamicTopic), default)
        };
        sorted(TOPIC.iter().filter_map(describe))
    }

    /// Every setting of a group, sorted by name.
    pub fn describe_group(&self, overrides: &Overrides) -> Vec<DescribedSetting> {
        let own = Scope::Group.valid(overrides).collect();
        let describe = |setting: &Setting| {
            let mut described =
                self.describe_heir(setting, (&own, ConfigSource::DynamicGroup), None)?;
            if setting.synonyms.is_empty() {
                let default = |value| origin(setting.name, value, ConfigSource::Default);
                (described.origins).extend(setting.default_value().map(default));
            }
            Some(described)
        };
        sorted(GROUP.iter().filter_map(describe))
    }

    /// The node's keys that are checked, and those for secrets, sorted by name. `replicas` is what
    /// a new topic gets.
    pub fn describe_node(&self, config: &Config, replicas: usize) -> Vec<DescribedSetting> {
        let mut all = BTreeMap::new();
        let mut add = |described: DescribedSetting| all.insert(described.name.clone(), described);
        for name in table::ignored_node_keys().filter(|name| values::is_secret(name)) {
            add(secret(name));
        }
        for setting in TOPIC {
            for synonym in setting.synonyms {
                let origins = self.origins(setting, |s| s.name == synonym.name);
                add(node_key(&setting.renamed(synonym), origins));
            }
        }
        for setting in table::node_rows() {
            let derived = derived(config, setting.name, replicas);
            let default = derived.or(setting.default_value().map(String::from));
            let default = default.map(|value| origin(setting.name, value, ConfigSource::Default));
            let origins = self.given(setting.name).chain(default).collect();
            let dynamic = setting.dynamic && !setting.per_listener;
            add(node_key(
                &Setting {
                    dynamic,
                    ..*setting
                },
                origins,
            ));
        }
        let given = self.layers.0.iter().flat_map(|(_, layer)| layer.keys());
        for name in given.filter(|name| name.starts_with("listener.name.")) {
            if let Some(NodeKey::Checked(setting)) = table::node_key(name) {
                let mut described = node_key(&setting, self.given(name).collect());
                described.name = name.clone().into();
                add(described);
            }
        }
        all.into_values().collect()
    }

    /// What clients have set for a node or for all, without a word of what any file has.
    pub fn describe_dynamic(&self, config: &Config, replicas: usize) -> Vec<DescribedSetting> {
        use ConfigSource::{DynamicBroker, DynamicDefaultBroker};
        let mut all = self.describe_node(config, replicas);
        all.retain_mut(|setting| {
            (setting.origins).retain(|o| matches!(o.source, DynamicBroker | DynamicDefaultBroker));
            !setting.origins.is_empty()
        });
        all
    }

    /// The defaults that clients have set for all nodes, sorted by name.
    pub fn describe_cluster(&self, config: &Config, replicas: usize) -> Vec<DescribedSetting> {
        let mut all = self.describe_node(config, replicas);
        all.retain_mut(|setting| {
            setting.source = ConfigSource::DynamicDefaultBroker;
            (setting.origins).retain(|o| o.source == setting.source && o.name == setting.name);
            setting.value = setting.origins.first().map(|origin| origin.value.clone());
            setting.value.is_some()
        });
        all
    }

    /// A topic's or group's setting, unless it has no value.
    fn describe_heir(
        &self,
        setting: &Setting,
        (own, own_source): (&Overrides, ConfigSource),
        derived: Option<String>,
    ) -> Option<DescribedSetting> {
        let own = own
            .get(setting.name)
            .map(|value| (value.clone(), own_source));
        let default = derived
            .clone()
            .or(setting.default_value().map(String::from));
        let (value, source) = (own.clone())
            .or_else(|| self.layers.inherited(setting))
            .or(default.map(|value| (value, ConfigSource::Default)))?;
        let origins = (own
            .map(|(value, source)| origin(setting.name, value, source))
            .into_iter())
        .chain(self.origins(setting, |synonym| synonym.dynamic))
        .chain(derived.map(|value| origin(setting.name, value, ConfigSource::Default)));
        let described = DescribedSetting::new(setting, Some(value), origins.collect());
        Some(DescribedSetting {
            source,
            ..described
        })
    }

    /// The values of a setting's synonyms, from the first whose key is `wanted` on.
    fn origins(&self, setting: &Setting, wanted: impl Fn(&Synonym) -> bool) -> Vec<Origin> {
        let given = self.layers.given(setting.synonyms);
        let given = given.map(|(synonym, value, source)| (synonym, value.to_owned(), source));
        let default =
            |synonym| Some((synonym, setting.default_of(synonym)?, ConfigSource::Default));
        (given.chain(setting.synonyms.iter().filter_map(default)))
            .skip_while(|(synonym, ..)| !wanted(synonym))
            .map(|(synonym, value, source)| origin(synonym.name, value, source))
            .collect()
    }

    fn given(&self, name: &str) -> impl Iterator<Item = Origin> {
        self.layers.0.iter().filter_map(move |(source, layer)| {
            Some(Origin {
                value: layer.get(name)?.clone(),
                name: name.to_owned().into(),
                source: *source,
            })
        })
    }
}

fn node_key(setting: &Setting, mut origins: Vec<Origin>) -> DescribedSetting {
    let mut value = origins.first().map(|origin| origin.value.clone());
    if setting.kind.value_type() == ValueType::Password {
        value = None;
        origins.iter_mut().for_each(|origin| origin.value.clear());
    }
    DescribedSetting {
        read_only: !setting.dynamic,
        ..DescribedSetting::new(setting, value, origins)
    }
}

fn secret(name: &'static str) -> DescribedSetting {
    DescribedSetting {
        name: name.into(),
        value: None,
        source: ConfigSource::Default,
        origins: Vec::new(),
        read_only: true,
        value_type: ValueType::Password,
        active: false,
        doc: "It has no effect, and the value is not kept.",
    }
}

/// What the node chose where the table has no default.
fn derived(config: &Config, name: &str, replicas: usize) -> Option<String> {
    Some(match name {
        "cores" => Vec::from_iter(config.cores.iter().map(usize::to_string)).join(","),
        "memory.bytes" => config.memory_bytes.to_string(),
        "metadata.log.dir" => config.metadata_log_dir.display().to_string(),
        "inter.broker.listener.name" => config.replication_listener.clone(),
        "broker.session.timeout.ms" => config.broker_session_timeout.as_millis().to_string(),
        "broker.heartbeat.interval.ms" => config.quorum.heartbeat_interval.as_millis().to_string(),
        "node.id" | "broker.id" => config.node_id.to_string(),
        "default.replication.factor" => replicas.to_string(),
        "min.insync.replicas" => default_min_insync(replicas).to_string(),
        _ => return None,
    })
}

fn sorted(settings: impl Iterator<Item = DescribedSetting>) -> Vec<DescribedSetting> {
    let mut settings: Vec<_> = settings.collect();
    settings.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    settings
}
