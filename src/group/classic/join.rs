//! JoinGroup.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::member::{MEMBER_BYTES, Member};
use super::{ClassicGroup, MAX_GROUP_BYTES, State, common_protocols};
use crate::config::Config;
use crate::group::record::Protocols;
use crate::group::step::Step;
use crate::group::{Client, MAX_NAME_BYTES, Name, Waiter};

/// A member that offers more is refused.
const MAX_PROTOCOLS: usize = 32;

/// With this many ids handed out and not yet used, a group refuses new members.
const MAX_INVITED: usize = 10_000;

/// From here on a new member first gets its id, so that a retry does not add another member.
const FIRST_VERSION_WITH_INVITATION: i16 = 4;
const FIRST_VERSION_WITH_SKIP_ASSIGNMENT: i16 = 9;

/// A request that is valid in itself.
#[derive(Default)]
pub(in crate::group) struct Join {
    pub version: i16,
    /// Empty for a new member.
    pub member: Name,
    pub instance: Option<Name>,
    pub client: Client,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: Name,
    pub protocols: Protocols,
}

impl Join {
    pub fn check(
        request: JoinGroupRequest,
        version: i16,
        client: Client,
        config: &Config,
    ) -> Result<Self, ResponseError> {
        let allowed = config.groups.min_session_timeout_ms..=config.groups.max_session_timeout_ms;
        if !allowed.contains(&request.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        let is_too_long = (request.protocols.iter().map(|protocol| &protocol.name))
            .chain([&request.member_id, &request.protocol_type])
            .chain(&request.group_instance_id)
            .any(|name| name.len() > MAX_NAME_BYTES);
        if request.protocols.len() > MAX_PROTOCOLS || is_too_long {
            return Err(ResponseError::InvalidRequest);
        }
        if request.protocols.is_empty() || request.protocol_type.is_empty() {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        let protocols = request.protocols.into_iter();
        Ok(Self {
            version,
            member: request.member_id,
            instance: request.group_instance_id,
            client,
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: match request.rebalance_timeout_ms {
                -1 => request.session_timeout_ms,
                given => given,
            },
            protocol_type: request.protocol_type,
            protocols: protocols.map(|p| (p.name, p.metadata)).collect(),
        })
    }

    pub fn needs_invitation(&self) -> bool {
        self.member.is_empty()
            && self.instance.is_none()
            && self.version >= FIRST_VERSION_WITH_INVITATION
    }

    pub fn id(&self, step: &mut Step) -> Name {
        match self.member.is_empty() {
            true => step.member_id(self.instance.as_ref().unwrap_or(&self.client.id)),
            false => self.member.clone(),
        }
    }

    pub(super) fn weight(&self, id: &Name) -> usize {
        let protocols = self.protocols.iter().map(|p| 64 + p.0.len() + p.1.len());
        let names = [id, &self.client.id].into_iter().chain(&self.instance);
        MEMBER_BYTES + protocols.chain(names.map(|name| name.len())).sum::<usize>()
    }
}

pub fn join_refused(error: ResponseError, member: Name) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(error.code())
        .with_protocol_name(None)
        .with_member_id(member)
}

impl ClassicGroup {
    /// Unless it is refused, the request is answered through `waiter`.
    pub fn join(
        &mut self,
        step: &mut Step,
        join: Join,
        waiter: Waiter,
    ) -> Result<(), ResponseError> {
        let id = join.id(step);
        // A static member that has restarted comes without its id.
        let earlier = match (&join.instance, join.member.is_empty()) {
            (Some(instance), true) => self.instances.get(instance).cloned(),
            _ => Some(id.clone()).filter(|id| self.members.contains_key(id)),
        };
        self.check_room(step, &join, &id, earlier.as_ref())?;
        self.check_protocols(&join)?;

        if join.needs_invitation() {
            if self.invited.len() >= MAX_INVITED {
                return Err(ResponseError::GroupMaxSizeReached);
            }
            let charge = step.memory.charge(MEMBER_BYTES + id.len());
            let expires = step.deadline(join.session_timeout_ms);
            self.invited.insert(id.clone(), (expires, charge));
            let response = join_refused(ResponseError::MemberIdRequired, id);
            step.out.answer_join(waiter, response);
            return Ok(());
        }
        let is_invited = join.instance.is_none() && self.invited.remove(&id).is_some();
        if !join.member.is_empty() && !is_invited {
            self.member(&id, join.instance.as_ref())?;
        }
        match earlier {
            None => self.add(step, id, join, waiter),
            Some(earlier) if earlier == id => self.rejoin(step, id, join, waiter),
            Some(earlier) => self.replace(step, &earlier, id, join, waiter),
        }
        Ok(())
    }

