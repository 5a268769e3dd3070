//! A cluster of several nodes whose followers catch up and whose time passes when a test says so.

use std::time::{Duration, Instant};

use super::*;
use crate::config::Edit;
use crate::metadata::{METADATA_FORMAT, METADATA_FORMATS, Partition};
use crate::model::PartitionId;

pub fn nodes<const N: usize>(ids: [i32; N]) -> Vec<NodeId> {
    ids.map(NodeId).into()
}

pub fn replicated(name: &str, partitions: i32, replicas: i16) -> NewTopic {
    NewTopic {
        replication_factor: Some(replicas),
        ..sized(name, partitions)
    }
}

/// The node's `n`th directory.
pub fn disk(node: i32, n: u128) -> DirectoryId {
    DirectoryId(Uuid::from_u128(((node as u128) << 64) + n))
}

pub fn machine(id: i32, cores: u16, rack: Option<&str>) -> Node {
    Node {
        id: NodeId(id),
        core_count: cores,
        rack: rack.map(String::from),
        directories: vec![disk(id, 0)],
        features: [(METADATA_FORMAT.into(), METADATA_FORMATS)].into(),
        ..Node::default()
    }
}

impl Cluster {
    pub fn of(machines: impl IntoIterator<Item = Node>) -> Self {
        let mut cluster = Self::empty();
        machines.into_iter().for_each(|node| cluster.start(node));
        cluster
    }

    /// Nodes 1 to `count`.
    pub fn alike(count: i32, cores: u16) -> Self {
        Self::of((1..=count).map(|id| machine(id, cores, None)))
    }

    /// With the one partition of the topic `assigned` on these brokers.
    pub fn with_partition(count: i32, brokers: &[i32]) -> (Self, PartitionId) {
        let mut cluster = Self::alike(count, 2);
        let topic = cluster.create(assigned(&[(0, brokers)])).unwrap().id;
        (cluster, PartitionId { topic, index: 0 })
    }

    pub fn try_register(&mut self, node: Node, stopped_cleanly: bool) -> Result<(), RegisterError> {
        let registration = Registration {
            node,
            stopped_cleanly,
            salvaged: Default::default(),
        };
        self.run(|decider| decider.register(registration)).map(drop)
    }

    /// As after a crash.
    pub fn start(&mut self, node: Node) {
        let id = node.id.0;
        self.try_register(node, false).unwrap();
        self.set_state(id, NodeState::Active);
    }

    pub fn node(&self, id: i32) -> Node {
        Node::clone(self.image.node(NodeId(id)).unwrap())
    }

    pub fn restart(&mut self, id: i32) {
        self.start(self.node(id));
    }

    pub fn restart_with(&mut self, id: i32, directories: &[DirectoryId]) {
        let directories = directories.to_vec();
        self.start(Node {
            directories,
            ..self.node(id)
        });
    }

    pub fn set_state(&mut self, id: i32, state: NodeState) {
        let Caller { node, incarnation } = self.caller(NodeId(id));
        self.run(|decider| decider.set_state(node, incarnation, state));
    }

    pub fn fence(&mut self, ids: &[i32]) {
        (ids.iter()).for_each(|&id| self.set_state(id, NodeState::Fenced));
    }

    pub fn partition(&self, id: PartitionId) -> Partition {
        Partition::clone(self.image.partition(id).unwrap())
    }

    /// The leader, the in-sync nodes and the eligible ones.
    pub fn sets(&self, id: PartitionId) -> (Option<i32>, Vec<i32>, Vec<i32>) {
        let partition = self.partition(id);
        let ids = |set: &[NodeId]| set.iter().map(|node| node.0).collect();
        let leader = partition.leader.map(|node| node.0);
        (leader, ids(&partition.in_sync), ids(&partition.eligible))
    }

    pub fn brokers(&self, id: PartitionId) -> Vec<i32> {
        let replicas = self.partition(id).replicas;
        replicas.iter().map(|replica| replica.broker().0).collect()
    }

    pub fn proposal(&self, id: PartitionId, members: &[NodeId]) -> InSyncProposal {
        let partition = self.image.partition(id).unwrap();
        let member = |&node| (node, self.caller(node).incarnation);
        InSyncProposal {
            partition: id,
            leader_epoch: partition.leader_epoch,
            version: partition.version,
            in_sync: members.iter().map(member).collect(),
        }
    }

