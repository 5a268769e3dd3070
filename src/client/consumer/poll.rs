//! A poll: it applies the group's changes, commits when that is due, and takes or awaits records.

use std::{
    mem,
    time::{Duration, Instant},
};

use parking_lot::MutexGuard;

use super::{
    Consumer, Records,
    group::{Activity, Change},
    hooks::intercept,
    retry::sooner,
    state::{Shared, State},
};
use crate::client::{Error, Pending, TopicPartition, driver::block_on};

/// A longer timeout is cut to this, so that adding it to an instant cannot overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(1 << 32);

/// A poll that has not begun: `.await` it under any executor, or [`wait`](Self::wait) for it.
/// It may be dropped at any point, as by `select!`, and no record is lost.
#[must_use = "nothing happens until it is awaited or waited for"]
pub struct Polling<F>(pub(super) F);

impl<F: Future<Output = Result<Records, Error>>> Polling<F> {
    /// Blocks this thread until the poll ends.
    pub fn wait(self) -> Result<Records, Error> {
        block_on(self.0)
    }
}

impl<F: Future> IntoFuture for Polling<F> {
    type Output = F::Output;
    type IntoFuture = F;

    fn into_future(self) -> F {
        self.0
    }
}

/// While it lives, `max.poll.interval.ms` does not run.
struct Waiting<'a>(&'a Shared);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let activity = Activity::WorkingSince(Instant::now());
        note(self.0, &mut self.0.state.lock(), activity);
    }
}

fn note(shared: &Shared, state: &mut State, activity: Activity) {
    if mem::replace(&mut state.group.activity, activity) == Activity::Absent {
        shared.member.notify_one();
    }
}

impl Consumer {
    pub(super) async fn next_records(&mut self, timeout: Duration) -> Result<Records, Error> {
        // A consumer that always has records must not keep a Tokio thread to itself.
        tokio::task::coop::consume_budget().await;
        let shared = self.control.shared.clone();
        let mut now = Instant::now();
        let deadline = now + timeout.min(MAX_TIMEOUT);
        loop {
            let changed = shared.application.notified();
            if let Some(mut records) = self.look(&shared, now)? {
                if !records.is_empty() {
                    for interceptor in shared.interceptors.read().iter() {
                        intercept(|| interceptor.on_consume(&mut records));
                    }
                }
                return Ok(records);
            }
            if now >= deadline {
                return Ok(Records::default());
            }
            let until = sooner(self.commit_at, Some(deadline)).unwrap_or(deadline);
            let alarm = {
                let _timers = self.runtime.enter();
                tokio::time::timeout_at(until.into(), changed)
            };
            note(&shared, &mut shared.state.lock(), Activity::Waiting);
            let waiting = Waiting(&shared);
            _ = alarm.await;
            drop(waiting);
            now = Instant::now();
        }
    }

    /// Positions move only here, and the caller returns the records without awaiting anything.
    fn look(&mut self, shared: &Shared, now: Instant) -> Result<Option<Records>, Error> {
        let mut state = shared.state.lock();
        note(shared, &mut state, Activity::WorkingSince(now));
        self.apply_changes(&mut state);
        if self.commit_at.is_some_and(|due| due <= now) {
            self.commit_at = shared.settings.auto_commit.map(|interval| {
                // Or a poll that waits would do nothing but commit.
                now + interval.max(Duration::from_millis(1))
            });
            let names = state.assignment.names();
            self.auto_commit(&mut state, &names);
        }
        if let Some(error) = state.group.fenced.clone().or_else(|| state.error.take()) {
            return Err(error);
        }
        if mem::take(&mut state.is_woken) {
            return Ok(Some(Records::default()));
        }
        if state.subscription.is_none() && state.assignment.is_empty() {
            return Err(Error::Usage("a poll needs a subscription or an assignment"));
        }
        let taken = state.assignment.take(now, &shared.settings);
        let wants_plan = mem::take(&mut state.assignment.wants_plan);
        // Polls in a tight loop would otherwise keep the client's own thread waiting.
        MutexGuard::unlock_fair(state);
        if wants_plan {
            shared.fetcher.notify_one();
        }
        taken
    }

    /// Those that arrive while the consumer resigns are about partitions that it has given up.
    pub(super) fn apply_changes(&mut self, state: &mut MutexGuard<State>) {
        while !state.group.is_resigning
            && let Some((change, partitions)) = state.group.changes.front().cloned()
        {
            self.announce(state, change, &partitions);
            if change == Change::Revoke {
                self.auto_commit(state, &partitions);
            }
            if change != Change::Assign {
                state.assignment.remove(&partitions);
            }
            state.group.acknowledge();
            self.control.shared.member.notify_one();
        }
    }

    /// Tells the listener, which finds the partitions assigned and the lock free.
    pub(super) fn announce(
        &mut self,
        state: &mut MutexGuard<State>,
        change: Change,
        partitions: &[TopicPartition],
    ) {
        let control = &self.control;
        if change == Change::Assign {
            (state.assignment).add(partitions, &control.shared.settings);
            control.shared.fetcher.notify_one();
        }
        if let Some(listener) = &mut self.listener {
            MutexGuard::unlocked(state, || match change {
                Change::Assign => listener.assigned(control, partitions),
                Change::Revoke => listener.revoked(control, partitions),
                Change::Lose => listener.lost(control, partitions),
            });
        }
    }

    /// Commits what earlier polls have returned, with `enable.auto.commit`.
    pub(super) fn auto_commit(
        &self,
        state: &mut State,
        partitions: &[TopicPartition],
    ) -> Option<Pending<()>> {
        self.control.shared.settings.auto_commit?;
        let positions = state.assignment.positions(partitions);
        Some(self.control.queue_commit(state, positions))
    }
}
