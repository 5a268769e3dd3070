//! What an operator asks of a cluster: its brokers, replicas, moves, quorum and settings.
//!
//! Each call is one attempt, which [`Cluster::persist`] can repeat.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    self as wire, DescribeClusterRequest, DescribeConfigsRequest, DescribeLogDirsRequest,
    DescribeQuorumRequest, IncrementalAlterConfigsRequest, ListPartitionReassignmentsRequest,
    describe_configs_request::DescribeConfigsResource,
    describe_log_dirs_request::DescribableLogDirTopic,
    describe_quorum_request::{PartitionData, TopicData},
    describe_quorum_response::ReplicaState,
    incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
};

use super::cluster::topic_name;
use super::{Address, Cluster, Error, MalformedReply, Refusal};
use crate::model::{BrokerId, NodeId};

/// Further resources go in the next DescribeConfigs request.
const MAX_RESOURCES_PER_REQUEST: usize = 1000;

/// A topic's name and a partition's index.
pub type PartitionName = (String, i32);

#[derive(Clone, Debug)]
pub struct Broker {
    pub id: BrokerId,
    pub address: Address,
    pub rack: Option<String>,
    pub is_fenced: bool,
}

/// Where a partition's replicas are.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    /// These two are empty but during a reassignment.
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

#[derive(Clone, Debug)]
pub struct Quorum {
    pub leader: NodeId,
    pub epoch: i32,
    pub voters: Vec<Voter>,
}

#[derive(Clone, Debug)]
pub struct Voter {
    pub node: NodeId,
    /// Since it last had the leader's whole log, if it ever had.
    pub behind: Option<Duration>,
}

/// Whose settings are meant. `as i8` gives Kafka's code.
#[derive(Clone, Copy, Debug)]
#[repr(i8)]
pub enum Owner {
    Topic = 2,
    Broker = 4,
}

