//! Creating topics. The checks run in Kafka's order, so that a request with several faults gets
//! the same error code.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::draft::cluster_config;
use super::names::{InvalidName, check_name};
use super::placement::Placer;
use super::settle::min_in_sync;
use super::{Decider, Decision};
use crate::config::{Config, LiveConfig, Overrides, Scope, TopicConfig};
use crate::controller::METADATA_DIRECTORY;
use crate::metadata::{Image, Partition, Record, Replica, Topic, is_internal_topic};
use crate::model::{BrokerId, CoreIndex, NodeId, TopicId};

/// A request for more is refused as a whole, as in Kafka.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;

/// A topic that would take a node past this is refused. Replicas that wait for removal count.
pub(super) const MAX_REPLICAS_PER_NODE: usize = 100_000;

/// Where `default.replication.factor` is not set and there are this many nodes.
const PREFERRED_REPLICATION_FACTOR: usize = 3;

/// A topic as a client asks for it; nothing is checked yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    /// `None` is the default, as for the replication factor.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// Partition indexes with their brokers. Empty leaves the choice to the controller.
    pub assignments: Vec<(i32, Vec<BrokerId>)>,
    pub configs: Vec<(String, Option<String>)>,
}

impl NewTopic {
    /// With every default.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

/// The outcome for each topic of a request, unless it was refused as a whole.
pub type Created = Result<Vec<Result<Arc<Topic>, CreateError>>, TooManyPartitions>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error(
    "The request asks for {0} partitions, and one request may create {MAX_PARTITIONS_PER_REQUEST}."
)]
pub struct TooManyPartitions(usize);

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum CreateError {
    #[error("The name {METADATA_DIRECTORY} is reserved for the cluster's metadata.")]
    Reserved,
    #[error(transparent)]
    Name(#[from] InvalidName),
    // Tools search the message for these words.
    #[error("Topic '{0}' already exists.")]
    Exists(String),
    #[error("The name collides with the topic '{0}': metric names do not tell '.' from '_'.")]
    Collides(String),
    #[error("The setting '{0:.100}' has a null value.")]
    NullSetting(String),
    #[error("{0}")]
    Setting(String),
    #[error("With a manual assignment, the partition count and the replication factor must be -1.")]
    CountsWithAssignment,
    #[error(transparent)]
    Assignment(#[from] InvalidAssignment),
    #[error("The partition count is {0}; give at least 1, or -1 for the default.")]
    PartitionCount(i32),
    #[error("The replication factor is {0}; give at least 1, or -1 for the default.")]
    ReplicationFactor(i16),
    #[error(
        "A replication factor of {wanted} needs as many nodes with a data directory online, and \
         the cluster has {nodes}. The brokers of one node are its cores, and they fail together."
    )]
    TooFewNodes { wanted: usize, nodes: usize },
    #[error("Node {0} would hold more than {MAX_REPLICAS_PER_NODE} replicas.")]
    NodeFull(NodeId),
    #[error("Every node with a data directory online is fenced or stopping.")]
    NoActiveNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum InvalidAssignment {
    #[error("The assignment must list each partition from 0 to {last} exactly once.")]
    Indexes { last: usize },
    #[error("The assignment gives partition {0} no replica.")]
    NoReplica(i32),
    #[error("The assignment gives partition {0} another number of replicas than the first.")]
    Uneven(i32),
    #[error("The assignment names broker {0}, which is not registered.")]
    UnknownBroker(BrokerId),
    #[error("The assignment names broker {0}, whose node has no data directory online.")]
    Offline(BrokerId),
    #[error(
        "The assignment puts two replicas of partition {0} on node {1}. The brokers of one node \
         are its cores, and they fail together."
    )]
    SameNode(i32, NodeId),
    #[error("The assignment gives partition {0} only brokers that are fenced or stopping.")]
    NoneActive(i32),
}

/// The replicas of each partition.
pub(super) type Layout = Vec<Vec<Replica>>;

