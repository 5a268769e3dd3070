//! The cluster's metadata at one point of its log.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use uuid::Uuid;

use super::{
    Acls, Change, Elections, Node, Partition, Quotas, Record, Removal, RemovedReplica, Replica,
    Resource, Topic,
};
use crate::config::{Config, LiveConfig, Overrides};
use crate::model::{
    BrokerId, ClusterId, CoreIndex, Incarnation, NodeId, PartitionId, ProducerId, TopicId,
};

static NO_SETTINGS: Overrides = Overrides::new();

/// A clone shares everything with its original, and [`Image::apply`] copies only what it touches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    cluster_id: Option<ClusterId>,
    nodes: OrdMap<NodeId, Arc<Node>>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    removals: OrdMap<(NodeId, TopicId), Arc<Removal>>,
    next_producer_id: ProducerId,
    last_incarnation: Incarnation,
    /// No level is 0.
    features: OrdMap<String, i16>,
    elections: Elections,
    users: super::Users,
    /// The settings of the cluster and of nodes, and those of groups. No entry is empty.
    node_settings: OrdMap<Resource, Arc<Overrides>>,
    group_settings: OrdMap<String, Arc<Overrides>>,
    acls: Arc<Acls>,
    quotas: Quotas,

    // The rest follows from `topics`.
    by_name: OrdMap<String, TopicId>,
    /// The topics with a '.' in their name, under that name with '_' in its place.
    by_undotted_name: OrdMap<String, TopicId>,
    /// How many replicas each pair of core and directory holds; no entry is 0.
    load: OrdMap<Replica, usize>,
    /// How many partitions have their first replica on each broker; no entry is 0.
    preferred: OrdMap<BrokerId, usize>,
    leaderless: usize,
}

/// A record that cannot follow the ones before it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("a metadata record creates the topic {0:?}, which exists")]
    TopicExists(String),
    #[error("a metadata record names the topic id {0}, which does not exist")]
    UnknownTopic(TopicId),
    #[error("a metadata record names partition {} of topic id {}, which does not exist", .0.index, .0.topic)]
    UnknownPartition(PartitionId),
    #[error("a metadata record creates an ACL without a resource's name")]
    NamelessAcl,
}

impl Image {
    pub fn is_formed(&self) -> bool {
        self.cluster_id.is_some()
    }

    /// All zeros before the cluster has formed; the controller hands out no such image.
    pub fn cluster_id(&self) -> ClusterId {
        self.cluster_id.unwrap_or(ClusterId(Uuid::nil()))
    }

    pub fn node(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.nodes.get(&id)
    }

