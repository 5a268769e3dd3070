//! What all parts of the sender use in a turn, and their side requests.

use std::{
    sync::Arc,
    task::{self, Poll},
    time::Instant,
};

use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::client::{
    Error,
    net::Cluster,
    producer::{accumulator::Accumulator, standing::Term},
};

pub(super) struct Context {
    pub shared: Arc<Accumulator>,
    pub cluster: Cluster,
    /// The start of this turn.
    pub now: Instant,
    /// When the next turn is due at the latest.
    pub alarm: Instant,
    pub term: Term,
    /// Whether something suggests that the metadata is out of date.
    pub is_stale: bool,
    /// While records wait for memory, no batch lingers.
    pub is_short_of_memory: bool,
    /// The first failure of a forgotten record since the last flush.
    pub unreported: Option<Error>,
    /// For compression.
    pub scratch: Vec<u8>,
    serial: u64,
}

impl Context {
    pub fn new(shared: Arc<Accumulator>, cluster: Cluster) -> Self {
        let now = Instant::now();
        Self {
            shared,
            cluster,
            now,
            alarm: now,
            term: Term::default(),
            is_stale: false,
            is_short_of_memory: false,
            unreported: None,
            scratch: Vec::new(),
            serial: 0,
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn wake_at(&mut self, time: Instant) {
        self.alarm = self.alarm.min(time);
    }

    /// If there is such a time and it has not passed, there will be a turn then.
    pub fn has_passed(&mut self, time: Option<Instant>) -> bool {
        let ahead = time.filter(|&time| time > self.now);
        ahead.map(|time| self.wake_at(time)).is_none()
    }

    pub fn has_lingered(&self, opened: Instant) -> bool {
        self.is_short_of_memory || opened + self.shared.settings.linger <= self.now
    }

    /// When to try again.
    pub fn pause_after(&self, error: &Error, failures: u32) -> Instant {
        self.now + self.cluster.settings().pause_after(error, failures)
    }

    pub fn give_up_identity(&mut self) {
        self.term.identity = None;
        self.shared
            .standing(|standing| standing.term.identity = None);
    }

    pub fn note_outcome(&mut self, records: i32, failure: Option<&Error>) {
        let Some(failure) = failure else {
            self.shared.metrics.lock().delivered += records as u64;
            return;
        };
        self.shared.metrics.lock().failed += records as u64;
        if self.shared.settings.transactional_id.is_some() {
            self.shared
                .standing(|standing| standing.fail(failure.clone()));
            // The rest of the transaction fails in the next turn.
            self.wake_at(self.now);
        }
    }
}

/// A request of which one at a time runs beside the batches.
pub(super) struct Errand<T> {
    running: Option<LocalBoxFuture<'static, Result<T, Error>>>,
    pub paused_until: Option<Instant>,
}

impl<T> Default for Errand<T> {
    fn default() -> Self {
        Self {
            running: None,
            paused_until: None,
        }
    }
}

impl<T> Errand<T> {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn is_free(&self, context: &mut Context) -> bool {
        !self.is_running() && context.has_passed(self.paused_until)
    }

    pub fn start(&mut self, work: impl Future<Output = Result<T, Error>> + 'static) {
        self.running = Some(work.boxed_local());
    }

    pub fn poll(&mut self, cx: &mut task::Context) -> Option<Result<T, Error>> {
        let Poll::Ready(outcome) = self.running.as_mut()?.poll_unpin(cx) else {
            return None;
        };
        self.running = None;
        Some(outcome)
    }
}
