//! Topics and their partitions.

use std::collections::BTreeMap;

use kafka_protocol::{
    ResponseError::{LeaderNotAvailable, UnknownTopicOrPartition},
    messages::{
        self, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
        create_partitions_request::CreatePartitionsTopic,
        create_topics_request::{CreatableTopic, CreatableTopicConfig},
        metadata_response::{MetadataResponsePartition, MetadataResponseTopic},
    },
    protocol::VersionRange,
};
use serde::Serialize;

use super::{
    Admin,
    calls::{Calls, Whom, check, only, since, wire},
    owned,
};
use crate::{
    client::{Error, Pending, Refusal, TopicPartition},
    model::{BrokerId, TopicId},
};

/// Later versions list the topics in another field.
const DELETE_VERSIONS: VersionRange = VersionRange { min: 1, max: 5 };

/// A topic to create.
#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    /// Without one, the brokers' default.
    pub partitions: Option<i32>,
    /// Without one, the brokers' default.
    pub replication_factor: Option<i16>,
    /// Keys and values, such as `retention.ms`.
    pub configs: Vec<(String, String)>,
}

impl NewTopic {
    /// With the brokers' defaults.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            partitions: None,
            replication_factor: None,
            configs: Vec::new(),
        }
    }
}

/// A topic, as one broker knows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Topic {
    pub name: String,
    /// Unknown to brokers older than Kafka 2.8.
    pub id: Option<TopicId>,
    /// The cluster's own, such as `__consumer_offsets`.
    pub is_internal: bool,
    /// In the order of their numbers. There is at least one.
    pub partitions: Vec<Partition>,
}

/// Where a partition's replicas are.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Partition {
    #[serde(rename = "partition")]
    pub index: i32,
    /// Without one the partition is offline.
    pub leader: Option<BrokerId>,
    /// The preferred leader comes first.
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
}

impl Topic {
    /// That of the first partition.
    pub fn replication_factor(&self) -> usize {
        (self.partitions.first()).map_or(0, |first| first.replicas.len())
    }

    /// Each partition, as other calls name it.
    pub fn partition_names(&self) -> impl Iterator<Item = TopicPartition> {
        (self.partitions.iter()).map(|partition| TopicPartition::new(&*self.name, partition.index))
    }

    fn of(name: &str, listed: &MetadataResponseTopic) -> Self {
        let partition = |listed: &MetadataResponsePartition| Partition {
            index: listed.partition_index,
            leader: Some(BrokerId(listed.leader_id.0)).filter(|id| id.0 >= 0),
            replicas: broker_ids(&listed.replica_nodes),
            in_sync: broker_ids(&listed.isr_nodes),
        };
        let mut partitions = Vec::from_iter(listed.partitions.iter().map(partition));
        partitions.sort_by_key(|partition| partition.index);
        Self {
            name: name.to_owned(),
            id: Some(TopicId(listed.topic_id)).filter(|id| !id.0.is_nil()),
            is_internal: listed.is_internal,
            partitions,
        }
    }
}

