//! From one generation to the next, and the deadlines on the way.

use kafka_protocol::ResponseError;

use super::{ClassicGroup, Member, State, common_protocols};
use crate::group::Name;
use crate::group::step::Step;

/// While only absent static members are left, the group looks again no more often than this.
const MIN_FURTHER_WAIT_MS: i32 = 1_000;

/// An empty group waits for more members, and again each time that some came.
pub(super) struct InitialDelay {
    pub has_newcomer: bool,
    /// What is left of the rebalance timeout.
    left_ms: i32,
}

impl ClassicGroup {
    /// Begins a rebalance unless one is under way, and ends it if all members have joined.
    pub(super) fn rebalance(&mut self, step: &mut Step) {
        if self.state != State::Preparing {
            self.prepare(step);
        }
        let all_joined = self.members.values().all(|member| member.joining.is_some());
        if all_joined && self.invited.is_empty() && self.initial_delay.is_none() {
            self.complete(step);
        }
    }

    pub(super) fn rebalance_without_departed(&mut self, step: &mut Step) {
        if self.state != State::Empty {
            self.rebalance(step);
        }
    }

    fn prepare(&mut self, step: &mut Step) {
        for (id, member) in &mut self.members {
            member.owes_sync = false;
            if member.syncing.is_some() {
                member.turn_away(step, id, ResponseError::RebalanceInProgress);
                member.renew(step);
            }
        }
        let mut wait_ms = self.rebalance_timeout_ms();
        let delay_ms = step.world.config.groups.initial_rebalance_delay_ms;
        if self.state == State::Empty && delay_ms > 0 {
            self.initial_delay = Some(InitialDelay {
                has_newcomer: false,
                left_ms: wait_ms.saturating_sub(delay_ms),
            });
            wait_ms = delay_ms;
        }
        self.deadline = Some(step.deadline(wait_ms));
        self.enter(State::Preparing, step);
    }

    fn complete(&mut self, step: &mut Step) {
        // A static member keeps its place for as long as its session lasts.
        self.remove_if(step, |_, m| m.joining.is_none() && m.instance.is_none());
        let has_joined = |id: &&Name| self.members[*id].joining.is_some();
        let leader = self
            .leader
            .iter()
            .chain(self.members.keys())
            .find(has_joined);
        if leader.is_none() && !self.members.is_empty() {
            let wait_ms = self.rebalance_timeout_ms().max(MIN_FURTHER_WAIT_MS);
            self.deadline = Some(step.deadline(wait_ms));
            return;
        }
        self.leader = leader.cloned();
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.select_protocol();
        if self.members.is_empty() {
            self.deadline = None;
            self.enter(State::Empty, step);
            return self.store(step);
        }
        self.deadline = Some(step.deadline(self.rebalance_timeout_ms()));
        self.enter(State::Completing, step);
        let mut joined = Vec::new();
        for (id, member) in &mut self.members {
            member.owes_sync = true;
            if let Some(waiter) = member.joining.take() {
                member.renew(step);
                joined.push((waiter, id.clone()));
            }
        }
        for (waiter, id) in joined {
            step.out.answer_join(waiter, self.joined(&id));
        }
    }

    /// Each member votes for its favourite among the protocols that all have.
    pub(super) fn select_protocol(&self) -> Option<Name> {
        let offers = || self.members.values().map(|member| &member.protocols);
        let common = common_protocols(offers().next()?, offers());
        let mut votes = vec![0; common.len()];
        for offer in offers() {
            let place = |name| common.iter().position(|&common| common == name);
            votes[offer.iter().find_map(|(name, _)| place(name))?] += 1;
        }
        let winner = common.into_iter().zip(votes).rev().max_by_key(|&(_, n)| n);
        winner.map(|(name, _)| name.clone())
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        let timeouts = self.members.values().map(|m| m.rebalance_timeout_ms);
        timeouts.max().unwrap_or(0)
    }

    /// Returns whether there was such a member.
    fn remove_if(&mut self, step: &mut Step, doomed: impl Fn(&mut Step, &Member) -> bool) -> bool {
        let ids = self.members.iter().filter(|(_, m)| doomed(step, m));
        let ids: Vec<Name> = ids.map(|(id, _)| id.clone()).collect();
        for id in &ids {
            self.remove(step, id, ResponseError::UnknownMemberId);
        }
        !ids.is_empty()
    }

    /// Acts on the deadlines that have passed, and names the others again.
    pub fn expire(&mut self, step: &mut Step) {
        self.invited.retain(|_, (ends, _)| !step.is_due(*ends));
        let is_silent = |step: &mut Step, member: &Member| {
            member.joining.is_none() && member.syncing.is_none() && step.is_due(member.session_ends)
        };
        if self.remove_if(step, is_silent) || self.state == State::Preparing {
            self.rebalance_without_departed(step);
        }
        if !step.is_due(self.deadline) {
            return;
        }
        self.deadline = None;
        match self.initial_delay.take() {
            Some(delay) if delay.has_newcomer && delay.left_ms > 0 => {
                let delay_ms = step.world.config.groups.initial_rebalance_delay_ms;
                self.deadline = Some(step.deadline(delay_ms.min(delay.left_ms)));
                self.initial_delay = Some(InitialDelay {
                    has_newcomer: false,
                    left_ms: delay.left_ms - delay_ms,
                });
            }
            _ if self.state == State::Preparing => self.complete(step),
            _ => {
                if self.remove_if(step, |_, member| member.owes_sync) {
                    self.rebalance(step);
                }
            }
        }
    }
}