    /// From the partition's leader.
    pub fn propose(&mut self, proposal: InSyncProposal) {
        let leader = self.caller(self.partition(proposal.partition).leader.unwrap());
        self.run(|decider| decider.alter_in_sync(leader, &[proposal]));
    }

    pub fn propose_set(&mut self, id: PartitionId, members: &[NodeId]) {
        self.propose(self.proposal(id, members));
    }

    /// Every replica that runs joins its in-sync set.
    pub fn catch_up(&mut self) {
        let image = self.image.clone();
        for (id, partition) in image.partitions().filter(|(_, p)| p.leader.is_some()) {
            let runs = |&node: &NodeId| settle::is_serving(&image, partition, node);
            let members = Vec::from_iter(partition.nodes().filter(runs));
            if members.iter().any(|node| !partition.in_sync.contains(node)) {
                self.propose_set(id, &members);
            }
        }
    }

    pub fn lose(&mut self, node: i32, id: PartitionId) {
        let caller = self.caller(NodeId(node));
        let epoch = self.image.partition(id).unwrap().leader_epoch;
        self.run(|decider| decider.replica_lost(caller, id, epoch));
    }

    pub fn configure(&mut self, target: Target, key: &str, value: &str) {
        let edits = vec![(key.into(), Edit::Set(value.into()))];
        let alteration = Alteration {
            target,
            replace: false,
            edits,
        };
        let mut outcomes = self.run(|decider| decider.alter_settings(vec![alteration]));
        outcomes.remove(0).unwrap();
    }

    pub fn drain(&mut self, node: i32) {
        self.configure(Target::Node(NodeId(node)), "node.drain", "true");
    }

    pub fn elect(&mut self, election: Election, id: PartitionId) -> Result<(), ElectError> {
        self.run(|decider| decider.elect_leaders(election, &[id]))[0]
    }

    pub fn reassign(&mut self, id: PartitionId, brokers: &[i32]) -> Result<(), ReassignError> {
        let target = Some(brokers.iter().copied().map(BrokerId).collect());
        self.run(|decider| decider.reassign(&[(id, target)], true))[0]
    }

    pub fn cancel(&mut self, id: PartitionId) -> Result<(), ReassignError> {
        self.run(|decider| decider.reassign(&[(id, None)], true))[0]
    }

    /// The directories that the node has to remove something from.
    pub fn removals(&self, node: i32) -> Vec<DirectoryId> {
        let listed = self.image.all_removals(NodeId(node));
        (listed.flat_map(|r| r.replicas.iter().map(|copy| copy.directory))).collect()
    }

    /// One round of upkeep, this much later. Returns how many records it made.
    pub fn tick(&mut self, seconds: u64) -> usize {
        let (mut upkeep, now) = self
            .clock
            .take()
            .unwrap_or((Upkeep::default(), Instant::now()));
        let now = now + Duration::from_secs(seconds);
        let records = self.run(|decider| {
            let decision = decider.upkeep(&mut upkeep, now);
            let count = decision.records.len();
            decision.map(|()| count)
        });
        self.clock = Some((upkeep, now));
        records
    }

    pub fn moving(&self) -> usize {
        let partitions = self.image.partitions();
        partitions.filter(|(_, p)| p.reassignment.is_some()).count()
    }

    /// Lets time pass until upkeep has nothing left to do. Returns how many moves it completed.
    pub fn come_to_rest(&mut self) -> usize {
        let (mut moves, mut idle) = (0, 0);
        for _ in 0..200 {
            self.catch_up();
            idle = if self.tick(20) == 0 { idle + 1 } else { 0 };
            if idle == 3 {
                return moves;
            }
            moves += self.moving();
        }
        panic!("upkeep never ends");
    }

    /// By node, in the order of their ids.
    pub fn count(&self, counts: impl Fn(&Partition, NodeId) -> bool) -> Vec<usize> {
        let of = |node| {
            self.image
                .partitions()
                .filter(|(_, p)| counts(p, node))
                .count()
        };
        self.image.nodes().map(|node| of(node.id)).collect()
    }

    pub fn held(&self) -> Vec<usize> {
        self.count(|partition, node| partition.replica_on(node).is_some())
    }

    pub fn led(&self) -> Vec<usize> {
        self.count(|partition, node| partition.leader == Some(node))
    }

    pub fn racks_of(&self, partition: &Partition) -> usize {
        let rack = |id| self.image.node(id).unwrap().advertised_rack();
        std::collections::BTreeSet::from_iter(partition.nodes().map(rack)).len()
    }
}
