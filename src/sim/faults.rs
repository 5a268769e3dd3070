//! The faults of a random run. Each strikes, lasts for a while, and is undone.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::audit::PATIENCE;
use super::cluster::{Cluster, until};
use super::history::Breach;
use super::node::{CLIENT_PORT, CONTROLLER_PORT, Node};
use super::observer::{self, count};
use super::world::net::{self, Path};
use super::world::{Host, sleep};
use crate::metadata::Partition;
use crate::model::{Incarnation, NodeId};
use crate::storage::partition_dir_name;
use crate::storage::sim::Fault as DiskFault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    PowerLoss,
    /// Either of these in the middle of a series of file calls, such as that of a start.
    Crash,
    Stop,
    Pause,
    Isolation,
    Cut,
    Split,
    Hold,
    Reset,
    ClockJump,
    DiskStall,
    Blackout,
    FailedDirectory,
    Wipe,
    RemovedPartition,
}

impl Fault {
    pub const PASSING: [Self; 13] = [
        Self::Kill,
        Self::PowerLoss,
        Self::Crash,
        Self::Stop,
        Self::Pause,
        Self::Isolation,
        Self::Cut,
        Self::Split,
        Self::Hold,
        Self::Reset,
        Self::ClockJump,
        Self::DiskStall,
        Self::Blackout,
    ];
    pub const DESTRUCTIVE: [Self; 3] = [Self::FailedDirectory, Self::Wipe, Self::RemovedPartition];
}

pub struct Faults {
    cluster: Rc<Cluster>,
    clients: Vec<Host>,
    /// The last node that lost data, and the newest incarnation at that time.
    damaged: Cell<Option<(NodeId, Incarnation)>>,
    metadata_was_wiped: Cell<bool>,
}

/// From a moment to longer than the timeouts that matter.
async fn a_while() {
    let most = fastrand::choice([20, 500, 3000, 6000]).expect("some");
    sleep(Duration::from_millis(fastrand::u64(..most))).await;
}

fn path(from: Host, to: Host) -> Path {
    let port = None;
    Path { from, to, port }
}

async fn cut_for_a_while(paths: Vec<Path>) {
    let shown = |path: &Path| (path.from.0, path.to.0, path.port);
    tracing::info!("Cutting {:?}", Vec::from_iter(paths.iter().map(shown)));
    paths.iter().copied().for_each(net::cut);
    a_while().await;
    tracing::info!("Mending {:?}", Vec::from_iter(paths.iter().map(shown)));
    paths.into_iter().for_each(net::mend);
}

async fn restart(node: &Node) {
    a_while().await;
    if fastrand::u8(..4) == 0 {
        node.cores.set(fastrand::usize(1..=2));
    }
    node.start();
}

impl Faults {
    pub fn new(cluster: Rc<Cluster>, clients: Vec<Host>) -> Self {
        Self {
            cluster,
            clients,
            damaged: Cell::default(),
            metadata_was_wiped: Cell::default(),
        }
    }

    fn hosts(&self) -> Vec<Host> {
        let nodes = self.cluster.nodes().into_iter().map(|node| node.host);
        nodes.chain(self.clients.iter().copied()).collect()
    }

    pub async fn strike(&self, fault: Fault) {
        let (node, other) = (self.cluster.any_node(), self.cluster.any_node().host);
        let host = node.host;
        tracing::info!("{fault:?} at node {}", node.id);
        match fault {
            Fault::Kill => node.kill(),
            Fault::PowerLoss => node.lose_power(),
            Fault::Crash => self.crash(&node).await,
            Fault::Stop => self.stop(&node).await,
            Fault::Pause => {
                let Some(process) = node.process() else {
                    return;
                };
                process.pause();
                a_while().await;
                tracing::info!("Resuming node {}", node.id);
                return process.resume();
            }
            Fault::Isolation => {
                let (way, port) = (fastrand::u8(..4), Self::any_port());
                let others = self.cluster.nodes().into_iter().map(|node| node.host);
                let both = others.flat_map(|other| [path(host, other), path(other, host)]);
                let paths = both
                    .enumerate()
                    .filter(|(place, _)| place % 2 != usize::from(way));
                let paths = paths.map(|(_, path)| Path { port, ..path });
                return cut_for_a_while(paths.filter(|path| path.from != path.to).collect()).await;
            }
            Fault::Cut => {
                let both = [path(host, other), path(other, host)];
                return cut_for_a_while(both[..fastrand::usize(1..=2)].into()).await;
            }
            Fault::Split => {
                let sides = self.hosts().into_iter().partition(|_| fastrand::bool());
                let (left, right): (Vec<_>, Vec<_>) = sides;
                let across = |&a| right.iter().flat_map(move |&b| [path(a, b), path(b, a)]);
                return cut_for_a_while(left.iter().flat_map(across).collect()).await;
            }
            Fault::Hold => {
                for other in self.hosts().into_iter().filter(|_| fastrand::bool()) {
                    let either = fastrand::choice([path(host, other), path(other, host)]);
                    net::hold(either.expect("two"));
                }
                a_while().await;
                return net::release_held();
            }
            Fault::Reset => return net::reset(host, fastrand::bool),
            // Less than a topic allows a record to be ahead.
            Fault::ClockJump => return host.set_clock_error(fastrand::i64(-900_000..900_000)),
            Fault::DiskStall => {
                return host.stall_disks(Duration::from_millis(fastrand::u64(..14_000)));
            }
            Fault::Blackout => {
                count("blackouts");
                let nodes = self.cluster.nodes();
                nodes.iter().for_each(|node| node.lose_power());
                futures_util::future::join_all(nodes.iter().map(|node| restart(node))).await;
                return;
            }
            _ if !self.may_lose_data(&node) => return,
            Fault::FailedDirectory => self.fail_directory(&node).await,
            Fault::Wipe => self.wipe(&node),
            Fault::RemovedPartition => {
                let image = observer::newest();
                let own = Vec::from_iter(image.partitions_on(node.id).map(|(id, ..)| id));
                let Some(id) = fastrand::choice(own) else {
                    return;
                };
                let topic = image.topic_by_id(id.topic).expect("just seen");
                count("removed partitions");
                node.remove_directory(&partition_dir_name(&topic.name, id.index));
            }
        }
        restart(&node).await;
    }