impl Decider<'_> {
    pub fn create_topics(
        &self,
        topics: Vec<NewTopic>,
        mut new_id: impl FnMut() -> TopicId,
    ) -> Decision<Created> {
        let mut records = Vec::new();
        let asked = topics
            .iter()
            .map(|topic| self.partitions_asked(topic))
            .sum();
        if asked > MAX_PARTITIONS_PER_REQUEST {
            let reply = Err(TooManyPartitions(asked));
            return Decision { records, reply };
        }

        let live = cluster_config(self.config, self.image);
        let mut placer = Placer::new(self.image);
        // The names that this request has taken so far, under their undotted form.
        let mut taken = HashMap::new();
        let create = |new: NewTopic| {
            self.check_free(&new.name, &taken)?;
            let configs = settings(&live, &new.configs)?;
            let mut trial = placer.for_next_topic();
            let layout = match new.assignments.is_empty() {
                true => self.spread(&new, &mut trial)?,
                false => self.assigned(&new, &mut trial)?,
            };
            if let Some(node) = trial.node_with_more_than(MAX_REPLICAS_PER_NODE) {
                return Err(CreateError::NodeFull(node));
            }
            placer = trial;
            taken.insert(Topic::undotted(&new.name), new.name.clone());
            let resolved = TopicConfig::resolve(&live, &configs);
            let (pinned, grows_to) = (!new.assignments.is_empty(), self.grows_to(&new));
            let topic = Arc::new(Topic {
                id: new_id(),
                name: new.name,
                partitions: self.new_partitions(layout, &resolved, pinned, grows_to),
                configs,
            });
            records.push(Record::TopicCreated(topic.clone()));
            Ok(topic)
        };
        let reply = Ok(topics.into_iter().map(create).collect());
        Decision { records, reply }
    }

    fn partitions_asked(&self, topic: &NewTopic) -> usize {
        let count = topic.partitions.unwrap_or(self.config.num_partitions);
        match topic.assignments.len() {
            0 => usize::try_from(count).unwrap_or(0),
            assigned => assigned,
        }
    }

    fn check_free(&self, name: &str, taken: &HashMap<String, String>) -> Result<(), CreateError> {
        if name == METADATA_DIRECTORY {
            return Err(CreateError::Reserved);
        }
        check_name(name)?;
        let existing = self.image.colliding_topic(name).map(|topic| &topic.name);
        match existing.or_else(|| taken.get(&Topic::undotted(name))) {
            Some(other) if other == name => Err(CreateError::Exists(other.clone())),
            Some(other) => Err(CreateError::Collides(other.clone())),
            None => Ok(()),
        }
    }

    fn spread(&self, topic: &NewTopic, placer: &mut Placer) -> Result<Layout, CreateError> {
        let wanted = match topic.replication_factor {
            Some(factor @ ..=0) => return Err(CreateError::ReplicationFactor(factor)),
            Some(factor) => factor as usize,
            None => match internal_replication_factor(self.config, &topic.name) {
                Some(factor) => factor.min(lasting_nodes(self.image)),
                None => default_replication_factor(self.config, self.image),
            },
        };
        let partitions = topic.partitions.unwrap_or(self.config.num_partitions);
        if partitions <= 0 {
            return Err(CreateError::PartitionCount(partitions));
        }
        place_all(placer, partitions as usize, wanted)
    }

    /// The nodes of a new cluster register a moment apart, and a topic that is created meanwhile
    /// must not stay with too few replicas.
    fn grows_to(&self, topic: &NewTopic) -> u16 {
        let founders = self
            .config
            .quorum
            .seeds
            .len()
            .min(PREFERRED_REPLICATION_FACTOR);
        let is_default = topic.replication_factor.is_none() && topic.assignments.is_empty();
        match is_default && default_replication_factor(self.config, self.image) < founders {
            true if self.config.default_replication_factor.is_none() => founders as u16,
            _ => 0,
        }
    }

    fn assigned(&self, topic: &NewTopic, placer: &mut Placer) -> Result<Layout, CreateError> {
        if topic.partitions.is_some() || topic.replication_factor.is_some() {
            return Err(CreateError::CountsWithAssignment);
        }
        let last = topic.assignments.len() - 1;
        let mut layout = vec![Vec::new(); last + 1];
        for (index, brokers) in &topic.assignments {
            let slot = usize::try_from(*index).ok().and_then(|i| layout.get_mut(i));
            let slot = slot.filter(|replicas| replicas.is_empty());
            let slot = slot.ok_or(InvalidAssignment::Indexes { last })?;
            *slot = self.replicas_on(*index, brokers, placer)?;
            if brokers.len() != topic.assignments[0].1.len() {
                return Err(InvalidAssignment::Uneven(*index).into());
            }
        }
        Ok(layout)
    }

    pub(super) fn replicas_on(
        &self,
        index: i32,
        brokers: &[BrokerId],
        placer: &mut Placer,
    ) -> Result<Vec<Replica>, InvalidAssignment> {
        let places = check_brokers(self.image, index, brokers)?;
        let is_active = |&(id, _): &_| self.image.node(id).is_some_and(|node| node.is_active());
        if !places.iter().any(is_active) {
            return Err(InvalidAssignment::NoneActive(index));
        }
        let place = |(rank, (node, core))| {
            let replica = placer.place_on(node, core, rank == 0);
            replica.ok_or(InvalidAssignment::Offline(BrokerId::of(node, core)))
        };
        places.into_iter().enumerate().map(place).collect()
    }

    /// As in Kafka, replicas on nodes that are not active begin out of sync.
    pub(super) fn new_partitions(
        &self,
        layout: Layout,
        settings: &TopicConfig,
        pinned: bool,
        grows_to: u16,
    ) -> Vec<Arc<Partition>> {
        let is_active = |&id: &_| self.image.node(id).is_some_and(|node| node.is_active());
        let new = |replicas: Vec<Replica>| {
            let min_in_sync = min_in_sync(settings, replicas.len());
            let mut partition = Partition::new(replicas, min_in_sync);
            partition.in_sync.retain(is_active);
            partition.leader = partition.in_sync.first().copied();
            (partition.pinned, partition.grows_to) = (pinned, grows_to);
            Arc::new(partition)
        };
        layout.into_iter().map(new).collect()
    }
}

