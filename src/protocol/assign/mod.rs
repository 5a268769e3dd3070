//! Assignors, for the coordinator and for a client that leads its group. They see topics and
//! members only as numbers.

mod range;
mod round_robin;
#[cfg(test)]
mod tests;
mod uniform;

/// A topic's number, and a partition's index.
pub type Slot = (usize, i32);

pub struct Problem {
    /// The number of partitions of each topic.
    pub topics: Vec<i32>,
    /// Each distinct subscription's topics, sorted.
    pub subscriptions: Vec<Vec<usize>>,
    /// In an order that lasts from one assignment to the next.
    pub members: Vec<Candidate>,
}

pub struct Candidate {
    pub subscription: usize,
    /// Its last target, which may name partitions that it can no longer have.
    pub previous: Vec<Slot>,
}

/// Each member's partitions. Every partition that has a subscriber goes to exactly one.
pub fn assign(assignor: &str, problem: &Problem) -> Vec<Vec<Slot>> {
    match assignor {
        "range" => range::assign(problem),
        "roundrobin" => round_robin::assign(problem),
        _ => uniform::assign(problem),
    }
}

impl Problem {
    /// How many members subscribe to each topic.
    fn audiences(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.subscriptions.len()];
        (self.members.iter()).for_each(|member| sizes[member.subscription] += 1);
        let mut audiences = vec![0; self.topics.len()];
        for (topics, size) in self.subscriptions.iter().zip(sizes) {
            topics.iter().for_each(|&topic| audiences[topic] += size);
        }
        audiences
    }
}
