//! A group of the consumer protocol (KIP-848): the broker assigns, and each member moves towards
//! its target by itself.
//!
//! What is stored changes only in [`ConsumerGroup::replay`], live and on a load.

mod classic;
mod describe;
mod heartbeat;
mod migrate;
mod reconcile;
mod subscriptions;
mod target;

use std::collections::BTreeMap;
use std::time::Instant;

use kafka_protocol::ResponseError;

pub use heartbeat::check_heartbeat;
use subscriptions::Subscriptions;
pub use subscriptions::{MAX_PATTERN_BYTES, compile_pattern};

use super::record::{Change, GroupEpoch, Holding, Partitions, Profile, Progress};
use super::step::Step;
use super::{Memory, Name};
use crate::model::{HashMap, PartitionId};
use crate::runtime::Charge;
use crate::security::Principal;

/// The epoch with which a member leaves.
const LEAVING: i32 = -1;
/// The epoch of a static member that has left, and means to return.
const AWAY: i32 = -2;

/// What a member takes besides its names and partitions, and what each of those takes.
const MEMBER_BYTES: usize = 800;
const ENTRY_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct ConsumerGroup {
    epoch: GroupEpoch,
    /// The group's epoch when the targets were computed.
    target_epoch: i32,
    /// How many partitions they were computed for, or came to when the group was loaded.
    target_size: usize,
    members: BTreeMap<Name, Member>,
    /// The member of each static instance.
    instances: BTreeMap<Name, Name>,
    /// How many members hold each partition. More than one only midway through a replay.
    holders: HashMap<PartitionId, u32>,
    subscriptions: Subscriptions,
    classic_members: usize,
}

#[derive(Default)]
struct Member {
    profile: Profile,
    /// Its key in the subscriptions. A compacted log may name a member before its profile.
    subscription: Option<usize>,
    target: Partitions,
    holding: Holding,
    session_ends: Option<Instant>,
    /// By when it must have revoked or, in the classic protocol, joined or synced.
    must_act_by: Option<Instant>,
    charge: Option<Charge>,
}

impl Profile {
    /// The group's id counts, because each of the member's records has it.
    fn weight(&self, group: &str, id: &Name) -> usize {
        let names = [id, &self.client.id, &self.subscription.regex].into_iter();
        let names =
            (names.chain(&self.instance).chain(&self.rack)).chain(&self.subscription.topics);
        let protocols = self.classic.iter().flat_map(|classic| &classic.protocols);
        let lengths =
            (names.map(|name| name.len())).chain(protocols.map(|p| p.0.len() + p.1.len()));
        let lengths = lengths.chain(self.client.principal.iter().map(|p| p.as_str().len()));
        MEMBER_BYTES + group.len() + lengths.map(|length| ENTRY_BYTES + length).sum::<usize>()
    }

    /// Whose rights decide which topics its pattern finds.
    fn viewer(&self) -> Option<&Principal> {
        (self.client.principal.as_ref()).filter(|_| !self.subscription.regex.is_empty())
    }
}

impl Holding {
    fn partitions(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }
}

impl ConsumerGroup {
    /// The records of a group that has had no member. Kafka's epochs start at 1 too.
    pub fn first_records() -> Vec<Change> {
        let (epoch, topics_hash) = (1, 0);
        vec![
            Change::Epoch(Some(GroupEpoch { epoch, topics_hash })),
            Change::TargetEpoch(Some(epoch)),
        ]
    }

    /// Takes the records in any order that compaction can leave.
    pub fn replay(&mut self, group: &str, change: Change, memory: &Memory) {
        let id = match change {
            Change::Epoch(epoch) => return self.epoch = epoch.unwrap_or_default(),
            Change::TargetEpoch(epoch) => return self.target_epoch = epoch.unwrap_or_default(),
            Change::Member(id, None) => {
                self.set_holding(&id, Holding::default());
                self.set_profile(&id, None);
                self.members.remove(&id);
                return;
            }
            Change::Target(id, None) | Change::Holding(id, None)
                if !self.members.contains_key(&id) =>
            {
                return;
            }
            Change::Member(id, profile) => {
                self.set_profile(&id, profile);
                id
            }
            Change::Target(id, target) => {
                self.members.entry(id.clone()).or_default().target = target.unwrap_or_default();
                id
            }
            Change::Holding(id, holding) => {
                self.set_holding(&id, holding.unwrap_or_default());
                id
            }
            Change::Offset(..) | Change::Classic(_) => unreachable!("not about a consumer group"),
        };
        let member = self.member_mut(&id);
        let partitions = member.target.len() + 2 * member.holding.partitions().count();
        let weight = member.profile.weight(group, &id) + partitions * ENTRY_BYTES;
        member.charge = Some(memory.charge(weight));
    }