fn brokers(ids: &[wire::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}

impl Cluster {
    /// The cluster's id, and all registered brokers.
    pub fn brokers(&mut self) -> Result<(String, Vec<Broker>), Error> {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        // Version 2 is the first with fenced brokers.
        let reply = self.bootstrap.call(&request, 2)?;
        Refusal::check(reply.error_code, reply.error_message.as_deref())
            .map_err(|refusal| refusal.of("list the brokers"))?;
        let brokers = reply.brokers.iter().map(|broker| {
            Some(Broker {
                id: BrokerId(broker.broker_id.0),
                address: Address::of(&broker.host, broker.port)?,
                rack: broker.rack.as_deref().map(str::to_owned),
                is_fenced: broker.is_fenced,
            })
        });
        let brokers = brokers
            .collect::<Option<_>>()
            .ok_or_else(|| self.mismatched())?;
        Ok((reply.cluster_id.to_string(), brokers))
    }

    /// Those of every partition.
    pub fn placements(&mut self) -> Result<BTreeMap<PartitionName, Placement>, Error> {
        let mut all = BTreeMap::new();
        for topic in self.metadata(None)?.topics {
            let name = topic.name.ok_or_else(|| self.mismatched())?;
            for partition in topic.partitions {
                let placement = Placement {
                    leader: Some(BrokerId(partition.leader_id.0)).filter(|id| id.0 >= 0),
                    replicas: brokers(&partition.replica_nodes),
                    in_sync: brokers(&partition.isr_nodes),
                    ..Placement::default()
                };
                all.insert((name.to_string(), partition.partition_index), placement);
            }
        }
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let reply = self.bootstrap.call(&request, 0)?;
        Refusal::check(reply.error_code, reply.error_message.as_deref())
            .map_err(|refusal| refusal.of("list the reassignments"))?;
        for topic in reply.topics {
            for moving in topic.partitions {
                let name = (topic.name.to_string(), moving.partition_index);
                // One that began between the two questions is left for the next time.
                let known = all.get_mut(&name);
                if let Some(known) = known.filter(|p| p.replicas == brokers(&moving.replicas)) {
                    known.adding = brokers(&moving.adding_replicas);
                    known.removing = brokers(&moving.removing_replicas);
                }
            }
        }
        Ok(all)
    }

    pub fn quorum(&mut self) -> Result<Quorum, Error> {
        let topic = TopicData::default()
            .with_topic_name(topic_name("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        // Version 1 is the first with times.
        let reply = self.bootstrap.call(&request, 1)?;
        let check = |code, message| {
            Refusal::check(code, message).map_err(|refusal| refusal.of("describe the quorum"))
        };
        check(reply.error_code, reply.error_message.as_deref())?;
        let log = reply
            .topics
            .first()
            .and_then(|topic| topic.partitions.first());
        let log = log.ok_or_else(|| self.mismatched())?;
        check(log.error_code, log.error_message.as_deref())?;

        // The leader's own time is the latest, and all are by its clock.
        let time = |voter: &ReplicaState| u64::try_from(voter.last_caught_up_timestamp).ok();
        let now = log
            .current_voters
            .iter()
            .filter_map(time)
            .max()
            .unwrap_or(0);
        let voter = |voter: &ReplicaState| Voter {
            node: NodeId(voter.replica_id.0),
            behind: time(voter).map(|then| Duration::from_millis(now - then)),
        };
        Ok(Quorum {
            leader: NodeId(log.leader_id.0),
            epoch: log.leader_epoch,
            voters: log.current_voters.iter().map(voter).collect(),
        })
    }

    /// By name, the value of `key` for those that have one. Deleted topics have none.
    pub fn settings(
        &mut self,
        owner: Owner,
        names: &[String],
        key: &'static str,
    ) -> Result<BTreeMap<String, String>, Error> {
        let resource = |name: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(owner as i8)
                .with_resource_name(name.clone().into())
                .with_configuration_keys(Some(vec![key.into()]))
        };
        let mut values = BTreeMap::new();
        for names in names.chunks(MAX_RESOURCES_PER_REQUEST) {
            let resources = names.iter().map(resource).collect();
            let request = DescribeConfigsRequest::default().with_resources(resources);
            for result in self.bootstrap.call(&request, 1)?.results {
                let name = result.resource_name.to_string();
                if result.error_code != ResponseError::UnknownTopicOrPartition.code() {
                    Refusal::check(result.error_code, result.error_message.as_deref())
                        .map_err(|refusal| refusal.of(format!("read {key} of {name:?}")))?;
                }
                let value = result
                    .configs
                    .first()
                    .and_then(|setting| setting.value.as_ref());
                values.extend(value.map(|value| (name, value.to_string())));
            }
        }
        Ok(values)
    }

    /// Sets the key, or with `None` removes it.
    pub fn set(
        &mut self,
        owner: Owner,
        name: &str,
        key: &'static str,
        value: Option<&'static str>,
    ) -> Result<(), Error> {
        let (set, delete) = (0, 1);
        let edit = AlterableConfig::default()
            .with_name(key.into())
            .with_config_operation(if value.is_some() { set } else { delete })
            .with_value(value.map(Into::into));
        let resource = AlterConfigsResource::default()
            .with_resource_type(owner as i8)
            .with_resource_name(name.to_owned().into())
            .with_configs(vec![edit]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let reply = self.bootstrap.call(&request, 0)?;
        let result = reply.responses.first().ok_or_else(|| self.mismatched())?;
        Refusal::check(result.error_code, result.error_message.as_deref())
            .map_err(|refusal| refusal.of(format!("change {key} of {name:?}")))
    }

    /// The bytes of those of these partitions that the broker holds.
    pub fn sizes(
        &self,
        broker: &Address,
        partitions: &[&PartitionName],
    ) -> Result<BTreeMap<PartitionName, u64>, Error> {
        let topics = partitions.chunk_by(|a, b| a.0 == b.0).map(|of_topic| {
            DescribableLogDirTopic::default()
                .with_topic(topic_name(&of_topic[0].0))
                .with_partitions(of_topic.iter().map(|(_, index)| *index).collect())
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
        let directories = self.open(broker)?.call(&request, 1)?.results;
        let mut sizes = BTreeMap::new();
        for topic in directories.iter().flat_map(|directory| &directory.topics) {
            for replica in topic.partitions.iter().filter(|copy| !copy.is_future_key) {
                let size = replica.partition_size.try_into().unwrap_or(0);
                sizes.insert((topic.name.to_string(), replica.partition_index), size);
            }
        }
        Ok(sizes)
    }

    fn mismatched(&self) -> Error {
        self.bootstrap.session().blame(MalformedReply::Mismatched)
    }
}
