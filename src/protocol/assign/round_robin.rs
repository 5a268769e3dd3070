//! Deals all partitions out in turn, passing over members that do not subscribe to the topic.

use super::{Problem, Slot};

pub fn assign(problem: &Problem) -> Vec<Vec<Slot>> {
    let mut shares = vec![Vec::new(); problem.members.len()];
    let mut turns = problem.members.iter().enumerate().cycle();
    let audiences = problem.audiences();
    for topic in (0..problem.topics.len()).filter(|&topic| audiences[topic] > 0) {
        for index in 0..problem.topics[topic] {
            let taker = turns.find(|(_, member)| {
                let topics = &problem.subscriptions[member.subscription];
                topics.binary_search(&topic).is_ok()
            });
            shares[taker.expect("the topic has a subscriber").0].push((topic, index));
        }
    }
    shares
}