    fn any_port() -> Option<u16> {
        fastrand::choice([None, None, Some(CONTROLLER_PORT), Some(CLIENT_PORT)]).flatten()
    }

    async fn crash(&self, node: &Node) {
        if fastrand::bool() {
            node.kill();
            node.start();
        }
        let Some(process) = node.process() else {
            return;
        };
        let disk = fastrand::choice(node.disks()).expect("a node has a disk");
        if self.is_damaged(node) {
            return;
        }
        disk.plan(DiskFault::Crash, fastrand::u64(..150));
        let watched = disk.clone();
        process.halt_when(move || watched.struck().is_some());
        let over = async || disk.struck().is_some() || node.process() != Some(process);
        until(Duration::from_secs(1), over).await;
        match fastrand::bool() {
            _ if node.process() != Some(process) => {}
            true => node.kill(),
            false => node.lose_power(),
        }
    }

    async fn stop(&self, node: &Node) {
        let Some(process) = node.process() else {
            return;
        };
        node.ask_to_stop();
        let ended = async || {
            self.reap(node);
            node.process() != Some(process)
        };
        if !until(PATIENCE, ended).await {
            let details = format!("node {} does not stop", node.id);
            self.cluster.history().report(Breach::Unhealed, details);
            node.kill();
        }
    }

    /// Only a failed disk excuses a node that ends with an error.
    pub fn reap(&self, node: &Node) {
        let excused = node.disks().iter().any(|disk| disk.struck().is_some());
        if let Some(Err(error)) = node.reap().filter(|_| !excused) {
            let details = format!("node {}: {error:#}", node.id);
            self.cluster.history().report(Breach::Exited, details);
        }
    }

    fn is_damaged(&self, node: &Node) -> bool {
        self.damaged.get().is_some_and(|(id, _)| id == node.id)
    }

    /// Whether the last loss is made good, and every partition is sure to have another copy. If
    /// so, the node counts as damaged from here on.
    fn may_lose_data(&self, node: &Node) -> bool {
        let image = observer::newest();
        let is_repaired = self.damaged.get().is_none_or(|(id, then)| {
            let restarted = image.node(id).is_some_and(|node| node.incarnation > then);
            restarted && self.cluster.ailment().is_none()
        });
        let has_another = |partition: &Partition| {
            let mut complete = partition.in_sync.iter().chain(&partition.eligible);
            partition.min_in_sync >= 2 && complete.any(|&other| other != node.id)
        };
        let mut partitions = image.topics().flat_map(|topic| &topic.partitions);
        let may = is_repaired && partitions.all(|partition| has_another(partition));
        if may {
            // A registration of the present process may still be on its way.
            let latest = Incarnation(image.last_incarnation().0 + 1);
            self.damaged.set(Some((node.id, latest)));
        }
        may
    }

    async fn fail_directory(&self, node: &Node) {
        count("failed directories");
        let (disks, process) = (node.disks(), node.process());
        let place = fastrand::usize(..disks.len());
        let fault = fastrand::choice([DiskFault::Crash, DiskFault::Error, DiskFault::FlushError]);
        tracing::info!("Disk {place} of node {} gets {fault:?}", node.id);
        if process.is_some() {
            disks[place].plan(fault.expect("some"), fastrand::u64(..20));
        }
        a_while().await;
        a_while().await;
        self.reap(node);
        match fastrand::u8(..3) {
            0 if place > 0 => node.wipe(place),
            1 => node.lose_power(),
            _ => node.kill(),
        }
    }

    /// Nothing here can tell when a wiped voter counts again, so metadata is wiped only once.
    fn wipe(&self, node: &Node) {
        let disks = node.disks().len();
        if disks > 1 && fastrand::bool() {
            count("wiped disks");
            node.wipe(fastrand::usize(1..disks));
        } else if !self.metadata_was_wiped.replace(true) {
            count("wiped disks");
            node.wipe_all();
        }
    }
}