pub(super) fn broker_ids(ids: &[messages::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}

impl Admin {
    /// Ends once this client can see the topic.
    pub fn create_topic(&self, topic: NewTopic) -> Pending<()> {
        self.run(async move |calls| {
            let config = |(key, value): &(String, String)| {
                (CreatableTopicConfig::default().with_name(wire(key))).with_value(Some(wire(value)))
            };
            let wanted = CreatableTopic::default()
                .with_name(wire(&topic.name))
                .with_num_partitions(topic.partitions.unwrap_or(-1))
                .with_replication_factor(topic.replication_factor.unwrap_or(-1))
                .with_configs(topic.configs.iter().map(config).collect());
            let request = CreateTopicsRequest::default()
                .with_topics(vec![wanted])
                .with_timeout_ms(calls.timeout_ms());
            let action = format!("create topic {:?}", topic.name);
            // Version 4 is the first with defaults.
            let created = calls.ask(&action, Whom::Controller, since(4, &request), |reply| {
                only(reply.topics).and_then(|it| check(it.error_code, &it.error_message))
            });
            created.await?;
            calls.await_partitions(&topic.name, 1).await;
            Ok(())
        })
    }

    /// Every topic that this user may describe, by name. The internal ones are among them.
    pub fn list_topics(&self) -> Pending<Vec<Topic>> {
        self.run(async |calls| {
            let all = calls.persist("list the topics", async || calls.topics(None).await);
            Ok(all.await?.into_iter().flatten().collect())
        })
    }

    /// Fails if the topic does not exist, and never creates it.
    pub fn describe_topic(&self, name: &str) -> Pending<Topic> {
        let names = owned([name]);
        self.run(async move |calls| Ok(calls.named_topics(&names).await?.remove(0)))
    }

    /// As [`Self::describe_topic`], in the order of the names.
    pub fn describe_topics(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Pending<Vec<Topic>> {
        let names = owned(names);
        self.run(async move |calls| calls.named_topics(&names).await)
    }

    /// Adds partitions until there are `total`. Keys then map to other partitions than before.
    pub fn grow_topic(&self, name: &str, total: i32) -> Pending<()> {
        let name = name.to_owned();
        self.run(async move |calls| {
            let wanted = CreatePartitionsTopic::default()
                .with_name(wire(&name))
                .with_count(total)
                .with_assignments(None);
            let request = CreatePartitionsRequest::default()
                .with_topics(vec![wanted])
                .with_timeout_ms(calls.timeout_ms());
            let action = format!("add partitions to topic {name:?}");
            let grown = calls.ask(&action, Whom::Controller, since(0, &request), |reply| {
                only(reply.results).and_then(|it| check(it.error_code, &it.error_message))
            });
            grown.await?;
            calls.await_partitions(&name, total as usize).await;
            Ok(())
        })
    }

    /// Deletes the topic and all its records.
    pub fn delete_topic(&self, name: &str) -> Pending<()> {
        let name = name.to_owned();
        self.run(async move |calls| {
            let request = DeleteTopicsRequest::default()
                .with_topic_names(vec![wire(&name)])
                .with_timeout_ms(calls.timeout_ms());
            let action = format!("delete topic {name:?}");
            let deleted = calls.ask(
                &action,
                Whom::Controller,
                (&request, DELETE_VERSIONS),
                |reply| {
                    only(reply.responses).and_then(|it| check(it.error_code, &it.error_message))
                },
            );
            deleted.await
        })
    }
}

impl Calls {
    /// One attempt. `None` asks for all, and gets them sorted.
    pub(super) async fn topics(
        &self,
        names: Option<&[String]>,
    ) -> Result<Vec<Result<Topic, Error>>, Error> {
        let reply = self.cluster.refresh(names, false).await?;
        let listed = reply.topics.iter();
        let listed = listed.filter_map(|topic| Some((topic.name.as_ref()?.as_str(), topic)));
        let listed = BTreeMap::from_iter(listed);
        let describe = |name: &str| {
            let topic = listed.get(name);
            let code = topic.map_or(UnknownTopicOrPartition.code(), |topic| topic.error_code);
            Refusal::check(code, None)
                .map_err(|refusal| refusal.of(format!("find topic {name:?}")))?;
            Ok(Topic::of(name, listed[name]))
        };
        Ok(match names {
            Some(names) => names.iter().map(|name| describe(name)).collect(),
            None => listed.keys().map(|name| describe(name)).collect(),
        })
    }

    async fn named_topics(&self, names: &[String]) -> Result<Vec<Topic>, Error> {
        let attempt = async || self.topics(Some(names)).await?.into_iter().collect();
        self.persist("describe the topics", attempt).await
    }

    /// A change reaches other brokers a moment after its answer. It stands whatever happens here,
    /// as when this user may not describe the topic.
    async fn await_partitions(&self, name: &str, count: usize) {
        let names = owned([name]);
        let attempt = async || match self.topics(Some(&names)).await?.remove(0)? {
            topic if topic.partitions.len() >= count => Ok(()),
            _ => {
                Refusal::check(LeaderNotAvailable.code(), None).map_err(|late| late.of("see them"))
            }
        };
        _ = (self
            .cluster
            .persist("see the partitions", self.limit, attempt))
        .await;
    }
}
