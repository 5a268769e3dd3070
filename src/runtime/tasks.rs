//! Spawning and waking. The core's loop may wait in the ring only while no task is runnable, so
//! every task gets a waker of ours that keeps count, and that rings the ring from other threads.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

use super::{Signal, executor, now};
#[cfg(test)]
use crate::sim::world;

/// Once a turn has taken this long, [`yield_if_due`] puts its caller off until the next.
const TURN_TARGET: Duration = Duration::from_micros(500);

/// A turn that takes longer is counted: it has held up every connection of its core.
const STALL: Duration = Duration::from_millis(10);

thread_local! {
    static TASKS: Tasks = Tasks::default();
}

#[derive(Default)]
struct Tasks {
    slots: RefCell<Slab<Slot>>,
    runnable: Cell<usize>,
    end_of_turn: Signal,
    next_turn: Signal,
    turn_began: Cell<Option<Instant>>,
    stalls: Cell<u64>,
    cross_core_wakes: Cell<u64>,
    doorbell: OnceCell<Arc<Doorbell>>,
}

struct Slot {
    /// The executor's own waker, known from the first poll on.
    waker: Option<Waker>,
    runnable: bool,
}

/// How other threads reach a core.
struct Doorbell {
    woken: Mutex<Vec<usize>>,
    event: OwnedFd,
}

struct TaskWaker {
    /// Slots are reused, so a late wake may poll another task, which is harmless.
    slot: usize,
    doorbell: Arc<Doorbell>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woken_here = TASKS.try_with(|tasks| {
            let own = tasks.doorbell.get();
            let here = own.is_some_and(|own| Arc::ptr_eq(own, &self.doorbell));
            if here {
                tasks.wake(self.slot);
            } else {
                tasks.cross_core_wakes.update(|wakes| wakes + 1);
            }
            here
        });
        if woken_here == Ok(true) {
            return;
        }
        let mut woken = self.doorbell.woken.lock().expect("no panic holds it");
        woken.push(self.slot);
        let first = woken.len() == 1;
        drop(woken);
        if first {
            rustix::io::write(&self.doorbell.event, &1u64.to_ne_bytes())
                .expect("an eventfd that is being read has room");
        }
    }
}

impl Tasks {
    fn wake(&self, slot: usize) {
        if let Some(slot) = self.slots.borrow_mut().get_mut(slot)
            && !slot.runnable
        {
            slot.runnable = true;
            self.runnable.set(self.runnable.get() + 1);
            slot.waker.as_ref().expect("polled before").wake_by_ref();
        }
    }

    fn begin_poll(&self, slot: usize, waker: &Waker) {
        let slot = &mut self.slots.borrow_mut()[slot];
        slot.waker.get_or_insert_with(|| waker.clone());
        if std::mem::take(&mut slot.runnable) {
            self.runnable.set(self.runnable.get() - 1);
        }
    }

    fn finish(&self, slot: usize) {
        if self.slots.borrow_mut().remove(slot).runnable {
            self.runnable.set(self.runnable.get() - 1);
        }
    }
}

/// Starts a task on this core.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    #[cfg(test)]
    if world::is_running() {
        return world::spawn(task);
    }
    let (slot, doorbell) = TASKS.with(|tasks| {
        tasks.runnable.set(tasks.runnable.get() + 1);
        let slot = tasks.slots.borrow_mut().insert(Slot {
            waker: None,
            runnable: true,
        });
        (slot, tasks.doorbell.get().expect("on a core").clone())
    });
    let waker = Waker::from(Arc::new(TaskWaker { slot, doorbell }));
    let task = Box::pin(task);
    executor::schedule(async move {
        let mut task = pin!(task);
        poll_fn(|outer| {
            TASKS.with(|tasks| tasks.begin_poll(slot, outer.waker()));
            task.as_mut().poll(&mut Context::from_waker(&waker))
        })
        .await;
        TASKS.with(|tasks| tasks.finish(slot));
    });
}

