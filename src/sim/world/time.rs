//! Virtual time, which moves only when no task can run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::{Host, with};
use crate::model::Timestamp;

/// More polls than this at one instant are a livelock.
const MAX_POLLS_AT_ONCE: u32 = 200_000;

/// What the wall clocks show at the start.
const FIRST_TIMESTAMP: i64 = 1_800_000_000_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

type Key = (Duration, u64);

#[derive(Default)]
pub(super) struct Clock {
    pub now: Cell<Duration>,
    timers: RefCell<BTreeMap<Key, Waker>>,
    serial: Cell<u64>,
    polls: Cell<u32>,
}

impl Clock {
    /// Even a time that has passed comes only after every task has run that can.
    pub fn wake_at(&self, due: Duration, waker: Waker) -> Key {
        self.serial.update(|serial| serial + 1);
        let key = (due.max(self.now.get()), self.serial.get());
        self.timers.borrow_mut().insert(key, waker);
        key
    }

    pub fn count_poll(&self) {
        self.polls.update(|polls| polls + 1);
        assert!(self.polls.get() < MAX_POLLS_AT_ONCE, "a livelock");
    }

    pub fn clear(&self) {
        self.timers.take();
    }
}

/// Fires the next timers.
pub(super) fn advance() {
    with(|world| {
        let (clock, mut timers) = (&world.clock, world.clock.timers.borrow_mut());
        let &(due, _) = timers.keys().next().expect("every task waits for ever");
        if clock.now.replace(due) < due {
            clock.polls.set(0);
        }
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 == due) {
            timer.remove().wake();
        }
    });
}

/// The time since the start of the run.
pub fn elapsed() -> Duration {
    with(|world| world.clock.now.get())
}

pub fn now() -> Instant {
    *START + elapsed()
}

/// That of the running task's host.
pub fn wall_clock() -> Timestamp {
    Timestamp(FIRST_TIMESTAMP + elapsed().as_millis() as i64 + Host::current().clock_error())
}

pub fn sleep_until(deadline: Instant) -> Sleep {
    let due = deadline.saturating_duration_since(*START);
    Sleep { due, key: None }
}

pub fn sleep(duration: Duration) -> Sleep {
    let due = elapsed().saturating_add(duration);
    Sleep { due, key: None }
}

pub struct Sleep {
    due: Duration,
    key: Option<Key>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        with(|world| {
            let Some(key) = self.key else {
                self.key = Some(world.clock.wake_at(self.due, context.waker().clone()));
                return Poll::Pending;
            };
            match world.clock.timers.borrow_mut().get_mut(&key) {
                Some(waker) => waker.clone_from(context.waker()),
                None => return Poll::Ready(()),
            }
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            with(|world| world.clock.timers.borrow_mut().remove(&key));
        }
    }
}
