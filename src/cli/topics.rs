//! `bobbin topics`. The doc comments of the arguments are its help.

use std::collections::BTreeMap;

use anyhow::ensure;
use clap::{ArgGroup, Subcommand, value_parser};
use kafka_protocol::ResponseError::{TopicAlreadyExists, UnknownTopicOrPartition};
use serde::Serialize;

use super::consent::Consent;
use super::output::{Format, Plain, cell, counted, list, report, say, table};
use super::setting::{Setting, setting};
use crate::client::Error;
use crate::client::admin::{
    Admin, ConfigEdit, ConfigEntry, ConfigResource, ConfigSource, NewTopic, Partition, Position,
    Topic,
};

#[derive(Subcommand)]
pub enum Topics {
    /// Create a topic
    Create {
        /// Letters, digits, dots, dashes and underscores
        name: String,
        /// How many partitions it has [default: the brokers' num.partitions]
        #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// Replicas of each partition [default: the brokers' default.replication.factor]
        #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
        replication_factor: Option<i16>,
        /// A setting of the topic; may be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
        config: Vec<Setting>,
        /// Leave an existing topic as it is, and succeed
        #[arg(long)]
        if_not_exists: bool,
    },
    /// List the topics
    List {
        /// Also the cluster's own, such as __consumer_offsets
        #[arg(long)]
        internal: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show settings, and each partition's replicas and offsets
    Describe {
        /// The topics [default: every topic but the internal ones]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Add partitions to a topic, or change its settings
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        /// The topic
        name: String,
        /// The new total. Keys then map to other partitions, and the number can never fall
        #[arg(long, group = "change", value_name = "N", value_parser = value_parser!(i32).range(1..))]
        partitions: Option<i32>,
        /// Set a setting; may be repeated
        #[arg(long, group = "change", value_name = "KEY=VALUE", value_parser = setting)]
        config: Vec<Setting>,
        /// Let a setting return to its default; may be repeated
        #[arg(long, group = "change", value_name = "KEY")]
        delete_config: Vec<String>,
    },
    /// Delete topics. Asks first if they hold records
    Delete {
        /// Whole names, never patterns
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
        /// Pass over a topic that does not exist
        #[arg(long)]
        if_exists: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize)]
struct Listed {
    name: String,
    internal: bool,
    partitions: usize,
    replication_factor: usize,
    under_replicated: usize,
    offline: usize,
}

#[derive(Serialize)]
struct Described {
    name: String,
    id: Option<String>,
    internal: bool,
    replication_factor: usize,
    /// Those that are set on the topic itself.
    configs: BTreeMap<String, Option<String>>,
    partitions: Vec<DescribedPartition>,
}

#[derive(Serialize)]
struct DescribedPartition {
    #[serde(flatten)]
    placement: Partition,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
}

impl Topics {
    pub fn run(self, admin: &Admin) -> anyhow::Result<()> {
        match self {
            Self::Create {
                name,
                partitions,
                replication_factor,
                config,
                if_not_exists,
            } => {
                let topic = NewTopic {
                    name: name.clone(),
                    partitions,
                    replication_factor,
                    configs: config,
                };
                match admin.create_topic(topic).wait() {
                    Ok(()) => say(format!("Created topic {name}.")),
                    Err(error) if if_not_exists && error.code() == Some(TopicAlreadyExists) => {
                        say(format!("Topic {name} exists already."))
                    }
                    Err(error) => Err(error.into()),
                }
            }
            Self::List { internal, format } => {
                let topics = admin.list_topics().wait()?.into_iter();
                let shown = topics.filter(|topic| internal || !topic.is_internal);
                let topics = Vec::from_iter(shown.map(Listed::of));
                format.show("topics", &topics[..], Listed::table)
            }
            Self::Describe { names, format } => {
                format.show("topics", &describe(admin, &names)?, |topics| {
                    Vec::from_iter(topics.iter().map(Described::text)).join("\n")
                })
            }
            Self::Alter {
                name,
                partitions,
                config,
                delete_config,
            } => {
                let sets = (config.into_iter()).map(|(key, value)| ConfigEdit::Set(key, value));
                let deletions = delete_config.into_iter().map(ConfigEdit::Delete);
                alter(admin, &name, partitions, sets.chain(deletions).collect())
            }
            Self::Delete {
                names,
                if_exists,
                consent,
            } => delete(admin, names, if_exists, &consent),
        }
    }
}

fn describe(admin: &Admin, names: &[String]) -> anyhow::Result<Vec<Described>> {
    let mut topics = match names {
        [] => admin.list_topics().wait()?,
        _ => admin.describe_topics(names).wait()?,
    };
    topics.retain(|topic| !topic.is_internal || !names.is_empty());
    let partitions = || topics.iter().flat_map(Topic::partition_names);
    let starts = admin.offsets(partitions(), Position::Start);
    let ends = admin.offsets(partitions(), Position::End);
    let resource = |topic: &Topic| ConfigResource::Topic(topic.name.clone());
    let configs = admin.describe_configs(topics.iter().map(resource), &[]);
    let (starts, ends, configs) = (starts.wait()?, ends.wait()?, configs.wait()?);

    let describe = |(topic, configs): (Topic, Result<Vec<ConfigEntry>, Error>)| {
        let configs = configs.unwrap_or_else(|error| {
            report("warning", error);
            Vec::new()
        });
        let own = configs.into_iter().filter_map(|entry| {
            (entry.source == ConfigSource::Topic).then_some((entry.name, entry.value))
        });
        let partitions = topic.partition_names().zip(&topic.partitions);
        let partitions = partitions.map(|(name, placement)| DescribedPartition {
            placement: placement.clone(),
            start_offset: starts.get(&name).copied(),
            end_offset: ends.get(&name).copied(),
        });
        Described {
            partitions: partitions.collect(),
            id: topic.id.map(|id| id.to_string()),
            internal: topic.is_internal,
            replication_factor: topic.replication_factor(),
            configs: own.collect(),
            name: topic.name,
        }
    };
    Ok(topics.into_iter().zip(configs).map(describe).collect())
}

/// The settings go first: a mistake in them then leaves undone what cannot be taken back.
fn alter(
    admin: &Admin,
    name: &str,
    partitions: Option<i32>,
    edits: Vec<ConfigEdit>,
) -> anyhow::Result<()> {
    let before = admin.describe_topic(name).wait()?.partitions.len();
    let total = partitions.map_or(before, |total| total as usize);
    ensure!(
        total >= before,
        "topic {name:?} has {before} partitions, and their number can never fall"
    );
    if !edits.is_empty() {
        super::configs::alter(admin, ConfigResource::Topic(name.into()), edits)?;
    }
    if total > before {
        admin.grow_topic(name, total as i32).wait()?;
    }
    match partitions {
        Some(_) => say(format!("Topic {name} has {}.", counted(total, "partition"))),
        None => Ok(()),
    }
}

/// Every name is checked before any topic is deleted.
fn delete(
    admin: &Admin,
    mut names: Vec<String>,
    if_exists: bool,
    consent: &Consent,
) -> anyhow::Result<()> {
    names.sort();
    names.dedup();
    let mut topics = Vec::new();
    for name in &names {
        match admin.describe_topic(name).wait() {
            Err(error) if if_exists && error.code() == Some(UnknownTopicOrPartition) => {}
            topic => topics.push(topic?),
        }
    }
    for Topic {
        name, is_internal, ..
    } in &topics
    {
        ensure!(
            !is_internal,
            "topic {name:?} is the cluster's own, and is not deleted"
        );
    }
    if !consent.yes {
        let partitions = || topics.iter().flat_map(Topic::partition_names);
        let starts = admin.offsets(partitions(), Position::Start).wait()?;
        let ends = admin.offsets(partitions(), Position::End).wait()?;
        // A partition whose leader is away may hold anything.
        if starts != ends || ends.len() < partitions().count() {
            let names = list(topics.iter().map(|topic| &topic.name));
            consent.obtain(&format!("delete {names} with all records"))?;
        }
    }
    topics.iter().try_for_each(|Topic { name, .. }| {
        admin.delete_topic(name).wait()?;
        say(format!("Deleted topic {name}."))
    })
}

impl Listed {
    fn of(topic: Topic) -> Self {
        let count = |is: fn(&&Partition) -> bool| topic.partitions.iter().filter(is).count();
        Self {
            internal: topic.is_internal,
            partitions: topic.partitions.len(),
            replication_factor: topic.replication_factor(),
            under_replicated: count(|p| p.in_sync.len() < p.replicas.len()),
            offline: count(|p| p.leader.is_none()),
            name: topic.name,
        }
    }

