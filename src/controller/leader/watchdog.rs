//! Ends the sessions of nodes that are silent, and at once of those that are evidently dead.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Office;
use crate::controller::net::is_refused;
use crate::metadata::Address;
use crate::model::{CoreIndex, NodeId};
use crate::runtime::{now, unpinned};

/// A dying process may close its connections before its ports. The pause between probes doubles
/// from this.
const FIRST_PROBE_PAUSE: Duration = Duration::from_millis(10);

impl Office {
    pub(super) async fn keep_watch(&self) -> Infallible {
        let step = self.config.quorum.heartbeat_interval;
        let (mut probes, mut probed) = (FuturesUnordered::new(), BTreeSet::new());
        let mut woke = now();
        loop {
            let suspects: Vec<_> = self.sessions().suspects().collect();
            let new = suspects.into_iter().filter(|&node| probed.insert(node));
            probes.extend(new.map(|node| self.probe(node)));
            let began = woke;
            let due = self
                .sessions()
                .next_deadline()
                .map(|next| next.min(began + step));
            tokio::select! {
                biased;
                Some(node) = probes.next() => drop(probed.remove(&node)),
                () = self.watchdog.notified() => {}
                () = unpinned::sleep_until(due.unwrap_or(began)), if due.is_some() => {}
            }
            woke = now();
            let (Some(due), now) = (due, woke) else {
                continue;
            };
            // Time in which this controller was paused or cut off says nothing about the others,
            // whose heartbeats may be waiting in its sockets.
            let is_upheld = self
                .majority_age()
                .is_some_and(|age| age < self.config.quorum.fetch_timeout / 2);
            if !is_upheld || now > due.max(began) + step {
                self.sessions().excuse(now - began + step, now);
                continue;
            }
            let silent = self.sessions().expire(now);
            for node in silent {
                self.ended(node, "it was silent for broker.session.timeout.ms");
            }
        }
    }

    /// Returns when the node is no longer suspect.
    async fn probe(&self, node: NodeId) -> NodeId {
        let (step, mut pause) = (self.config.quorum.heartbeat_interval, FIRST_PROBE_PAUSE);
        while self.sessions().suspects().any(|suspect| suspect == node) {
            let tried = now();
            if let Some(address) = self.port_of(node)
                && is_refused(&address, step).await
                && self.sessions().refused(node, tried)
            {
                self.ended(node, "its connection is closed and its port refuses");
                break;
            }
            unpinned::sleep(pause).await;
            pause = (pause * 2).min(step);
        }
        node
    }

    /// One that is open for as long as the node runs.
    fn port_of(&self, node: NodeId) -> Option<Address> {
        let seat = |beat: &super::Beat| beat.seat.as_ref().map(|seat| seat.member.address.clone());
        let heard = self
            .sessions()
            .get(node)
            .and_then(|session| session.live_beat().map(seat));
        let standing = self.quorum.standing();
        let listed = || standing.addresses.get(&standing.voter_on(node)?).cloned();
        let replication = || {
            let node = self.feed.image().node(node)?.clone();
            node.address(&node.replication_listener, CoreIndex(0))
                .cloned()
        };
        heard
            .map_or_else(listed, Option::flatten)
            .or_else(replication)
    }

    fn ended(&self, node: NodeId, cause: &str) {
        if self
            .feed
            .image()
            .node(node)
            .is_some_and(|node| node.is_active())
        {
            tracing::warn!("Node {node} has lost its session: {cause}");
            self.metrics.sessions_lost.add(1);
        }
        self.driver.notify_one();
        self.voters.notify_one();
    }
}
