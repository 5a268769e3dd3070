//! A cluster as one round of questions shows it, with its brokers gathered into nodes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;

use crate::client::{Address, Cluster, Error, Owner, PartitionName, Placement};
use crate::model::{BrokerId, NodeId};

pub const DRAIN: &str = "node.drain";

#[derive(Default)]
pub struct View {
    pub cluster_id: String,
    /// The registered ones.
    pub nodes: BTreeMap<NodeId, Node>,
    pub partitions: BTreeMap<PartitionName, Placement>,
}

#[derive(Default)]
pub struct Node {
    pub is_up: bool,
    pub is_draining: bool,
    pub rack: Option<String>,
    pub cores: BTreeMap<BrokerId, Address>,
}

pub fn node_of(broker: BrokerId) -> NodeId {
    NodeId(broker.0 % BrokerId::CORE_STRIDE)
}

pub fn has(brokers: &[BrokerId], node: NodeId) -> bool {
    brokers.iter().any(|&broker| node_of(broker) == node)
}

impl View {
    pub fn take(cluster: &mut Cluster) -> Result<Self, Error> {
        cluster.persist(|cluster| {
            let (cluster_id, brokers) = cluster.brokers()?;
            let mut nodes = BTreeMap::<_, Node>::new();
            for broker in brokers {
                let node = nodes.entry(node_of(broker.id)).or_default();
                (node.is_up, node.rack) = (!broker.is_fenced, broker.rack);
                node.cores.insert(broker.id, broker.address);
            }
            let names = Vec::from_iter(nodes.keys().map(NodeId::to_string));
            let draining = cluster.settings(Owner::Broker, &names, DRAIN)?;
            for (node, name) in nodes.values_mut().zip(&names) {
                node.is_draining = draining.get(name).is_some_and(|value| value == "true");
            }
            Ok(Self {
                cluster_id,
                nodes,
                partitions: cluster.placements()?,
            })
        })
    }

    /// By topic, its `min.insync.replicas`.
    pub fn minimums(&self, cluster: &mut Cluster) -> anyhow::Result<BTreeMap<String, usize>> {
        const KEY: &str = "min.insync.replicas";
        let topics = BTreeSet::from_iter(self.partitions.keys().map(|(topic, _)| topic));
        let topics = Vec::from_iter(topics.into_iter().cloned());
        let values = cluster.persist(|cluster| cluster.settings(Owner::Topic, &topics, KEY))?;
        let parse = |(topic, value): (String, String)| {
            let count = value
                .parse()
                .with_context(|| format!("{KEY} of {topic} is {value:?}"))?;
            Ok((topic, count))
        };
        values.into_iter().map(parse).collect()
    }

    pub fn partitions_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (&PartitionName, &Placement)> {
        (self.partitions.iter()).filter(move |(_, placement)| has(&placement.replicas, node))
    }
}
