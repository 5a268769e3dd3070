//! What passes between the member, which talks to the coordinator, and the application's polls.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use super::commits::Commits;
use crate::client::{Error, TopicPartition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Assign,
    Revoke,
    Lose,
}

#[derive(Debug, Default)]
pub struct Handover {
    /// Oldest first. A poll removes each once the listener has returned from it.
    pub changes: VecDeque<(Change, Vec<TopicPartition>)>,
    pub commits: Commits,
    /// The member's id and generation when it last was in the group. They outlast its membership,
    /// so that a transaction that names them is fenced.
    pub identity: Option<(String, i32)>,
    /// As the leader of a classic group: the number of partitions that each topic was shared with.
    pub led: BTreeMap<String, usize>,
    pub activity: Activity,
    /// The application has given up its partitions. The member leaves, and then clears this.
    pub is_resigning: bool,
    /// Why the member cannot come back: another has its `group.instance.id`.
    pub fenced: Option<Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// There has been no poll since the subscription, or since `max.poll.interval.ms` ran out.
    #[default]
    Absent,
    /// A poll waits for records.
    Waiting,
    WorkingSince(Instant),
}

impl Handover {
    pub fn tell(&mut self, change: Change, partitions: impl IntoIterator<Item = TopicPartition>) {
        let partitions = Vec::from_iter(partitions);
        if change == Change::Assign || !partitions.is_empty() {
            self.changes.push_back((change, partitions));
        }
    }

    /// What the application has not given up yet is lost too: it is too late for a last commit.
    pub fn lose(&mut self, owned: impl IntoIterator<Item = TopicPartition>) {
        for (change, _) in &mut self.changes {
            if *change == Change::Revoke {
                *change = Change::Lose;
            }
        }
        self.tell(Change::Lose, owned);
    }

    /// The application is through with the oldest change.
    pub fn acknowledge(&mut self) {
        self.changes.pop_front();
        self.commits.owe_all();
    }

    /// Only now may the group learn that partitions are free: the application has let go of them,
    /// and what it committed up to then has been answered.
    pub fn is_settled(&self) -> bool {
        self.changes.is_empty() && !self.commits.owes()
    }
}