/// Runs `work` to its end even if the caller is dropped. A helper thread's call cannot be
/// cancelled, so a lock that guards one must be held by such work.
pub async fn uninterrupted<T: 'static>(work: impl Future<Output = T> + 'static) -> T {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    spawn(async { drop(sender.send(work.await)) });
    outcome.await.expect("tasks are never dropped")
}

/// Resumes when every other task has done what it can, just before the turn's system call.
pub async fn end_of_turn() {
    #[cfg(test)]
    if world::is_running() {
        return world::sleep(Duration::ZERO).await;
    }
    pause(|tasks| &tasks.end_of_turn).await;
}

/// Resumes after the ring has been served.
pub async fn next_turn() {
    #[cfg(test)]
    if world::is_running() {
        return world::next_turn().await;
    }
    pause(|tasks| &tasks.next_turn).await;
}

/// Long work calls this between its steps, so that other connections and commits go on.
pub async fn yield_if_due() {
    #[cfg(test)]
    if world::is_running() {
        return world::yield_if_due().await;
    }
    let began = TASKS.with(|tasks| tasks.turn_began.get());
    if began.is_some_and(|began| now() > began + TURN_TARGET) {
        next_turn().await;
    }
}

async fn pause(signal: impl Fn(&Tasks) -> &Signal) {
    let mut paused = false;
    poll_fn(|context| {
        if std::mem::replace(&mut paused, true) {
            return Poll::Ready(());
        }
        TASKS.with(|tasks| signal(tasks).register(context.waker()));
        Poll::Pending
    })
    .await;
}

/// Returns the eventfd that other threads write to. It stays open as long as the thread lives.
pub(super) fn install() -> io::Result<RawFd> {
    let event = eventfd(0, EventfdFlags::CLOEXEC)?;
    let woken = Mutex::default();
    let doorbell = Arc::new(Doorbell { woken, event });
    Ok(TASKS.with(|tasks| tasks.doorbell.get_or_init(|| doorbell).event.as_raw_fd()))
}

pub(super) fn answer_doorbell() {
    TASKS.with(|tasks| {
        let doorbell = tasks.doorbell.get().expect("on a core");
        let woken = std::mem::take(&mut *doorbell.woken.lock().expect("no panic holds it"));
        woken.into_iter().for_each(|slot| tasks.wake(slot));
    });
}

pub(super) fn any_runnable() -> bool {
    TASKS.with(|tasks| tasks.runnable.get() > 0)
}

pub(super) fn any_yielded() -> bool {
    TASKS.with(|tasks| tasks.next_turn.is_awaited())
}

/// Returns whether a task was waiting for this.
pub(super) fn wake_end_of_turn() -> bool {
    TASKS.with(|tasks| {
        let awaited = tasks.end_of_turn.is_awaited();
        tasks.end_of_turn.notify();
        awaited
    })
}

pub(super) fn end_turn() {
    TASKS.with(|tasks| {
        let began = tasks.turn_began.get();
        let is_stall = began.is_some_and(|began| began.elapsed() > STALL);
        tasks.stalls.update(|stalls| stalls + u64::from(is_stall));
    });
}

/// What a core has done since it started.
pub struct Load {
    pub cpu_time: Duration,
    /// Turns that have stalled.
    pub stalls: u64,
    /// How often it has woken a task of another core.
    pub cross_core_wakes: u64,
}

pub fn load() -> Load {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    TASKS.with(|tasks| Load {
        cpu_time: time.try_into().expect("it is not negative"),
        stalls: tasks.stalls.get(),
        cross_core_wakes: tasks.cross_core_wakes.get(),
    })
}

pub(super) fn begin_turn() -> Instant {
    let now = now();
    TASKS.with(|tasks| {
        tasks.turn_began.set(Some(now));
        // Or the task that has used up the last turn would use up this one too.
        tasks.next_turn.rotate();
        tasks.next_turn.notify();
    });
    now
}
