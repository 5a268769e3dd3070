//! Processes and their tasks, which run in random order.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_lite::future::BoxedLocal;
use slab::Slab;
use tokio::sync::oneshot;

use super::{Host, disk, net, sleep, with};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process(usize);

#[derive(Default)]
pub(super) struct Tasks {
    /// The task that is being polled is out of its slot.
    slots: RefCell<Slab<(Process, Option<Task>)>>,
    /// Sorted, so that the order of the wakes has no effect: Tokio's channels shuffle it.
    ready: RefCell<Vec<usize>>,
    processes: RefCell<Vec<(Host, State)>>,
    current: Cell<Process>,
    tripwires: RefCell<Vec<Tripwire>>,
}

type Tripwire = (Process, Box<dyn Fn() -> bool>);

struct Task {
    work: BoxedLocal<()>,
    waker: Waker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Paused,
    /// For good, though its sockets are still open.
    Halted,
    Ended,
}

/// Slots are reused, so a late wake may poll another task, which is harmless.
struct TaskWaker(usize);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        with(|world| world.tasks.wake(self.0));
    }
}

impl Tasks {
    fn wake(&self, slot: usize) {
        let mut ready = self.ready.borrow_mut();
        if let Err(place) = ready.binary_search(&slot) {
            ready.insert(place, slot);
        }
    }

    fn state(&self, process: Process) -> State {
        self.processes.borrow()[process.0].1
    }

    fn slots_of(&self, process: Process) -> Vec<usize> {
        let slots = self.slots.borrow();
        let own = slots.iter().filter(|(_, (owner, _))| *owner == process);
        own.map(|(slot, _)| slot).collect()
    }
}

impl Process {
    pub fn start(host: Host) -> Self {
        with(|world| {
            let mut processes = world.tasks.processes.borrow_mut();
            processes.push((host, State::Running));
            Self(processes.len() - 1)
        })
    }

    pub fn current() -> Self {
        with(|world| world.tasks.current.get())
    }

    pub fn host(self) -> Host {
        with(|world| world.tasks.processes.borrow()[self.0].0)
    }

    fn state(self) -> State {
        with(|world| world.tasks.state(self))
    }

    fn enter(self, state: State) {
        if state == State::Ended || matches!(self.state(), State::Running | State::Paused) {
            with(|world| world.tasks.processes.borrow_mut()[self.0].1 = state);
        }
    }

    pub fn spawn(self, work: impl Future<Output = ()> + 'static) {
        if self.state() == State::Ended {
            return;
        }
        with(|world| {
            let mut slots = world.tasks.slots.borrow_mut();
            let slot = slots.vacant_key();
            let (work, waker) = (Box::pin(work), Arc::new(TaskWaker(slot)).into());
            slots.insert((self, Some(Task { work, waker })));
            world.tasks.wake(slot);
        });
    }

    /// As SIGSTOP does: its clocks go on, and its kernel takes connections and bytes.
    pub fn pause(self) {
        self.enter(State::Paused);
    }

    /// None of its tasks runs again.
    pub fn halt(self) {
        self.enter(State::Halted);
    }

    /// Halts it after the first poll that makes `condition` true.
    pub fn halt_when(self, condition: impl Fn() -> bool + 'static) {
        with(|world| (world.tasks.tripwires.borrow_mut()).push((self, Box::new(condition))));
    }

    pub fn resume(self) {
        self.enter(State::Running);
        with(|world| {
            let slots = world.tasks.slots_of(self);
            slots.into_iter().for_each(|slot| world.tasks.wake(slot));
        });
    }

    /// Drops its tasks and closes its sockets. Another process calls this.
    pub fn kill(self) {
        self.enter(State::Ended);
        net::close_all(self);
        with(|world| {
            (world.tasks.tripwires.borrow_mut()).retain(|(process, _)| *process != self);
            let killer = world.tasks.current.replace(self);
            for slot in world.tasks.slots_of(self) {
                let task = world.tasks.slots.borrow_mut().remove(slot);
                drop(task);
            }
            world.tasks.current.set(killer);
        });
    }
}

pub(super) fn end_all() {
    let count = with(|world| world.tasks.processes.borrow().len());
    (0..count).map(Process).for_each(Process::kill);
}

/// Returns whether a task was ready.
pub(super) fn poll_one() -> bool {
    with(|world| {
        let tasks = &world.tasks;
        let slot = match &mut *tasks.ready.borrow_mut() {
            ready if ready.is_empty() => return false,
            ready => ready.remove(fastrand::usize(..ready.len())),
        };
        let mut task = match tasks.slots.borrow_mut().get_mut(slot) {
            Some((process, task)) if tasks.state(*process) == State::Running => {
                tasks.current.set(*process);
                task.take().expect("one poll at a time")
            }
            _ => return true,
        };
        world.clock.count_poll();
        world.note(slot as u64 ^ (world.clock.now.get().as_micros() as u64) << 16);
        let mut context = Context::from_waker(&task.waker);
        if task.work.as_mut().poll(&mut context).is_ready() {
            tasks.slots.borrow_mut().remove(slot);
        } else {
            tasks.slots.borrow_mut()[slot].1 = Some(task);
        }
        for (process, condition) in &*tasks.tripwires.borrow() {
            if condition() {
                process.halt();
            }
        }
        true
    })
}

/// Starts a task in the running task's process.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    Process::current().spawn(task);
}

/// As on a helper thread, `call` is made even if its caller is dropped. It takes no time itself.
pub async fn offload<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, outcome) = oneshot::channel();
    spawn(async {
        disk::delay().await;
        let value = call();
        disk::delay().await;
        drop(sender.send(value));
    });
    outcome.await.expect("tasks end only with their process")
}

pub async fn next_turn() {
    sleep(Duration::from_micros(20)).await;
}

pub async fn yield_if_due() {
    if fastrand::u8(..8) == 0 {
        next_turn().await;
    }
}