    /// In the order of their ids.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    /// The node and core that have this id now.
    pub fn broker(&self, id: BrokerId) -> Option<(&Arc<Node>, CoreIndex)> {
        let (node, core) = id.split()?;
        let node = self.node(node)?;
        (core.0 < node.core_count).then_some((node, core))
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.by_name.get(name)?)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// In the order of their ids.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    /// The topics that are new, gone or changed since `older`, with what they are now. Parts that both
    /// images share are skipped.
    pub fn topics_outdated_in<'a>(
        &'a self,
        older: &'a Image,
    ) -> impl Iterator<Item = (TopicId, Option<&'a Arc<Topic>>)> {
        (older.topics.diff(&self.topics)).map(|item| match item {
            DiffItem::Add(id, new) => (*id, Some(new)),
            DiffItem::Update { new, .. } => (*new.0, Some(new.1)),
            DiffItem::Remove(id, _) => (*id, None),
        })
    }

    /// In the order of their names, from `first` on.
    pub fn topics_by_name(&self, first: &str) -> impl Iterator<Item = &Arc<Topic>> {
        let ids = self.by_name.range(first.to_owned()..);
        ids.map(|(_, id)| &self.topics[id])
    }

    /// The topic whose name equals this one when '.' and '_' count as the same.
    pub fn colliding_topic(&self, name: &str) -> Option<&Arc<Topic>> {
        let name = Topic::undotted(name);
        let dotted = self.by_undotted_name.get(&name);
        self.topics.get(dotted.or_else(|| self.by_name.get(&name))?)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Arc<Partition>> {
        self.topic_by_id(id.topic)?.partition(id.index)
    }

    /// Topic by topic.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Arc<Partition>)> {
        self.topics().flat_map(|topic| topic.partitions_with_ids())
    }

    /// Each partition that has a replica on the node.
    pub fn partitions_on(
        &self,
        node: NodeId,
    ) -> impl Iterator<Item = (PartitionId, &Arc<Partition>)> {
        self.partitions()
            .filter(move |(_, partition)| partition.replica_on(node).is_some())
    }

    pub fn is_online(&self, replica: &Replica) -> bool {
        self.node(replica.node)
            .is_some_and(|node| node.directories.contains(&replica.directory))
    }

    /// Each place that holds replicas, with their number.
    pub fn load(&self) -> impl Iterator<Item = (Replica, usize)> {
        self.load.iter().map(|(&place, &count)| (place, count))
    }

    /// How many partitions have this broker as their preferred leader.
    pub fn preferred_by(&self, broker: BrokerId) -> usize {
        self.preferred.get(&broker).copied().unwrap_or(0)
    }

    /// How many partitions have no leader.
    pub fn offline_partitions(&self) -> usize {
        self.leaderless
    }

    /// What the node can remove now. Replicas in a directory that is offline are left out, so
    /// that a lost disk holds nothing up; they appear when it returns.
    pub fn removals(&self, node: NodeId) -> impl Iterator<Item = Removal> {
        let online = self.node(node).map_or(&[][..], |node| &node.directories);
        self.all_removals(node).filter_map(move |removal| {
            // A wiped disk's list stays for good, so it is not copied.
            let is_online = |replica: &&RemovedReplica| online.contains(&replica.directory);
            let replicas = Vec::from_iter(removal.replicas.iter().filter(is_online).copied());
            (!replicas.is_empty()).then(|| Removal {
                topic: removal.topic,
                name: removal.name.clone(),
                replicas,
            })
        })
    }

    /// As [`Image::removals`], with the replicas in offline directories.
    pub fn all_removals(&self, node: NodeId) -> impl Iterator<Item = &Arc<Removal>> {
        let keys = (node, TopicId(Uuid::nil()))..=(node, TopicId(Uuid::max()));
        self.removals.range(keys).map(|(_, removal)| removal)
    }

    /// Whether [`Self::all_removals`] is sure to be the same for both.
    pub fn has_removals_of(&self, other: &Image) -> bool {
        self.removals.ptr_eq(&other.removals)
    }

    /// One of [`Image::all_removals`].
    pub fn removal(&self, node: NodeId, topic: TopicId) -> Option<&Arc<Removal>> {
        self.removals.get(&(node, topic))
    }

    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    pub fn last_incarnation(&self) -> Incarnation {
        self.last_incarnation
    }

    /// The finalized level, or 0 if there is none.
    pub fn feature(&self, name: &str) -> i16 {
        self.features.get(name).copied().unwrap_or(0)
    }

    /// Those with a finalized level, in the order of their names.
    pub fn features(&self) -> impl Iterator<Item = (&str, i16)> {
        self.features.iter().map(|(name, &level)| (&**name, level))
    }

    pub fn users(&self) -> &super::Users {
        &self.users
    }

    pub fn elections(&self) -> Elections {
        self.elections
    }

    /// An image whose ACLs may differ has them at another address, as long as a `Weak` of these
    /// is held.
    pub fn acls(&self) -> &Arc<Acls> {
        &self.acls
    }

    /// Empty for a resource that does not exist.
    pub fn settings(&self, resource: &Resource) -> &Overrides {
        let settings = match resource {
            Resource::Topic(id) => self.topics.get(id).map(|topic| &topic.configs),
            Resource::Group(name) => return self.group_settings(name),
            _ => self.node_settings.get(resource).map(Arc::as_ref),
        };
        settings.unwrap_or(&NO_SETTINGS)
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    /// Whether the node is to be emptied.
    pub fn is_draining(&self, node: NodeId) -> bool {
        crate::config::is_draining(self.settings(&Resource::Node(node)))
    }

    pub fn group_settings(&self, group: &str) -> &Overrides {
        self.group_settings
            .get(group)
            .map_or(&NO_SETTINGS, Arc::as_ref)
    }

    /// The groups that have settings, in the order of their names.
    pub fn configured_groups(&self) -> impl ExactSizeIterator<Item = &String> {
        self.group_settings.keys()
    }

    /// The dynamic settings of the node that `config` is of.
    pub fn live_config(&self, config: &Config) -> LiveConfig {
        let node = self.settings(&Resource::Node(config.node_id));
        LiveConfig::resolve(config, self.settings(&Resource::Cluster), node)
    }

    /// Whether [`Self::live_config`] is sure to be the same for both.
    pub fn has_node_settings_of(&self, other: &Image) -> bool {
        self.node_settings == other.node_settings
    }

    pub fn apply_change(&mut self, change: Change) -> Result<(), Misfit> {
        (change.into_records().into_iter()).try_for_each(|record| self.apply(record))
    }

    /// The only way an image changes: live, at start-up and from a snapshot.
    pub fn apply(&mut self, record: Record) -> Result<(), Misfit> {
        match record {
            Record::ClusterFormed(id) => self.cluster_id = Some(id),
            Record::Node(node) => {
                self.last_incarnation = self.last_incarnation.max(node.incarnation);
                self.nodes.insert(node.id, node);
            }
            Record::NodeUnregistered(id) => drop(self.nodes.remove(&id)),
            Record::LastIncarnation(last) => self.last_incarnation = last,
            Record::Feature(name, 0) => drop(self.features.remove(&name)),
            Record::Feature(name, level) => drop(self.features.insert(name, level)),
            Record::Elections(elections) => self.elections = elections,
            Record::Quotas(entity, rates) => self.quotas.replace(entity, rates),
            Record::Users(record) => self.users.apply(record),
            Record::TopicCreated(topic) => self.add_topic(topic)?,
            Record::Partition(id, partition) => self.replace_partition(id, partition)?,
            Record::TopicDeleted(id) => self.remove_topic(id)?,
            Record::Removal(node, removal) if removal.replicas.is_empty() => {
                self.removals.remove(&(node, removal.topic));
            }
            Record::Removal(node, removal) => {
                self.removals.insert((node, removal.topic), removal);
            }
            Record::AclCreated(acl) if acl.name.is_empty() => return Err(Misfit::NamelessAcl),
            Record::AclCreated(acl) => Arc::make_mut(&mut self.acls).add(acl),
            Record::AclDeleted(acl) => Arc::make_mut(&mut self.acls).remove(acl),
            Record::NextProducerId(id) => self.next_producer_id = id,
            Record::Settings(Resource::Topic(id), settings) => {
                self.topic_mut(id)?.configs = Arc::unwrap_or_clone(settings);
            }
            Record::Settings(Resource::Group(name), settings) => {
                replace(&mut self.group_settings, name, settings);
            }
            Record::Settings(resource, settings) => {
                replace(&mut self.node_settings, resource, settings);
            }
            Record::PartitionsAdded(id, partitions) => {
                self.topic_mut(id)?
                    .partitions
                    .extend_from_slice(&partitions);
                partitions.iter().for_each(|p| self.add_load(p));
            }
        }
        Ok(())
    }

    /// The records that build this image from an empty one.
    pub fn to_records(&self) -> Vec<Record> {
        let removals = self.removals.iter();
        let groups = self.group_settings.clone().into_iter();
        let groups = groups.map(|(name, settings)| (Resource::Group(name), settings));
        let settings = self.node_settings.clone().into_iter().chain(groups);
        (self.cluster_id.map(Record::ClusterFormed).into_iter())
            .chain(self.nodes().cloned().map(Record::Node))
            .chain(self.acls.all().cloned().map(Record::AclCreated))
            .chain(self.users.to_records().map(Record::Users))
            .chain(self.topics().cloned().map(Record::TopicCreated))
            .chain(self.quotas.records())
            .chain(removals.map(|(&(node, _), removal)| Record::Removal(node, removal.clone())))
            .chain([
                Record::NextProducerId(self.next_producer_id),
                Record::LastIncarnation(self.last_incarnation),
                Record::Elections(self.elections),
            ])
            .chain((self.features()).map(|(name, level)| Record::Feature(name.into(), level)))
            .chain(settings.map(|(resource, settings)| Record::Settings(resource, settings)))
            .collect()
    }

    fn topic_mut(&mut self, id: TopicId) -> Result<&mut Topic, Misfit> {
        let topic = self.topics.get_mut(&id).ok_or(Misfit::UnknownTopic(id))?;
        Ok(Arc::make_mut(topic))
    }

    fn add_topic(&mut self, topic: Arc<Topic>) -> Result<(), Misfit> {
        if self.by_name.contains_key(&topic.name) || self.topics.contains_key(&topic.id) {
            return Err(Misfit::TopicExists(topic.name.clone()));
        }
        self.by_name.insert(topic.name.clone(), topic.id);
        if topic.name.contains('.') {
            self.by_undotted_name
                .insert(Topic::undotted(&topic.name), topic.id);
        }
        topic.partitions.iter().for_each(|p| self.add_load(p));
        self.topics.insert(topic.id, topic);
        Ok(())
    }

    fn replace_partition(&mut self, id: PartitionId, new: Arc<Partition>) -> Result<(), Misfit> {
        let slot = (self.topics.get_mut(&id.topic))
            .zip(usize::try_from(id.index).ok())
            .and_then(|(topic, index)| Arc::make_mut(topic).partitions.get_mut(index))
            .ok_or(Misfit::UnknownPartition(id))?;
        let old = std::mem::replace(slot, new.clone());
        if old.replicas != new.replicas {
            self.remove_load(&old);
            self.add_load(&new);
        } else {
            self.leaderless += usize::from(new.leader.is_none());
            self.leaderless -= usize::from(old.leader.is_none());
        }
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId) -> Result<(), Misfit> {
        let topic = self.topics.remove(&id).ok_or(Misfit::UnknownTopic(id))?;
        self.by_name.remove(&topic.name);
        if topic.name.contains('.') {
            self.by_undotted_name.remove(&Topic::undotted(&topic.name));
        }
        topic.partitions.iter().for_each(|p| self.remove_load(p));
        Ok(())
    }

    fn add_load(&mut self, partition: &Partition) {
        self.leaderless += usize::from(partition.leader.is_none());
        for &replica in &partition.replicas {
            *self.load.entry(replica).or_default() += 1;
        }
        if let Some(first) = partition.replicas.first() {
            *self.preferred.entry(first.broker()).or_default() += 1;
        }
    }

    fn remove_load(&mut self, partition: &Partition) {
        self.leaderless -= usize::from(partition.leader.is_none());
        for replica in &partition.replicas {
            count_down(&mut self.load, replica);
        }
        if let Some(first) = partition.replicas.first() {
            count_down(&mut self.preferred, &first.broker());
        }
    }
}

pub(super) fn count_down<K: Ord + Clone>(counts: &mut OrdMap<K, usize>, key: &K) {
    let count = counts.get_mut(key).expect("it was counted");
    *count -= 1;
    if *count == 0 {
        counts.remove(key);
    }
}

fn replace<K: Ord + Clone>(all: &mut OrdMap<K, Arc<Overrides>>, key: K, settings: Arc<Overrides>) {
    match settings.is_empty() {
        true => all.remove(&key),
        false => all.insert(key, settings),
    };
}
