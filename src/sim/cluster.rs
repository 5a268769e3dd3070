//! The nodes of one run, and what scripts and clients share.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::history::{History, Kind, Target};
use super::node::{CONTROLLER_PORT, Node, Settings};
use super::observer;
use super::world::{self, Host, sleep};
use crate::metadata::{NodeState, Partition};
use crate::model::{BrokerId, NodeId};

#[derive(Default)]
pub struct Cluster {
    nodes: RefCell<Vec<Rc<Node>>>,
    history: RefCell<History>,
    /// Ends the clients' rest.
    pub rush: Notify,
}

/// The settings that make the first `count` nodes the voters, named in one of the two ways.
pub fn quorum_of(count: u8, by_id: bool) -> (&'static str, String) {
    let voter = |id| match by_id {
        true => format!("{id}@{}:{CONTROLLER_PORT}", Host(id)),
        false => format!("{}:{CONTROLLER_PORT}", Host(id)),
    };
    let key = match by_id {
        true => "controller.quorum.voters",
        false => "controller.quorum.bootstrap.servers",
    };
    (key, Vec::from_iter((1..=count).map(voter)).join(","))
}

/// Looks again and again. Returns whether `condition` came true within `limit`.
pub async fn until(limit: Duration, mut condition: impl AsyncFnMut() -> bool) -> bool {
    let (end, mut pause) = (world::now() + limit, Duration::from_millis(1));
    while !condition().await {
        if world::now() > end {
            return false;
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    true
}

fn is_whole(partition: &Partition) -> bool {
    partition.leader.is_some()
        && partition.in_sync.len() == partition.replicas.len()
        && partition.reassignment.is_none()
        && partition.directory_moves.is_empty()
}

impl Cluster {
    /// Its id is the next from 1 on. It is not started yet.
    pub fn add_node(&self, cores: usize, disks: usize, settings: Settings) -> Rc<Node> {
        let host = Host(self.nodes.borrow().len() as u8 + 1);
        let node = Rc::new(Node::new(host, cores, disks, settings));
        self.nodes.borrow_mut().push(node.clone());
        node
    }

    pub fn nodes(&self) -> Vec<Rc<Node>> {
        self.nodes.borrow().clone()
    }

    pub fn node(&self, id: i32) -> Rc<Node> {
        self.nodes.borrow()[id as usize - 1].clone()
    }

    pub fn any_node(&self) -> Rc<Node> {
        fastrand::choice(self.nodes()).expect("a cluster has nodes")
    }

    pub fn any_broker(&self) -> BrokerId {
        BrokerId(self.any_node().id.0)
    }

    pub fn history(&self) -> RefMut<'_, History> {
        self.history.borrow_mut()
    }

    pub fn is_up_to_date(&self, node: NodeId) -> bool {
        observer::has_newest(self.node(node.0).host)
    }

    /// The partitions of the clients' topics.
    pub fn targets(&self) -> Vec<Target> {
        let (image, mut targets) = (observer::newest(), Vec::new());
        for kind in Kind::ALL {
            let topic = image.topic(kind.topic());
            let partitions = topic
                .into_iter()
                .flat_map(|topic| topic.partitions_with_ids());
            targets.extend(partitions.map(|(id, _)| Target { id, kind }));
        }
        targets
    }

    pub fn leader(&self, target: Target) -> Option<BrokerId> {
        observer::newest().partition(target.id)?.leader_broker()
    }

    /// What keeps the cluster from being whole, as the newest metadata has it.
    pub fn ailment(&self) -> Option<String> {
        let image = observer::newest();
        for node in self.nodes() {
            let state = image.node(node.id).map(|node| node.state);
            if state != Some(NodeState::Active) || !self.is_up_to_date(node.id) {
                return Some(format!("node {} is {state:?}, or lags", node.id));
            }
            let online = &image.node(node.id).expect("it is active").directories;
            let mut listed = image.all_removals(node.id).flat_map(|old| &old.replicas);
            if let Some(left) = listed.find(|old| online.contains(&old.directory)) {
                return Some(format!("node {} has not removed {left:?}", node.id));
            }
        }
        image.topics().find_map(|topic| {
            let (id, ill) = topic
                .partitions_with_ids()
                .find(|(_, one)| !is_whole(one))?;
            let state = observer::describe(ill);
            Some(format!("{}-{} has {state}", topic.name, id.index))
        })
    }
}
