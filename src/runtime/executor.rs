//! One core's loop. The only file that names glommio.
//!
//! glommio pins the thread and schedules the tasks. All waiting happens in the core's own ring, so
//! that a turn costs one system call: run every runnable task, submit what they asked for, wait,
//! and wake the tasks whose operations finished. glommio's timers, channels and sockets stand still
//! meanwhile, and are not used.

use std::cell::{Cell, OnceCell};
use std::io;
use std::rc::Rc;

use futures_lite::future::yield_now;
use glommio::{LocalExecutorBuilder, Placement, TaskQueueHandle};

use super::{ring, tasks, timer};
#[cfg(test)]
use crate::sim::world;

/// With this many blocking calls under way on a core, further ones queue.
const MAX_HELPER_THREADS: usize = 16;

thread_local! {
    static HELPERS: OnceCell<tokio::runtime::Runtime> = const { OnceCell::new() };
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "io_uring is forbidden here ({0}). Set the sysctl kernel.io_uring_disabled to 0; in a \
         container, use a seccomp profile that allows io_uring_setup, io_uring_enter and \
         io_uring_register (Docker: --security-opt seccomp=unconfined)"
    )]
    Forbidden(io::Error),
    #[error("this kernel's io_uring is too old ({0}). Use Linux 6.1 or newer")]
    TooOld(io::Error),
    #[error(
        "cannot set up io_uring ({0}). Raise the limits on locked memory (ulimit -l) and open \
         files (ulimit -n), or use fewer cores"
    )]
    Resources(io::Error),
    #[error("cannot start an executor on CPU {cpu} ({reason}). Check `cores`")]
    Executor { cpu: usize, reason: String },
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => Self::Forbidden(error),
            Some(libc::EINVAL) => Self::TooOld(error),
            _ => Self::Resources(error),
        }
    }
}

/// Checks that this process may have the kind of ring that a core needs.
pub fn probe() -> Result<(), StartError> {
    ring::create(2)?;
    Ok(())
}

/// Makes this thread a core on `cpu`, and runs `main` there. A thread does this once.
pub fn run<T: 'static>(
    cpu: usize,
    main: impl Future<Output = T> + 'static,
) -> Result<T, StartError> {
    probe()?;
    let executor = LocalExecutorBuilder::new(Placement::Fixed(cpu))
        .io_memory(0)
        .ring_depth(16)
        .make()
        .map_err(|error| StartError::Executor {
            cpu,
            reason: error.to_string(),
        })?;
    ring::install(cpu, tasks::install()?)?;
    // Helper threads start when needed, from this thread, and so share its CPU.
    let helpers = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(MAX_HELPER_THREADS)
        .thread_name("helper")
        .build()?;
    HELPERS.with(|cell| cell.set(helpers).expect("a thread is a core only once"));

    let outcome = executor.run(async {
        let outcome = Rc::new(Cell::new(None));
        tasks::spawn({
            let outcome = outcome.clone();
            async move { outcome.set(Some(main.await)) }
        });
        loop {
            while tasks::any_runnable() || tasks::wake_end_of_turn() {
                yield_now().await;
            }
            if let Some(outcome) = outcome.take() {
                return outcome;
            }
            tasks::end_turn();
            ring::turn(!tasks::any_yielded(), timer::next_deadline());
            timer::fire(tasks::begin_turn());
        }
    });
    // Tasks that are still waiting end with the process.
    std::mem::forget(executor);
    Ok(outcome)
}

/// Queues a task. Unlike glommio's plain spawn, this never polls it before returning.
pub(super) fn schedule(task: impl Future<Output = ()> + 'static) {
    glommio::spawn_local_into(task, TaskQueueHandle::default())
        .expect("the default queue exists")
        .detach();
}

/// Runs a call that may block on a helper thread, which shares the core's CPU.
pub async fn offload<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if world::is_running() {
        return world::offload(call).await;
    }
    let job = HELPERS.with(|helpers| helpers.get().expect("on a core").spawn_blocking(call));
    job.await.expect("a blocking call panicked")
}

#[cfg(test)]
pub(super) fn run_test<F: Future<Output = ()> + 'static>(test: fn() -> F) {
    let cpu = rustix::thread::sched_getcpu();
    let core = std::thread::spawn(move || run(cpu, test()).unwrap());
    core.join().unwrap();
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use super::*;
    use crate::runtime::{end_of_turn, next_turn, sleep, spawn, timeout, uninterrupted};

    #[test]
    fn another_thread_wakes_a_core_that_waits_in_its_ring() {
        run_test(|| async {
            for round in 0..200 {
                assert_eq!(offload(move || round * 2).await, round * 2);
            }
        });
    }

    #[test]
    fn tasks_run_before_the_end_of_the_turn_and_yielders_after_it() {
        run_test(|| async {
            let order = Rc::new(RefCell::new(Vec::new()));
            let [yielder, last, plain] = [order.clone(), order.clone(), order.clone()];
            spawn(async move {
                next_turn().await;
                yielder.borrow_mut().push("next turn");
            });
            spawn(async move {
                end_of_turn().await;
                last.borrow_mut().push("end of turn");
            });
            spawn(async move { plain.borrow_mut().push("task") });
            next_turn().await;
            next_turn().await;
            assert_eq!(*order.borrow(), ["task", "end of turn", "next turn"]);
        });
    }

    #[test]
    fn tasks_that_keep_yielding_go_first_in_turn() {
        run_test(|| async {
            let order = Rc::new(RefCell::new(String::new()));
            let yielder = async |name| {
                let order = order.clone();
                let steps = async move {
                    for _ in 0..3 {
                        order.borrow_mut().push(name);
                        next_turn().await;
                    }
                };
                uninterrupted(steps).await;
            };
            futures_lite::future::zip(yielder('a'), yielder('b')).await;
            assert_eq!(*order.borrow(), "abbaab");
        });
    }

    #[test]
    fn uninterrupted_work_keeps_its_lock_when_the_caller_gives_up() {
        run_test(|| async {
            let lock = std::sync::Arc::new(tokio::sync::Mutex::new(false));
            let mut done = lock.clone().lock_owned().await;
            let (release, released) = std::sync::mpsc::channel();
            let work = uninterrupted(async move {
                *done = offload(move || released.recv().is_ok()).await;
            });
            assert_eq!(timeout(Duration::from_millis(1), work).await, None);
            assert!(lock.try_lock().is_err());
            release.send(()).unwrap();
            assert!(*lock.lock().await);
        });
    }

    #[test]
    fn a_short_timer_fires_although_a_long_one_was_armed_first() {
        run_test(|| async {
            spawn(sleep(Duration::from_secs(3600)));
            sleep(Duration::from_millis(1)).await;
            let never = std::future::pending::<()>();
            assert_eq!(timeout(Duration::from_millis(1), never).await, None);
        });
    }
}
