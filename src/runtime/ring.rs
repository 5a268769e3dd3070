//! The core's io_uring, and operations on it as futures.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use io_uring::types::{Fd, Timespec};
use io_uring::{IoUring, opcode, squeue};
use slab::Slab;

use super::tasks;
#[cfg(test)]
use crate::sim::world;

/// A turn with more operations than this takes a further system call.
const SUBMISSION_ENTRIES: u32 = 512;

/// With this many writes that extend a file, and flushes, under way, further ones queue. Each takes
/// one of the kernel's workers. Its own limit comes from the size of the first ring that the thread
/// ever had, which is the probe's.
const MAX_FILE_WORKERS: u32 = 32;

// The `user_data` of entries that have no slot.
const DOORBELL: u64 = u64::MAX;
const TIMER: u64 = u64::MAX - 1;
const CANCEL: u64 = u64::MAX - 2;

thread_local! {
    // Never dropped, because the kernel may still use what unfinished operations own.
    static RING: RefCell<Option<ManuallyDrop<Box<Ring>>>> = const { RefCell::new(None) };
}

struct Ring {
    ring: IoUring,
    slots: Slab<Slot>,
    doorbell: RawFd,
    doorbell_count: u64,
    /// The deadline of the earliest timeout that the kernel has.
    armed: Option<Instant>,
    timeout: Timespec,
    enters: u64,
    /// What abandoned operations owned; dropped once the ring is no longer borrowed.
    released: Vec<Box<dyn Any>>,
}

enum Slot {
    Running(Option<Waker>),
    Finished(i32),
    /// Its future is gone, but the kernel may still use what it owned.
    Abandoned(Box<dyn Any>),
}

fn with_ring<T>(action: impl FnOnce(&mut Ring) -> T) -> T {
    RING.with_borrow_mut(|ring| action(ring.as_mut().expect("on a core")))
}

pub(super) fn create(entries: u32) -> io::Result<IoUring> {
    IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .setup_taskrun_flag()
        .setup_submit_all()
        .setup_cqsize(entries * 8)
        .build(entries)
}

pub(super) fn install(cpu: usize, doorbell: RawFd) -> io::Result<()> {
    let ring = create(SUBMISSION_ENTRIES)?;
    // SAFETY: all zeroes is the empty set, and CPU_SET checks its index.
    let cpus = unsafe {
        let mut cpus: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut cpus);
        cpus
    };
    // The kernel's workers for this ring would otherwise roam over the other cores.
    ring.submitter().register_iowq_aff(&cpus)?;
    (ring.submitter()).register_iowq_max_workers(&mut [MAX_FILE_WORKERS, 0])?;
    let mut ring = Box::new(Ring {
        ring,
        slots: Slab::new(),
        doorbell,
        doorbell_count: 0,
        armed: None,
        timeout: Timespec::new(),
        enters: 0,
        released: Vec::new(),
    });
    ring.listen_to_doorbell();
    RING.set(Some(ManuallyDrop::new(ring)));
    Ok(())
}

/// Keeps `files`, and so their locks, alive until this core's last operation has finished.
///
/// A killed process's ring goes on with its writes for a moment, and lets go of registered files
/// only after them. A core calls this once.
pub fn hold_until_drained(files: &[BorrowedFd<'_>]) -> io::Result<()> {
    #[cfg(test)]
    if world::is_running() {
        return Ok(());
    }
    let files: Vec<RawFd> = files.iter().map(AsRawFd::as_raw_fd).collect();
    with_ring(|ring| ring.ring.submitter().register_files(&files))
}

/// How often this core has entered the kernel through its ring.
pub fn enters() -> u64 {
    #[cfg(test)]
    if world::is_running() {
        return 0;
    }
    with_ring(|ring| ring.enters)
}

/// Submits what is queued and collects what has finished. With `wait`, sleeps until something has.
pub(super) fn turn(wait: bool, deadline: Option<Instant>) {
    let released = with_ring(|ring| {
        if let Some(deadline) = deadline
            && ring.armed.is_none_or(|armed| deadline < armed)
        {
            ring.arm(deadline);
        }
        ring.enter(usize::from(wait));
        ring.reap();
        std::mem::take(&mut ring.released)
    });
    drop(released);
}

impl Ring {
    /// # Safety
    /// Whatever `entry` names must stay valid until its completion is reaped.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter(0);
        }
    }

    fn enter(&mut self, completions: usize) {
        self.enters += 1;
        if let Err(error) = self.ring.submit_and_wait(completions) {
            // What was not submitted stays queued for the next call.
            let passing = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM];
            let passes = passing.contains(&error.raw_os_error().unwrap_or(0));
            assert!(passes, "io_uring_enter failed: {error}");
        }
    }

    fn arm(&mut self, deadline: Instant) {
        self.armed = Some(deadline);
        self.timeout = deadline.saturating_duration_since(Instant::now()).into();
        let entry = opcode::Timeout::new(&raw const self.timeout).build();
        // SAFETY: the ring is boxed and never freed, and the kernel reads the time on submission.
        unsafe { self.push(&entry.user_data(TIMER)) };
    }

    fn cancel(&mut self, slot: usize) {
        // Entries are submitted in order, so this cannot hit a later user of the slot.
        let cancel = opcode::AsyncCancel::new(slot as u64).build();
        // SAFETY: a cancellation names no memory.
        unsafe { self.push(&cancel.user_data(CANCEL)) };
    }

    fn listen_to_doorbell(&mut self) {
        let count = (&raw mut self.doorbell_count).cast();
        let entry = opcode::Read::new(Fd(self.doorbell), count, 8).build();
        // SAFETY: the ring is boxed and never freed, and only the kernel touches the count.
        unsafe { self.push(&entry.user_data(DOORBELL)) };
    }

    fn reap(&mut self) {
        let mut rung = false;
        for completion in self.ring.completion() {
            match completion.user_data() {
                DOORBELL => rung = true,
                TIMER => self.armed = None,
                CANCEL => {}
                slot => {
                    let slot = slot as usize;
                    let finished = Slot::Finished(completion.result());
                    match std::mem::replace(&mut self.slots[slot], finished) {
                        Slot::Running(waker) => waker.into_iter().for_each(Waker::wake),
                        Slot::Abandoned(owned) => {
                            self.slots.remove(slot);
                            self.released.push(owned);
                        }
                        Slot::Finished(_) => unreachable!("an operation finishes once"),
                    }
                }
            }
        }
        if rung {
            tasks::answer_doorbell();
            self.listen_to_doorbell();
        }
    }
}

