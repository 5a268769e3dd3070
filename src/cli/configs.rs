//! `bobbin configs`: settings, log levels and client quotas. The doc comments of the arguments are
//! its help.

use anyhow::Context;
use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;

use super::output::{Format, cell, counted, say, table};
use super::setting::{Setting, setting};
use crate::client::admin::{
    Admin, ConfigEdit, ConfigEntry, ConfigResource, ConfigSource, QuotaEntity, QuotaName,
};
use crate::model::BrokerId;

#[derive(Subcommand)]
pub enum Configs {
    /// Show what is set
    #[command(alias = "list")]
    Describe {
        #[command(flatten)]
        owner: Owner,
        /// Show these keys, wherever their values come from
        #[arg(value_name = "KEY", conflicts_with = "quota")]
        keys: Vec<String>,
        /// Also show inherited values and defaults
        #[arg(long, conflicts_with = "quota")]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Set values, all or none
    Set {
        #[command(flatten)]
        owner: Owner,
        #[arg(value_name = "KEY=VALUE", required = true, value_parser = setting)]
        settings: Vec<Setting>,
    },
    /// Remove values, so that the inherited ones count again
    Unset {
        #[command(flatten)]
        owner: Owner,
        #[arg(value_name = "KEY", required = true)]
        keys: Vec<String>,
    },
    /// List every client quota
    Quotas {
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Args)]
#[group(id = "owner", required = true, multiple = true)]
#[command(group = ArgGroup::new("resource").conflicts_with("quota"))]
#[command(group = ArgGroup::new("quota").multiple(true))]
pub struct Owner {
    /// A topic's settings
    #[arg(long, group = "resource", value_name = "NAME")]
    topic: Option<String>,
    /// A broker's settings
    #[arg(long, group = "resource", value_name = "ID")]
    broker: Option<i32>,
    /// The settings of every broker that has none of its own
    #[arg(long, group = "resource")]
    broker_defaults: bool,
    /// The levels of a broker's loggers, which last until it restarts
    #[arg(long, group = "resource", value_name = "ID")]
    broker_logger: Option<i32>,
    /// A group's settings
    #[arg(long, group = "resource", value_name = "NAME")]
    group: Option<String>,
    /// A user's quotas
    #[arg(long, group = "quota", value_name = "NAME")]
    user: Option<String>,
    /// The quotas of each user who has none
    #[arg(long, group = "quota", conflicts_with = "user")]
    user_defaults: bool,
    /// A client id's quotas, or with a user those of the pair
    #[arg(long, group = "quota", value_name = "ID")]
    client: Option<String>,
    /// The quotas of each client id that has none
    #[arg(long, group = "quota", conflicts_with = "client")]
    client_defaults: bool,
    /// An IP address's quotas
    #[arg(long, group = "quota", value_name = "ADDRESS")]
    ip: Option<String>,
    /// The quotas of each address that has none
    #[arg(long, group = "quota", conflicts_with = "ip")]
    ip_defaults: bool,
}

enum Subject {
    Resource(ConfigResource),
    Clients(QuotaEntity),
}

#[derive(Serialize)]
struct Limit {
    /// Such as `user=alice,client-id=<default>`.
    #[serde(skip)]
    shown: String,
    entity: serde_json::Map<String, serde_json::Value>,
    name: String,
    value: f64,
}

impl Configs {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        match self {
            Self::Describe {
                owner,
                keys,
                all,
                format,
            } => match owner.subject() {
                Subject::Resource(resource) => describe(admin, resource, &keys, all, format),
                Subject::Clients(entity) => quotas(admin, Some(entity), format),
            },
            Self::Set { owner, settings } => {
                let edits = settings.into_iter().map(|(key, value)| (key, Some(value)));
                change(admin, owner.subject(), edits.collect())
            }
            Self::Unset { owner, keys } => {
                let edits = keys.into_iter().map(|key| (key, None));
                change(admin, owner.subject(), edits.collect())
            }
            Self::Quotas { format } => quotas(admin, None, format),
        }
    }
}

impl Owner {
    fn subject(self) -> Subject {
        let broker = |id: Option<i32>| id.map(BrokerId);
        let resource = (self.topic.map(ConfigResource::Topic))
            .or(broker(self.broker).map(ConfigResource::Broker))
            .or(self
                .broker_defaults
                .then_some(ConfigResource::BrokerDefaults))
            .or(broker(self.broker_logger).map(ConfigResource::Loggers))
            .or(self.group.map(ConfigResource::Group));
        let name = |name: Option<String>, is_default: bool| {
            (name.map(QuotaName::Named)).or(is_default.then_some(QuotaName::Default))
        };
        match resource {
            Some(resource) => Subject::Resource(resource),
            None => Subject::Clients(QuotaEntity {
                user: name(self.user, self.user_defaults),
                client_id: name(self.client, self.client_defaults),
                ip: name(self.ip, self.ip_defaults),
            }),
        }
    }
}

