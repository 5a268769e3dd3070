//! The one thread of a client, which does all its I/O, and the results that come back from it.

use std::{
    cell::Cell,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    thread::{self, JoinHandle},
};

use tokio::{
    runtime,
    sync::{mpsc, oneshot},
    task::{coop, spawn_local},
};

use super::{
    Config, Error,
    net::{Cluster, Settings},
};

type Job = Box<dyn FnOnce(&Cluster) + Send>;

thread_local! {
    static IS_DRIVER: Cell<bool> = const { Cell::new(false) };
}

/// Owns the thread. Dropping it cancels what still runs there, and closes the connections.
#[derive(Debug)]
pub struct Driver {
    /// Both are there until the drop.
    jobs: Option<mpsc::UnboundedSender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Driver {
    /// Checks the settings that all clients share. Nothing connects until a job asks for it.
    /// `kind`, such as "producer", goes into the thread's name and the default `client.id`.
    pub fn start(kind: &str, config: &Config) -> Result<Self, Error> {
        let settings = Settings::read(kind, config)?;
        let failed = |cause| Error::Thread(Arc::new(cause));
        let (started, start) = std::sync::mpsc::channel();
        let (jobs, mut inbox) = mpsc::unbounded_channel::<Job>();
        let serve = move || {
            IS_DRIVER.set(true);
            let mut runtime = runtime::Builder::new_current_thread();
            let runtime = match runtime.enable_all().build_local(Default::default()) {
                Ok(runtime) => runtime,
                Err(cause) => return started.send(cause).unwrap_or_default(),
            };
            drop(started);
            let cluster = Cluster::new(settings);
            runtime.block_on(async {
                while let Some(job) = inbox.recv().await {
                    job(&cluster);
                }
            });
            // Does not wait for a host name that is still being looked up.
            runtime.shutdown_background();
        };
        let thread = thread::Builder::new().name(format!("bobbin-{kind}"));
        let thread = thread.spawn(serve).map_err(failed)?;
        if let Ok(cause) = start.recv() {
            return Err(failed(cause));
        }
        Ok(Self {
            jobs: Some(jobs),
            thread: Some(thread),
        })
    }

    /// Runs `job` as a task on the thread, where it may use `Rc` and `spawn_local`. Jobs start in
    /// the order of the calls, and go on if the result is dropped.
    pub fn run<T, F>(&self, job: impl FnOnce(Cluster) -> F + Send + 'static) -> Pending<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + 'static,
    {
        let (done, pending) = Pending::new();
        let job: Job = Box::new(move |cluster| {
            let work = job(cluster.clone());
            spawn_local(async move { _ = done.send(work.await) });
        });
        if let Some(jobs) = &self.jobs {
            _ = jobs.send(job);
        }
        pending
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take().filter(|_| !IS_DRIVER.get()) {
            _ = thread.join();
        }
    }
}

/// The result of an operation that is under way: `.await` it under any executor, or
/// [`wait`](Self::wait) for it. Dropping it does not cancel the operation.
#[derive(Debug)]
#[must_use = "the operation may fail"]
pub struct Pending<T>(oneshot::Receiver<Result<T, Error>>);

impl<T> Pending<T> {
    /// Dropping the sender gives [`Error::Stopped`].
    pub(super) fn new() -> (oneshot::Sender<Result<T, Error>>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self(receiver))
    }

    /// Blocks this thread until the result is there.
    pub fn wait(self) -> Result<T, Error> {
        block_on(self)
    }
}

impl<T> From<Result<T, Error>> for Pending<T> {
    fn from(result: Result<T, Error>) -> Self {
        let (done, pending) = Self::new();
        _ = done.send(result);
        pending
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let received = Pin::new(&mut self.0).poll(context);
        received.map(|result| result.unwrap_or(Err(Error::Stopped)))
    }
}

/// Parks this thread until `work` is done. A client's own thread would wait for itself, so there
/// it fails unless `work` is done at once.
pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    // Within a Tokio task that has spent its budget, a channel would never be ready.
    let work = coop::unconstrained(work);
    if IS_DRIVER.get() {
        let refusal = Error::Usage("a callback cannot wait for a client");
        return futures_util::FutureExt::now_or_never(work).unwrap_or(Err(refusal));
    }
    futures_lite::future::block_on(work)
}