    fn check_room(
        &self,
        step: &Step,
        join: &Join,
        id: &Name,
        earlier: Option<&Name>,
    ) -> Result<(), ResponseError> {
        let before = earlier.map_or(0, |id| self.members[id].weight);
        let growth = join.weight(id).saturating_sub(before);
        let weight: usize = self.members.values().map(|member| member.weight).sum();
        let is_full = self.members.len() >= step.world.config.groups.max_size;
        let fits = step.memory.has_room(growth) && weight + growth <= MAX_GROUP_BYTES;
        match fits && (earlier.is_some() || !is_full) {
            true => Ok(()),
            false => Err(ResponseError::GroupMaxSizeReached),
        }
    }

    fn check_protocols(&self, join: &Join) -> Result<(), ResponseError> {
        let others = self.members.values().map(|member| &member.protocols);
        let fits = (self.is_empty() || join.protocol_type == self.protocol_type)
            && !common_protocols(&join.protocols, others).is_empty();
        (fits.then_some(())).ok_or(ResponseError::InconsistentGroupProtocol)
    }

    fn add(&mut self, step: &mut Step, id: Name, join: Join, waiter: Waiter) {
        self.protocol_type = join.protocol_type.clone();
        self.leader.get_or_insert_with(|| id.clone());
        if let Some(delay) = &mut self.initial_delay {
            delay.has_newcomer = true;
        }
        self.insert(id.clone(), Member::new(&id, join, step.memory));
        self.park(step, &id, waiter);
    }

    fn rejoin(&mut self, step: &mut Step, id: Name, mut join: Join, waiter: Waiter) {
        let is_leader = self.leader.as_ref() == Some(&id);
        let member = self.members.get_mut(&id).expect("a member");
        // It has missed the reply. A leader, though, rejoins to have the topics assigned anew.
        let is_retry = member.protocols == join.protocols
            && (self.state == State::Completing || (self.state == State::Stable && !is_leader));
        if is_retry {
            member.renew(step);
            return step.out.answer_join(waiter, self.joined(&id));
        }
        join.instance = member.instance.clone();
        self.succeed(step, &id, &id, join, ResponseError::RebalanceInProgress);
        self.park(step, &id, waiter);
    }

    /// A static member takes the place of its former self, if it can without a rebalance.
    fn replace(&mut self, step: &mut Step, earlier: &Name, id: Name, join: Join, waiter: Waiter) {
        let can_skip = join.version >= FIRST_VERSION_WITH_SKIP_ASSIGNMENT;
        self.succeed(step, earlier, &id, join, ResponseError::FencedInstanceId);
        if self.state != State::Stable || self.select_protocol() != self.protocol {
            return self.park(step, &id, waiter);
        }
        self.store(step);
        let mut response = self.joined(&id);
        if response.leader == id && can_skip {
            response.skip_assignment = true;
        } else if response.leader == id {
            // An assignment would reach nobody, so it must not learn that it leads.
            response.leader = earlier.clone();
            response.members.clear();
        }
        step.out.answer_join(waiter, response);
    }

    /// The requests that `earlier` has parked get `error`.
    fn succeed(
        &mut self,
        step: &mut Step,
        earlier: &Name,
        id: &Name,
        join: Join,
        error: ResponseError,
    ) {
        let was_leader = self.leader.as_ref() == Some(earlier);
        let old = self.remove(step, earlier, error);
        let mut member = Member::new(id, join, step.memory);
        member.assign(old.assignment, step.memory);
        member.owes_sync = old.owes_sync;
        member.renew(step);
        self.insert(id.clone(), member);
        if was_leader {
            self.leader = Some(id.clone());
        }
    }

    fn park(&mut self, step: &mut Step, id: &Name, waiter: Waiter) {
        self.members.get_mut(id).expect("a member").joining = Some(waiter);
        self.rebalance(step);
    }

    /// The reply that tells a member of the current generation.
    pub(super) fn joined(&self, id: &Name) -> JoinGroupResponse {
        let describe = |(id, member): (&Name, &Member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_metadata(member.metadata(self.protocol.as_ref()))
        };
        let members = match self.leader.as_ref() == Some(id) {
            true => self.members.iter().map(describe).collect(),
            false => Vec::new(),
        };
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_member_id(id.clone())
            .with_members(members)
    }
}
