//! A core's timers. Only the earliest is ever known to the kernel.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use futures_lite::future::or;

#[cfg(test)]
use crate::sim::world;

type Key = (Instant, u64);

thread_local! {
    static TIMERS: RefCell<BTreeMap<Key, Waker>> = const { RefCell::new(BTreeMap::new()) };
    static SERIAL: Cell<u64> = const { Cell::new(0) };
    static LAST_READING: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct Cancel(Key);

impl Drop for Cancel {
    fn drop(&mut self) {
        TIMERS.with_borrow_mut(|timers| timers.remove(&self.0));
    }
}

/// The monotonic clock, on any thread.
#[inline]
pub fn now() -> Instant {
    #[cfg(test)]
    if world::is_running() {
        return world::now();
    }
    let now = Instant::now();
    LAST_READING.set(Some(now));
    now
}

/// What [`now`] said last on this core, which costs nothing. A turn begins with a reading, and
/// [`yield_if_due`](super::yield_if_due) takes one.
#[inline]
pub fn lately() -> Instant {
    #[cfg(test)]
    if world::is_running() {
        return world::now();
    }
    LAST_READING.get().unwrap_or_else(now)
}

pub async fn sleep_until(deadline: Instant) {
    #[cfg(test)]
    if world::is_running() {
        return world::sleep_until(deadline).await;
    }
    let key = (deadline, SERIAL.replace(SERIAL.get() + 1));
    let mut armed = None;
    poll_fn(|context| {
        TIMERS.with_borrow_mut(|timers| {
            if armed.is_none() {
                timers.insert(key, context.waker().clone());
                armed = Some(Cancel(key));
            }
            if timers.contains_key(&key) {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
    })
    .await;
}

pub async fn sleep(duration: Duration) {
    sleep_until(now() + duration).await;
}

/// Gives up on `work`, and drops it, after `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        sleep(limit).await;
        None
    };
    or(async { Some(work.await) }, expiry).await
}

pub(super) fn next_deadline() -> Option<Instant> {
    TIMERS.with_borrow(|timers| timers.first_key_value().map(|(key, _)| key.0))
}

pub(super) fn fire(now: Instant) {
    TIMERS.with_borrow_mut(|timers| {
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= now) {
            timer.remove().wake();
        }
    });
}
