//! The cluster itself: its brokers, its quorum, and the replicas that move between them.

use std::{collections::BTreeMap, time::Duration};

use kafka_protocol::{
    ResponseError::InvalidRequest,
    messages::{
        DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest,
        ListPartitionReassignmentsRequest, RemoveRaftVoterRequest, UnregisterBrokerRequest,
        describe_log_dirs_request::DescribableLogDirTopic,
        describe_quorum_request::{PartitionData, TopicData},
        describe_quorum_response::ReplicaState,
    },
    protocol::Message,
};
use uuid::Uuid;

use super::{
    Admin, ConfigEdit, ConfigResource,
    calls::{Calls, Fault, Whom, check, only, since, wire},
    topics::broker_ids,
};
use crate::{
    client::{
        Address, Error, Pending, Refusal, TopicPartition, consumer::offsets::by_topic, net::Target,
    },
    model::{BrokerId, NodeId},
};

/// The setting by which Bobbin empties a node.
const DRAIN: &str = "node.drain";

/// The first version of DescribeCluster that can list them.
const FENCED_BROKERS_SINCE: i16 = 2;

/// A cluster's registered brokers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Brokers {
    pub cluster_id: String,
    pub brokers: Vec<Broker>,
}

/// A broker, which in Bobbin is one core of a node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broker {
    pub id: BrokerId,
    pub address: Address,
    pub rack: Option<String>,
    /// It is down, or not ready yet.
    pub is_fenced: bool,
}

/// A partition whose replicas are moving.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reassignment {
    /// The old and the new ones.
    pub replicas: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

/// The nodes that keep the cluster's metadata.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quorum {
    pub leader: NodeId,
    pub epoch: i32,
    pub voters: Vec<Voter>,
}

/// One node of the quorum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Voter {
    pub node: NodeId,
    /// Since it last had the leader's whole log, if it ever had.
    pub behind: Option<Duration>,
    /// Of its metadata log. Kafka before 3.9 does not tell.
    pub directory: Uuid,
}

impl Admin {
    /// Kafka before 4.0 leaves out the fenced ones.
    pub fn brokers(&self) -> Pending<Brokers> {
        self.run(async |calls| {
            let action = "list the brokers";
            let attempt = async || {
                let link = calls.link(Whom::Any).await?;
                let version =
                    link.version::<DescribeClusterRequest>(DescribeClusterRequest::VERSIONS)?;
                let request = DescribeClusterRequest::default()
                    .with_include_fenced_brokers(version >= FENCED_BROKERS_SINCE);
                let reply = link.call_at(&request, version, Duration::ZERO).await?;
                let blame = |fault: Fault| fault.of(action, &link);
                check(reply.error_code, &reply.error_message).map_err(blame)?;
                let brokers = reply.brokers.iter().map(|broker| {
                    Ok(Broker {
                        id: BrokerId(broker.broker_id.0),
                        address: Address::of(&broker.host, broker.port).ok_or(Fault::Mismatched)?,
                        rack: broker.rack.as_deref().map(str::to_owned),
                        is_fenced: broker.is_fenced,
                    })
                });
                Ok(Brokers {
                    cluster_id: reply.cluster_id.to_string(),
                    brokers: brokers.collect::<Result<_, _>>().map_err(blame)?,
                })
            };
            calls.persist(action, attempt).await
        })
    }

