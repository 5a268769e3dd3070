//! Which node, core and directory a replica gets.
//!
//! Evenness within a topic comes first, because one topic often carries most of the traffic.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::metadata::{Image, Node, Replica, Topic};
use crate::model::{CoreIndex, DirectoryId, NodeId, PartitionId};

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

#[derive(Clone)]
struct NodeLoad {
    /// With the replicas that wait for removal, which still take up room.
    node: Load,
    cores: BTreeMap<CoreIndex, Load>,
    /// Those that are online. Never empty.
    directories: BTreeMap<DirectoryId, Load>,
}

/// Places the replicas of one request, in a time that does not depend on how many there are
/// already. It knows only the nodes that have a directory online.
#[derive(Clone)]
pub struct Placer {
    nodes: BTreeMap<NodeId, NodeLoad>,
}

impl Placer {
    pub fn new(image: &Image) -> Self {
        let mut nodes = BTreeMap::new();
        for node in image.nodes().filter(|node| !node.directories.is_empty()) {
            let mut load = NodeLoad {
                node: Load::default(),
                cores: unloaded(node.cores()),
                directories: unloaded(node.directories.iter().copied()),
            };
            load.node.total = image.all_removals(node.id).map(|r| r.replicas.len()).sum();
            for (place, count) in image.load().filter(|(place, _)| place.node == node.id) {
                load.node.total += count;
                let add = |load: &mut Load| load.total += count;
                load.cores.entry(place.core).and_modify(add);
                load.directories.entry(place.directory).and_modify(add);
            }
            nodes.insert(node.id, load);
        }
        Self { nodes }
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// A copy on which to try the next topic.
    pub fn for_next_topic(&self) -> Self {
        let mut next = self.clone();
        for load in next.nodes.values_mut() {
            let places = load.cores.values_mut().chain(load.directories.values_mut());
            places.chain([&mut load.node]).for_each(|p| p.of_topic = 0);
        }
        next
    }

    /// A copy on which to try more partitions of this topic.
    pub fn for_more_of(&self, topic: &Topic) -> Self {
        let mut next = self.for_next_topic();
        for replica in topic.partitions.iter().flat_map(|p| &p.replicas) {
            if let Some(load) = next.nodes.get_mut(&replica.node) {
                let add = |load: &mut Load| load.of_topic += 1;
                add(&mut load.node);
                load.cores.entry(replica.core).and_modify(add);
                load.directories.entry(replica.directory).and_modify(add);
            }
        }
        next
    }

    /// One partition's replicas, on at most [`Self::node_count`] nodes.
    pub fn place(&mut self, replicas: usize) -> Vec<Replica> {
        let mut nodes: Vec<_> = self.nodes.iter_mut().collect();
        nodes.sort_by_key(|(_, load)| load.node);
        let chosen = nodes.into_iter().take(replicas);
        let place = |(&id, load): (_, &mut NodeLoad)| load.add(id, least(&load.cores));
        chosen.map(place).collect()
    }

    /// A replica on a registered core that the user chose, unless its node has no directory.
    pub fn place_on(&mut self, node: NodeId, core: CoreIndex) -> Option<Replica> {
        Some(self.nodes.get_mut(&node)?.add(node, core))
    }

    pub fn replicas_on(&self, node: NodeId) -> usize {
        self.nodes.get(&node).map_or(0, |load| load.node.total)
    }

    pub fn node_with_more_than(&self, replicas: usize) -> Option<NodeId> {
        let mut nodes = self.nodes.iter();
        nodes.find_map(|(&id, load)| (load.node.total > replicas).then_some(id))
    }
}

impl NodeLoad {
    fn add(&mut self, node: NodeId, core: CoreIndex) -> Replica {
        let directory = least(&self.directories);
        self.node.add();
        self.cores.entry(core).and_modify(Load::add);
        self.directories.entry(directory).and_modify(Load::add);
        Replica {
            node,
            core,
            directory,
        }
    }
}

fn unloaded<K: Ord>(places: impl Iterator<Item = K>) -> BTreeMap<K, Load> {
    places.map(|place| (place, Load::default())).collect()
}

fn least<K: Copy>(places: &BTreeMap<K, Load>) -> K {
    let least = places.iter().min_by_key(|(_, load)| **load);
    *least.expect("a node has a core and a directory").0
}

/// The new core of each replica that must move, now that the node has another number of cores.
///
/// Afterwards the cores' totals differ by one at most. A replica stays unless its core is gone,
/// is full, or has its share of that topic.
pub fn respread(image: &Image, node: &Node) -> BTreeMap<PartitionId, CoreIndex> {
    let core_count = usize::from(node.core_count);
    let mut topics = Vec::new();
    for topic in image.topics() {
        let partitions = topic.partitions_with_ids();
        let here = partitions.filter_map(|(id, p)| Some((id, p.replica_on(node.id)?.core)));
        topics.push(here.collect::<Vec<_>>());
    }
    // Large topics choose while every core has room; small ones fill the gaps.
    topics.sort_by_key(|replicas| Reverse(replicas.len()));
    let mut room = Room::new(topics.iter().map(Vec::len).sum(), core_count);

    let mut leaving = Vec::new();
    for mut replicas in topics {
        let share = replicas.len().div_ceil(core_count);
        let mut of_topic = vec![0; core_count];
        replicas.retain(|(_, core)| {
            let core = usize::from(core.0);
            let stays = core < core_count && of_topic[core] < share && room.has(core);
            if stays {
                of_topic[core] += 1;
                room.take(core);
            }
            !stays
        });
        leaving.push((replicas, of_topic));
    }

    let mut moves = BTreeMap::new();
    for (replicas, mut of_topic) in leaving {
        for (id, _) in replicas {
            let open = (0..core_count).filter(|&core| room.has(core));
            let core = open.min_by_key(|&core| (of_topic[core], room.totals[core]));
            let core = core.expect("there is room for every replica");
            of_topic[core] += 1;
            room.take(core);
            moves.insert(id, CoreIndex(core as u16));
        }
    }
    moves
}

/// Gives each core an equal share of some replicas, and the remainder to the first that ask.
struct Room {
    totals: Vec<usize>,
    share: usize,
    remainder: usize,
}

impl Room {
    fn new(replicas: usize, cores: usize) -> Self {
        Self {
            totals: vec![0; cores],
            share: replicas / cores,
            remainder: replicas % cores,
        }
    }

    fn has(&self, core: usize) -> bool {
        self.totals[core] < self.share + usize::from(self.remainder > 0)
    }

    fn take(&mut self, core: usize) {
        self.totals[core] += 1;
        if self.totals[core] > self.share {
            self.remainder -= 1;
        }
    }
}
