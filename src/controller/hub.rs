//! What the controller's tasks share. Lives on the controller's thread.

use std::sync::Arc;

use tokio::sync::watch;

use super::feed::Feed;
use super::home::Home;
use super::leader::Office;
use super::lease::Lease;
use super::member::{Progress, Route, Wish};
use super::net::Greeter;
use super::net::message::{Seat, Status};
use super::quorum::{Member, Quorum};
use crate::config::Config;
use crate::metadata::Address;
use crate::metrics::QuorumMetrics;
use crate::model::DirectoryId;

pub struct Hub {
    pub config: Arc<Config>,
    pub metrics: Arc<QuorumMetrics>,
    pub home: Home,
    pub feed: Feed,
    pub greeter: Greeter,
    /// Absent without the controller role.
    pub quorum: Option<Quorum>,
    /// Those that the node had before this start.
    pub directories: Vec<DirectoryId>,
    pub lease: Lease,
    pub wish: watch::Receiver<Wish>,
    pub progress: watch::Sender<Progress>,
    /// The active controller, while it answers this node's heartbeats.
    pub route: watch::Sender<Option<Route>>,
    /// What the last answer to a heartbeat said.
    pub is_seated: watch::Sender<bool>,
    /// Present while this node is the active controller.
    pub offices: watch::Sender<Option<Arc<Office>>>,
}

impl Hub {
    pub fn office(&self) -> Option<Arc<Office>> {
        self.offices.borrow().clone()
    }

    pub fn seat(&self, quorum: &Quorum) -> Seat {
        let (node, settings) = (self.config.node_id, &self.config.quorum);
        let listed = settings.seeds.iter().find(|seed| seed.node == Some(node));
        let advertised = self
            .config
            .controller_listeners
            .first()
            .map(|listener| Address {
                host: listener.advertised_host.to_ascii_lowercase(),
                port: listener.advertised_port,
            });
        let address = listed.map(Address::from).or(advertised);
        Seat {
            id: quorum.id,
            member: Member { node, address },
            wants_vote: settings.wants_vote,
        }
    }

    pub fn status(&self, quorum: &Quorum) -> Status {
        let hello = self.greeter.hello();
        Status {
            hello,
            seat: self.seat(quorum),
            seeds: self.config.quorum.seeds.clone(),
            is_empty: quorum.is_empty() && hello.cluster.is_none(),
            leads: self.office().is_some_and(|office| office.is_upheld()),
            leader: quorum.standing().leader_address().cloned(),
        }
    }

    pub fn is_sole_voter(&self) -> bool {
        (self.quorum.as_ref()).is_some_and(|quorum| quorum.standing().is_sole_voter(quorum.id))
    }

    /// Whether the cluster is this node and nothing else, so that nobody has to be timed.
    pub fn is_alone(&self) -> bool {
        let only_member = |quorum: &Quorum| quorum.standing().members.len() == 1;
        self.is_sole_voter()
            && self.quorum.as_ref().is_some_and(only_member)
            && self
                .feed
                .image()
                .nodes()
                .all(|node| node.id == self.config.node_id)
    }

    /// Says what the start waits for. Once the node has joined, it says nothing.
    pub fn waits_for(&self, reason: String) {
        self.progress.send_if_modified(|progress| match progress {
            Progress::Waiting(last) => std::mem::replace(last, reason) != *last,
            Progress::Joined => false,
        });
    }
}
