//! Members of a consumer group that speak the classic protocol.
//!
//! Such a member rebalances alone: its join does what a heartbeat does for the others, its epoch
//! is its generation, and it is never the leader.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse,
};

use super::{ConsumerGroup, Member};
use crate::group::Name;
use crate::group::classic::{Join, common_protocols, join_refused};
use crate::group::embedded::{self, CONSUMER};
use crate::group::record::{ClassicProfile, Profile, Progress, Protocols, Subscription};
use crate::group::step::Step;

/// The profile of a classic member, and the subscription that it is made from.
pub(super) fn profile(join: Join) -> Option<(Profile, ConsumerProtocolSubscription)> {
    let mut given = embedded::subscription(&join.protocols.first()?.1)?;
    let mut subscription = Subscription::default();
    subscription.set_topics(std::mem::take(&mut given.topics));
    let profile = Profile {
        instance: join.instance,
        rack: given.rack_id.take().filter(|rack| !rack.is_empty()),
        client: join.client,
        subscription,
        rebalance_timeout_ms: join.rebalance_timeout_ms,
        assignor: None,
        classic: Some(ClassicProfile {
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
        }),
    };
    Some((profile, given))
}

impl ConsumerGroup {
    pub(super) fn classic_protocols(&self) -> impl Iterator<Item = &Protocols> {
        let profiles = self.members.values().flat_map(|m| &m.profile.classic);
        profiles.map(|classic| &classic.protocols)
    }

    pub fn join(
        &mut self,
        step: &mut Step,
        join: Join,
    ) -> Result<JoinGroupResponse, ResponseError> {
        let common = common_protocols(&join.protocols, self.classic_protocols());
        if join.protocol_type.as_str() != CONSUMER || common.is_empty() {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        let id = join.id(step);
        if join.needs_invitation() {
            return Ok(join_refused(ResponseError::MemberIdRequired, id));
        }
        let earlier = match &join.instance {
            Some(instance) if join.member.is_empty() => self.instances.get(instance).cloned(),
            Some(instance) => self.member(&id, Some(instance)).map(|_| Some(id.clone()))?,
            None => self.members.contains_key(&id).then(|| id.clone()),
        };
        let protocol = join.protocols[0].0.clone();
        let (profile, given) = profile(join).ok_or(ResponseError::InconsistentGroupProtocol)?;
        let changed = self.enrol(step, earlier.as_ref(), &id, profile);
        self.follow_topics(step, changed.map_err(|refusal| refusal.error)?);
        self.retarget(step);
        self.reconcile(step, &id, Some(&embedded::owned(&given, step.world.image)));

        let member = self.member_mut(&id);
        member.renew(step);
        member.must_act(step);
        Ok(JoinGroupResponse::default()
            .with_generation_id(member.holding.epoch)
            .with_protocol_type(Some(CONSUMER.into()))
            .with_protocol_name(Some(protocol))
            .with_member_id(id))
    }

    fn classic_member(
        &self,
        id: &Name,
        instance: Option<&Name>,
        generation: i32,
    ) -> Result<(&Member, &ClassicProfile), ResponseError> {
        let member = self.member(id, instance)?;
        let classic = member.profile.classic.as_ref();
        let classic = classic.ok_or(ResponseError::UnknownMemberId)?;
        member.check_epoch(generation)?;
        Ok((member, classic))
    }

    pub fn sync(
        &mut self,
        step: &mut Step,
        request: SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let (id, instance) = (&request.member_id, request.group_instance_id.as_ref());
        let (member, classic) = self.classic_member(id, instance, request.generation_id)?;
        let (protocol, subscription) = &classic.protocols[0];
        if request.protocol_type.iter().any(|given| given != CONSUMER)
            || request.protocol_name.iter().any(|given| given != protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        // One that has to revoke learns here what it may keep.
        let holding = &member.holding;
        if holding.epoch < self.epoch.epoch && holding.progress != Progress::Revoking {
            return Err(ResponseError::RebalanceInProgress);
        }
        let assigned = holding.assigned.keys();
        let assignment = embedded::encode_assignment(assigned, subscription, step.world.image);
        let member = self.member_mut(id);
        member.renew(step);
        member.must_act_by = None;
        Ok(SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type)
            .with_protocol_name(request.protocol_name)
            .with_assignment(assignment))
    }

    pub fn heartbeat(
        &mut self,
        step: &mut Step,
        request: &HeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let (id, instance) = (&request.member_id, request.group_instance_id.as_ref());
        self.classic_member(id, instance, request.generation_id)?;
        self.follow_topics(step, false);
        let member = &self.members[id];
        let must_rejoin = member.holding.epoch < self.epoch.epoch
            || match member.holding.progress {
                Progress::Stable => false,
                Progress::Revoking => true,
                Progress::Waiting => self.can_advance(member),
            };
        let member = self.member_mut(id);
        member.renew(step);
        if !must_rejoin {
            return Ok(());
        }
        if member.must_act_by.is_none() {
            member.must_act(step);
        }
        Err(ResponseError::RebalanceInProgress)
    }

    /// Administrators also remove members of the consumer protocol this way.
    pub fn leave(
        &mut self,
        step: &mut Step,
        leavers: &[MemberIdentity],
    ) -> Vec<Result<(), ResponseError>> {
        let let_go = |who: &MemberIdentity| {
            let instance = who.group_instance_id.as_ref();
            let id = match instance.and_then(|instance| self.instances.get(instance)) {
                Some(id) if who.member_id.is_empty() => id.clone(),
                _ => who.member_id.clone(),
            };
            self.member(&id, instance)?;
            self.erase_member(step, &id);
            Ok(())
        };
        let results: Vec<_> = leavers.iter().map(let_go).collect();
        self.follow_topics(step, results.iter().any(Result::is_ok));
        results
    }
}
