//! The setting of most scripts: one partition on the nodes [`A`], [`B`] and [`C`], with a
//! `min.insync.replicas` of 2. The controller is on a fourth node, so all three may be down.

use std::rc::Rc;
use std::time::Duration;

use crate::metadata::{NodeState, Partition};
use crate::model::{BrokerId, NodeId};
use crate::sim::audit::PATIENCE;
use crate::sim::clients::consumer;
use crate::sim::clients::operator::{self, Layout};
use crate::sim::clients::producer::{self, Acks, Change};
use crate::sim::cluster::{Cluster, quorum_of, until};
use crate::sim::history::{Entry, Kind, Target, Witness};
use crate::sim::node::{Node, Settings};
use crate::sim::observer;
use crate::sim::world::net::{self, Path};
use crate::sim::world::{Host, sleep};

pub const CONTROLLER: u8 = 1;

/// In the order in which they are elected.
pub const A: u8 = 2;
pub const B: u8 = 3;
pub const C: u8 = 4;

/// A step whose aim has not come about by then is over all the same: a guard may prevent it.
const STEP: Duration = Duration::from_secs(6);

pub struct Stage {
    pub cluster: Rc<Cluster>,
    pub target: Target,
}

fn pairs(settings: &[(&'static str, &str)]) -> Settings {
    Vec::from_iter(settings.iter().map(|&(key, value)| (key, value.into())))
}

fn id(node: u8) -> NodeId {
    NodeId(node.into())
}

pub fn path(from: u8, to: u8) -> Path {
    let (from, to, port) = (Host(from), Host(to), None);
    Path { from, to, port }
}

pub fn sever(one: u8, other: u8) {
    [path(one, other), path(other, one)]
        .into_iter()
        .for_each(net::cut);
}

pub fn join(one: u8, other: u8) {
    [path(one, other), path(other, one)]
        .into_iter()
        .for_each(net::mend);
}

pub async fn pass(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds)).await;
}

pub async fn become_whole(cluster: &Cluster) {
    let is_whole = until(PATIENCE, async || cluster.ailment().is_none()).await;
    assert!(is_whole, "{:?}", cluster.ailment());
}

impl Stage {
    /// [`A`] leads, and all three have one record.
    pub async fn new(cluster: Rc<Cluster>) -> Self {
        Self::with(cluster, Kind::Plain, &[], &[]).await
    }

    pub async fn with(
        cluster: Rc<Cluster>,
        kind: Kind,
        of_nodes: &[(&'static str, &str)],
        of_topic: &[(&'static str, &str)],
    ) -> Self {
        for roles in ["broker,controller", "broker", "broker", "broker"] {
            let common = [
                ("process.roles", roles),
                ("auto.leader.rebalance.enable", "false"),
                ("log.cleaner.backoff.ms", "100"),
            ];
            let settings = [pairs(&common), pairs(of_nodes), vec![quorum_of(1, true)]];
            cluster.add_node(1, 1, settings.concat()).start();
        }
        Self::on(cluster, kind, of_topic).await
    }

    /// On four nodes that have been started.
    pub async fn on(cluster: Rc<Cluster>, kind: Kind, of_topic: &[(&'static str, &str)]) -> Self {
        become_whole(&cluster).await;
        let brokers = [A, B, C].map(|node| BrokerId(node.into()));
        operator::create(&cluster, kind, &Layout::On(&brokers), &pairs(of_topic)).await;
        become_whole(&cluster).await;
        let target = cluster.targets()[0];
        let stage = Self { cluster, target };
        stage.commit(A, Change::Set(0)).await;
        stage
    }

    pub fn node(&self, node: u8) -> Rc<Node> {
        self.cluster.node(node.into())
    }

    pub async fn until(&self, condition: impl Fn(&Partition) -> bool) {
        let holds = async || condition(observer::newest().partition(self.target.id).unwrap());
        until(STEP, holds).await;
    }

    pub async fn until_leads(&self, node: u8) {
        self.until(|partition| partition.leader == Some(id(node)))
            .await;
        until(STEP, async || self.cluster.is_up_to_date(id(node))).await;
    }

    pub async fn until_in_sync(&self, node: u8, wanted: bool) {
        self.until(|partition| partition.in_sync.contains(&id(node)) == wanted)
            .await;
    }

    /// Returns once the controller has noticed.
    pub async fn kill(&self, node: u8) {
        self.node(node).kill();
        self.until_in_sync(node, false).await;
    }

    /// Returns once it is in service again.
    pub async fn start(&self, node: u8) {
        let before = observer::newest().last_incarnation();
        self.node(node).start();
        let is_back = async || {
            let image = observer::newest();
            let known = image.node(id(node)).unwrap();
            known.incarnation > before && known.state == NodeState::Active
        };
        until(STEP, is_back).await;
        pass(50).await;
    }

    /// Tries once, and leaves the record a moment to spread.
    pub async fn write(&self, node: u8, acks: Acks) -> Option<(i64, Entry)> {
        let (broker, change) = (BrokerId(node.into()), Change::Set(0));
        let written = producer::write(&self.cluster, self.target, broker, change, acks).await;
        pass(30).await;
        written
    }

    /// Writes with `acks=all`, which must succeed.
    pub async fn commit(&self, node: u8, change: Change) {
        let (cluster, broker) = (&self.cluster, BrokerId(node.into()));
        let write = || producer::write(cluster, self.target, broker, change, Acks::All);
        assert!(until(STEP, async || write().await.is_some()).await);
    }

    pub async fn read(&self, node: u8) {
        let witness = Witness::Consumer(BrokerId(node.into()));
        consumer::read_all(&self.cluster, self.target, witness, 0).await;
    }
}