    fn set_profile(&mut self, id: &Name, profile: Option<Profile>) {
        let member = self.members.entry(id.clone()).or_default();
        let key = (profile.as_ref()).map(|new| self.subscriptions.add(new));
        if let Some(old) = std::mem::replace(&mut member.subscription, key) {
            self.subscriptions.remove(old);
        }
        let old = std::mem::replace(&mut member.profile, profile.unwrap_or_default());
        if let Some(instance) = old.instance.filter(|i| self.instances.get(i) == Some(id)) {
            self.instances.remove(&instance);
        }
        if let Some(instance) = &member.profile.instance {
            self.instances.insert(instance.clone(), id.clone());
        }
        self.classic_members += usize::from(member.profile.classic.is_some());
        self.classic_members -= usize::from(old.classic.is_some());
    }

    fn set_holding(&mut self, id: &Name, holding: Holding) {
        let member = self.members.entry(id.clone()).or_default();
        for &partition in holding.partitions() {
            *self.holders.entry(partition).or_default() += 1;
        }
        for partition in std::mem::replace(&mut member.holding, holding).partitions() {
            match self.holders.get_mut(partition) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.holders.remove(partition)),
            }
        }
    }

    fn apply(&mut self, step: &mut Step, change: Change) {
        step.write(&change);
        self.replay(step.group, change, step.memory);
    }

    fn member_mut(&mut self, id: &Name) -> &mut Member {
        self.members.get_mut(id).expect("a member")
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// The member that a request names, by its id and perhaps its instance.
    fn member(&self, id: &Name, instance: Option<&Name>) -> Result<&Member, ResponseError> {
        match instance.map(|instance| self.instances.get(instance)) {
            Some(None) => Err(ResponseError::UnknownMemberId),
            Some(Some(current)) if current != id => Err(ResponseError::FencedInstanceId),
            _ => self.members.get(id).ok_or(ResponseError::UnknownMemberId),
        }
    }

    /// Starts the deadlines of a loaded group.
    pub fn resume(&mut self, step: &mut Step) {
        // Only a log whose start was deleted has members without a profile.
        let nameless = self
            .members
            .iter()
            .filter(|(_, m)| m.subscription.is_none());
        let nameless: Vec<Name> = nameless.map(|(id, _)| id.clone()).collect();
        nameless.iter().for_each(|id| self.erase_member(step, id));
        self.target_size = self.members.values().map(|m| m.target.len()).sum();
        for member in self.members.values_mut() {
            member.renew(step);
            if member.holding.progress == Progress::Revoking {
                member.must_act(step);
            }
        }
    }

    /// Removes the members whose deadline has passed, and names the other deadlines again.
    pub fn expire(&mut self, step: &mut Step) {
        let late = (self.members.iter())
            .filter(|(_, m)| step.is_due(m.session_ends) || step.is_due(m.must_act_by));
        let late: Vec<Name> = late.map(|(id, _)| id.clone()).collect();
        late.iter().for_each(|id| self.erase_member(step, id));
        if !late.is_empty() {
            self.follow_topics(step, true);
        }
    }

    fn erase_member(&mut self, step: &mut Step, id: &Name) {
        self.apply(step, Change::Holding(id.clone(), None));
        self.apply(step, Change::Target(id.clone(), None));
        self.apply(step, Change::Member(id.clone(), None));
    }

    /// Writes the tombstones of all its records.
    pub fn erase(&mut self, step: &mut Step) {
        while let Some(id) = self.members.keys().next().cloned() {
            self.erase_member(step, &id);
        }
        self.apply(step, Change::TargetEpoch(None));
        self.apply(step, Change::Epoch(None));
    }
}

impl Member {
    fn renew(&mut self, step: &mut Step) {
        let timeout_ms = match &self.profile.classic {
            Some(classic) => classic.session_timeout_ms,
            None => step.timing().consumer_session_timeout_ms,
        };
        self.session_ends = Some(step.deadline(timeout_ms));
    }

    fn must_act(&mut self, step: &mut Step) {
        self.must_act_by = Some(step.deadline(self.profile.rebalance_timeout_ms));
    }
}