    /// Those that are under way.
    pub fn reassignments(&self) -> Pending<BTreeMap<TopicPartition, Reassignment>> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        self.run(async move |calls| {
            let listed = calls.ask(
                "list the reassignments",
                Whom::Any,
                since(0, &request),
                |reply| {
                    check(reply.error_code, &reply.error_message)?;
                    let mut all = BTreeMap::new();
                    for topic in &reply.topics {
                        for moving in &topic.partitions {
                            let name =
                                TopicPartition::new(topic.name.as_str(), moving.partition_index);
                            let reassignment = Reassignment {
                                replicas: broker_ids(&moving.replicas),
                                adding: broker_ids(&moving.adding_replicas),
                                removing: broker_ids(&moving.removing_replicas),
                            };
                            all.insert(name, reassignment);
                        }
                    }
                    Ok(all)
                },
            );
            listed.await
        })
    }

    /// A refusal is not tried again: that the quorum has no leader is what a caller wants to know.
    pub fn quorum(&self) -> Pending<Quorum> {
        let topic = TopicData::default()
            .with_topic_name(wire("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        self.run(async move |calls| {
            let action = "describe the quorum";
            // Version 1 is the first with times.
            let described = calls.ask(action, Whom::Any, since(1, &request), |reply| {
                let log = check(reply.error_code, &reply.error_message)
                    .and_then(|()| only(only(reply.topics)?.partitions))
                    .and_then(|log| check(log.error_code, &log.error_message).map(|()| log));
                match log {
                    Err(Fault::Refused(refusal)) => Ok(Err::<_, Refusal>(refusal)),
                    log => log.map(Ok),
                }
            });
            let log = described.await?.map_err(|refusal| refusal.of(action))?;

            // The leader's own time is the latest, and all are by its clock.
            let time = |voter: &ReplicaState| u64::try_from(voter.last_caught_up_timestamp).ok();
            let now = (log.current_voters.iter().filter_map(time).max()).unwrap_or(0);
            let voter = |voter: &ReplicaState| Voter {
                node: NodeId(voter.replica_id.0),
                behind: time(voter).map(|then| Duration::from_millis(now - then)),
                directory: voter.replica_directory_id,
            };
            Ok(Quorum {
                leader: NodeId(log.leader_id.0),
                epoch: log.leader_epoch,
                voters: log.current_voters.iter().map(voter).collect(),
            })
        })
    }

    /// Takes a node out of the metadata quorum.
    pub fn remove_voter(&self, voter: &Voter) -> Pending<()> {
        let request = RemoveRaftVoterRequest::default()
            .with_cluster_id(None)
            .with_voter_id(voter.node.0)
            .with_voter_directory_id(voter.directory);
        self.run(async move |calls| {
            let removed = calls.ask("remove a voter", Whom::Any, since(0, &request), |reply| {
                check(reply.error_code, &reply.error_message)
            });
            removed.await
        })
    }

    /// Has the cluster forget a node that has stopped.
    pub fn unregister(&self, node: NodeId) -> Pending<()> {
        let request = UnregisterBrokerRequest::default().with_broker_id(node.0.into());
        self.run(async move |calls| {
            let removed = calls.ask(
                "unregister a node",
                Whom::Any,
                since(0, &request),
                |reply| check(reply.error_code, &reply.error_message),
            );
            removed.await
        })
    }

    /// The bytes of those of these partitions that the broker holds. It is asked only once.
    pub fn replica_sizes<'a>(
        &self,
        broker: BrokerId,
        partitions: impl IntoIterator<Item = &'a TopicPartition>,
    ) -> Pending<BTreeMap<TopicPartition, u64>> {
        let indexes = partitions.into_iter().map(|name| (name, name.partition));
        let topics = by_topic(indexes, |name, partitions| {
            (DescribableLogDirTopic::default().with_topic(name)).with_partitions(partitions)
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics));
        self.run(async move |calls| {
            let reply = calls.cluster.call(Target::Broker(broker), &request).await?;
            Refusal::check(reply.error_code, None).map_err(|refusal| {
                refusal.of(format!("measure the replicas of broker {broker}"))
            })?;
            let mut sizes = BTreeMap::new();
            for topic in reply.results.iter().flat_map(|directory| &directory.topics) {
                for replica in topic.partitions.iter().filter(|copy| !copy.is_future_key) {
                    let name = TopicPartition::new(topic.name.as_str(), replica.partition_index);
                    sizes.insert(name, replica.partition_size.try_into().unwrap_or(0));
                }
            }
            Ok(sizes)
        })
    }

    /// Those of these nodes that Bobbin is emptying or keeps empty. With Kafka there are none.
    pub fn draining(&self, nodes: impl IntoIterator<Item = NodeId>) -> Pending<Vec<NodeId>> {
        let nodes = Vec::from_iter(nodes);
        self.run(async move |calls| {
            let resources = Vec::from_iter(nodes.iter().copied().map(settings_of));
            let described =
                (calls.describe_configs(Whom::Any, &resources, &[DRAIN.into()])).await?;
            let mut draining = Vec::new();
            for (node, entries) in nodes.into_iter().zip(described) {
                match entries {
                    // Kafka's brokers speak only for themselves.
                    Err(error) if error.code() == Some(InvalidRequest) => {}
                    entries => {
                        let is_on = entries?
                            .iter()
                            .any(|it| it.value.as_deref() == Some("true"));
                        draining.extend(is_on.then_some(node));
                    }
                }
            }
            Ok(draining)
        })
    }

    /// Fails unless the cluster is Bobbin's.
    pub fn check_can_drain(&self) -> Pending<()> {
        self.run(async |calls| calls.check_can_drain().await)
    }

    /// Has Bobbin move every replica off a node, which may be down, or lets it hold replicas again.
    /// Kafka cannot, and is left unchanged.
    pub fn set_draining(&self, node: NodeId, is_draining: bool) -> Pending<()> {
        self.run(async move |calls| {
            calls.check_can_drain().await?;
            let edit = match is_draining {
                true => ConfigEdit::Set(DRAIN.into(), "true".into()),
                false => ConfigEdit::Delete(DRAIN.into()),
            };
            (calls.alter_configs(Whom::Any, &settings_of(node), &[edit])).await
        })
    }
}

impl Calls {
    /// Kafka would store the unknown key, and do nothing.
    async fn check_can_drain(&self) -> Result<(), Error> {
        let list = async || self.cluster.refresh(Some(&[]), false).await;
        let up = BrokerId((self.persist("list the brokers", list).await?.controller_id).0);
        let (own, keys) = ([ConfigResource::Broker(up)], [DRAIN.into()]);
        let mut known = self.describe_configs(Whom::Broker(up), &own, &keys).await?;
        match known.remove(0)?.iter().any(|entry| entry.value.is_some()) {
            true => Ok(()),
            false => Err(Error::Usage(
                "this cluster cannot drain a node: only Bobbin has node.drain",
            )),
        }
    }
}

/// A node's id is also that of its first core.
fn settings_of(node: NodeId) -> ConfigResource {
    ConfigResource::Broker(BrokerId(node.0))
}
