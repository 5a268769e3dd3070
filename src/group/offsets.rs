//! One group's committed offsets, and those that wait for a transaction's marker.
//!
//! Of two offsets for a partition, the later in the log counts, whenever its transaction ends. That
//! is also the one that compaction keeps.

use std::collections::BTreeMap;

use super::record::{Change, Commit};
use super::step::Step;
use super::{Memory, Name};
use crate::batch::{Marker, Outcome};
use crate::metadata::Topic;
use crate::model::ProducerId;
use crate::runtime::Charge;

/// What an offset takes besides its names and metadata.
const OFFSET_BYTES: usize = 200;

/// Deleting this many takes about a third of a millisecond.
const OFFSETS_PER_STEP: usize = 2048;

#[derive(Default)]
pub(super) struct Offsets {
    stable: BTreeMap<Name, BTreeMap<i32, (Commit, Charge)>>,
    /// For each topic and partition, in the log's order; never empty.
    pending: BTreeMap<(Name, i32), Vec<Pending>>,
}

struct Pending {
    producer: ProducerId,
    /// `None` once a later offset is stable.
    commit: Option<Commit>,
    charge: Charge,
}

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
        self.stable.is_empty() && self.pending.is_empty()
    }

    pub fn get(&self, topic: &Name, partition: i32) -> Option<&Commit> {
        Some(&self.stable.get(topic)?.get(&partition)?.0)
    }

    pub fn is_pending(&self, topic: &Name, partition: i32) -> bool {
        !self.pending.is_empty() && self.pending.contains_key(&(topic.clone(), partition))
    }

    pub fn topics(&self) -> impl Iterator<Item = (&Name, impl Iterator<Item = (i32, &Commit)>)> {
        self.stable.iter().map(|(topic, partitions)| {
            let commits = partitions.iter().map(|(&index, stored)| (index, &stored.0));
            (topic, commits)
        })
    }

    pub fn replay(&mut self, group: &str, change: Change, memory: &Memory) {
        match change {
            Change::Offset(topic, partition, Some(commit)) => {
                let charge = memory.charge(weight(group, &topic, &commit.metadata));
                let key = (topic, partition);
                (self.pending.get_mut(&key).into_iter().flatten()).for_each(|p| p.commit = None);
                let partitions = self.stable.entry(key.0).or_default();
                partitions.insert(partition, (commit, charge));
            }
            Change::Offset(topic, partition, None) => {
                self.pending.remove(&(topic.clone(), partition));
                if let Some(partitions) = self.stable.get_mut(&topic)
                    && partitions.remove(&partition).is_some()
                    && partitions.is_empty()
                {
                    self.stable.remove(&topic);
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

    /// Like [`Self::replay`], for a record of the producer's transaction.
    pub fn hold(&mut self, group: &str, producer: ProducerId, change: Change, memory: &Memory) {
        let Change::Offset(topic, partition, Some(commit)) = change else {
            return;
        };
        let charge = memory.charge(weight(group, &topic, &commit.metadata));
        let all = self.pending.entry((topic, partition)).or_default();
        all.retain(|pending| pending.producer != producer);
        all.push(Pending {
            producer,
            commit: Some(commit),
            charge,
        });
    }

    pub fn resolve(&mut self, marker: Marker) {
        self.pending.retain(|(topic, partition), all| {
            let Some(place) = all.iter().position(|p| p.producer == marker.producer.id) else {
                return true;
            };
            let Pending { commit, charge, .. } = all.remove(place);
            if let Some(commit) = commit.filter(|_| marker.outcome == Outcome::Commit) {
                all[..place].iter_mut().for_each(|p| p.commit = None);
                let partitions = self.stable.entry(topic.clone()).or_default();
                partitions.insert(*partition, (commit, charge));
            }
            !all.is_empty()
        });
    }

    /// Deletes [`OFFSETS_PER_STEP`] offsets, unless no more are left. Returns whether it did.
    pub fn shed(&mut self, step: &mut Step) -> bool {
        let all = self.topics().flat_map(|(topic, commits)| {
            commits.map(move |(partition, _)| (topic.clone(), partition))
        });
        let mut keys = Vec::from_iter(all.take(OFFSETS_PER_STEP + 1));
        let has_more = keys.len() > OFFSETS_PER_STEP;
        if has_more {
            keys.pop();
            self.delete(step, keys);
        }
        has_more
    }

    pub fn delete_all(&mut self, step: &mut Step) {
        self.delete(step, self.pending.keys().cloned().collect());
        self.delete_if(step, |_, _| true);
    }

    /// It spares a partition with a pending offset, which the tombstone would take too.
    pub fn delete_if(&mut self, step: &mut Step, mut doomed: impl FnMut(&Name, &Commit) -> bool) {
        let mut keys = Vec::new();
        for (topic, commits) in self.topics() {
            let commits = commits.filter(|(_, commit)| doomed(topic, commit));
            keys.extend(commits.map(|(partition, _)| (topic.clone(), partition)));
        }
        keys.retain(|key| !self.pending.contains_key(key));
        self.delete(step, keys);
    }

    fn delete(&mut self, step: &mut Step, keys: Vec<(Name, i32)>) {
        for (topic, partition) in keys {
            self.set(step, &topic, partition, None);
            step.out.spool.may_cut();
        }
    }
}
