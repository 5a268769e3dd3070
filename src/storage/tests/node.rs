//! One data directory with its stores, through starts and crashes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use uuid::Uuid;

use super::ledger::Ledger;
use super::load::Client;
use crate::metrics::CoreMetrics;
use crate::model::{Offset, PartitionId, Timestamp, TopicId};
use crate::runtime::Pool;
use crate::storage::error::Context;
use crate::storage::sim::{Executor, FakeDisk, FakeFs, Fault};
use crate::storage::{
    AppendPolicy, Backlog, Deferral, Durability, Environment, Limits, Recovery, Reserve,
    RollPolicy, StorageError, Store, Unavailable, recover,
};

/// Work that takes longer than this in virtual time is deadlocked.
const PATIENCE: Duration = Duration::from_secs(600);

pub const POLICY: AppendPolicy = AppendPolicy {
    roll: RollPolicy {
        bytes: 64 << 10,
        index_bytes: 1 << 20,
        age_ms: i64::MAX,
    },
    index_interval: 1000,
    durability: Durability::Flush,
    producer_expiry_ms: i64::MAX,
    is_essential: false,
};

pub fn write_behind(flush_ms: u64, flush_records: u64) -> AppendPolicy {
    let durability = Durability::WriteBehind {
        flush_after: Duration::from_millis(flush_ms),
        flush_records,
    };
    AppendPolicy {
        durability,
        ..POLICY
    }
}

thread_local! {
    /// Shared by a test's nodes, because fresh huge pages would take most of its time.
    static POOL: Pool = Pool::new(64 << 20);
}

pub struct Partition {
    pub id: PartitionId,
    pub name: String,
    pub policy: AppendPolicy,
    pub ledger: RefCell<Ledger>,
}

#[derive(Debug)]
pub enum NoStart {
    Recovery(StorageError),
    Log(Unavailable),
    Crashed,
}

pub struct Node {
    pub rng: Rng,
    pub fs: FakeFs,
    pub executor: Rc<Executor>,
    pub metrics: Arc<CoreMetrics>,
    /// These five count from the next start on.
    pub cores: usize,
    pub journal_bytes: u64,
    pub limits: Limits,
    pub accept_loss: bool,
    /// See [`Deferral`].
    pub deferred_bytes: Option<usize>,
    pub partitions: Vec<Rc<Partition>>,
    /// The names of deleted partitions whose directories may still be there.
    deleted: BTreeSet<String>,
    pub stores: Vec<Rc<Store>>,
    pub clients: Vec<Client>,
    /// Called after every step of the executor.
    pub monitor: Box<dyn Fn(&Node)>,
    /// When a call first failed in this process.
    failed_at: Cell<Option<Duration>>,
}

pub fn path(name: &str) -> PathBuf {
    Path::new("/").join(name)
}

pub fn wall_clock(executor: &Executor) -> Timestamp {
    Timestamp(1_000_000 + executor.now().as_millis() as i64)
}

