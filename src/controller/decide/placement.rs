//! Which node, core and directory a replica gets.
//!
//! Racks come first. Then comes evenness within the topic, because one topic often carries most of
//! the traffic, and last the totals. A node's share is in proportion to its cores.

use std::collections::BTreeMap;

use crate::metadata::{Image, Replica, Topic};
use crate::model::{CoreIndex, DirectoryId, NodeId};

/// The replicas in one place. Ordered so that the least is the best place for one more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    of_topic: usize,
    total: usize,
}

impl Load {
    fn add(&mut self) {
        self.of_topic += 1;
        self.total += 1;
    }
}

#[derive(Clone, Copy, Default)]
struct Duties {
    replicas: Load,
    /// The replicas that are their partition's first.
    leaders: Load,
}

#[derive(Clone)]
struct NodeLoad {
    /// The lowest id among the nodes of its rack.
    rack: NodeId,
    is_active: bool,
    is_draining: bool,
    /// They still take up room.
    removals: usize,
    node: Duties,
    /// By index. Never empty.
    cores: Vec<Duties>,
    /// Those that are online. Never empty.
    directories: BTreeMap<DirectoryId, Load>,
}

/// Places the replicas of one request, in a time that does not depend on how many there are
/// already. It knows only the nodes that have a directory online.
#[derive(Clone)]
pub struct Placer {
    nodes: BTreeMap<NodeId, NodeLoad>,
    fewest_cores: usize,
}

/// What one more replica adds to the sum of `count² / cores` over all nodes, which is least when
/// the counts are in proportion to the cores.
pub(super) fn cost_of_one_more(count: usize, cores: usize) -> u64 {
    ((2 * count as u64 + 1) << 24) / cores as u64
}

