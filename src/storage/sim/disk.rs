//! A core's ring and helper threads. Each operation starts and completes after random delays.

use std::any::Any;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::BoxedLocal;

use super::Executor;
use super::file::{FakeFile, assert_aligned};
use crate::runtime::{Disk, File, Slice};

#[derive(Clone)]
pub struct FakeDisk(pub Rc<Executor>);

impl FakeDisk {
    /// Mostly short, and now and then so long that much else overtakes.
    fn delay(&self) -> BoxedLocal<()> {
        let mut rng = self.0.rng();
        let most = if rng.u8(..10) == 0 { 5000 } else { 200 };
        self.0.sleep(Duration::from_micros(rng.u64(1..most)))
    }
}

fn fake(file: &dyn File) -> &FakeFile {
    (file as &dyn Any).downcast_ref().expect("a fake file")
}

/// [`Disk::write`], which is in flight for as long as `delay` takes.
pub async fn write_after(
    delay: impl AsyncFnOnce(),
    file: Arc<dyn File>,
    position: u64,
    slices: Vec<Slice>,
    flush: bool,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    for slice in &slices {
        assert_aligned(slice, position);
        bytes.extend_from_slice(slice);
    }
    let range = fake(&*file).begin_direct(&bytes, position)?;
    delay().await;
    fake(&*file).finish_direct(range, flush)
}

/// [`Disk::flush`], likewise.
pub fn flush_after<D: AsyncFnOnce()>(
    delay: D,
    file: &dyn File,
) -> impl Future<Output = io::Result<()>> + use<D> {
    let FakeFile { fs, file, .. } = fake(file);
    let (fs, file) = (fs.clone(), *file);
    let submitted = fs.state().files[file].clock;
    async move {
        delay().await;
        fs.state().flush_file(file, submitted)
    }
}

impl Disk for FakeDisk {
    fn write(
        &self,
        file: Arc<dyn File>,
        position: u64,
        slices: Vec<Slice>,
        flush: bool,
    ) -> BoxedLocal<io::Result<()>> {
        let disk = self.clone();
        Box::pin(write_after(
            move || disk.delay(),
            file,
            position,
            slices,
            flush,
        ))
    }

    fn flush(&self, file: Arc<dyn File>) -> BoxedLocal<io::Result<()>> {
        let disk = self.clone();
        Box::pin(flush_after(move || disk.delay(), &*file))
    }

    /// The job's calls happen at one instant, though a fault can hit any of them.
    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxedLocal<()> {
        let disk = self.clone();
        Box::pin(async move {
            disk.delay().await;
            job();
            disk.delay().await;
        })
    }

    fn spawn(&self, task: BoxedLocal<()>) {
        self.0.spawn(task);
    }

    fn now(&self) -> std::time::Instant {
        static START: std::sync::LazyLock<std::time::Instant> =
            std::sync::LazyLock::new(std::time::Instant::now);
        *START + self.0.now()
    }

    fn sleep(&self, duration: Duration) -> BoxedLocal<()> {
        self.0.sleep(duration)
    }

    fn end_of_turn(&self) -> BoxedLocal<()> {
        self.0.sleep(Duration::ZERO)
    }

    fn yield_if_due(&self) -> BoxedLocal<()> {
        match self.0.rng().u8(..4) {
            0 => self.0.sleep(Duration::from_micros(20)),
            _ => Box::pin(async {}),
        }
    }
}
