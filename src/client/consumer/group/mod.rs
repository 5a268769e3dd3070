//! The task that talks to the group's coordinator: membership and commits, one request at a time.
//!
//! [`member`] decides what to send. The application's polls apply the outcome, and the two meet in
//! the [`Handover`].

mod classic;
mod commits;
mod handover;
mod incremental;
mod lead;
mod member;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use kafka_protocol::{
    messages::{JoinGroupRequest, OffsetCommitRequest},
    protocol::{Request, StrBytes, VersionRange},
};

use self::{
    classic::Classic,
    commits::Attempt,
    member::{Member, Role, Step, Turn},
};
pub use self::{
    commits::Offsets,
    handover::{Activity, Change, Handover},
    lead::Assignor,
};
use super::{
    hooks::intercept,
    state::{Shared, alarm},
};
use crate::client::{
    Error, MalformedReply,
    net::{Cluster, Link},
    offsets::commit,
};

/// Each starts at the first that knows static members. Later commits name topics by id.
const JOIN_VERSIONS: VersionRange = VersionRange { min: 5, max: 9 };
const SYNC_VERSIONS: VersionRange = VersionRange { min: 3, max: 5 };
const HEARTBEAT_VERSIONS: VersionRange = VersionRange { min: 3, max: 4 };
const LEAVE_VERSIONS: VersionRange = VersionRange { min: 3, max: 5 };
const COMMIT_VERSIONS: VersionRange = VersionRange { min: 7, max: 9 };
const BEAT_VERSIONS: VersionRange = VersionRange { min: 0, max: 1 };

struct Task<'a> {
    shared: &'a Shared,
    cluster: Cluster,
    member: Member,
    /// Its own, since the coordinator holds a JoinGroup back until all members have sent one.
    link: Option<Link>,
}

pub async fn run(shared: Arc<Shared>, cluster: Cluster, group: StrBytes) {
    let mut task = Task {
        member: Member::new(group, Instant::now(), &shared.settings),
        shared: &shared,
        cluster,
        link: None,
    };
    let expire_commits = async {
        loop {
            let limit = shared.settings.api_timeout;
            let next = (shared.state.lock().group.commits).expire(Instant::now(), limit);
            shared.member.notify_one();
            alarm(Some(next)).await;
        }
    };
    tokio::select! {
        biased;
        () = task.serve() => {}
        () = expire_commits => {}
    }
}

