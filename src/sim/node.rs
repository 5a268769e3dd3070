//! One machine with its disks, and the node's process on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::observer;
use super::world::{Host, Process};
use crate::config::Config;
use crate::model::{BrokerId, NodeId};
use crate::runtime::FileSystem;
use crate::storage::sim::{FakeFs, Fault};

/// That of the first core. The others follow at `core.port.stride`.
pub const CLIENT_PORT: u16 = 7000;
pub const CONTROLLER_PORT: u16 = 7001;
const STRIDE: u16 = 100;

/// Small, so that a run goes round the ring many times.
const JOURNAL_BYTES: u64 = 128 << 10;

pub type Settings = Vec<(&'static str, String)>;

pub struct Node {
    pub id: NodeId,
    pub host: Host,
    /// These two count from the next start.
    pub cores: Cell<usize>,
    pub settings: RefCell<Settings>,
    /// Each is one data directory. The first also has the metadata.
    disks: RefCell<Vec<FakeFs>>,
    run: RefCell<Option<Run>>,
}

struct Run {
    process: Process,
    stop: Option<oneshot::Sender<()>>,
    exit: Rc<RefCell<Option<anyhow::Result<()>>>>,
}

pub fn address_of(broker: BrokerId) -> (Host, u16) {
    let (node, core) = broker.split().expect("a broker's id");
    (Host(node.0 as u8), CLIENT_PORT + STRIDE * core.0)
}

pub fn directory_path(disk: usize) -> String {
    format!("/data{disk}")
}

fn empty_disk(disk: usize) -> FakeFs {
    let fs = FakeFs::new(fastrand::u64(..));
    let created = fs.create_dir(directory_path(disk).as_ref());
    created.and(fs.flush_all()).expect("no fault is planned");
    fs
}

impl Node {
    pub fn new(host: Host, cores: usize, disks: usize, settings: Settings) -> Self {
        Self {
            id: NodeId(host.0.into()),
            host,
            cores: Cell::new(cores),
            settings: RefCell::new(settings),
            disks: RefCell::new((0..disks).map(empty_disk).collect()),
            run: RefCell::default(),
        }
    }

    pub fn disks(&self) -> Vec<FakeFs> {
        self.disks.borrow().clone()
    }

    pub fn process(&self) -> Option<Process> {
        self.run.borrow().as_ref().map(|run| run.process)
    }

    fn config(&self) -> Config {
        let (host, cpu) = (self.host, rustix::thread::sched_getcpu().to_string());
        let directories: Vec<_> = (0..self.disks().len()).map(directory_path).collect();
        let mut listeners = format!("PLAINTEXT://{host}:{CLIENT_PORT}");
        if !self
            .settings
            .borrow()
            .contains(&("process.roles", "broker".into()))
        {
            listeners += &format!(",CONTROLLER://{host}:{CONTROLLER_PORT}");
        }
        let own = [
            ("node.id", self.id.to_string()),
            ("cores", vec![cpu; self.cores.get()].join(",")),
            ("memory.bytes", (64 << 20).to_string()),
            ("log.dirs", directories.join(",")),
            ("listeners", listeners),
            ("controller.listener.names", "CONTROLLER".into()),
            ("metrics.listener", String::new()),
        ];
        let all = own.into_iter().chain(self.settings.borrow().clone());
        let mut config = Config::from_pairs(all).expect("valid settings");
        config.journal_bytes = Some(JOURNAL_BYTES);
        config
    }

    /// Does nothing if it runs already.
    pub fn start(&self) {
        if self.process().is_some() {
            return;
        }
        tracing::info!("Starting node {} with {} cores", self.id, self.cores.get());
        self.host.set_power(true);
        for (disk, fs) in self.disks().into_iter().enumerate() {
            self.host.mount(directory_path(disk).into(), fs);
        }
        let (process, config) = (Process::start(self.host), Arc::new(self.config()));
        let ((stop, stopping), exit) = (oneshot::channel(), Rc::new(RefCell::new(None)));
        let outcome = exit.clone();
        process.spawn(async move {
            let stopping = async { drop(stopping.await) };
            outcome.replace(Some(crate::server::simulate(config, stopping).await));
            process.halt();
        });
        let stop = Some(stop);
        self.run.replace(Some(Run {
            process,
            stop,
            exit,
        }));
    }

    /// As SIGTERM does.
    pub fn ask_to_stop(&self) {
        tracing::info!("Stopping node {}", self.id);
        self.run.borrow_mut().as_mut().map(|run| run.stop.take());
    }

    /// How it has ended by itself, if it has. It can then be started again.
    pub fn reap(&self) -> Option<anyhow::Result<()>> {
        let exit = self.run.borrow().as_ref()?.exit.take()?;
        tracing::info!("Node {} ended with {exit:?}", self.id);
        self.kill();
        Some(exit)
    }

    pub fn kill(&self) {
        let Some(run) = self.run.take() else { return };
        tracing::info!("Killing node {}", self.id);
        // What its tasks do as they are dropped must not reach the disks.
        self.disks().iter().for_each(|fs| fs.plan(Fault::Crash, 0));
        run.process.kill();
        self.disks().iter().for_each(FakeFs::kill);
        observer::forget(self.host);
    }

    /// Writes that were not flushed are kept, lost or torn.
    pub fn lose_power(&self) {
        tracing::info!("Node {} loses power", self.id);
        self.host.set_power(false);
        self.kill();
        self.disks().iter().for_each(FakeFs::lose_power);
    }

    pub fn wipe(&self, disk: usize) {
        self.kill();
        tracing::info!("Wiping disk {disk} of node {}", self.id);
        self.disks.borrow_mut()[disk] = empty_disk(disk);
    }

    pub fn wipe_all(&self) {
        (0..self.disks().len()).for_each(|disk| self.wipe(disk));
    }

    /// Removes a partition's directory from whichever disk has it.
    pub fn remove_directory(&self, name: &str) {
        self.kill();
        tracing::info!("Removing {name} from node {}", self.id);
        for (disk, fs) in self.disks().iter().enumerate() {
            let root = directory_path(disk);
            if fs.remove_dir_all(format!("{root}/{name}").as_ref()).is_ok() {
                fs.flush_dir(root.as_ref()).expect("no fault is planned");
            }
        }
    }
}