impl Node {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            fs: FakeFs::new(rng.u64(..)),
            executor: Executor::new(rng.u64(..)),
            rng,
            metrics: Arc::default(),
            cores: 1,
            journal_bytes: 256 << 10,
            limits: Limits {
                write_bytes: 16 << 10,
                ..Limits::new(2 << 20, 4, 3)
            },
            accept_loss: false,
            deferred_bytes: None,
            partitions: Vec::new(),
            deleted: BTreeSet::new(),
            stores: Vec::new(),
            clients: Vec::new(),
            monitor: Box::new(|_| {}),
            failed_at: Cell::new(None),
        }
    }

    /// A node with the partitions `t-0`, `t-1` and so on, not started yet.
    pub fn with(seed: u64, partitions: usize, policy: AppendPolicy) -> Self {
        let mut node = Self::new(seed);
        (0..partitions).for_each(|index| node.create(format!("t-{index}"), policy));
        node
    }

    /// The partition is opened by the next start, or by [`Self::open`].
    pub fn create(&mut self, name: String, policy: AppendPolicy) {
        let topic = TopicId(Uuid::from_u128(self.rng.u128(..)));
        self.partitions.push(Rc::new(Partition {
            id: PartitionId { topic, index: 0 },
            name,
            policy,
            ledger: RefCell::default(),
        }));
    }

    /// Deletes the partition of a client, whatever it is doing, and returns its name.
    pub fn delete(&mut self, client: usize) -> Result<String, NoStart> {
        let Client {
            store,
            log,
            partition,
            ..
        } = self.clients.remove(client);
        self.partitions.retain(|other| other.id != partition.id);
        self.deleted.insert(partition.name.clone());
        let discarded = self.run(async move { store.discard(&log).await })?;
        discarded.map_err(NoStart::Log)?;
        self.remove_deleted()?;
        Ok(partition.name.clone())
    }

    /// Removes the replica of a client, whatever it is doing, and adds it again, empty.
    pub fn remove_and_add(&mut self, client: usize) -> Result<(), NoStart> {
        let old = self.clients[client].partition.clone();
        self.delete(client)?;
        let mut ledger = Ledger::default();
        ledger.replica.has_peers = old.ledger.borrow().replica.has_peers;
        self.partitions.push(Rc::new(Partition {
            name: old.name.clone(),
            ledger: ledger.into(),
            ..*old
        }));
        self.serve(self.partitions.len() - 1)
    }

    /// Releases the log of a client, whatever it is doing, and serves it on any core.
    pub fn move_to_any_core(&mut self, client: usize) -> Result<(), NoStart> {
        let old = self.clients.remove(client);
        let (store, log) = (old.store.clone(), old.log.clone());
        let (cuts, mark) = (log.cuts(), log.high_watermark());
        let released = self.run(async move { store.release(&log).await })?;
        released.map_err(NoStart::Log)?;
        let place = (self.partitions.iter()).position(|other| other.id == old.partition.id);
        self.serve(place.unwrap())?;
        let log = &self.clients.last().unwrap().log;
        assert_eq!(log.end_offset(), old.log.end_offset());
        assert!(log.high_watermark() >= mark || old.log.cuts() != cuts);
        Ok(())
    }

    /// Gives every partition peers.
    pub fn with_peers(self) -> Self {
        self.each_ledger(|ledger| ledger.replica.has_peers = true);
        self
    }

    fn remove_deleted(&mut self) -> Result<(), NoStart> {
        if self.deleted.is_empty() {
            return Ok(());
        }
        let (store, names) = (self.stores[0].clone(), self.deleted.iter().cloned());
        let names = names.collect();
        let removed = self.run(async move { store.remove(names).await })?;
        removed.map_err(NoStart::Log)?;
        self.deleted.clear();
        Ok(())
    }

    /// Runs all tasks until `work` is done, or the process has crashed.
    pub fn run<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> Result<T, NoStart> {
        let outcome = Rc::new(Cell::new(None));
        let sender = outcome.clone();
        self.executor
            .spawn(async move { sender.set(Some(work.await)) });
        let deadline = self.executor.now() + PATIENCE;
        loop {
            match self.fs.struck() {
                Some(Fault::Crash) => return Err(NoStart::Crashed),
                Some(_) if self.failed_at.get().is_none() => {
                    self.failed_at.set(Some(self.executor.now()));
                }
                _ => {}
            }
            if let Some(outcome) = outcome.take() {
                return Ok(outcome);
            }
            let stepped = self.executor.step();
            assert!(stepped && self.executor.now() < deadline, "deadlock");
            (self.monitor)(self);
        }
    }

    pub fn wait(&self, seconds: u64) {
        // A crash meanwhile shows in `fs.struck`.
        let _ = self.run(self.executor.sleep(Duration::from_secs(seconds)));
    }

    /// Recovers the directory, and starts the stores.
    pub fn recover(&mut self) -> Result<(), NoStart> {
        let salts: Vec<u64> = (0..self.cores).map(|_| self.rng.u64(..)).collect();
        let dir_name = |id| {
            let partition = self.partitions.iter().find(|partition| partition.id == id);
            partition.map(|partition| partition.name.clone())
        };
        let reserve = Reserve::open(Arc::new(self.fs.clone()), &path(""));
        let reserve = reserve.to("open", &path("")).map_err(NoStart::Recovery)?;
        let backlog = Backlog::default();
        let journals = recover(&Recovery {
            fs: &reserve,
            root: &path(""),
            dir_name: &dir_name,
            salts: &salts,
            journal_bytes: self.journal_bytes,
            accept_loss: self.accept_loss,
            now: wall_clock(&self.executor),
            deferral: self.deferred_bytes.map(|bytes| Deferral {
                backlog: &backlog,
                least_logs: 1,
                bytes,
            }),
        });
        let env = Environment {
            root: path("").into(),
            reserve,
            backlog,
            disk: Rc::new(FakeDisk(self.executor.clone())),
            pool: POOL.with(Pool::clone),
            metrics: self.metrics.clone(),
        };
        let journals = journals.map_err(NoStart::Recovery)?.into_iter();
        let start = |journal| Store::start(env.clone(), self.limits, journal);
        self.stores = journals.map(start).collect();
        self.each_ledger(Ledger::expect_flushed);
        self.remove_deleted()
    }

    /// Opens a partition on any core, without checking it.
    pub fn open(&mut self, partition: usize) -> Result<Client, NoStart> {
        let partition = self.partitions[partition].clone();
        let store = self.rng.choice(&self.stores).unwrap().clone();
        let executor = self.executor.clone();
        let opened = self.run(async move {
            let now = wall_clock(&executor);
            let log = store.open(partition.id, &partition.name, now).await?;
            if !partition.ledger.borrow().replica.has_peers {
                log.bound_high_watermark(Offset::MAX);
            }
            Ok(Client {
                executor,
                store,
                log,
                partition,
            })
        });
        opened?.map_err(NoStart::Log)
    }

    /// Opens a partition, and checks all of it against its ledger.
    pub fn serve(&mut self, partition: usize) -> Result<(), NoStart> {
        let client = self.open(partition)?;
        client.partition.ledger.borrow_mut().reopen(&client.log);
        self.clients.push(client.clone());
        let read = self.run(async move { client.read_all().await })?;
        read.map_err(NoStart::Log)
    }

    pub fn try_start(&mut self) -> Result<(), NoStart> {
        self.recover()?;
        (0..self.partitions.len()).try_for_each(|partition| self.serve(partition))
    }

    pub fn start(&mut self) {
        self.try_start().unwrap();
    }

    /// Closes every store, and ends the process.
    pub fn close(&mut self) {
        let stores = self.stores.clone();
        let closes = stores
            .into_iter()
            .map(|store| async move { store.close().await });
        let closed = self.run(futures_util::future::try_join_all(closes));
        if let Ok(Ok(_)) = closed {
            self.each_ledger(Ledger::expect_flushed);
        } else {
            assert!(self.fs.struck().is_some(), "cannot close: {closed:?}");
        }
        self.kill();
    }

    pub fn kill(&mut self) {
        self.end_process();
        self.fs.kill();
    }

    pub fn lose_power(&mut self) {
        self.end_process();
        self.each_ledger(Ledger::forget_unflushed);
        self.fs.lose_power();
    }

    fn end_process(&mut self) {
        let now = self.failed_at.take().unwrap_or(self.executor.now());
        self.each_ledger(|ledger| ledger.stop_clock(now));
        if let Some(Fault::Error | Fault::FlushError | Fault::FlushFull) = self.fs.struck() {
            self.each_ledger(Ledger::forget_unflushed);
        }
        self.executor.clear();
        self.stores.clear();
        self.clients.clear();
    }

    fn each_ledger(&self, change: impl Fn(&mut Ledger)) {
        for partition in &self.partitions {
            change(&mut partition.ledger.borrow_mut());
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.executor.clear();
    }
}
