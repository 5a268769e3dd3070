//! Everything that storage asks of its core, behind a trait so that it also runs in a simulator.

use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::BoxedLocal;
use io_uring::opcode;
use io_uring::types::{Fd, FsyncFlags};

use super::files::descriptor;
use super::ring::Operation;
use super::{File, Slice};
#[cfg(test)]
use crate::sim::world;

pub trait Disk {
    /// Writes all of `slices`, which are whole blocks. With `flush`, these bytes and the size that
    /// covers them are durable when it returns; earlier writes need not be.
    fn write(
        &self,
        file: Arc<dyn File>,
        position: u64,
        slices: Vec<Slice>,
        flush: bool,
    ) -> BoxedLocal<io::Result<()>>;

    /// Makes the writes durable that had finished before this call.
    fn flush(&self, file: Arc<dyn File>) -> BoxedLocal<io::Result<()>>;

    /// Runs blocking calls away from the core.
    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxedLocal<()>;

    fn spawn(&self, task: BoxedLocal<()>);

    fn now(&self) -> Instant;

    fn sleep(&self, duration: Duration) -> BoxedLocal<()>;

    /// See [`super::end_of_turn`].
    fn end_of_turn(&self) -> BoxedLocal<()>;

    /// See [`super::yield_if_due`].
    fn yield_if_due(&self) -> BoxedLocal<()>;
}

/// The real thing: this core's ring and helper threads.
pub struct RingDisk;

impl Disk for RingDisk {
    fn write(
        &self,
        file: Arc<dyn File>,
        mut position: u64,
        mut slices: Vec<Slice>,
        flush: bool,
    ) -> BoxedLocal<io::Result<()>> {
        #[cfg(test)]
        if world::is_running() {
            return world::disk::write(file, position, slices, flush);
        }
        Box::pin(async move {
            while !slices.is_empty() {
                let vectors = Slice::vectors(&slices);
                let fd = Fd(descriptor(&*file).as_raw_fd());
                let entry = opcode::Writev::new(fd, vectors.as_ptr(), vectors.len() as u32)
                    .offset(position)
                    .rw_flags(if flush { libc::RWF_DSYNC } else { 0 })
                    .build();
                // SAFETY: the operation owns the file, the list on the heap and the bytes it names.
                let write = unsafe { Operation::start(entry, (file.clone(), vectors, slices)) };
                let (written, (_, _, rest)) = write.await;
                let written = written?;
                if written == 0 {
                    return Err(io::ErrorKind::WriteZero.into());
                }
                slices = rest;
                Slice::advance(&mut slices, written);
                position += written as u64;
            }
            Ok(())
        })
    }

    fn flush(&self, file: Arc<dyn File>) -> BoxedLocal<io::Result<()>> {
        #[cfg(test)]
        if world::is_running() {
            return world::disk::flush(file);
        }
        let fd = Fd(descriptor(&*file).as_raw_fd());
        let entry = opcode::Fsync::new(fd).flags(FsyncFlags::DATASYNC).build();
        // SAFETY: the operation owns the file.
        let flush = unsafe { Operation::start(entry, file) };
        Box::pin(async { flush.await.0.map(drop) })
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxedLocal<()> {
        Box::pin(super::offload(job))
    }

    fn spawn(&self, task: BoxedLocal<()>) {
        super::spawn(task);
    }

    fn now(&self) -> Instant {
        super::now()
    }

    fn sleep(&self, duration: Duration) -> BoxedLocal<()> {
        Box::pin(super::sleep(duration))
    }

    fn end_of_turn(&self) -> BoxedLocal<()> {
        Box::pin(super::end_of_turn())
    }

    fn yield_if_due(&self) -> BoxedLocal<()> {
        Box::pin(super::yield_if_due())
    }
}
