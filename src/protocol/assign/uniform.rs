//! Spreads the partitions evenly, and moves as few as that takes.
//!
//! Members keep what they may. Free partitions go to the subscriber with the fewest. Then the
//! fullest member gives one away, again and again, until none could go to a member with at least
//! two fewer. Members with the same subscription are searched as one.

use std::collections::{BTreeSet, BinaryHeap};

use super::{Problem, Slot};
use crate::model::HashSet;

pub fn assign(problem: &Problem) -> Vec<Vec<Slot>> {
    let unowned = |&count: &i32| vec![true; count as usize];
    let mut free: Vec<_> = problem.topics.iter().map(unowned).collect();
    let mut table = Table {
        problem,
        slots: Vec::new(),
        peers: vec![BTreeSet::new(); problem.subscriptions.len()],
        emptiest: BTreeSet::new(),
    };
    for (member, candidate) in problem.members.iter().enumerate() {
        let kept = candidate.previous.iter().filter(|&&(topic, index)| {
            table.subscribes(member, topic)
                && (free[topic].get_mut(index as usize)).is_some_and(std::mem::take)
        });
        table.slots.push(kept.copied().collect());
        table.change(member, |_| ());
    }

    // Topics with few subscribers leave the least choice, so they go first.
    let audiences = problem.audiences();
    let mut topics: Vec<_> = (0..free.len()).filter(|&t| audiences[t] > 0).collect();
    topics.sort_by_key(|&topic| audiences[topic]);
    for topic in topics {
        for (index, _) in (0..).zip(&free[topic]).filter(|(_, free)| **free) {
            let mut takers = table.emptiest.iter().map(|&(_, member)| member);
            let taker = takers.find(|&member| table.subscribes(member, topic));
            let taker = taker.expect("the topic has a subscriber");
            table.change(taker, |slots| slots.push((topic, index)));
        }
    }
    while table.level() {}
    table.slots
}

/// A member's number of partitions, and the member.
type Load = (usize, usize);

struct Table<'a> {
    problem: &'a Problem,
    slots: Vec<Vec<Slot>>,
    /// The members of each subscription.
    peers: Vec<BTreeSet<Load>>,
    /// The first of each set of peers.
    emptiest: BTreeSet<Load>,
}

impl Table<'_> {
    fn subscribes(&self, member: usize, topic: usize) -> bool {
        let subscription = self.problem.members[member].subscription;
        (self.problem.subscriptions[subscription].binary_search(&topic)).is_ok()
    }

    fn change<T>(&mut self, member: usize, change: impl FnOnce(&mut Vec<Slot>) -> T) -> T {
        let peers = &mut self.peers[self.problem.members[member].subscription];
        let slots = &mut self.slots[member];
        if let Some(first) = peers.first() {
            self.emptiest.remove(first);
        }
        peers.remove(&(slots.len(), member));
        let result = change(slots);
        peers.insert((slots.len(), member));
        self.emptiest.extend(peers.first());
        result
    }

    /// One round over the members. Returns whether a partition moved. Each move lowers the sum of
    /// the loads' squares, so the rounds end.
    fn level(&mut self) -> bool {
        let mut givers: BinaryHeap<Load> = self.slots.iter().map(Vec::len).zip(0..).collect();
        // Pairs of a giver and a subscription that has no use for any of its partitions.
        let mut useless = HashSet::default();
        let mut moved = false;
        while let Some((_, giver)) = givers.pop() {
            let load = self.slots[giver].len();
            let mut takers = self.emptiest.iter().take_while(|taker| taker.0 + 1 < load);
            let found = takers.find_map(|&(_, taker)| {
                let pair = (giver, self.problem.members[taker].subscription);
                if useless.contains(&pair) {
                    return None;
                }
                // From the end, where those are that it did not have before.
                let wanted = |slot: &Slot| self.subscribes(taker, slot.0);
                let place = self.slots[giver].iter().rposition(wanted);
                if place.is_none() {
                    useless.insert(pair);
                }
                Some((taker, place?))
            });
            if let Some((taker, place)) = found {
                let slot = self.change(giver, |slots| slots.remove(place));
                self.change(taker, |slots| slots.push(slot));
                givers.push((load - 1, giver));
                moved = true;
            }
        }
        moved
    }
}
