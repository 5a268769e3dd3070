//! Counting what is held, so that its holders can wait at a limit.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Signal, now};

/// Claims up to this size have a quarter of each budget to themselves.
const MAX_SMALL_CLAIM: usize = 64 << 10;

/// A shorter wait is the ordinary turnover of a busy budget, and no reason to press its holders.
const PRESSING_WAIT: Duration = Duration::from_millis(250);

/// Bytes that the tasks of one core reserve.
pub struct Budget {
    small: Rc<Lane>,
    large: Rc<Lane>,
}

/// Gives its bytes back when dropped.
pub struct Reservation {
    lane: Rc<Lane>,
    bytes: usize,
}

/// Those who wait for what a [`Reservation`] holds.
#[derive(Clone)]
pub struct Queue(Rc<Lane>);

#[derive(Default)]
struct Lane {
    total: usize,
    used: Cell<usize>,
    /// Oldest first: the waiters that are known to give memory back soon, and the others.
    prompt: RefCell<VecDeque<Rc<Waiter>>>,
    unknown: RefCell<VecDeque<Rc<Waiter>>>,
    grants: Cell<usize>,
    waited: Cell<Duration>,
}

struct Waiter {
    bytes: usize,
    since: Instant,
    granted: Cell<bool>,
    signal: Signal,
}

/// Takes a waiter out of its line, or gives back what it was granted and did not come for.
struct Waiting<'a> {
    lane: &'a Lane,
    line: &'a RefCell<VecDeque<Rc<Waiter>>>,
    waiter: Rc<Waiter>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let lane = |total| {
            Rc::new(Lane {
                total,
                ..Lane::default()
            })
        };
        Self {
            small: lane(bytes / 4),
            large: lane(bytes - bytes / 4),
        }
    }

    /// One that a claim of `bytes` just fits in.
    pub fn for_claims_of(bytes: usize) -> Self {
        Self::new(bytes + bytes.div_ceil(3))
    }

    /// Waits for `bytes`. A claim above three quarters of the budget is granted only alone.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        self.reserve_as(bytes, false).await
    }

    /// Like [`Self::reserve`]. One who `is_prompt` has given such memory back before, and so does
    /// not queue behind a crowd that never has.
    pub async fn reserve_as(&self, bytes: usize, is_prompt: bool) -> Reservation {
        match self.try_reserve(bytes) {
            Some(reservation) => reservation,
            None => Box::pin(self.lane(bytes).wait(bytes, is_prompt)).await,
        }
    }

    #[inline]
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        (self.lane(bytes).try_take(bytes)).or_else(|| self.large.try_take(bytes))
    }

    /// For memory that is in use already. Others wait while the budget is overdrawn.
    pub fn overdraw(&self, bytes: usize) -> Reservation {
        (self.try_reserve(bytes)).unwrap_or_else(|| self.lane(bytes).take(bytes))
    }

    /// Like [`Self::overdraw`], unless another large claim has overdrawn the budget already, or
    /// small ones have taken twice their part.
    pub fn try_overdraw(&self, bytes: usize) -> Option<Reservation> {
        let Lane { used, total, .. } = &**self.lane(bytes);
        let most = total * if bytes <= MAX_SMALL_CLAIM { 2 } else { 1 };
        (self.try_reserve(bytes)).or_else(|| (used.get() <= most).then(|| self.overdraw(bytes)))
    }

    /// To large claims.
    pub fn available(&self) -> usize {
        self.large.total.saturating_sub(self.large.used.get())
    }

    pub fn used(&self) -> usize {
        self.small.used.get() + self.large.used.get()
    }

    pub fn waiters(&self) -> usize {
        self.small.waiters() + self.large.waiters()
    }

    /// The sum of all waits that have been granted.
    pub fn waited(&self) -> Duration {
        self.small.waited.get() + self.large.waited.get()
    }

    fn lane(&self, bytes: usize) -> &Rc<Lane> {
        match bytes {
            ..=MAX_SMALL_CLAIM => &self.small,
            _ => &self.large,
        }
    }
}

impl Lane {
    fn waiters(&self) -> usize {
        self.prompt.borrow().len() + self.unknown.borrow().len()
    }

    #[inline]
    fn try_take(self: &Rc<Self>, bytes: usize) -> Option<Reservation> {
        (self.used.get() + bytes <= self.total && self.waiters() == 0).then(|| self.take(bytes))
    }

    fn take(self: &Rc<Self>, bytes: usize) -> Reservation {
        self.used.update(|used| used + bytes);
        let lane = self.clone();
        Reservation { lane, bytes }
    }

    async fn wait(self: &Rc<Self>, bytes: usize, is_prompt: bool) -> Reservation {
        let waiter = Rc::new(Waiter {
            bytes,
            since: now(),
            granted: Cell::new(false),
            signal: Signal::default(),
        });
        let line = if is_prompt {
            &self.prompt
        } else {
            &self.unknown
        };
        line.borrow_mut().push_back(waiter.clone());
        let Waiting { waiter, .. } = &Waiting {
            lane: self,
            line,
            waiter,
        };
        self.grant();
        waiter.signal.until(|| waiter.granted.get()).await;
        self.waited.update(|sum| sum + (now() - waiter.since));
        self.take(bytes)
    }