/// The settings with these keys, each of which must exist, or else all.
fn look_up(
    admin: &Admin,
    resource: &ConfigResource,
    keys: &[String],
) -> anyhow::Result<Vec<ConfigEntry>> {
    let asked = Vec::from_iter(keys.iter().map(String::as_str));
    let described = admin.describe_configs([resource.clone()], &asked);
    let mut entries = described.wait()?.remove(0)?;
    // Kafka lists every logger, whichever were asked for.
    entries.retain(|entry| keys.is_empty() || keys.contains(&entry.name));
    for key in keys {
        let entry = entries.iter().find(|entry| entry.name == *key);
        entry.with_context(|| format!("there is no setting {key:?} of {resource}"))?;
    }
    Ok(entries)
}

pub fn alter(
    admin: &Admin,
    resource: ConfigResource,
    edits: Vec<ConfigEdit>,
) -> anyhow::Result<()> {
    // A broker deletes a misspelt key without complaint.
    let deleted = Vec::from_iter(edits.iter().filter_map(|edit| match edit {
        ConfigEdit::Delete(key) => Some(key.clone()),
        _ => None,
    }));
    if !deleted.is_empty() {
        look_up(admin, &resource, &deleted)?;
    }
    let count = counted(edits.len(), "setting");
    admin.alter_configs(resource.clone(), edits).wait()?;
    say(format!("Changed {count} of {resource}."))
}

fn describe(
    admin: &Admin,
    resource: ConfigResource,
    keys: &[String],
    all: bool,
    format: Format,
) -> anyhow::Result<()> {
    let own = match resource {
        ConfigResource::Topic(_) => ConfigSource::Topic,
        ConfigResource::Broker(_) => ConfigSource::Broker,
        ConfigResource::BrokerDefaults => ConfigSource::BrokerDefaults,
        ConfigResource::Loggers(_) => ConfigSource::Logger,
        ConfigResource::Group(_) => ConfigSource::Group,
    };
    let mut entries = look_up(admin, &resource, keys)?;
    entries.retain(|entry| all || !keys.is_empty() || entry.source == own);
    format.show("configs", &entries, |entries| {
        let row = |entry: &ConfigEntry| {
            let value = match entry.is_sensitive {
                true => "(hidden)".into(),
                false => cell(&entry.value),
            };
            [entry.name.clone(), entry.source.to_string(), value]
        };
        table(["key", "source", "value"], entries.iter().map(row))
    })
}

fn quotas(admin: &Admin, wanted: Option<QuotaEntity>, format: Format) -> anyhow::Result<()> {
    let mut all = admin.list_quotas().wait()?;
    all.retain(|entity, _| wanted.as_ref().is_none_or(|wanted| wanted == entity));
    let limits = all.iter().flat_map(|(entity, values)| {
        values.iter().map(|(name, &value)| Limit {
            shown: entity.to_string(),
            entity: (entity
                .parts()
                .map(|(kind, name)| (kind.into(), name.into())))
            .collect(),
            name: name.clone(),
            value,
        })
    });
    format.show("quotas", &Vec::from_iter(limits), |limits| {
        let row = |limit: &Limit| {
            [
                limit.shown.clone(),
                limit.name.clone(),
                limit.value.to_string(),
            ]
        };
        table(["entity", "key", "value"], limits.iter().map(row))
    })
}

/// An edit without a value removes its key.
fn change(
    admin: &Admin,
    subject: Subject,
    edits: Vec<(String, Option<String>)>,
) -> anyhow::Result<()> {
    let count = edits.len();
    match subject {
        Subject::Resource(resource) => {
            let edit = |(key, value)| match value {
                Some(value) => ConfigEdit::Set(key, value),
                None => ConfigEdit::Delete(key),
            };
            alter(admin, resource, edits.into_iter().map(edit).collect())
        }
        Subject::Clients(entity) => {
            let edit = |(key, value): (String, Option<String>)| {
                let number = |text: String| {
                    let number = text.parse().ok().filter(|number: &f64| number.is_finite());
                    number.with_context(|| format!("{key} takes a number, not {text:?}"))
                };
                let value = value.map(number).transpose()?;
                Ok((key, value))
            };
            let edits: anyhow::Result<Vec<_>> = edits.into_iter().map(edit).collect();
            admin.alter_quotas(entity.clone(), edits?).wait()?;
            say(format!("Changed {} of {entity}.", counted(count, "quota")))
        }
    }
}
