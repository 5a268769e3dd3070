//! A node from its start to its stop. It starts no thread, binds no port and hears no signal: a
//! [`Host`] does, so the simulator runs this as it is.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use tokio::sync::{mpsc, oneshot, watch};

use super::admission::Admission;
use super::directories::Directories;
use super::readiness::Readiness;
use crate::config::Config;
use crate::controller::{ControllerHandle, ControllerTask, Registration};
use crate::metadata::{Node, NodeState};
use crate::metrics::{CoreMetrics, QuorumMetrics};
use crate::model::{CoreIndex, DirectoryId};
use crate::runtime::unpinned;
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;
use crate::shard::{Commons, OpenFiles, Outfit, Report, Share};

/// Before a request is repeated that the controller left unanswered.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A stopping node serves on for this long after others have taken its partitions over, so that
/// clients are told the new leaders rather than cut off.
const GRACE: Duration = Duration::from_millis(300);

/// The outcome of something that a [`Host`] runs.
pub type Ended = oneshot::Receiver<anyhow::Result<()>>;

/// What a node runs on. Each call returns at once.
pub trait Host {
    /// Runs the task with the controller listeners.
    fn start_controller(&mut self, task: ControllerTask) -> anyhow::Result<Ended>;
    /// Runs a core with its listeners.
    fn start_core(&mut self, launch: Launch) -> anyhow::Result<Ended>;
}

/// A core's part of the node, without its sockets.
pub struct Launch {
    pub outfit: Outfit,
    pub controller: ControllerHandle,
    pub admission: Admission,
    pub started: oneshot::Sender<()>,
    pub stop: watch::Receiver<bool>,
}

pub struct Life {
    pub config: Arc<Config>,
    pub directories: Directories,
    pub open_files: OpenFiles,
    /// One for each core.
    pub metrics: Vec<Arc<CoreMetrics>>,
    pub quorum_metrics: Arc<QuorumMetrics>,
    pub tls: Arc<NodeTls>,
    pub logins: Arc<Logins>,
    pub readiness: Readiness,
}

/// Those that were started.
#[derive(Default)]
struct Cores {
    stop: watch::Sender<bool>,
    ends: Vec<Ended>,
    reports: Option<mpsc::UnboundedReceiver<Report>>,
    failed: BTreeSet<DirectoryId>,
}

impl Life {
    /// Runs the node until `stop` resolves, or until it cannot go on.
    pub async fn live(
        &self,
        host: &mut impl Host,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let site =
            self.directories
                .site(&self.config, &self.quorum_metrics, &self.tls, &self.logins);
        let (task, controller, stop_controller) = ControllerTask::new(site);
        let controller_end = host.start_controller(task)?;
        unpinned::spawn((self.tls.clone()).keep_fresh(self.config.clone(), controller.images()));
        self.logins.keep_fresh();
        let (mut cores, mut images) = (Cores::default(), controller.images());
        let served = tokio::select! {
            biased;
            // Its reason follows below.
            _ = images.wait_for(|_| false) => Ok(()),
            () = stop => Ok(()),
            failure = self.serve(host, &controller, &mut cores) => failure,
            never = self.readiness.keep_log() => match never {},
        };
        self.readiness.stopping();
        let stopped = self.stop(&controller, cores).await;
        drop(stop_controller);
        // The deepest cause first.
        outcome(controller_end).await.and(stopped).and(served)
    }

    /// Returns only when the node cannot go on.
    async fn serve(
        &self,
        host: &mut impl Host,
        controller: &ControllerHandle,
        cores: &mut Cores,
    ) -> anyhow::Result<()> {
        let (config, readiness) = (&self.config, &self.readiness);
        controller
            .join(|reason| readiness.waits_for(reason))
            .await?;
        readiness.waits_for("the controller to take its first users");
        self.offer_first_users(controller).await;
        readiness.waits_for("the recovery of its data directories");
        let shares = self.directories.recover(config, controller.image()).await?;
        let (reports, inbox) = mpsc::unbounded_channel();
        cores.reports = Some(inbox);
        if let Some(first) = shares.first() {
            readiness.waits_for("the controller to register it");
            self.register(controller, first.iter().map(|share| share.id).collect())
                .await?;
            readiness.waits_for("its cores to start");
            self.start_cores(host, controller, shares, &reports, cores)
                .await?;
            readiness.waits_for("the controller to make it active");
            controller.set_state(NodeState::Active).await?;
        }
        readiness.ready();
        let cluster = controller.image().cluster_id();
        tracing::info!("Node {} of cluster {cluster} is ready", config.node_id);
        relay(config, controller, cores).await
    }

