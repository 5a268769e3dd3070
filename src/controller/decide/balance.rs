//! Giving each node its share of replicas and of preferred leaders, by its number of cores.
//!
//! Every step lowers the sum of `count² / cores` over the nodes, so balancing ends and never takes a
//! step back. Whether a step is worth it depends on its two nodes alone, so a node that is away
//! causes none among the others.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::drain::is_free_to_move;
use super::placement::{Placer, cost_of_one_more};
use super::upkeep::MAX_MOVES;
use crate::metadata::{Image, Partition};
use crate::model::{NodeId, PartitionId};

/// Balancing begins only where one node has this much more for each core than another.
const TOLERATED_PERCENT: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    Replica,
    /// Being a partition's first replica. Handing it over copies nothing.
    Leader,
}

/// Once begun, balancing goes on until no step is left.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pace {
    #[default]
    Tolerant,
    Exact,
}

/// The duties of one node that can give and take, as they will be once the moves under way end.
struct Share<'a> {
    node: NodeId,
    total: usize,
    of_core: Vec<usize>,
    /// By the topic's place in the image.
    of_topic: Vec<usize>,
    /// Those that it could give up.
    movable: Vec<Candidate<'a>>,
}

impl Share<'_> {
    fn count(&mut self, topic: usize, partition: &Partition, change: isize) {
        let core = self.core(partition).expect("it has a replica");
        for count in [
            &mut self.total,
            &mut self.of_topic[topic],
            &mut self.of_core[core],
        ] {
            *count = count.strict_add_signed(change);
        }
    }

    fn core(&self, partition: &Partition) -> Option<usize> {
        Some(partition.replica_on(self.node)?.core.0.into())
    }
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    topic: usize,
    id: PartitionId,
    partition: &'a Partition,
}

impl Draft<'_> {
    /// Takes at most `room` steps, and takes them off it.
    pub(super) fn balance(&mut self, duty: Duty, pace: &mut Pace, room: &mut usize) {
        let image = self.image.clone();
        let mut shares = shares(&image, self.placer(), duty);
        let mut exhausted = BTreeSet::new();
        let is_waiting = duty == Duty::Replica && *room < MAX_MOVES;
        let had_room = *room;
        while *room > 0
            && let Some((from, to)) = widest_gap(&shares, *pace, &exhausted)
        {
            let chosen = choose(self.placer(), duty, &shares[from], &shares[to]);
            let ends = (shares[from].node, shares[to].node);
            let Some(step) = chosen.filter(|step| self.hand_over(duty, step, ends)) else {
                exhausted.insert((from, to));
                continue;
            };
            let moved = self.image.partition(step.id).expect("it exists");
            shares[from].count(step.topic, step.partition, -1);
            shares[to].count(step.topic, moved, 1);
            for share in &mut shares {
                if step.partition.replica_on(share.node).is_some() {
                    share.movable.retain(|other| other.id != step.id);
                }
            }
            (*pace, *room) = (Pace::Exact, *room - 1);
        }
        if *room == had_room && !is_waiting {
            *pace = Pace::Tolerant;
        }
    }

    fn hand_over(&mut self, duty: Duty, step: &Candidate, (from, to): (NodeId, NodeId)) -> bool {
        if duty == Duty::Leader {
            let rank = step.partition.nodes().position(|node| node == to);
            self.change(step.id, |_, next| {
                next.replicas.swap(0, rank.expect("it is a replica"))
            });
            return true;
        }
        let replace = |node| if node == from { to } else { node };
        self.start_move(
            step.id,
            &Vec::from_iter(step.partition.nodes().map(replace)),
        )
    }
}

fn shares<'a>(image: &'a Image, placer: &Placer, duty: Duty) -> Vec<Share<'a>> {
    let nodes = image.nodes().filter(|node| placer.welcomes(node.id));
    let mut shares = Vec::from_iter(nodes.map(|node| Share {
        node: node.id,
        total: 0,
        of_core: vec![0; node.core_count.into()],
        of_topic: vec![0; image.topics().len()],
        movable: Vec::new(),
    }));
    for (topic, partitions) in image.topics().map(|t| t.partitions_with_ids()).enumerate() {
        for (id, partition) in partitions {
            let is_whole = partition.in_sync.len() == partition.replicas.len();
            let is_movable = is_whole && is_free_to_move(partition) && !partition.pinned;
            let holders = match duty {
                Duty::Replica => partition.replicas.len() - partition.removing().len(),
                Duty::Leader => 1,
            };
            for node in partition.nodes().take(holders) {
                if let Ok(place) = shares.binary_search_by_key(&node, |share| share.node) {
                    let share = &mut shares[place];
                    share.count(topic, partition, 1);
                    (share.movable).extend(is_movable.then_some(Candidate {
                        topic,
                        id,
                        partition,
                    }));
                }
            }
        }
    }
    shares
}

/// The giver and the taker between which a step gains most.
fn widest_gap(
    shares: &[Share],
    pace: Pace,
    exhausted: &BTreeSet<(usize, usize)>,
) -> Option<(usize, usize)> {
    let percent = match pace {
        Pace::Tolerant => 100 + TOLERATED_PERCENT,
        Pace::Exact => 100,
    };
    let gain = |&(from, to): &(usize, usize)| {
        let (from, to) = (&shares[from], &shares[to]);
        let saved = cost_of_one_more(from.total - 1, from.of_core.len());
        (100 * saved).saturating_sub(percent * cost_of_one_more(to.total, to.of_core.len()))
    };
    let givers = (0..shares.len()).filter(|&from| !shares[from].movable.is_empty());
    let pairs = givers.flat_map(|from| (0..shares.len()).map(move |to| (from, to)));
    let open = pairs.filter(|pair| gain(pair) > 0 && !exhausted.contains(pair));
    open.max_by_key(gain)
}

/// The step that does most for racks, then for its topic's evenness, then for that of the cores.
fn choose<'a>(placer: &Placer, duty: Duty, from: &Share<'a>, to: &Share) -> Option<Candidate<'a>> {
    let merit = |candidate: &Candidate| {
        let partition = candidate.partition;
        let (racks, takers_core) = match (duty, to.core(partition)) {
            (Duty::Replica, None) => {
                let others = || partition.nodes().filter(|&node| node != from.node);
                let [now, then] = [from, to].map(|end| placer.rack_neighbours(end.node, others()));
                (now.checked_sub(then)?, 0)
            }
            (Duty::Leader, Some(core)) => (0, to.of_core[core]),
            _ => return None,
        };
        let cores = from.of_core[from.core(partition)?] as i64 - takers_core as i64;
        let [has, gets] = [from, to].map(|end| end.of_topic[candidate.topic]);
        let topic = cost_of_one_more(has - 1, from.of_core.len()) as i64
            - cost_of_one_more(gets, to.of_core.len()) as i64;
        Some((racks, topic, cores))
    };
    let rated = from.movable.iter().filter_map(|c| Some((merit(c)?, *c)));
    rated.max_by_key(|&(merit, _)| merit).map(|(_, best)| best)
}
