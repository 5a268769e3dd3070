//! Runs tasks in random order on one thread. Time moves only when none can run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_lite::future::BoxedLocal;

/// More polls than this at one instant are a livelock.
const MAX_POLLS_AT_ONCE: u64 = 1_000_000;

type Ready = Arc<Mutex<Vec<u64>>>;

pub struct Executor {
    rng: RefCell<Rng>,
    now: Cell<Duration>,
    serial: Cell<u64>,
    polls: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, (BoxedLocal<()>, Waker)>>,
    ready: Ready,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
}

struct TaskWaker(u64, Ready);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.1.lock().unwrap();
        if !ready.contains(&self.0) {
            ready.push(self.0);
        }
    }
}

impl Executor {
    pub fn new(seed: u64) -> Rc<Self> {
        Rc::new(Self {
            rng: RefCell::new(Rng::with_seed(seed)),
            now: Cell::default(),
            serial: Cell::default(),
            polls: Cell::default(),
            tasks: RefCell::default(),
            ready: Ready::default(),
            timers: RefCell::default(),
        })
    }

    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn rng(&self) -> Rng {
        self.rng.borrow_mut().fork()
    }

    fn next_serial(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let id = self.next_serial();
        let waker = Waker::from(Arc::new(TaskWaker(id, self.ready.clone())));
        waker.wake_by_ref();
        self.tasks.borrow_mut().insert(id, (Box::pin(task), waker));
    }

    /// Even for no time, this lets every task run that can.
    pub fn sleep(self: &Rc<Self>, duration: Duration) -> BoxedLocal<()> {
        let (this, key) = (self.clone(), (self.now() + duration, self.next_serial()));
        let mut armed = false;
        Box::pin(poll_fn(move |context| {
            let mut timers = this.timers.borrow_mut();
            if std::mem::replace(&mut armed, true) && !timers.contains_key(&key) {
                return Poll::Ready(());
            }
            timers.insert(key, context.waker().clone());
            Poll::Pending
        }))
    }

    /// Polls one task, or else fires the next timers. Returns whether there was either.
    pub fn step(&self) -> bool {
        let mut ready = self.ready.lock().unwrap();
        if ready.is_empty() {
            drop(ready);
            return self.fire_timers();
        }
        let pick = self.rng.borrow_mut().usize(..ready.len());
        let id = ready.swap_remove(pick);
        drop(ready);
        self.polls.set(self.polls.get() + 1);
        assert!(self.polls.get() < MAX_POLLS_AT_ONCE, "livelock");
        let task = self.tasks.borrow_mut().remove(&id);
        if let Some((mut task, waker)) = task
            && task.as_mut().poll(&mut Context::from_waker(&waker)) == Poll::Pending
        {
            self.tasks.borrow_mut().insert(id, (task, waker));
        }
        true
    }

    fn fire_timers(&self) -> bool {
        let mut timers = self.timers.borrow_mut();
        let Some(&(due, _)) = timers.keys().next() else {
            return false;
        };
        if due > self.now() {
            self.now.set(due);
            self.polls.set(0);
        }
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 == due) {
            timer.remove().wake();
        }
        true
    }

    /// Drops every task, as the end of a process does.
    pub fn clear(&self) {
        drop(self.tasks.take());
        self.timers.take();
    }
}
