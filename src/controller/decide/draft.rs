//! A decision in the making. Every change to an existing partition goes through [`Draft::change`],
//! which alone raises versions and epochs and lists files for removal.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::placement::Placer;
use super::{Decider, Decision};
use crate::config::{Config, LiveConfig, Overrides, TopicConfig};
use crate::metadata::{
    Elections, Image, Node, Partition, Record, Removal, RemovedReplica, Replica, Resource,
};
use crate::model::{Guard, NodeId, PartitionId, TopicId};

pub(super) struct Draft<'a> {
    /// With the records so far, except removals.
    pub image: Image,
    pub elections: Elections,
    pub config: &'a Config,
    live: OnceCell<LiveConfig>,
    /// The last topic whose settings were needed; partitions mostly come topic by topic.
    settings: Option<(TopicId, TopicConfig)>,
    placer: Option<Placer>,
    placed_topic: Option<TopicId>,
    records: Vec<Record>,
    /// A record holds a node's whole list for a topic, so each is written once, at the end.
    removals: BTreeMap<(NodeId, TopicId), Removal>,
}

impl<'a> Decider<'a> {
    pub(super) fn draft(&self) -> Draft<'a> {
        Draft {
            image: self.image.clone(),
            elections: self.image.elections(),
            config: self.config,
            live: OnceCell::new(),
            settings: None,
            placer: None,
            placed_topic: None,
            records: Vec::new(),
            removals: BTreeMap::new(),
        }
    }
}

/// What topics inherit wherever their replicas are: one node's dynamic settings do not count.
pub(super) fn cluster_config(config: &Config, image: &Image) -> LiveConfig {
    let cluster = image.settings(&Resource::Cluster);
    LiveConfig::resolve(config, cluster, &Overrides::new())
}

impl Draft<'_> {
    pub fn add(&mut self, record: Record) {
        if matches!(record, Record::Settings(..)) {
            (self.live, self.settings) = (OnceCell::new(), None);
        }
        let fits = self.image.apply(record.clone());
        fits.expect("a decision fits the image it is made from");
        self.records.push(record);
    }

    pub fn set_node(&mut self, node: Node) {
        self.add(Record::Node(Arc::new(node)));
    }

    pub fn settings(&mut self, topic: TopicId) -> &TopicConfig {
        self.settings.take_if(|(known, _)| *known != topic);
        let resolve = || {
            let live = (self.live).get_or_init(|| cluster_config(self.config, &self.image));
            let own = self.image.settings(&Resource::Topic(topic));
            (topic, TopicConfig::resolve(live, own))
        };
        &self.settings.get_or_insert_with(resolve).1
    }

    pub fn placer(&mut self) -> &mut Placer {
        self.placer.get_or_insert_with(|| Placer::new(&self.image))
    }

    /// Makes the placer even out this topic.
    pub fn place_for(&mut self, topic: TopicId) {
        if self.placed_topic.replace(topic) != Some(topic) {
            let topic = self.image.topic_by_id(topic).expect("it exists").clone();
            self.placer = Some(self.placer().for_more_of(&topic));
        }
    }

    /// Edits an existing partition, draws the consequences, and records it if it then differs.
    /// An edit that raises the version or the epoch forces that.
    pub fn change(&mut self, id: PartitionId, edit: impl FnOnce(&mut Self, &mut Partition)) {
        let old = self.image.partition(id).expect("it exists").clone();
        let mut next = Partition::clone(&old);
        edit(self, &mut next);
        self.settle(id, &old, &mut next);
        if next == *old {
            return;
        }
        next.version.0 = old.version.0.wrapping_add(1);
        let is_restart = next.leader.is_none() || next.leader == old.last_leader;
        let has_new_leader =
            next.leader != old.leader && (Guard::NewEpochAtRestart.holds() || !is_restart);
        if has_new_leader || old.replicas.iter().any(|r| !next.replicas.contains(r)) {
            next.leader_epoch.0 = old.leader_epoch.0 + 1;
        }
        for copy in copies(&old) {
            if !copies(&next).any(|c| (c.node, c.directory) == (copy.node, copy.directory)) {
                self.remove(id, &next, copy);
            }
        }
        self.add(Record::Partition(id, Arc::new(next)));
    }

    /// Lists a copy of the partition for removal.
    pub fn remove(&mut self, id: PartitionId, partition: &Partition, copy: Replica) {
        self.removal(copy.node, id.topic).push(RemovedReplica {
            index: id.index,
            core: copy.core,
            directory: copy.directory,
            version: partition.version,
        });
    }

    /// What the node has to remove of a topic that exists or is already listed.
    pub fn removal(&mut self, node: NodeId, topic: TopicId) -> &mut Vec<RemovedReplica> {
        let listed = || match self.image.removal(node, topic) {
            Some(removal) => Removal::clone(removal),
            None => Removal {
                topic,
                name: (self.image.topic_by_id(topic).expect("it exists").name).clone(),
                replicas: Vec::new(),
            },
        };
        let removal = self.removals.entry((node, topic)).or_insert_with(listed);
        &mut removal.replicas
    }

    /// The topics whose removals on this node the draft has touched.
    pub fn removed_topics(&self, node: NodeId) -> Vec<TopicId> {
        let keys = self.removals.keys().filter(|(on, _)| *on == node);
        keys.map(|&(_, topic)| topic).collect()
    }

    pub fn finish<T>(mut self, reply: T) -> Decision<T> {
        for ((node, topic), removal) in self.removals {
            let listed = self.image.removal(node, topic);
            if listed.map_or(&[][..], |listed| &listed.replicas) != removal.replicas {
                self.records.push(Record::Removal(node, Arc::new(removal)));
            }
        }
        if self.elections != self.image.elections() {
            self.records.push(Record::Elections(self.elections));
        }
        let records = self.records;
        Decision { records, reply }
    }
}

/// Every place with files of the partition: its replicas, and where they are being copied to.
pub(super) fn copies(partition: &Partition) -> impl Iterator<Item = Replica> {
    partition.replicas.iter().flat_map(|&replica| {
        let directory = partition.directory_move(replica.node);
        let copy = directory.map(|directory| Replica {
            directory,
            ..replica
        });
        [replica].into_iter().chain(copy)
    })
}
