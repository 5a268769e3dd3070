//! What one core owns: its view of the metadata, its stores and partitions, and its memory.

mod cleaning;
mod commons;
mod coordinators;
mod healing;
mod memory;
mod moves;
mod removal;
mod replicas;
mod replication;
mod topics;
mod transactions;
mod usage;

use std::cell::{Cell, Ref, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use commons::Commons;
use coordinators::Coordinators;
pub use memory::{Memory, OpenFiles};
pub use replication::Broken;
use tokio::sync::{Semaphore, mpsc, watch};
pub use topics::{LocalTopic, NotServed};
pub use usage::{Held, Usage};

use crate::config::{Config, LiveConfig};
use crate::controller::ControllerHandle;
use crate::metadata::Image;
use crate::metrics::CoreMetrics;
use crate::model::{BrokerId, CoreIndex, DirectoryId, Incarnation};
use crate::partition::Home;
use crate::quota::Leases;
use crate::runtime::{self, Meter, RingDisk, Signal};
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;
use crate::storage::{DataDirectory, Environment, JournalFile, Store, Unavailable};

/// What a core tells its node.
#[derive(Debug)]
pub enum Report {
    DirectoryFailed(DirectoryId),
}

/// A core's share of a data directory, recovered and ready.
pub struct Share {
    pub id: DirectoryId,
    pub directory: Arc<DataDirectory>,
    pub journal: JournalFile,
}

/// All that a core is given before it starts.
pub struct Outfit {
    pub config: Arc<Config>,
    pub core: CoreIndex,
    pub metrics: Arc<CoreMetrics>,
    pub images: watch::Receiver<Arc<Image>>,
    pub shares: Vec<Share>,
    pub open_files: OpenFiles,
    pub commons: Commons,
    /// Holds at most one report for each directory.
    pub reports: mpsc::UnboundedSender<Report>,
}

pub struct Shard {
    pub config: Arc<Config>,
    pub core: CoreIndex,
    pub metrics: Arc<CoreMetrics>,
    pub memory: Memory,
    pub leases: Rc<Leases>,
    pub slow_request_logged: Cell<Option<Instant>>,
    this: Weak<Self>,
    controller: ControllerHandle,
    incarnation: Incarnation,
    commons: Commons,
    home: Rc<Home>,
    links: replication::Links,
    /// For opening and closing logs.
    loads: Semaphore,
    moves: moves::Moves,
    healing: healing::Healing,
    images: RefCell<watch::Receiver<Arc<Image>>>,
    image: RefCell<Arc<Image>>,
    live: RefCell<LiveConfig>,
    topics: RefCell<topics::Topics>,
    /// Made when it is first needed for the image.
    obstructions: RefCell<Option<removal::Obstructions>>,
    coordinators: Coordinators,
    transactions: transactions::Transactions,
    stores: Vec<(DirectoryId, Rc<Store>)>,
    /// That of each store.
    directories: Vec<Arc<DataDirectory>>,
    reports: mpsc::UnboundedSender<Report>,
}

impl Shard {
    /// Starts the stores and the background tasks, on the core.
    pub fn start(outfit: Outfit, controller: ControllerHandle) -> std::io::Result<Rc<Self>> {
        let Outfit {
            config,
            core,
            metrics,
            mut images,
            shares,
            open_files,
            commons,
            reports,
        } = outfit;
        let locks: Vec<_> = shares
            .iter()
            .filter_map(|share| share.directory.write_lock())
            .collect();
        runtime::hold_until_drained(&locks)?;
        let memory = Memory::new(&config, open_files);
        let start_store = |share: Share| {
            let environment = Environment {
                root: share.directory.root.clone(),
                reserve: share.directory.fs.clone(),
                backlog: share.directory.backlog.clone(),
                disk: Rc::new(RingDisk),
                pool: memory.pool.clone(),
                metrics: metrics.clone(),
            };
            (
                share.id,
                Store::start(environment, memory.store_limits, share.journal),
            )
        };
        let directories = shares.iter().map(|share| share.directory.clone()).collect();
        let stores = shares.into_iter().map(start_store).collect();
        let image = images.borrow_and_update().clone();
        let home = Rc::new(Home {
            config: config.clone(),
            lease: controller.lease(),
            metrics: metrics.clone(),
            restless: RefCell::default(),
            roused: Signal::default(),
            under_replicated: Meter::default(),
            below_min_in_sync: Meter::default(),
        });
        let (burst, window) = (config.limits.quota_burst, config.limits.quota_window);
        let shard = Rc::new_cyclic(|this| Self {
            leases: Leases::new(commons.ledger.clone(), burst, window),
            this: this.clone(),
            incarnation: controller.caller().incarnation,
            controller,
            commons,
            home,
            slow_request_logged: Cell::new(None),
            links: replication::Links::default(),
            loads: Semaphore::new(replicas::LOADS_AT_ONCE),
            moves: moves::Moves::default(),
            healing: healing::Healing::default(),
            coordinators: Coordinators::new(&config),
            transactions: transactions::Transactions::default(),
            live: RefCell::new(image.live_config(&config)),
            config,
            core,
            metrics,
            memory,
            images: RefCell::new(images),
            image: RefCell::new(image),
            topics: RefCell::default(),
            obstructions: RefCell::default(),
            stores,
            directories,
            reports,
        });
        for (id, store) in shard.stores.clone() {
            runtime::spawn(shard.clone().remove_replicas(id, store.clone()));
            let shard = shard.clone();
            runtime::spawn(async move {
                store.failure().await;
                shard.report(Report::DirectoryFailed(id));
            });
        }
        runtime::spawn(shard.clone().sweep_topics());
        runtime::spawn(shard.clone().review_leaders());
        runtime::spawn(shard.clone().check_retention());
        if shard.config.log_cleaner_enable {
            runtime::spawn(shard.clone().run_cleaner());
        }
        if shard.config.log_scrub_bytes_per_second > 0 {
            runtime::spawn(shard.clone().run_scrub());
        }
        shard.start_coordinators();
        shard.start_transactions();
        runtime::spawn(shard.clone().publish_gauges());
        runtime::spawn(shard.memory.pool.clone().shed_spare());
        Ok(shard)
    }

    pub fn tls(&self) -> &NodeTls {
        &self.controller.tls
    }

    pub fn logins(&self) -> &Logins {
        &self.controller.logins
    }

    pub fn broker_id(&self) -> BrokerId {
        BrokerId::of(self.config.node_id, self.core)
    }

    /// The image as of the last [`Self::catch_up`].
    pub fn image(&self) -> Ref<'_, Arc<Image>> {
        self.image.borrow()
    }

    /// The node's dynamic settings in [`Self::image`].
    pub fn live(&self) -> Ref<'_, LiveConfig> {
        self.live.borrow()
    }

    /// Takes on the latest image. Every request does this first, because another core may already
    /// have told its client of a change.
    pub fn catch_up(&self) {
        let mut images = self.images.borrow_mut();
        if !images.has_changed().unwrap_or(false) {
            return;
        }
        let image = images.borrow_and_update().clone();
        let node_settings_changed = !image.has_node_settings_of(&self.image());
        if node_settings_changed {
            self.live.replace(image.live_config(&self.config));
        }
        if !image.has_removals_of(&self.image()) {
            self.obstructions.take();
        }
        self.topics.borrow_mut().outdate(node_settings_changed);
        let online = image
            .node(self.config.node_id)
            .map_or(&[][..], |node| &node.directories);
        for (_, store) in self.stores.iter().filter(|(id, _)| !online.contains(id)) {
            store.go_offline();
        }
        self.image.replace(image);
    }

    /// Waits until the image satisfies `condition`. Returns `false` if the controller stops first.
    async fn wait_for_image(&self, mut condition: impl FnMut(&Image) -> bool) -> bool {
        let mut images = self.images.borrow().clone();
        loop {
            self.catch_up();
            if condition(&self.image()) {
                return true;
            }
            if images.changed().await.is_err() {
                return false;
            }
        }
    }

    /// Like [`Self::wait_for_image`], for a task that has nothing to do once the controller stops.
    async fn until_image(&self, condition: impl FnMut(&Image) -> bool) {
        if !self.wait_for_image(condition).await {
            std::future::pending().await
        }
    }

    fn store(&self, directory: DirectoryId) -> Result<&Rc<Store>, Unavailable> {
        let found = self.stores.iter().find(|(id, _)| *id == directory);
        found.map(|(_, store)| store).ok_or(Unavailable::Offline)
    }

    fn report(&self, report: Report) {
        // The node stops listening when it shuts down.
        let _ = self.reports.send(report);
    }

    /// Settles all logs. Returns whether every directory that was online closed cleanly.
    pub async fn close(&self) -> bool {
        let online = self
            .stores
            .iter()
            .filter(|(_, store)| store.check().is_ok());
        let closed = futures_util::future::join_all(online.map(|(_, store)| store.close())).await;
        closed.iter().all(Result::is_ok)
    }

    /// Also tells the controller's thread that this core makes progress.
    async fn publish_gauges(self: Rc<Self>) {
        loop {
            let (metrics, home, now) = (&self.metrics, &self.home, runtime::now());
            let mut online = self.stores.iter().filter(|(_, s)| s.check().is_ok());
            if !online.any(|(_, store)| store.is_stalled(now)) {
                self.controller.pulse(self.core, now);
            }
            (metrics.under_replicated_partitions).set(home.under_replicated.get() as u64);
            (metrics.under_min_in_sync_partitions).set(home.below_min_in_sync.get() as u64);
            let offline = self
                .stores
                .iter()
                .filter(|(_, store)| store.check().is_err());
            metrics.offline_directories.set(offline.count() as u64);
            self.memory.publish(metrics);
            let full = self.stores.iter().filter(|(_, store)| store.is_full());
            metrics.full_directories.set(full.count() as u64);
            if self.core.0 == 0 {
                (metrics.quota_accounts).set(self.leases.ledger().accounts() as u64);
                let (image, held) = (self.image(), self.image().elections());
                (metrics.offline_partitions).set(image.offline_partitions() as u64);
                metrics.elections.add(held.all - metrics.elections.get());
                (metrics.unclean_elections).add(held.unclean - metrics.unclean_elections.get());
            }
            metrics.ring_enters.raise_to(runtime::enters());
            let load = runtime::load();
            (metrics.busy_microseconds).raise_to(load.cpu_time.as_micros() as u64);
            metrics.stalls.raise_to(load.stalls);
            metrics.cross_core_wakes.raise_to(load.cross_core_wakes);
            (metrics.memory_limit_bytes)
                .set(self.config.memory_bytes / self.config.cores.len() as u64);
            runtime::sleep(Duration::from_millis(250)).await;
        }
    }
}
