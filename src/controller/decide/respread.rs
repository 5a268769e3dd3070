//! Spreading a node's replicas over another number of cores.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::metadata::{Image, Node};
use crate::model::{CoreIndex, PartitionId};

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