    #[inline]
    fn give_back(&self, bytes: usize) {
        self.used.update(|used| used - bytes);
        if self.waiters() > 0 {
            self.grant();
        }
    }

    /// Serves in turn the oldest prompt waiter, the newest other, and the oldest other. So nobody
    /// waits for ever, and a newcomer need not outwait a crowd that came only to stall.
    fn grant(&self) {
        let (mut prompt, mut unknown) = (self.prompt.borrow_mut(), self.unknown.borrow_mut());
        while !(prompt.is_empty() && unknown.is_empty()) {
            let (line, place) = match self.grants.get() % 3 {
                0 => (&mut *prompt, 0),
                1 => {
                    let last = unknown.len().saturating_sub(1);
                    (&mut *unknown, last)
                }
                _ => (&mut *unknown, 0),
            };
            if let Some(waiter) = line.get(place) {
                if self.used.get() + waiter.bytes.min(self.total) > self.total {
                    return;
                }
                self.used.update(|used| used + waiter.bytes);
                waiter.granted.set(true);
                waiter.signal.notify();
                line.remove(place);
            }
            self.grants.update(|grants| grants.wrapping_add(1));
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.waiter.granted.get() {
            self.lane.give_back(self.waiter.bytes);
        } else {
            (self.line.borrow_mut()).retain(|other| !Rc::ptr_eq(other, &self.waiter));
            self.lane.grant();
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes it what is really in use, even if that overdraws the budget.
    pub fn resize(&mut self, bytes: usize) {
        self.lane.used.update(|used| used + bytes);
        let before = std::mem::replace(&mut self.bytes, bytes);
        self.lane.give_back(before);
    }

    pub fn queue(&self) -> Queue {
        Queue(self.lane.clone())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.lane.give_back(self.bytes);
    }
}

impl Queue {
    /// Whether the memory is wanted so badly that a holder who dawdles should lose it.
    pub fn is_pressing(&self, now: Instant) -> bool {
        let is_old = |first: &Rc<Waiter>| now >= first.since + PRESSING_WAIT;
        let lines = [&self.0.prompt, &self.0.unknown];
        (lines.iter()).any(|line| line.borrow().front().is_some_and(is_old))
    }
}

/// A sum of [`Charge`]s.
#[derive(Clone, Default)]
pub struct Meter(Rc<Cell<usize>>);

/// Counts towards its meter until dropped.
pub struct Charge {
    meter: Meter,
    amount: usize,
}

impl Meter {
    pub fn get(&self) -> usize {
        self.0.get()
    }

    pub fn charge(&self, amount: usize) -> Charge {
        self.0.set(self.get() + amount);
        let meter = self.clone();
        Charge { meter, amount }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.0.set(self.meter.get() - self.amount);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn small_claims_pass_while_large_ones_wait() {
        let budget = Budget::new(4 * MIB);
        let held = budget.try_reserve(3 * MIB).unwrap();
        let mut large = Box::pin(budget.reserve(MIB));
        assert!((&mut large).now_or_never().is_none());
        assert!(budget.try_reserve(1000).is_some());
        assert!(!held.queue().is_pressing(now() - PRESSING_WAIT));
        assert!(held.queue().is_pressing(now() + PRESSING_WAIT));
        drop(held);
        assert_eq!(budget.used(), MIB);
        drop(large);
        assert_eq!((budget.used(), budget.waiters()), (0, 0));
    }

    #[test]
    fn a_claim_waits_until_it_fits_or_is_alone() {
        let budget = Budget::new(4 * MIB);
        let beside = budget.try_reserve(MIB).unwrap();
        assert!(budget.reserve(2 * MIB).now_or_never().is_some());
        assert!(budget.reserve(2 * MIB + 1).now_or_never().is_none());
        assert!(budget.reserve(9 * MIB).now_or_never().is_none());
        drop(beside);
        let huge = budget.reserve(9 * MIB).now_or_never().unwrap();
        assert!(budget.reserve(9 * MIB).now_or_never().is_none());
        assert!(budget.try_overdraw(MIB).is_none());
        drop(huge);
        assert!(budget.try_overdraw(9 * MIB).is_some());
    }

    #[test]
    fn small_overdrafts_end_at_twice_their_part() {
        let budget = Budget::new(4 * MIB);
        let claim = || budget.try_overdraw(MAX_SMALL_CLAIM);
        let _held = Vec::from_iter(std::iter::from_fn(claim).take(1000));
        assert_eq!(budget.used(), 5 * MIB + MAX_SMALL_CLAIM);
    }

    #[test]
    fn the_prompt_and_the_newest_do_not_outwait_a_crowd_and_the_oldest_is_served_too() {
        let budget = Budget::new(4 * MIB);
        let mut held = budget.try_reserve(3 * MIB);
        let wait = |n| Some(Box::pin(budget.reserve_as(3 * MIB, n == 50)));
        let mut waiters = Vec::from_iter((0..100).map(wait));
        let mut served = Vec::new();
        for _ in 0..4 {
            let mut granted = None;
            for (n, waiter) in waiters.iter_mut().enumerate() {
                if let Some(got) = waiter.as_mut().and_then(FutureExt::now_or_never) {
                    (*waiter, granted) = (None, Some(got));
                    served.push(n);
                }
            }
            drop((held.take(), granted));
        }
        assert_eq!(served[..3], [99, 0, 50]);
    }
}
