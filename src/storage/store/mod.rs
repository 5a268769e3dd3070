//! One core's share of one data directory: its journal, and the logs that use it.
//!
//! This file holds the store's state; the others each add one activity.

mod aborts;
mod append;
mod checkpoint;
mod commit;
mod compaction;
mod cut;
mod direct;
mod freeing;
mod logs;
mod read;
mod retention;
mod scrub;
mod search;
mod segments;
mod space;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use slab::Slab;
use tokio::sync::oneshot;

pub use append::{AppendPolicy, Durability};
pub use cut::Hold;
pub use read::Found;

use super::backlog::Backlog;
use super::cold::Window;
use super::error::{Result, StorageError, Unavailable};
use super::journal::{Journal, JournalFile, Seq};
use super::log::{Inner, Log};
use super::reserve::Reserve;
use super::tail::TailMemory;
use crate::metrics::CoreMetrics;
use crate::model::PartitionId;
use crate::runtime::{Disk, FileSystem, Meter, Pool, Signal};

/// What a store runs on.
#[derive(Clone)]
pub struct Environment {
    pub root: Arc<Path>,
    /// The file system of `root`.
    pub reserve: Reserve,
    pub backlog: Backlog,
    pub disk: Rc<dyn Disk>,
    pub pool: Pool,
    pub metrics: Arc<CoreMetrics>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// With this much memory holding bytes that the segments lack, appends wait.
    pub dirty_bytes: usize,
    /// With this much memory kept for readers, they read from files instead.
    pub cache_bytes: usize,
    /// With this much waiting for a commit, appends wait too.
    pub staged_bytes: u64,
    /// With this many segments open for writing, the one opened first is closed.
    pub open_files: usize,
    /// With this many segments kept open for readers that may go on, further readers do without.
    pub windows: usize,
    /// A batch of this size skips the journal.
    pub direct_bytes: usize,
    /// A log's segment is written once it lacks this much.
    pub write_bytes: usize,
    /// How many stores may be filling the same file system.
    pub sharers: usize,
}

impl Limits {
    /// Limits for a store that may use `memory_bytes`.
    pub fn new(memory_bytes: usize, open_files: usize, sharers: usize) -> Self {
        Self {
            dirty_bytes: memory_bytes - memory_bytes / 3,
            cache_bytes: memory_bytes / 3,
            staged_bytes: (memory_bytes as u64 / 32).clamp(256 << 10, append::MAX_STAGED_BYTES),
            open_files: open_files - open_files / 4,
            windows: (open_files / 4).min(1024),
            direct_bytes: 128 << 10,
            write_bytes: 512 << 10,
            sharers,
        }
    }
}

pub struct Store {
    env: Environment,
    limits: Limits,
    memory: TailMemory,
    journal: RefCell<Journal>,
    journal_file: RefCell<JournalFile>,
    capacity: u64,
    salt: u64,
    /// See [`Superblock::prepared`](super::journal::Superblock::prepared).
    prepared: Cell<u64>,
    awaiting: RefCell<commit::Awaiting>,
    /// The logs that need the journal, by the oldest frame that they need.
    pins: RefCell<BTreeMap<(Seq, PartitionId), Rc<Log>>>,
    /// What one checkpoint of every pinned log would write to the journal.
    carried: Meter,
    open_files: RefCell<VecDeque<Weak<Log>>>,
    /// The log whose last block was loaded last. No other has a tail without a pin.
    loaded: RefCell<Weak<Log>>,
    windows: RefCell<BTreeMap<read::WindowKey, Window>>,
    excerpts: RefCell<VecDeque<aborts::Excerpt>>,
    segment_writes: tokio::sync::Semaphore,
    allowance: space::Allowance,
    /// The period of the shortest running `flush.ms` timer.
    flush_timer: Cell<Option<Duration>>,
    last_commit: Cell<Option<Instant>>,
    /// When the writes and flushes began that commits wait for.
    under_way: RefCell<Slab<Instant>>,
    ticks: Cell<u64>,
    /// Bytes, since the start.
    appended: Cell<u64>,
    phase: Cell<Phase>,
    /// A frame was staged, or a flush asked for.
    staged: Signal,
    /// A commit or flush has finished, or journal space or memory was freed.
    progress: Signal,
    /// Upkeep may be due.
    work: Signal,
    /// The phase changed.
    ended: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    Closing,
    Closed,
    Failed,
}

/// The store has failed, and the cause is logged.
pub(super) struct Failed;

impl From<Failed> for Unavailable {
    fn from(_: Failed) -> Self {
        Self::Offline
    }
}

