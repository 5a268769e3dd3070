//! A group of the classic protocol: all members join, and their leader assigns.
//!
//! As in Kafka, a rebalance happens in memory and only its outcome is stored. So this is the one
//! state that is written as a snapshot, and not built by replaying its own records.

mod join;
mod member;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};

pub(super) use join::Join;
pub use join::join_refused;
use member::Member;
pub(super) use member::common_protocols;
pub use sync::sync_refused;

use super::record::{Change, Snapshot};
use super::step::Step;
use super::{Memory, Name, embedded};
use crate::model::Timestamp;
use crate::runtime::Charge;

/// A group's subscriptions may take this much, and so may its assignments: they share a record.
/// Beyond it a member is refused, or the leader's assignment.
const MAX_GROUP_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    /// Waits for the members to join.
    Preparing,
    /// Waits for the leader's assignment.
    Completing,
    Stable,
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    state: State,
    since: Option<Timestamp>,
    /// Empty for a group that only stores offsets.
    pub protocol_type: Name,
    generation: i32,
    protocol: Option<Name>,
    leader: Option<Name>,
    members: BTreeMap<Name, Member>,
    /// The member of each static instance.
    instances: BTreeMap<Name, Name>,
    /// Ids that were handed out, until their clients join with them.
    invited: BTreeMap<Name, (Instant, Charge)>,
    /// When the wait for joins ends or, after that, the wait for syncs.
    deadline: Option<Instant>,
    initial_delay: Option<rebalance::InitialDelay>,
    /// The log has a record of it.
    pub stored: bool,
}

impl ClassicGroup {
    pub fn restore(snapshot: Snapshot, memory: &Memory) -> Self {
        let mut group = Self {
            since: Some(snapshot.since).filter(|&since| since != Timestamp::NONE),
            protocol_type: snapshot.protocol_type,
            generation: snapshot.generation,
            protocol: snapshot.protocol,
            leader: snapshot.leader,
            stored: true,
            ..Self::default()
        };
        for stored in snapshot.members {
            let (id, protocol) = (stored.id.clone(), group.protocol.clone());
            group.insert(id, Member::restore(stored, protocol, memory));
            group.state = State::Stable;
        }
        group
    }

    /// Starts the sessions of a restored group. Without a leader it has to rebalance.
    pub fn resume(&mut self, step: &mut Step) {
        self.members.values_mut().for_each(|m| m.renew(step));
        if self.leader.is_none() {
            self.rebalance_without_departed(step);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let members = self.members.iter();
        Snapshot {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            since: self.since.unwrap_or(Timestamp::NONE),
            members: (members.map(|(id, m)| m.snapshot(id, self.protocol.as_ref()))).collect(),
        }
    }

    fn store(&mut self, step: &mut Step) {
        step.write(&Change::Classic(Some(self.snapshot())));
        self.stored = true;
    }

    pub fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// Nobody is in it or on the way in.
    pub fn is_deserted(&self) -> bool {
        self.is_empty() && self.invited.is_empty()
    }

    pub fn is_stable(&self) -> bool {
        self.state == State::Stable
    }

    /// When the last member left, for a group that has had members.
    pub fn empty_since(&self) -> Option<Timestamp> {
        self.since.filter(|_| self.is_empty())
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::Preparing => "PreparingRebalance",
            State::Completing => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    pub fn protocols_of(&self, member: &Name) -> &super::record::Protocols {
        &self.members[member].protocols
    }

    /// `None` if the members are not consumers, or their subscriptions cannot be read.
    pub fn subscribed_topics(&self) -> Option<BTreeSet<Name>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let protocol = self.protocol.as_ref();
            let protocol =
                protocol.filter(|_| self.protocol_type.as_str() == embedded::CONSUMER)?;
            topics.extend(embedded::topics(&member.metadata(Some(protocol)))?);
        }
        Some(topics)
    }

    pub fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_ref().filter(|_| self.is_stable());
        let members = self.members.iter().map(|(id, member)| {
            DescribedGroupMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_client_id(member.client.id.clone())
                .with_client_host(member.client.host.clone())
                .with_member_metadata(member.metadata(protocol))
                .with_member_assignment(member.assignment.clone())
        });
        DescribedGroup::default()
            .with_group_state(self.state_name().into())
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_data(protocol.cloned().unwrap_or_default())
            .with_members(members.collect())
    }

    fn enter(&mut self, state: State, step: &Step) {
        self.state = state;
        self.since = Some(step.world.wall);
    }

    fn insert(&mut self, id: Name, member: Member) {
        if let Some(instance) = &member.instance {
            self.instances.insert(instance.clone(), id.clone());
        }
        self.members.insert(id, member);
    }

    /// Its parked requests get `error`.
    fn remove(&mut self, step: &mut Step, id: &Name, error: ResponseError) -> Member {
        let mut member = self.members.remove(id).expect("a member");
        member.turn_away(step, id, error);
        if let Some(instance) = &member.instance {
            self.instances.remove(instance);
        }
        self.leader.take_if(|leader| leader == id);
        member
    }

    /// Ends all parked requests, before the group takes another form.
    pub fn turn_all_away(&mut self, step: &mut Step) {
        for (id, member) in &mut self.members {
            member.turn_away(step, id, ResponseError::RebalanceInProgress);
        }
    }

    fn member(&mut self, id: &Name, instance: Option<&Name>) -> Result<&mut Member, ResponseError> {
        match instance.map(|instance| self.instances.get(instance)) {
            Some(None) => Err(ResponseError::UnknownMemberId),
            Some(Some(current)) if current != id => Err(ResponseError::FencedInstanceId),
            _ => (self.members.get_mut(id)).ok_or(ResponseError::UnknownMemberId),
        }
    }

    /// The member, if it is in this generation.
    fn current_member(
        &mut self,
        id: &Name,
        instance: Option<&Name>,
        generation: i32,
    ) -> Result<&mut Member, ResponseError> {
        let is_current = generation == self.generation;
        let member = self.member(id, instance)?;
        (is_current.then_some(member)).ok_or(ResponseError::IllegalGeneration)
    }
}