impl Task<'_> {
    async fn serve(&mut self) {
        let (shared, settings) = (self.shared, &self.shared.settings);
        while let Some(step) = self.decide() {
            let is_commit = matches!(step, Step::Commit(..));
            let outcome = match step {
                Step::Wait(until) => {
                    tokio::select! {
                        biased;
                        () = shared.member.notified() => continue,
                        () = alarm(until) => continue,
                    }
                }
                step => self.perform(step).await,
            };
            if let Err(error) = &outcome {
                self.cluster.note_failure(error);
                self.link = None;
            }
            let state = &mut shared.state.lock();
            (self.member).conclude(outcome, is_commit, state, Instant::now(), settings);
        }
    }

    /// `None` once the consumer is closed.
    fn decide(&mut self) -> Option<Step> {
        let (shared, metadata) = (self.shared, self.cluster.metadata());
        let state = &mut *shared.state.lock();
        if state.is_closed {
            return None;
        }
        let was_resigning = state.group.is_resigning;
        let step = (self.member).next(state, &metadata, Instant::now(), &shared.settings);
        let has_news = !state.group.changes.is_empty() || state.group.fenced.is_some();
        if has_news || was_resigning || state.error.is_some() {
            shared.application.notify_waiters();
        }
        if state.wants_metadata {
            shared.fetcher.notify_one();
        }
        Some(step)
    }

    async fn perform(&mut self, step: Step) -> Result<(), Error> {
        match step {
            Step::Wait(_) => Ok(()),
            Step::Commit(attempt, request) => {
                let outcome = self.commit(&attempt, &request).await;
                self.turn(|member, turn| member.committed(attempt.number, outcome, turn))
            }
            Step::Join(request) => self.join_unless_resigning(&request).await,
            Step::Heartbeat(request) => {
                let reply = self.call(&request, HEARTBEAT_VERSIONS, false).await?;
                self.classic(|member, turn| member.heard(reply.error_code, turn))
            }
            Step::Beat(request) => {
                let reply = self.call(&request, BEAT_VERSIONS, false).await?;
                self.turn(|member, turn| match &mut member.role {
                    Role::Incremental(member) => member.heard(reply, turn),
                    Role::Classic(_) => unreachable!("the other protocol's step"),
                })
            }
            // If these fail, the session's timeout does the same.
            Step::Leave(request) => {
                _ = self.call(&request, LEAVE_VERSIONS, false).await;
                Ok(())
            }
            Step::Farewell(request) => {
                _ = self.call(&request, BEAT_VERSIONS, false).await;
                Ok(())
            }
        }
    }

    async fn commit(
        &mut self,
        attempt: &Attempt,
        request: &OffsetCommitRequest,
    ) -> Result<(), Error> {
        let link = self.link().await?;
        let names = attempt.offsets.iter().map(|(name, _)| name);
        commit(&link, request, COMMIT_VERSIONS, names).await?;
        for interceptor in self.shared.interceptors.read().iter() {
            intercept(|| interceptor.on_commit(&attempt.offsets));
        }
        Ok(())
    }

    /// A consumer that closes does not wait for the slowest member of its group.
    async fn join_unless_resigning(&mut self, request: &JoinGroupRequest) -> Result<(), Error> {
        let shared = self.shared;
        let resigning = async {
            while !shared.state.lock().group.is_resigning {
                shared.member.notified().await;
            }
        };
        tokio::select! {
            biased;
            outcome = self.join(request) => return outcome,
            () = resigning => {}
        }
        self.link = None;
        Ok(())
    }

    async fn join(&mut self, request: &JoinGroupRequest) -> Result<(), Error> {
        let reply = self.call(request, JOIN_VERSIONS, true).await?;
        let Some(joined) = self.classic(|member, turn| member.joined(reply, turn))? else {
            return Ok(());
        };
        if let Some(roster) = &joined.roster {
            let creates = self.shared.settings.creates_topics;
            (self.cluster.refresh(Some(&roster.topics()), creates)).await?;
        }
        let request = {
            let handover = &mut self.shared.state.lock().group;
            joined.sync_request(&self.cluster.metadata(), handover)
        };
        let link = self.link().await?;
        let reply = self.call(&request, SYNC_VERSIONS, true).await?;
        let unreadable = || MalformedReply::Undecodable("the leader's assignment".into());
        let assignment = classic::assignment_in(&reply).ok_or_else(|| link.blame(unreadable()))?;
        self.classic(|member, turn| member.synced(&reply, assignment, turn))
    }

    /// A request that `awaits_others` may take `max.poll.interval.ms` longer.
    async fn call<R: Request>(
        &mut self,
        request: &R,
        versions: VersionRange,
        awaits_others: bool,
    ) -> Result<R::Response, Error> {
        let link = self.link().await?;
        let wait = match awaits_others {
            true => self.shared.settings.max_poll_interval,
            false => Duration::ZERO,
        };
        (link.call_at(request, link.version::<R>(versions)?, wait)).await
    }

    async fn link(&mut self) -> Result<Link, Error> {
        let link = match self.link.take().filter(Link::is_open) {
            Some(link) => link,
            None => {
                let coordinator = self.cluster.coordinator(&self.member.group).await?;
                self.cluster.open(coordinator).await?
            }
        };
        Ok(self.link.insert(link).clone())
    }

    fn turn<T>(&mut self, apply: impl FnOnce(&mut Member, &mut Turn) -> T) -> T {
        let mut turn = Turn {
            now: Instant::now(),
            settings: &self.shared.settings,
            handover: &mut self.shared.state.lock().group,
        };
        apply(&mut self.member, &mut turn)
    }

    fn classic<T>(&mut self, apply: impl FnOnce(&mut Classic, &mut Turn) -> T) -> T {
        self.turn(|member, turn| match &mut member.role {
            Role::Classic(member) => apply(member, turn),
            Role::Incremental(_) => unreachable!("the other protocol's step"),
        })
    }
}
