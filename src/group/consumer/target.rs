//! The group's epoch, and the targets that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use super::{ConsumerGroup, ENTRY_BYTES, Member};
use crate::group::Name;
use crate::group::record::{Change, GroupEpoch};
use crate::group::step::Step;
use crate::model::{PartitionId, TopicId};
use crate::protocol::assign::{Candidate, Problem, assign};

impl ConsumerGroup {
    /// Starts a new epoch if the members or the subscribed topics have changed.
    pub(super) fn follow_topics(&mut self, step: &mut Step, members_changed: bool) {
        let topics_hash = self.subscriptions.resolve(step.world, step.memory);
        if members_changed || topics_hash != self.epoch.topics_hash {
            let epoch = self.epoch.epoch.saturating_add(1);
            self.apply(step, Change::Epoch(Some(GroupEpoch { epoch, topics_hash })));
            // No heartbeat will come to do it.
            if self.is_empty() {
                self.retarget(step);
            }
        }
    }

    pub fn subscribed_topics(&mut self, step: &Step) -> BTreeSet<Name> {
        let image = step.world.image;
        self.subscriptions.resolve(step.world, step.memory);
        let topics = self.subscriptions.topics().keys();
        let topics = topics.filter_map(|&id| image.topic_by_id(id));
        topics.map(|topic| topic.name.clone().into()).collect()
    }

    /// The one that most members ask for, or else the first that is configured.
    pub(super) fn assignor<'a>(&self, configured: &'a [String]) -> &'a str {
        let votes = |name: &&String| {
            let wishes = self.members.values().map(|m| m.profile.assignor.as_deref());
            wishes.filter(|&wish| wish == Some(name)).count()
        };
        let winner = configured.iter().rev().max_by_key(votes);
        winner.expect("an assignor is configured")
    }

    /// Computes the targets of the current epoch, unless that is done. Call it after
    /// [`Self::follow_topics`].
    pub(super) fn retarget(&mut self, step: &mut Step) {
        if self.target_epoch >= self.epoch.epoch {
            return;
        }
        // Without room for more partitions the old targets stand, and each heartbeat tries again.
        let size = self.subscriptions.topics().values().sum::<i32>() as usize;
        let growth = size.saturating_sub(self.target_size) * 3 * ENTRY_BYTES;
        if !step.memory.has_room(growth) {
            return;
        }
        self.target_size = size;

        let ids: Vec<TopicId> = self.subscriptions.topics().keys().copied().collect();
        let number = |topic: &TopicId| ids.binary_search(topic).ok();
        let mut places = BTreeMap::new();
        let mut subscriptions = Vec::new();
        for (key, topics) in self.subscriptions.each() {
            places.insert(Some(key), subscriptions.len());
            subscriptions.push(topics.iter().filter_map(number).collect());
        }
        // A static member's id changes with each restart, and its place in the order must not.
        let mut members: Vec<(&Name, &Member)> = self.members.iter().collect();
        members.sort_by_key(|(_, m)| (m.profile.instance.is_none(), &m.profile.instance));
        let candidates = members.iter().map(|(_, member)| Candidate {
            subscription: places[&member.subscription],
            previous: (member.target.iter())
                .filter_map(|id| Some((number(&id.topic)?, id.index)))
                .collect(),
        });
        let problem = Problem {
            topics: self.subscriptions.topics().values().copied().collect(),
            subscriptions,
            members: candidates.collect(),
        };

        let assignor = self.assignor(&step.world.config.groups.assignors);
        let mut changes = Vec::new();
        for ((id, member), mut slots) in members.into_iter().zip(assign(assignor, &problem)) {
            slots.sort_unstable();
            let target = slots.into_iter().map(|(topic, index)| PartitionId {
                topic: ids[topic],
                index,
            });
            if !target.clone().eq(member.target.iter().copied()) {
                changes.push(Change::Target(id.clone(), Some(target.collect())));
            }
        }
        changes.push(Change::TargetEpoch(Some(self.epoch.epoch)));
        changes.into_iter().for_each(|c| self.apply(step, c));
    }
}