pub(super) fn place_all(
    placer: &mut Placer,
    partitions: usize,
    wanted: usize,
) -> Result<Layout, CreateError> {
    let nodes = placer.node_count();
    if wanted > nodes {
        return Err(CreateError::TooFewNodes { wanted, nodes });
    }
    if !placer.has_active_node() {
        return Err(CreateError::NoActiveNode);
    }
    Ok((0..partitions).map(|_| placer.place(wanted)).collect())
}

/// The node and core of each broker that an operator gave a partition.
pub(super) fn check_brokers(
    image: &Image,
    index: i32,
    brokers: &[BrokerId],
) -> Result<Vec<(NodeId, CoreIndex)>, InvalidAssignment> {
    if brokers.is_empty() {
        return Err(InvalidAssignment::NoReplica(index));
    }
    let mut places = Vec::new();
    for &broker in brokers {
        let found = image.broker(broker);
        let (node, core) = found.ok_or(InvalidAssignment::UnknownBroker(broker))?;
        if places.iter().any(|&(taken, _)| taken == node.id) {
            return Err(InvalidAssignment::SameNode(index, node.id));
        }
        places.push((node.id, core));
    }
    Ok(places)
}

fn settings(
    node: &LiveConfig,
    given: &[(String, Option<String>)],
) -> Result<Overrides, CreateError> {
    let mut settings = Overrides::new();
    for (name, value) in given {
        let value = value.clone();
        let value = value.ok_or_else(|| CreateError::NullSetting(name.clone()))?;
        settings.insert(name.clone(), value);
    }
    let checked = Scope::Topic.check(node, &settings);
    checked.map_err(|error| CreateError::Setting(error.to_string()))?;
    Ok(settings)
}

/// The replicas of a topic that is created without a number.
pub fn default_replication_factor(config: &Config, image: &Image) -> usize {
    match config.default_replication_factor {
        Some(factor) => factor as usize,
        None => lasting_nodes(image).min(PREFERRED_REPLICATION_FACTOR),
    }
}

/// The replicas that an internal topic has once there are enough nodes.
pub(super) fn internal_replication_factor(config: &Config, topic: &str) -> Option<usize> {
    match topic {
        "__consumer_offsets" => Some(config.groups.offsets_topic_replication_factor as usize),
        "__transaction_state" => Some(config.transactions.topic_replication_factor as usize),
        _ => is_internal_topic(topic).then_some(PREFERRED_REPLICATION_FACTOR),
    }
}

/// At least 1. Fenced nodes count, so that a restart does not cost a new topic a replica.
fn lasting_nodes(image: &Image) -> usize {
    let nodes = image.nodes().filter(|node| node.can_hold_replicas());
    nodes.filter(|n| !image.is_draining(n.id)).count().max(1)
}
