//! How the threads that send records reach the sender, and wake it as seldom as they can.
//!
//! The sender says when it will look next at the latest. News that can wait until then is only
//! left for it.

use std::{
    mem,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{pool::Lease, topics::Topic};
use crate::client::{Error, Pending};

/// While requests are in flight, a full batch waits for the next reply, but no longer than this or
/// `linger.ms`. Several then share one wake-up and one write.
pub(super) const MAX_GATHER: Duration = Duration::from_millis(5);

pub(super) type Done<T> = oneshot::Sender<Result<T, Error>>;

/// A topic's number and a partition's.
pub(super) type Place = (usize, usize);

pub(super) enum Command {
    Lookup(Lookup),
    Memory(MemoryWait),
    /// Answers once every record that was taken so far has its outcome.
    Drain(Drain, Done<()>),
    /// Fails every record that has no outcome yet.
    Abandon,
}

/// Waits until the topic is known to have `partition`.
pub(super) struct Lookup {
    pub topic: Arc<Topic>,
    pub partition: usize,
    pub deadline: Instant,
    pub done: Done<()>,
}

pub(super) struct MemoryWait {
    pub size: usize,
    pub since: Instant,
    pub deadline: Instant,
    pub done: Done<Lease>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Drain {
    /// Reports the failure of a forgotten record.
    Flush,
    Commit,
    /// Fails what was never sent, and also waits for requests whose batches have failed.
    Abort,
}

#[derive(Default)]
pub(super) struct Mail {
    /// Partitions in which a batch was opened or filled.
    pub touched: Vec<Place>,
    pub commands: Vec<Command>,
}

#[derive(Default)]
pub(super) struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    mail: Mail,
    /// There while the sender sleeps.
    sleeper: Option<Sleeper>,
    is_closed: bool,
}

pub(super) struct Sleeper {
    pub waker: Waker,
    pub until: Instant,
    pub has_requests_in_flight: bool,
}

impl Mailbox {
    pub fn note_opened(&self, place: Place, now: Instant, linger: Duration) {
        self.post(
            |mail| mail.touched.push(place),
            |sleeper| now + linger < sleeper.until,
        );
    }

    pub fn note_filled(&self, place: Place, linger: Duration) {
        let is_urgent = |sleeper: &Sleeper| {
            !sleeper.has_requests_in_flight
                || Instant::now() + linger.min(MAX_GATHER) < sleeper.until
        };
        self.post(|mail| mail.touched.push(place), is_urgent);
    }

    pub fn tell(&self, command: Command) {
        self.post(|mail| mail.commands.push(command), |_| true);
    }

    pub fn ask<T>(&self, command: impl FnOnce(Done<T>) -> Command) -> Pending<T> {
        let (done, pending) = Pending::new();
        self.tell(command(done));
        pending
    }

    fn post(&self, add: impl FnOnce(&mut Mail), is_urgent: impl FnOnce(&Sleeper) -> bool) {
        let mut state = self.0.lock();
        if !state.is_closed {
            add(&mut state.mail);
        }
        let woken = state.sleeper.take_if(|sleeper| is_urgent(sleeper));
        drop(state);
        if let Some(sleeper) = woken {
            sleeper.waker.wake();
        }
    }

    /// Swaps the mail for `empty`. The sender counts as awake from now on.
    pub fn collect(&self, empty: &mut Mail) {
        let mut state = self.0.lock();
        state.sleeper = None;
        mem::swap(&mut state.mail, empty);
    }

    /// Refuses if there is mail that cannot wait until the sender wakes anyway.
    pub fn try_sleep(&self, sleeper: Sleeper, may_leave_batches: bool) -> bool {
        let mut state = self.0.lock();
        let Mail { touched, commands } = &state.mail;
        let may_sleep = commands.is_empty() && (touched.is_empty() || may_leave_batches);
        state.sleeper = may_sleep.then_some(sleeper);
        may_sleep
    }

    /// Commands are dropped from now on, which answers them with [`Error::Stopped`].
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state.mail = Mail::default();
    }
}
