//! What a consumer says to its coordinator next, under either protocol. No I/O.

use std::time::Instant;

use kafka_protocol::{
    ResponseError::{
        IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnknownMemberId,
        UnknownTopicOrPartition,
    },
    messages::{
        ConsumerGroupHeartbeatRequest, GroupId, HeartbeatRequest, JoinGroupRequest,
        LeaveGroupRequest, OffsetCommitRequest,
    },
    protocol::StrBytes,
};

use super::{Activity, Handover, classic::Classic, commits::Attempt, incremental::Incremental};
use crate::client::{
    Error, Refusal,
    consumer::{
        ConsumeError,
        retry::{Retry, sooner},
        settings::{Protocol, Settings},
        state::State,
    },
    metadata::Metadata,
};

#[derive(Debug)]
pub enum Step {
    /// Until then, or until something changes.
    Wait(Option<Instant>),
    Commit(Attempt, OffsetCommitRequest),
    Join(JoinGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    Beat(ConsumerGroupHeartbeatRequest),
    Farewell(ConsumerGroupHeartbeatRequest),
}

/// What a decision may look at and change, besides the member itself.
pub struct Turn<'a> {
    pub now: Instant,
    pub settings: &'a Settings,
    pub handover: &'a mut Handover,
}

#[derive(Debug)]
pub enum Role {
    Classic(Classic),
    Incremental(Incremental),
}

#[derive(Debug)]
pub struct Member {
    pub group: GroupId,
    pub role: Role,
    retry: Retry,
}

impl Member {
    pub fn new(group: StrBytes, now: Instant, settings: &Settings) -> Self {
        let group = GroupId(group);
        Self {
            role: match settings.protocol {
                Protocol::Classic => Role::Classic(Classic::new(group.clone(), now)),
                Protocol::Consumer => Role::Incremental(Incremental::new(group.clone(), now)),
            },
            group,
            retry: Retry::default(),
        }
    }

    pub fn next(
        &mut self,
        state: &mut State,
        metadata: &Metadata,
        now: Instant,
        settings: &Settings,
    ) -> Step {
        let subscription = state.subscription.as_ref();
        let turn = &mut Turn {
            now,
            settings,
            handover: &mut state.group,
        };
        let patience = match turn.handover.activity {
            _ if subscription.is_none() => None,
            Activity::Absent => None,
            Activity::Waiting => Some(now + settings.max_poll_interval),
            Activity::WorkingSince(since) => Some(since + settings.max_poll_interval),
        };
        if let Some(step) = self.depart(patience, turn) {
            return step;
        }
        let is_active = patience.is_some_and(|end| end > now)
            && !turn.handover.is_resigning
            && turn.handover.fenced.is_none();
        let pause = self.retry.waits(now);
        let topics = subscription.and_then(|it| it.topics.as_ref());
        // Before the heartbeats, since a rebalance may be waiting for the commits that fail here.
        let attempt = self.sendable_commit(turn.handover);
        let step = match &mut self.role {
            _ if pause.is_some() || !is_active => Step::Wait(pause),
            Role::Classic(member) => member.next(topics, metadata, turn),
            Role::Incremental(member) => {
                let step = member.next(topics, metadata, turn);
                state.wants_metadata |= member.wants_metadata(turn.handover);
                step
            }
        };
        match (step, attempt) {
            (Step::Wait(_), Some(attempt)) if pause.is_none() => {
                let identity = self.identity().filter(|_| attempt.as_member);
                let request = attempt.request(&self.group, identity, settings);
                Step::Commit(attempt, request)
            }
            (Step::Wait(until), _) => Step::Wait(sooner(until, patience.filter(|end| *end > now))),
            (step, _) => step,
        }
    }

    /// Leaves the group if the application has asked for that, or has not polled in time.
    fn depart(&mut self, patience: Option<Instant>, turn: &mut Turn) -> Option<Step> {
        let resigns = turn.handover.is_resigning && {
            self.sendable_commit(turn.handover);
            turn.handover.commits.is_empty()
        };
        if patience.is_some_and(|end| end <= turn.now) {
            tracing::warn!(group = ?self.group.as_str(), "no poll within max.poll.interval.ms");
            turn.handover.activity = Activity::Absent;
        } else if !resigns {
            return None;
        }
        let step = match &mut self.role {
            Role::Classic(member) => member.leave(turn),
            Role::Incremental(member) => member.leave(turn),
        };
        if resigns && step.is_none() {
            turn.handover.changes.clear();
            (turn.handover.is_resigning, turn.handover.fenced) = (false, None);
        }
        step
    }

    fn identity(&self) -> Option<(StrBytes, i32)> {
        match &self.role {
            Role::Classic(member) => member.identity(),
            Role::Incremental(member) => member.identity(),
        }
    }

    /// Fails the commits of a member that is one no longer. Sent without its id, they would be
    /// accepted once the group is empty.
    fn sendable_commit(&self, handover: &mut Handover) -> Option<Attempt> {
        loop {
            let attempt = handover.commits.attempt()?;
            if !attempt.as_member || self.identity().is_some() {
                return Some(attempt);
            }
            let outcome = Err(ConsumeError::NotMember.into());
            handover.commits.end(attempt.number, outcome);
        }
    }

    /// Ends the commit, unless it is worth another attempt: that is the error returned.
    pub fn committed(
        &mut self,
        number: u64,
        outcome: Result<(), Error>,
        turn: &mut Turn,
    ) -> Result<(), Error> {
        let code = outcome.as_ref().err().and_then(Error::code);
        if let Some(StaleMemberEpoch | UnknownMemberId | IllegalGeneration | RebalanceInProgress) =
            code
        {
            match &mut self.role {
                Role::Classic(member) => member.heartbeat_at = turn.now,
                Role::Incremental(member) => member.heartbeat_at = turn.now,
            }
        }
        let tries_again = match code {
            // The heartbeat brings the new epoch.
            Some(StaleMemberEpoch) => !turn.handover.is_resigning,
            // A deleted topic must not hold up the commits behind it.
            Some(UnknownTopicOrPartition) => false,
            _ => outcome.as_ref().is_err_and(Error::may_pass),
        };
        if tries_again {
            return outcome;
        }
        turn.handover.commits.end(number, outcome);
        Ok(())
    }

    /// Notes how a step has ended. A commit's failure is for whoever waits for that commit.
    pub fn conclude(
        &mut self,
        outcome: Result<(), Error>,
        is_commit: bool,
        state: &mut State,
        now: Instant,
        settings: &Settings,
    ) {
        state.group.commits.last_failure = outcome.clone().err();
        match outcome {
            Ok(()) => self.retry.succeed(),
            Err(_) if is_commit => _ = self.retry.pause(now, settings),
            Err(error) => {
                let action = || format!("reach the coordinator of {:?}", self.group.as_str());
                let reported = self.retry.fail(error, action, now, settings);
                state.error = reported.or(state.error.take());
            }
        }
    }
}

/// Fails unless `code` is 0. `verb` completes "cannot ... group".
pub fn refusal(code: i16, message: Option<&str>, verb: &str, group: &str) -> Result<(), Error> {
    Refusal::check(code, message).map_err(|refusal| refusal.of(format!("{verb} group {group:?}")))
}
