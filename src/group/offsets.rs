//! One group's committed offsets.

use std::collections::BTreeMap;

use super::record::{Change, Commit};
use super::step::Step;
use super::{Memory, Name};
use crate::metadata::Topic;
use crate::runtime::Charge;

/// What an offset takes besides its names and metadata.
const OFFSET_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Offsets(BTreeMap<Name, BTreeMap<i32, (Commit, Charge)>>);

impl Commit {
    /// It was not made for an earlier topic of that name.
    pub fn is_for(&self, topic: &Topic) -> bool {
        self.topic.is_none_or(|id| id == topic.id)
    }
}

/// The names count for each offset, as they do in its record.
pub(super) fn weight(group: &str, topic: &str, metadata: &str) -> usize {
    OFFSET_BYTES + group.len() + topic.len() + metadata.len()
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, topic: &Name, partition: i32) -> Option<&Commit> {
        Some(&self.0.get(topic)?.get(&partition)?.0)
    }

    pub fn topics(&self) -> impl Iterator<Item = (&Name, impl Iterator<Item = (i32, &Commit)>)> {
        self.0.iter().map(|(topic, partitions)| {
            let commits = partitions.iter().map(|(&index, stored)| (index, &stored.0));
            (topic, commits)
        })
    }

    pub fn replay(&mut self, group: &str, change: Change, memory: &Memory) {
        match change {
            Change::Offset(topic, partition, Some(commit)) => {
                let charge = memory.charge(weight(group, &topic, &commit.metadata));
                let partitions = self.0.entry(topic).or_default();
                partitions.insert(partition, (commit, charge));
            }
            Change::Offset(topic, partition, None) => {
                if let Some(partitions) = self.0.get_mut(&topic)
                    && partitions.remove(&partition).is_some()
                    && partitions.is_empty()
                {
                    self.0.remove(&topic);
                }
            }
            _ => unreachable!("not about an offset"),
        }
    }

    pub fn set(&mut self, step: &mut Step, topic: &Name, partition: i32, commit: Option<Commit>) {
        let change = Change::Offset(topic.clone(), partition, commit);
        step.write(&change);
        self.replay(step.group, change, step.memory);
    }

    pub fn delete_if(&mut self, step: &mut Step, mut doomed: impl FnMut(&Name, &Commit) -> bool) {
        let mut keys = Vec::new();
        for (topic, commits) in self.topics() {
            let commits = commits.filter(|(_, commit)| doomed(topic, commit));
            keys.extend(commits.map(|(partition, _)| (topic.clone(), partition)));
        }
        for (topic, partition) in keys {
            self.set(step, &topic, partition, None);
            step.out.may_cut();
        }
    }
}
