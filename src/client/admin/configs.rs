//! The settings of topics, brokers and groups, and the levels of loggers.

use std::{collections::BTreeMap, fmt};

use kafka_protocol::messages::{
    DescribeConfigsRequest, IncrementalAlterConfigsRequest,
    describe_configs_request::DescribeConfigsResource,
    describe_configs_response::DescribeConfigsResult,
    incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
};
use serde::Serialize;

use super::{
    Admin,
    calls::{Calls, Fault, Whom, check, coded, only, since, wire},
    owned,
};
use crate::{
    client::{Error, Pending},
    model::BrokerId,
};

/// Further resources go in the next request.
const MAX_RESOURCES_PER_REQUEST: usize = 1000;

/// Whose settings are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigResource {
    Topic(String),
    Broker(BrokerId),
    /// Those of every broker that has no value of its own.
    BrokerDefaults,
    /// The keys are a broker's loggers, and the values their levels.
    Loggers(BrokerId),
    Group(String),
}

/// One setting.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConfigEntry {
    pub name: String,
    pub value: Option<String>,
    pub source: ConfigSource,
    /// It cannot be changed while the broker runs.
    #[serde(rename = "read_only")]
    pub is_read_only: bool,
    /// The broker keeps its value to itself.
    #[serde(rename = "sensitive")]
    pub is_sensitive: bool,
}

coded! {
    /// Where a setting's value comes from.
    ConfigSource {
        Unknown = 0 "unknown",
        Topic = 1 "topic",
        Broker = 2 "broker",
        BrokerDefaults = 3 "broker-defaults",
        /// The broker's properties file.
        File = 4 "file",
        Default = 5 "default",
        Logger = 6 "logger",
        Group = 8 "group",
    }
}

/// A change to the setting with this key.
#[derive(Clone, Debug)]
pub enum ConfigEdit {
    Set(String, String),
    /// The inherited value counts again.
    Delete(String),
    /// Adds to a list, such as `cleanup.policy`.
    Append(String, String),
    /// Takes from a list.
    Subtract(String, String),
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name:?}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::BrokerDefaults => write!(f, "the brokers' defaults"),
            Self::Loggers(id) => write!(f, "the loggers of broker {id}"),
            Self::Group(name) => write!(f, "group {name:?}"),
        }
    }
}

impl ConfigResource {
    /// Kafka's code for its type, and its name.
    fn on_wire(&self) -> (i8, String) {
        match self {
            Self::Topic(name) => (2, name.clone()),
            Self::Broker(id) => (4, id.to_string()),
            Self::BrokerDefaults => (4, String::new()),
            Self::Loggers(id) => (8, id.to_string()),
            Self::Group(name) => (32, name.clone()),
        }
    }

    fn keeper(&self) -> Whom<'static> {
        match *self {
            Self::Broker(id) | Self::Loggers(id) => Whom::Broker(id),
            _ => Whom::Any,
        }
    }
}

pub(super) type Described = Result<Vec<ConfigEntry>, Error>;

impl Admin {
    /// For each resource in turn, its settings by name: those with these `keys`, or else all.
    pub fn describe_configs(
        &self,
        resources: impl IntoIterator<Item = ConfigResource>,
        keys: &[&str],
    ) -> Pending<Vec<Result<Vec<ConfigEntry>, Error>>> {
        let (resources, keys) = (Vec::from_iter(resources), owned(keys));
        self.run(async move |calls| {
            let mut all = Vec::new();
            let kept_together = resources.chunk_by(|a, b| a.keeper() == b.keeper());
            for some in kept_together.flat_map(|run| run.chunks(MAX_RESOURCES_PER_REQUEST)) {
                all.extend(
                    calls
                        .describe_configs(some[0].keeper(), some, &keys)
                        .await?,
                );
            }
            Ok(all)
        })
    }

    /// The resource takes all the edits, or none.
    pub fn alter_configs(
        &self,
        resource: ConfigResource,
        edits: impl IntoIterator<Item = ConfigEdit>,
    ) -> Pending<()> {
        let edits = Vec::from_iter(edits);
        self.run(async move |calls| {
            (calls.alter_configs(resource.keeper(), &resource, &edits)).await
        })
    }
}

impl Calls {
    pub(super) async fn describe_configs(
        &self,
        whom: Whom<'_>,
        resources: &[ConfigResource],
        keys: &[String],
    ) -> Result<Vec<Described>, Error> {
        let keys = (!keys.is_empty()).then(|| Vec::from_iter(keys.iter().map(|key| wire(key))));
        let names = Vec::from_iter(resources.iter().map(ConfigResource::on_wire));
        let wanted = names.iter().map(|(kind, name)| {
            DescribeConfigsResource::default()
                .with_resource_type(*kind)
                .with_resource_name(wire(name))
                .with_configuration_keys(keys.clone())
        });
        let request = DescribeConfigsRequest::default().with_resources(wanted.collect());
        let described = self.ask("read the settings", whom, since(1, &request), |reply| {
            let results = reply.results.iter();
            let results = results.map(|it| ((it.resource_type, it.resource_name.as_str()), it));
            let results = BTreeMap::from_iter(results);
            let answer = |(resource, (kind, name)): (&ConfigResource, &(i8, String))| {
                let result = results.get(&(*kind, name.as_str()));
                match entries(result.ok_or(Fault::Mismatched)?) {
                    Err(Fault::Refused(refusal)) => {
                        Ok(Err(refusal.of(format!("read the settings of {resource}"))))
                    }
                    entries => entries.map(Ok),
                }
            };
            resources.iter().zip(&names).map(answer).collect()
        });
        described.await
    }

    pub(super) async fn alter_configs(
        &self,
        whom: Whom<'_>,
        resource: &ConfigResource,
        edits: &[ConfigEdit],
    ) -> Result<(), Error> {
        let edits = edits.iter().map(|edit| {
            let (operation, key, value) = match edit {
                ConfigEdit::Set(key, value) => (0, key, Some(value)),
                ConfigEdit::Delete(key) => (1, key, None),
                ConfigEdit::Append(key, value) => (2, key, Some(value)),
                ConfigEdit::Subtract(key, value) => (3, key, Some(value)),
            };
            AlterableConfig::default()
                .with_name(wire(key))
                .with_config_operation(operation)
                .with_value(value.map(|value| wire(value)))
        });
        let (kind, name) = resource.on_wire();
        let wanted = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(wire(&name))
            .with_configs(edits.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![wanted]);
        let action = format!("change the settings of {resource}");
        let altered = self.ask(&action, whom, since(0, &request), |reply| {
            only(reply.responses).and_then(|it| check(it.error_code, &it.error_message))
        });
        altered.await
    }
}

fn entries(result: &DescribeConfigsResult) -> Result<Vec<ConfigEntry>, Fault> {
    check(result.error_code, &result.error_message)?;
    let mut entries = Vec::from_iter(result.configs.iter().map(|entry| ConfigEntry {
        name: entry.name.to_string(),
        value: entry.value.as_deref().map(str::to_owned),
        source: ConfigSource::from_code(entry.config_source).unwrap_or(ConfigSource::Unknown),
        is_read_only: entry.read_only,
        is_sensitive: entry.is_sensitive,
    }));
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}
