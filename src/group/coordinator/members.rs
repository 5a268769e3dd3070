//! The requests of members, each handed to a group of either kind.

use kafka_protocol::ResponseError::{self, UnknownMemberId};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    JoinGroupRequest, SyncGroupRequest,
};

use super::{Coordinator, Group, Kind};
use crate::group::classic::{Join, join_refused, sync_refused};
use crate::group::consumer::ConsumerGroup;
use crate::group::step::Step;
use crate::group::{Client, Name, Refusal, Waiter, World};

impl Coordinator {
    /// The reply comes through the outbox, now or later.
    pub fn join(
        &mut self,
        world: World,
        request: JoinGroupRequest,
        version: i16,
        client: Client,
        waiter: Waiter,
    ) {
        let (id, member) = (request.group_id.0.clone(), request.member_id.clone());
        let result = Join::check(request, version, client, world.config).and_then(|join| {
            if join.member.is_empty() && !self.create(&id) {
                return Err(ResponseError::GroupMaxSizeReached);
            }
            let visited = self.visit(world, &id, |group, step| group.join(step, join, waiter));
            visited.unwrap_or(Err(UnknownMemberId))
        });
        if let Err(error) = result {
            let member = Some(member).filter(|_| error != ResponseError::GroupMaxSizeReached);
            let response = join_refused(error, member.unwrap_or_default());
            self.outbox.answer_join(waiter, response);
        }
    }

    /// The reply comes through the outbox, now or later.
    pub fn sync(&mut self, world: World, request: SyncGroupRequest, waiter: Waiter) {
        let id = request.group_id.0.clone();
        let visited = self.visit(world, &id, |group, step| match &mut group.kind {
            Kind::Classic(group) => group.sync(step, request, waiter),
            Kind::Consumer(group) => {
                let response = group.sync(step, request)?;
                step.out.answer_sync(waiter, response);
                Ok(())
            }
        });
        if let Err(error) = visited.unwrap_or(Err(UnknownMemberId)) {
            self.outbox.answer_sync(waiter, sync_refused(error));
        }
    }

    pub fn heartbeat(
        &mut self,
        world: World,
        request: &HeartbeatRequest,
    ) -> Result<(), ResponseError> {
        let visited = self.visit(world, &request.group_id, |group, step| {
            match &mut group.kind {
                Kind::Classic(group) => group.heartbeat(step, request),
                Kind::Consumer(group) => group.heartbeat(step, request),
            }
        });
        visited.unwrap_or(Err(UnknownMemberId))
    }

    /// A result for each of `leavers`.
    pub fn leave(
        &mut self,
        world: World,
        id: &Name,
        leavers: &[MemberIdentity],
    ) -> Vec<Result<(), ResponseError>> {
        let visited = self.visit(world, id, |group, step| match &mut group.kind {
            Kind::Classic(group) => group.leave(step, leavers),
            Kind::Consumer(group) => group.leave(step, leavers),
        });
        visited.unwrap_or_else(|| vec![Err(UnknownMemberId); leavers.len()])
    }

    /// The request must have passed [`check_heartbeat`](crate::group::check_heartbeat).
    pub fn consumer_heartbeat(
        &mut self,
        world: World,
        request: ConsumerGroupHeartbeatRequest,
        client: Client,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let id = request.group_id.0.clone();
        if request.member_epoch == 0 && !self.create(&id) {
            return Err(Refusal::out_of_memory());
        }
        let visited = self.visit(world, &id, |group, step| {
            group.consumer_heartbeat(step, request, client)
        });
        visited.unwrap_or_else(|| Err(super::admin::not_found(&id)))
    }
}

impl Group {
    fn join(&mut self, step: &mut Step, join: Join, waiter: Waiter) -> Result<(), ResponseError> {
        if matches!(&self.kind, Kind::Consumer(group) if group.is_empty()) {
            if !join.member.is_empty() {
                return Err(UnknownMemberId);
            }
            self.erase_membership(step);
        }
        match &mut self.kind {
            Kind::Classic(group) => group.join(step, join, waiter),
            Kind::Consumer(group) => {
                let response = group.join(step, join)?;
                step.out.answer_join(waiter, response);
                Ok(())
            }
        }
    }

    fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        request: ConsumerGroupHeartbeatRequest,
        client: Client,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        if let Kind::Classic(classic) = &self.kind {
            if request.member_epoch != 0 {
                return Err(super::admin::other_kind(step.group, "consumer"));
            }
            // So that a member that is refused leaves the group as it was.
            ConsumerGroup::check_first(step, &request, &client, classic.size())?;
            let records = match classic.is_empty() {
                true => ConsumerGroup::first_records(),
                false => ConsumerGroup::upgrade_records(step, classic)?,
            };
            self.convert(step, records);
        }
        let Kind::Consumer(group) = &mut self.kind else {
            unreachable!("just converted");
        };
        group.consumer_heartbeat(step, request, client)
    }
}
