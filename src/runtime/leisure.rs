//! Computing for clients that have not proved anything yet, without taking a core's time.
//!
//! Each core has one thread for it, which is not pinned and has a low priority. A connection waits
//! for its job, so no more jobs queue than there are connections.

use std::sync::mpsc::{Sender, channel};
use std::thread;

use rustix::process::{getpid, setpriority_process};
use rustix::thread::{gettid, sched_getaffinity, sched_setaffinity};
use tokio::sync::oneshot;

/// Beside a busy core the thread gets about a tenth of the CPU, so that clients still get in.
const NICENESS: i32 = 10;

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    static JOBS: Sender<Job> = start();
}

/// Runs `call` after those that came before it, unless this is dropped first.
pub async fn at_leisure<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if crate::sim::world::is_running() {
        return super::offload(call).await;
    }
    let (reply, outcome) = oneshot::channel();
    let job = Box::new(move || {
        if !reply.is_closed() {
            drop(reply.send(call()));
        }
    });
    (JOBS.with(|jobs| jobs.send(job).ok())).expect("the thread outlives its sender");
    outcome.await.expect("a job panicked")
}

fn start() -> Sender<Job> {
    let (jobs, queue) = channel::<Job>();
    let work = move || {
        // Where a sandbox forbids these, the work is still off the core.
        let _ = sched_getaffinity(Some(getpid())).and_then(|all| sched_setaffinity(None, &all));
        let _ = setpriority_process(Some(gettid()), NICENESS);
        for job in queue {
            job();
            // The scheduler would let it finish its slice while a core on this CPU waits.
            thread::yield_now();
        }
    };
    let thread = thread::Builder::new().name("leisure".into());
    thread.spawn(work).expect("a thread can be started");
    jobs
}