    async fn offer_first_users(&self, controller: &ControllerHandle) {
        let (image, users) = (controller.image(), &self.logins.first_users);
        let is_known = |name: &String| {
            image
                .users()
                .get(name)
                .is_some_and(|user| user.was_in_a_file)
        };
        if !users.keys().all(is_known) {
            while controller.add_first_users(users.clone()).await.is_err() {
                unpinned::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn register(
        &self,
        controller: &ControllerHandle,
        directories: Vec<DirectoryId>,
    ) -> anyhow::Result<()> {
        let home = self.directories.home();
        let noted = unpinned::blocking(move || home.last_clean_stop()).await;
        let last = controller
            .image()
            .node(self.config.node_id)
            .map(|node| node.incarnation);
        let registration = Registration {
            node: Node::configured(&self.config, directories),
            stopped_cleanly: noted.is_some() && noted == last,
            salvaged: (self.directories.salvaged(&self.config, controller.image())).await,
        };
        loop {
            match controller.register(registration.clone()).await {
                Ok(registered) => return Ok(registered.map(drop)?),
                Err(_) => unpinned::sleep(RETRY_PAUSE).await,
            }
        }
    }

    async fn start_cores(
        &self,
        host: &mut impl Host,
        controller: &ControllerHandle,
        shares: Vec<Vec<Share>>,
        reports: &mpsc::UnboundedSender<Report>,
        cores: &mut Cores,
    ) -> anyhow::Result<()> {
        let (config, open_files) = (&self.config, self.open_files);
        let admission = Admission::default();
        let commons = Commons::new(config.cores.len());
        for ((core, shares), metrics) in (0..).map(CoreIndex).zip(shares).zip(&self.metrics) {
            let (started, start) = oneshot::channel();
            let outfit = Outfit {
                config: config.clone(),
                core,
                metrics: metrics.clone(),
                images: controller.images(),
                shares,
                open_files,
                commons: commons.clone(),
                reports: reports.clone(),
            };
            cores.ends.push(host.start_core(Launch {
                outfit,
                controller: controller.clone(),
                admission: admission.clone(),
                started,
                stop: cores.stop.subscribe(),
            })?);
            ensure!(start.await.is_ok(), "core {core} did not start");
        }
        Ok(())
    }

    async fn stop(&self, controller: &ControllerHandle, cores: Cores) -> anyhow::Result<()> {
        if cores.ends.is_empty() {
            return Ok(());
        }
        let (image, own) = (controller.image(), self.config.node_id);
        let has_peers = image.nodes().any(|node| node.id != own);
        let mut is_heard = has_peers;
        if has_peers && self.config.controlled_shutdown_enable {
            is_heard = self.turn(controller, NodeState::Stopping).await;
            if is_heard
                && image
                    .partitions_on(own)
                    .any(|(_, led)| led.leader == Some(own))
            {
                unpinned::sleep(GRACE).await;
            }
        }
        cores.stop.send_replace(true);
        let mut closed = Ok(());
        for end in cores.ends {
            closed = closed.and(outcome(end).await);
        }
        if is_heard {
            self.turn(controller, NodeState::Fenced).await;
        }
        closed?;
        // A directory that has failed may lack what was written behind.
        if !cores.failed.is_empty() || cores.reports.is_some_and(|reports| !reports.is_empty()) {
            return Ok(());
        }
        let (home, incarnation) = (self.directories.home(), controller.caller().incarnation);
        Ok(unpinned::blocking(move || home.note_clean_stop(incarnation)).await?)
    }

    /// Gives up after two sessions, or once there has been no controller for longer than an
    /// election takes.
    async fn turn(&self, controller: &ControllerHandle, state: NodeState) -> bool {
        let session = self.config.broker_session_timeout;
        let abandoned = async {
            loop {
                controller.until_controlled(false).await;
                let found = controller.until_controlled(true);
                let patience = self.config.quorum.fetch_timeout;
                if unpinned::timeout(patience, found).await.is_none() {
                    return;
                }
            }
        };
        let reached = tokio::select! {
            biased;
            reached = unpinned::timeout(session * 2, controller.set_state(state)) => reached,
            () = abandoned => None,
        };
        if reached.is_none() {
            tracing::warn!("No controller answers, so this node stops without handing over");
        }
        reached.is_some_and(|reached| reached.is_ok())
    }
}

async fn outcome(end: Ended) -> anyhow::Result<()> {
    end.await
        .map_err(|_| anyhow!("a thread ended without a word"))?
}

/// Tells the controller of failed directories, and returns when none is left.
async fn relay(
    config: &Config,
    controller: &ControllerHandle,
    cores: &mut Cores,
) -> anyhow::Result<()> {
    let failed = &mut cores.failed;
    let reports = cores.reports.as_mut().expect("the cores were started");
    while let Some(Report::DirectoryFailed(directory)) = reports.recv().await {
        if failed.insert(directory) {
            if failed.len() == config.log_dirs.len() {
                break;
            }
            while controller.directory_failed(directory).await.is_err() {
                unpinned::sleep(RETRY_PAUSE).await;
            }
        }
    }
    bail!("every data directory has failed; see the messages above")
}