impl Placer {
    pub fn new(image: &Image) -> Self {
        let (mut nodes, mut racks) = (BTreeMap::new(), BTreeMap::new());
        for node in image.nodes().filter(|node| node.can_hold_replicas()) {
            let unloaded = node.directories.iter().map(|&id| (id, Load::default()));
            let mut load = NodeLoad {
                rack: *racks.entry(node.advertised_rack()).or_insert(node.id),
                is_active: node.is_active(),
                is_draining: image.is_draining(node.id),
                removals: image.removals(node.id).map(|r| r.replicas.len()).sum(),
                node: Duties::default(),
                cores: vec![Duties::default(); node.core_count.into()],
                directories: unloaded.collect(),
            };
            for (duties, broker) in load.cores.iter_mut().zip(node.brokers()) {
                duties.leaders.total = image.preferred_by(broker);
                load.node.leaders.total += duties.leaders.total;
            }
            nodes.insert(node.id, load);
        }
        for (place, count) in image.load() {
            if let Some(load) = nodes.get_mut(&place.node) {
                load.count(place, false, |load| load.total += count);
            }
        }
        let fewest_cores = nodes.values().map(|load| load.cores.len()).min();
        Self {
            fewest_cores: fewest_cores.unwrap_or(1),
            nodes,
        }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn has_active_node(&self) -> bool {
        self.nodes.values().any(|load| load.is_active)
    }

    /// A copy on which to try the next topic.
    pub fn for_next_topic(&self) -> Self {
        let mut next = self.clone();
        for load in next.nodes.values_mut() {
            let duties = load.cores.iter_mut().chain([&mut load.node]);
            let places = duties.flat_map(|duties| [&mut duties.replicas, &mut duties.leaders]);
            (places.chain(load.directories.values_mut())).for_each(|place| place.of_topic = 0);
        }
        next
    }

    /// A copy on which to try more replicas of this topic.
    pub fn for_more_of(&self, topic: &Topic) -> Self {
        let mut next = self.for_next_topic();
        let replicas = topic.partitions.iter().map(|p| &p.replicas);
        for (rank, &replica) in replicas.flat_map(|all| all.iter().enumerate()) {
            if let Some(load) = next.nodes.get_mut(&replica.node) {
                load.count(replica, rank == 0, |load| load.of_topic += 1);
            }
        }
        next
    }

    /// One partition's replicas, on at most [`Self::node_count`] nodes. The first is on an active
    /// node, if there is one.
    pub fn place(&mut self, count: usize) -> Vec<Replica> {
        let unfit = |load: &NodeLoad| (!load.is_active, load.is_draining);
        let first = (self.nodes.iter()).min_by_key(|(_, load)| (unfit(load), self.burden(load)));
        let mut nodes = Vec::from_iter(first.map(|(&id, _)| id));
        while nodes.len() < count {
            nodes.push(self.next_node(&nodes, &[]).expect("there are enough"));
        }
        let leader = (0..count).min_by_key(|&rank| {
            let load = &self.nodes[&nodes[rank]];
            (unfit(load), self.weighed(load, load.node.leaders))
        });
        nodes.swap(0, leader.expect("there is a replica"));
        // The second replica takes over, so a node's partitions should not all have the same.
        let leading = &self.nodes[&nodes[0]];
        nodes[1..].sort();
        nodes[1..].rotate_left(leading.node.leaders.total % (count - 1).max(1));

        let core = self.core_to_lead(&nodes);
        let place = |(rank, node)| {
            let core = match rank {
                0 => core,
                _ => self.core_to_follow(node, core),
            };
            self.place_on(node, core, rank == 0).expect("it is known")
        };
        nodes.into_iter().enumerate().map(place).collect()
    }

    /// The best node for one more replica beside those that stay, and other than those that leave.
    /// As in Kafka, a fenced node is taken if it adds a rack or if there are too few others.
    pub fn next_node(&self, staying: &[NodeId], leaving: &[NodeId]) -> Option<NodeId> {
        let free = (self.nodes.iter()).filter(|(id, _)| !staying.contains(id));
        let best = free
            .filter(|(id, _)| !leaving.contains(id))
            .min_by_key(|&(&id, load)| {
                let neighbours = self.rack_neighbours(id, staying.iter().copied());
                (
                    load.is_draining,
                    neighbours,
                    !load.is_active,
                    self.burden(load),
                )
            });
        best.map(|(&id, _)| id)
    }

    /// How many of the others are in the node's rack.
    pub fn rack_neighbours(&self, node: NodeId, others: impl Iterator<Item = NodeId>) -> usize {
        let rack = |id| self.nodes.get(&id).map_or(id, |load| load.rack);
        let own = rack(node);
        others.filter(|&other| rack(other) == own).count()
    }

    /// Whether the node is one that the controller moves replicas to.
    pub fn welcomes(&self, node: NodeId) -> bool {
        (self.nodes.get(&node)).is_some_and(|load| load.is_active && !load.is_draining)
    }

    /// The first node's core with the fewest leaders, and among those the number that suits the
    /// followers too. Ties rotate, or some numbers would be left for leaders of one node only.
    fn core_to_lead(&self, nodes: &[NodeId]) -> CoreIndex {
        let leader = &self.nodes[&nodes[0]];
        let turn = self.nodes.range(..nodes[0]).count() + leader.node.leaders.total;
        let count = leader.cores.len();
        leader.best_core(|core, duties| {
            let core = usize::from(core.0);
            let mut replicas = Load::default();
            for cores in nodes.iter().map(|node| &self.nodes[node].cores) {
                let load = cores.get(core).unwrap_or(duties).replicas;
                replicas.of_topic += load.of_topic;
                replicas.total += load.total;
            }
            (
                duties.leaders,
                replicas,
                (core + count - turn % count) % count,
            )
        })
    }

    /// The leader's core, if that is about as good as any: then fewer pairs of cores replicate,
    /// each in larger steps.
    pub fn core_to_follow(&self, node: NodeId, leaders: CoreIndex) -> CoreIndex {
        self.nodes[&node].best_core(|core, duties| {
            let Load { of_topic, total } = duties.replicas;
            (
                of_topic,
                total + usize::from(core != leaders),
                core != leaders,
            )
        })
    }

    /// A replica on a registered core, unless its node has no directory.
    pub fn place_on(&mut self, node: NodeId, core: CoreIndex, leads: bool) -> Option<Replica> {
        let load = self.nodes.get_mut(&node)?;
        let (&directory, _) = load.directories.iter().min_by_key(|(_, load)| **load)?;
        let replica = Replica {
            node,
            core,
            directory,
        };
        load.count(replica, leads, Load::add);
        Some(replica)
    }

    /// With those that wait for removal.
    pub fn replicas_on(&self, node: NodeId) -> usize {
        (self.nodes.get(&node)).map_or(0, |load| load.node.replicas.total + load.removals)
    }

    pub fn node_with_more_than(&self, replicas: usize) -> Option<NodeId> {
        (self.nodes.keys().copied()).find(|&id| self.replicas_on(id) > replicas)
    }

    fn burden(&self, load: &NodeLoad) -> impl Ord + use<> {
        let replicas = self.weighed(load, load.node.replicas);
        let leaders = self.weighed(load, load.node.leaders);
        (replicas.0, leaders.0, replicas.1, leaders.1)
    }

    /// The topic's count is rounded down, or a small topic would load small nodes like large ones.
    fn weighed(&self, node: &NodeLoad, load: Load) -> (usize, u64) {
        let cores = node.cores.len();
        let rounds = load.of_topic * self.fewest_cores / cores;
        (rounds, cost_of_one_more(load.total, cores))
    }
}

impl NodeLoad {
    fn count(&mut self, replica: Replica, leads: bool, add: impl Fn(&mut Load)) {
        let core = self.cores.get_mut(usize::from(replica.core.0));
        for duties in core.into_iter().chain([&mut self.node]) {
            add(&mut duties.replicas);
            if leads {
                add(&mut duties.leaders);
            }
        }
        self.directories.entry(replica.directory).and_modify(add);
    }

    fn best_core<K: Ord>(&self, key: impl Fn(CoreIndex, &Duties) -> K) -> CoreIndex {
        let cores = (0..).map(CoreIndex).zip(&self.cores);
        let best = cores.min_by_key(|&(core, duties)| key(core, duties));
        best.expect("a node has a core").0
    }
}
