//! Gives each subscriber of a topic one run of its partitions. So topics with the same subscribers
//! and the same number of partitions are split alike, which joins rely on.

use super::{Candidate, Problem, Slot};

pub fn assign(problem: &Problem) -> Vec<Vec<Slot>> {
    let mut unserved = problem.audiences();
    let mut next = vec![0; problem.topics.len()];
    // Topics drop out once they are used up, so the work is linear in the partitions.
    let mut open = problem.subscriptions.clone();
    let serve = |member: &Candidate| {
        let mut slots = Vec::new();
        open[member.subscription].retain(|&topic| {
            let left = (problem.topics[topic] - next[topic]) as usize;
            let end = next[topic] + left.div_ceil(unserved[topic]) as i32;
            slots.extend((next[topic]..end).map(|index| (topic, index)));
            next[topic] = end;
            unserved[topic] -= 1;
            end < problem.topics[topic]
        });
        slots
    };
    problem.members.iter().map(serve).collect()
}
