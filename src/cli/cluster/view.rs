//! A cluster as one round of questions shows it, with its brokers gathered into nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use crate::client::admin::ConfigResource;
use crate::client::{Admin, Error, TopicPartition};
use crate::model::{BrokerId, NodeId};

#[derive(Default)]
pub struct View {
    pub cluster_id: String,
    /// The registered ones.
    pub nodes: BTreeMap<NodeId, Node>,
    pub partitions: BTreeMap<TopicPartition, Placement>,
}

#[derive(Default)]
pub struct Node {
    pub is_up: bool,
    pub is_draining: bool,
    pub rack: Option<String>,
    pub cores: BTreeSet<BrokerId>,
}

/// Where a partition's replicas are.
#[derive(Default)]
pub struct Placement {
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    /// These two are empty but during a reassignment.
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

pub fn node_of(broker: BrokerId) -> NodeId {
    NodeId(broker.0 % BrokerId::CORE_STRIDE)
}

pub fn has(brokers: &[BrokerId], node: NodeId) -> bool {
    brokers.iter().any(|&broker| node_of(broker) == node)
}

impl View {
    pub fn take(admin: &Admin) -> Result<Self, Error> {
        let listed = admin.brokers().wait()?;
        let mut nodes = BTreeMap::<_, Node>::new();
        for broker in listed.brokers {
            let node = nodes.entry(node_of(broker.id)).or_default();
            (node.is_up, node.rack) = (!broker.is_fenced, broker.rack);
            node.cores.insert(broker.id);
        }
        let draining = admin.draining(nodes.keys().copied()).wait()?;
        for (id, node) in &mut nodes {
            node.is_draining = draining.contains(id);
        }
        let mut partitions = BTreeMap::new();
        for topic in admin.list_topics().wait()? {
            let placements = topic.partitions.iter().map(|partition| Placement {
                leader: partition.leader,
                replicas: partition.replicas.clone(),
                in_sync: partition.in_sync.clone(),
                ..Placement::default()
            });
            partitions.extend(topic.partition_names().zip(placements));
        }
        for (name, moving) in admin.reassignments().wait()? {
            // One that began between the two questions is left for the next time.
            let known = partitions.get_mut(&name);
            if let Some(known) = known.filter(|known| known.replicas == moving.replicas) {
                (known.adding, known.removing) = (moving.adding, moving.removing);
            }
        }
        Ok(Self {
            cluster_id: listed.cluster_id,
            nodes,
            partitions,
        })
    }

    /// By topic, its `min.insync.replicas`. Deleted topics have none.
    pub fn minimums(&self, admin: &Admin) -> anyhow::Result<BTreeMap<String, usize>> {
        const KEY: &str = "min.insync.replicas";
        let topics = BTreeSet::from_iter(self.partitions.keys().map(|name| &*name.topic));
        let resources = topics
            .iter()
            .map(|&topic| ConfigResource::Topic(topic.into()));
        let described = admin.describe_configs(resources, &[KEY]).wait()?;
        let mut minimums = BTreeMap::new();
        for (topic, entries) in topics.into_iter().zip(described) {
            let entries = match entries {
                Err(error) if error.code() == Some(UnknownTopicOrPartition) => continue,
                entries => entries?,
            };
            if let Some(value) = entries.first().and_then(|entry| entry.value.as_ref()) {
                let count =
                    (value.parse()).with_context(|| format!("{KEY} of {topic} is {value:?}"))?;
                minimums.insert(topic.into(), count);
            }
        }
        Ok(minimums)
    }

    pub fn partitions_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (&TopicPartition, &Placement)> {
        (self.partitions.iter()).filter(move |(_, placement)| has(&placement.replicas, node))
    }
}
