//! Wakes tasks at times that need not be whole milliseconds, as those of Tokio's timer are.

use std::{
    cell::{Cell, RefCell},
    cmp::Reverse,
    collections::BinaryHeap,
    future::poll_fn,
    io,
    os::fd::OwnedFd,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use slab::Slab;
use tokio::{
    io::{Interest, unix::AsyncFd},
    task::spawn_local,
};

/// One kernel timer for all alarms, so that those which fall due together cost one call.
pub struct Clock {
    timer: AsyncFd<OwnedFd>,
    armed_for: Cell<Option<Instant>>,
    /// Each with its place among the wakers.
    times: RefCell<BinaryHeap<Reverse<(Instant, usize)>>>,
    wakers: RefCell<Slab<Waker>>,
}

impl Clock {
    /// It runs as long as the runtime.
    pub fn start() -> io::Result<Rc<Self>> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        #[expect(
            deprecated,
            reason = "it is unsound only for a descriptor that is not owned"
        )]
        let timer = AsyncFd::with_interest(timer, Interest::READABLE)?;
        let clock = Rc::new(Self {
            timer,
            armed_for: Cell::default(),
            times: RefCell::default(),
            wakers: RefCell::default(),
        });
        let own = clock.clone();
        spawn_local(async move {
            // Each expiry is an edge, so the timer never has to be read.
            while let Ok(mut expiry) = own.timer.readable().await {
                expiry.clear_ready();
                own.ring(Instant::now());
            }
        });
        Ok(clock)
    }

    pub fn alarm(self: &Rc<Self>) -> Alarm {
        Alarm {
            clock: self.clone(),
            set_for: None,
        }
    }

    /// For when the times that tasks wait for may no longer hold.
    pub fn wake_all(&self) {
        (self.wakers.borrow().iter()).for_each(|(_, waker)| waker.wake_by_ref());
    }

    fn ring(&self, now: Instant) {
        self.armed_for.set(None);
        let mut times = self.times.borrow_mut();
        while let Some(&Reverse((time, waker))) = times.peek() {
            if time > now {
                return self.arm(time);
            }
            times.pop();
            self.wakers.borrow_mut().remove(waker).wake();
        }
    }

    fn arm(&self, time: Instant) {
        if self.armed_for.get().is_some_and(|armed| armed <= time) {
            return;
        }
        self.armed_for.set(Some(time));
        // Zero would switch the timer off.
        let left = (time - Instant::now()).max(Duration::from_nanos(1));
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: left.try_into().expect("it lies between two instants"),
        };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }
}

/// It belongs to one task.
pub struct Alarm {
    clock: Rc<Clock>,
    set_for: Option<Instant>,
}

impl Alarm {
    /// Has the task woken by `time`, which is after `now`.
    pub fn set(&mut self, time: Instant, now: Instant, context: &Context) {
        if self.set_for.is_none_or(|set| set <= now || time < set) {
            self.set_for = Some(time);
            let waker = (self.clock.wakers.borrow_mut()).insert(context.waker().clone());
            self.clock.times.borrow_mut().push(Reverse((time, waker)));
            self.clock.arm(time);
        }
    }

    pub async fn sleep(&mut self, length: Duration) {
        let end = Instant::now() + length;
        poll_fn(|context| {
            let now = Instant::now();
            if now >= end {
                return Poll::Ready(());
            }
            self.set(end, now, context);
            Poll::Pending
        })
        .await;
    }
}