    fn table(topics: &[Self]) -> String {
        let head = [
            "topic",
            "partitions",
            "replicas",
            "under-replicated",
            "offline",
        ];
        let row = |topic: &Self| {
            [
                topic.name.clone(),
                topic.partitions.to_string(),
                topic.replication_factor.to_string(),
                topic.under_replicated.to_string(),
                topic.offline.to_string(),
            ]
        };
        table(head, topics.iter().map(row))
    }
}

impl Described {
    fn text(&self) -> String {
        let mut text = format!(
            "topic       {}\nid          {}\npartitions  {}\nreplicas    {}\n",
            Plain(&self.name),
            self.id.as_deref().unwrap_or("-"),
            self.partitions.len(),
            self.replication_factor
        );
        for (key, value) in &self.configs {
            let value = Plain(value.as_deref().unwrap_or_default());
            text += &format!("config      {}={value}\n", Plain(key));
        }
        let head = ["partition", "leader", "replicas", "in-sync", "start", "end"];
        let row = |partition: &DescribedPartition| {
            let placement = &partition.placement;
            [
                placement.index.to_string(),
                cell(placement.leader),
                cell(&placement.replicas),
                cell(&placement.in_sync),
                cell(partition.start_offset),
                cell(partition.end_offset),
            ]
        };
        text + "\n" + &table(head, self.partitions.iter().map(row))
    }
}
