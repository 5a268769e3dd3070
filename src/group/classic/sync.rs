//! What members of a generation send: SyncGroup, Heartbeat, LeaveGroup and commits.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    HeartbeatRequest, OffsetCommitRequest, SyncGroupRequest, SyncGroupResponse,
};

use super::{ClassicGroup, MAX_GROUP_BYTES, State};
use crate::group::Name;
use crate::group::Waiter;
use crate::group::step::Step;

pub fn sync_refused(error: ResponseError) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.code())
}

impl ClassicGroup {
    /// Unless it is refused, the request is answered through `waiter`.
    pub fn sync(
        &mut self,
        step: &mut Step,
        request: SyncGroupRequest,
        waiter: Waiter,
    ) -> Result<(), ResponseError> {
        let (id, state) = (&request.member_id, self.state);
        let agrees = (request.protocol_type.iter()).all(|given| *given == self.protocol_type)
            && (request.protocol_name.is_none() || request.protocol_name == self.protocol);
        let assigns = state == State::Completing && self.leader.as_ref() == Some(id);
        let fits = !assigns || self.has_room_for(step, &request);
        let reply = SyncGroupResponse::default()
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone());

        let instance = request.group_instance_id.as_ref();
        let member = self.current_member(id, instance, request.generation_id)?;
        if !agrees {
            return Err(ResponseError::InconsistentGroupProtocol);
        } else if state == State::Preparing {
            return Err(ResponseError::RebalanceInProgress);
        } else if !fits {
            self.rebalance(step);
            return Err(ResponseError::GroupMaxSizeReached);
        }
        member.owes_sync = false;
        member.renew(step);
        if state == State::Stable {
            let reply = reply.with_assignment(member.assignment.clone());
            step.out.answer_sync(waiter, reply);
            return Ok(());
        }
        member.turn_away(step, id, ResponseError::RebalanceInProgress);
        member.syncing = Some(waiter);
        if !assigns {
            return Ok(());
        }

        let given = request.assignments.into_iter();
        let mut given: BTreeMap<_, _> = given.map(|a| (a.member_id, a.assignment)).collect();
        for (id, member) in &mut self.members {
            member.assign(given.remove(id).unwrap_or_default(), step.memory);
            if let Some(waiter) = member.syncing.take() {
                member.renew(step);
                let reply = reply.clone().with_assignment(member.assignment.clone());
                step.out.answer_sync(waiter, reply);
            }
        }
        self.enter(State::Stable, step);
        self.store(step);
        Ok(())
    }

    fn has_room_for(&self, step: &Step, request: &SyncGroupRequest) -> bool {
        let new: usize = request.assignments.iter().map(|a| a.assignment.len()).sum();
        let old: usize = self.members.values().map(|m| m.assignment.len()).sum();
        new <= MAX_GROUP_BYTES && step.memory.has_room(new.saturating_sub(old))
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        request: &HeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let instance = request.group_instance_id.as_ref();
        self.current_member(&request.member_id, instance, request.generation_id)?
            .renew(step);
        match self.state {
            State::Preparing => Err(ResponseError::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    pub fn leave(
        &mut self,
        step: &mut Step,
        leavers: &[MemberIdentity],
    ) -> Vec<Result<(), ResponseError>> {
        let before = self.members.len();
        let results = leavers.iter().map(|who| self.let_go(step, who)).collect();
        if self.members.len() < before || self.state == State::Preparing {
            self.rebalance_without_departed(step);
        }
        results
    }

    fn let_go(&mut self, step: &mut Step, who: &MemberIdentity) -> Result<(), ResponseError> {
        if self.invited.remove(&who.member_id).is_some() {
            return Ok(());
        }
        let instance = who.group_instance_id.as_ref();
        // An administrator names only the instance.
        let id = match instance.and_then(|instance| self.instances.get(instance)) {
            Some(id) if who.member_id.is_empty() => id.clone(),
            _ => who.member_id.clone(),
        };
        self.member(&id, instance)?;
        self.remove(step, &id, ResponseError::UnknownMemberId);
        Ok(())
    }

    pub fn check_member(
        &mut self,
        id: &Name,
        instance: Option<&Name>,
        generation: i32,
    ) -> Result<(), ResponseError> {
        self.current_member(id, instance, generation).map(drop)
    }

    /// A member's commit also counts as a heartbeat.
    pub fn admit_commit(
        &mut self,
        step: &mut Step,
        request: &OffsetCommitRequest,
    ) -> Result<(), ResponseError> {
        let (generation, state) = (request.generation_id_or_member_epoch, self.state);
        if generation < 0 && state == State::Empty {
            return Ok(());
        }
        let instance = request.group_instance_id.as_ref();
        let member = self.current_member(&request.member_id, instance, generation)?;
        if state == State::Completing {
            return Err(ResponseError::RebalanceInProgress);
        }
        member.renew(step);
        Ok(())
    }
}