/// An operation under way. It owns what the kernel uses, and hands that back with the result.
/// Dropping it cancels the operation.
pub(super) struct Operation<T: 'static> {
    slot: usize,
    owned: Option<T>,
}

impl<T> Operation<T> {
    /// Queues `entry` for this turn's system call.
    ///
    /// # Safety
    /// `owned` must keep every descriptor and address in `entry` valid, also when it is moved.
    pub(super) unsafe fn start(entry: squeue::Entry, owned: T) -> Self {
        let slot = with_ring(|ring| {
            let slot = ring.slots.insert(Slot::Running(None));
            // SAFETY: `owned` is released only by the completion, in `poll` or in `reap`.
            unsafe { ring.push(&entry.user_data(slot as u64)) };
            slot
        });
        let owned = Some(owned);
        Self { slot, owned }
    }
}

/// Lets another task end an operation that has waited for long, with `ECANCELED`.
#[derive(Default)]
pub(super) struct Interrupter(Cell<Option<(usize, Instant)>>);

impl Interrupter {
    pub(super) async fn watch<T: Unpin>(&self, operation: Operation<T>) -> (io::Result<usize>, T) {
        // The slot is another operation's once this one has ended or is dropped.
        struct Forget<'a>(&'a Interrupter);
        impl Drop for Forget<'_> {
            fn drop(&mut self) {
                self.0.0.take();
            }
        }
        self.0.set(Some((operation.slot, super::lately())));
        let _forget = Forget(self);
        operation.await
    }

    /// An operation that finishes first keeps its result.
    pub(super) fn interrupt(&self, now: Instant, patience: Duration) {
        if let Some((slot, _)) = self.0.get().filter(|&(_, began)| began + patience < now) {
            self.0.take();
            with_ring(|ring| ring.cancel(slot));
        }
    }
}

impl<T: Unpin> Future for Operation<T> {
    type Output = (io::Result<usize>, T);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        with_ring(|ring| match &mut ring.slots[self.slot] {
            Slot::Running(waker) => {
                let known = waker.get_or_insert_with(|| context.waker().clone());
                known.clone_from(context.waker());
                Poll::Pending
            }
            &mut Slot::Finished(code) => {
                ring.slots.remove(self.slot);
                let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
                Poll::Ready((result, self.owned.take().expect("polled to the end once")))
            }
            Slot::Abandoned(_) => unreachable!("its future is gone"),
        })
    }
}

impl<T> Drop for Operation<T> {
    fn drop(&mut self) {
        let Some(owned) = self.owned.take() else {
            return;
        };
        let finished = with_ring(|ring| {
            if let Slot::Finished(_) = ring.slots[self.slot] {
                ring.slots.remove(self.slot);
                return Some(owned);
            }
            ring.slots[self.slot] = Slot::Abandoned(Box::new(owned));
            ring.cancel(self.slot);
            None
        });
        drop(finished);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::executor::run_test;

    #[test]
    fn the_small_ring_of_the_probe_does_not_limit_a_cores_file_workers() {
        run_test(|| async {
            // Zeroes change nothing, and are replaced with the present limits.
            let mut limits = [0, 0];
            with_ring(|ring| ring.ring.submitter().register_iowq_max_workers(&mut limits)).unwrap();
            assert_eq!(limits[0], MAX_FILE_WORKERS);
        });
    }
}