impl Store {
    /// Starts the store's tasks. `journal` comes from [`recover`](super::recover).
    pub fn start(env: Environment, limits: Limits, journal: JournalFile) -> Rc<Self> {
        let superblock = journal.superblock;
        let salt = superblock.salt.expect("recovery starts the journal");
        let store = Rc::new(Self {
            memory: TailMemory {
                pool: env.pool.clone(),
                dirty: Meter::default(),
                cached: Meter::default(),
            },
            journal: RefCell::new(Journal::new(superblock.capacity, salt, env.pool.clone())),
            journal_file: RefCell::new(journal),
            capacity: superblock.capacity,
            prepared: Cell::new(superblock.prepared),
            salt,
            env,
            limits,
            awaiting: RefCell::default(),
            pins: RefCell::default(),
            carried: Meter::default(),
            open_files: RefCell::default(),
            loaded: RefCell::default(),
            windows: RefCell::default(),
            excerpts: RefCell::default(),
            segment_writes: tokio::sync::Semaphore::new(segments::WRITES_IN_FLIGHT),
            allowance: space::Allowance::default(),
            flush_timer: Cell::new(None),
            last_commit: Cell::new(None),
            under_way: RefCell::default(),
            ticks: Cell::new(0),
            appended: Cell::new(0),
            phase: Cell::new(Phase::Open),
            staged: Signal::default(),
            progress: Signal::default(),
            work: Signal::default(),
            ended: Signal::default(),
        });
        store.start_commits();
        store.start_upkeep();
        store
    }

    /// Settles every log and retires the journal, so that the next start has nothing to replay.
    pub async fn close(&self) -> Result<(), Unavailable> {
        self.check()?;
        self.enter(Phase::Closing);
        self.ended
            .until(|| self.phase.get() != Phase::Closing)
            .await;
        Ok(self.alive()?)
    }

    /// Whether the store takes requests.
    pub fn check(&self) -> Result<(), Unavailable> {
        match self.phase.get() {
            Phase::Open => Ok(()),
            _ => Err(Unavailable::Offline),
        }
    }

    /// Resolves when a write or flush has failed.
    pub async fn failure(&self) {
        self.ended.until(|| self.alive().is_err()).await;
    }

    /// Takes the store offline because its directory failed on another core.
    pub fn go_offline(&self) {
        self.enter(Phase::Failed);
        for log in self.pins.borrow().values() {
            log.abandon(Unavailable::Offline);
        }
    }

    #[cfg(test)]
    pub(super) fn memory(&self) -> &TailMemory {
        &self.memory
    }

    #[cfg(test)]
    pub(super) fn head(&self) -> Seq {
        self.superblock().head.seq
    }

    fn alive(&self) -> Result<(), Failed> {
        match self.phase.get() {
            Phase::Failed => Err(Failed),
            _ => Ok(()),
        }
    }

    fn enter(&self, phase: Phase) {
        if self.alive().is_ok() {
            self.phase.set(phase);
        }
        for signal in [&self.staged, &self.progress, &self.work, &self.ended] {
            signal.notify();
        }
    }

    /// After a failed write or flush nothing is known about the disk, and a second try could
    /// succeed without storing anything. So the first failure is the last.
    fn survive<T>(&self, result: Result<T, StorageError>) -> Result<T, Failed> {
        self.alive()?;
        result.map_err(|error| {
            tracing::error!(
                "The directory {} goes offline: {error}",
                self.env.root.display()
            );
            self.go_offline();
            Failed
        })
    }

    /// Waits for a condition that changes with `signal`, unless the store fails first.
    async fn wait(
        &self,
        signal: &Signal,
        mut condition: impl FnMut() -> bool,
    ) -> Result<(), Failed> {
        signal.until(|| self.alive().is_err() || condition()).await;
        self.alive()
    }

    fn spawn<F>(self: &Rc<Self>, task: impl FnOnce(Rc<Self>) -> F)
    where
        F: Future<Output = Result<(), Failed>> + 'static,
    {
        let task = task(self.clone());
        // A failure is logged where it happens.
        self.env.disk.spawn(Box::pin(async { drop(task.await) }));
    }

    /// Starts `task` now, and lets it run to its end even if the caller is dropped: a checkpoint
    /// must not end halfway.
    fn detached<T: 'static, F: Future<Output = T> + 'static, S: FnOnce(Rc<Self>) -> F>(
        self: &Rc<Self>,
        task: S,
    ) -> impl Future<Output = T> + use<T, F, S> {
        let (task, (sender, outcome)) = (task(self.clone()), oneshot::channel());
        self.spawn(|_| async {
            let _ = sender.send(task.await);
            Ok(())
        });
        async { outcome.await.expect("tasks are never dropped") }
    }

    /// Runs blocking calls, given the file system and the data directory, away from the core.
    async fn offload<T: Send + 'static>(
        &self,
        job: impl FnOnce(&dyn FileSystem, &Path) -> T + Send + 'static,
    ) -> T {
        let (fs, root) = (self.env.reserve.clone(), self.env.root.clone());
        let (sender, outcome) = mpsc::sync_channel(1);
        let job = move || drop(sender.send(job(&fs, &root)));
        self.env.disk.offload(Box::new(job)).await;
        outcome.try_recv().expect("the job ran")
    }

    /// Records the oldest frame that `log` needs.
    fn pin(&self, log: &Rc<Log>, inner: &mut Inner, pin: Option<Seq>) {
        let mut pins = self.pins.borrow_mut();
        if let Some(old) = std::mem::replace(&mut inner.pin, pin) {
            pins.remove(&(old, log.id));
        }
        match pin {
            Some(seq) => drop(pins.insert((seq, log.id), log.clone())),
            None => inner.carried = None,
        }
    }
}
