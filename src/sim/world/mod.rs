//! What stands in for machines: tasks, clocks, disks and a network, all on the calling thread.
//!
//! While [`run`] lasts, the seams in `runtime/` and `model/` lead here. Every choice is drawn from
//! `fastrand`'s generator of this thread, which the seed sets.

pub mod disk;
mod host;
pub mod net;
pub mod raft;
mod stream;
mod tasks;
#[cfg(test)]
mod tests;
mod time;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

pub use host::Host;
pub use stream::Stream;
pub use tasks::{Process, next_turn, offload, spawn, yield_if_due};
pub use time::{Sleep, elapsed, now, sleep, sleep_until, wall_clock};

thread_local! {
    static RUNNING: Cell<bool> = const { Cell::new(false) };
    // After a panic, the tasks are in no state to be dropped.
    static WORLD: ManuallyDrop<World> = ManuallyDrop::default();
}

#[derive(Default)]
struct World {
    clock: time::Clock,
    tasks: tasks::Tasks,
    hosts: RefCell<host::Hosts>,
    network: RefCell<net::Network>,
    digest: Cell<u64>,
}

fn with<T>(action: impl FnOnce(&World) -> T) -> T {
    WORLD.with(|world| action(world))
}

/// Whether this thread runs a simulation.
pub fn is_running() -> bool {
    RUNNING.get()
}

/// Runs `main` on [`Host::OUTSIDE`], and then ends every process. A thread does this once.
pub fn run<T: 'static>(seed: u64, main: impl Future<Output = T> + 'static) -> T {
    assert!(!RUNNING.replace(true));
    fastrand::seed(seed);
    let outcome = Rc::new(Cell::new(None));
    let slot = outcome.clone();
    Process::start(Host::OUTSIDE).spawn(async move { slot.set(Some(main.await)) });
    loop {
        if let Some(outcome) = outcome.take() {
            tasks::end_all();
            with(|world| (world.network.take(), world.clock.clear()));
            return outcome;
        }
        if !tasks::poll_one() {
            time::advance();
        }
    }
}

/// A hash of every poll and every message so far.
pub fn digest() -> u64 {
    with(|world| world.digest.get())
}

impl World {
    fn note(&self, event: u64) {
        let mixed = |digest: u64| (digest.rotate_left(5) ^ event).wrapping_mul(0x100_0000_01b3);
        self.digest.update(mixed);
    }
}
