//! The active controller: what a node does for the others while it leads the quorum.
//!
//! Heartbeats are answered from memory, here, and never wait for a commit. `driver` decides and
//! commits, `watchdog` ends sessions, and `voters` keeps the quorum's membership.

mod driver;
mod sessions;
mod view;
mod voters;
mod watchdog;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};

use self::driver::Job;
use self::sessions::Sessions;
pub use self::view::{QuorumView, ReplicaView};
pub use self::voters::{VoterChange, VoterError, directory_of};
use super::feed::Feed;
use super::hub::Hub;
use super::net::message::{Ack, Answer, Beat, Packed};
use super::net::service::Origin;
use super::quorum::Quorum;
use super::{MAX_QUEUED_REQUESTS, Request};
use crate::config::Config;
use crate::metadata::{NodeState, Record};
use crate::metrics::QuorumMetrics;
use crate::model::ClusterId;
use crate::runtime::{now, unpinned};

/// A node that waits for changes is told after this long that there are none.
const MAX_FOLLOW_WAIT: Duration = Duration::from_secs(5);
/// Before a commit is tried again that Raft would not take.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// One term as the active controller.
pub struct Office {
    config: Arc<Config>,
    metrics: Arc<QuorumMetrics>,
    quorum: Quorum,
    feed: Feed,
    term: u64,
    sessions: Mutex<Sessions>,
    jobs: mpsc::Sender<Job>,
    /// Each wakes the task of that name when a session has changed.
    driver: Notify,
    watchdog: Notify,
    voters: Notify,
    /// Held from looking at the membership until its change is committed.
    editing: tokio::sync::Mutex<()>,
}

/// Holds office whenever this node leads the quorum.
pub async fn run(hub: &Hub, quorum: &Quorum) -> Infallible {
    let mut standings = quorum.standings();
    loop {
        drop(standings.wait_for(|s| s.leader == Some(quorum.id)).await);
        let term = quorum.standing().term;
        let (jobs, mut inbox) = mpsc::channel(MAX_QUEUED_REQUESTS);
        let hold = async {
            let office = Arc::new(Office::open(hub, quorum, term, jobs).await);
            hub.offices.send_replace(Some(office.clone()));
            hub.metrics.is_controller.set(1);
            tokio::select! {
                biased;
                never = office.keep_watch() => never,
                never = office.drive(&mut inbox) => never,
                never = office.keep_members() => never,
            }
        };
        tokio::select! {
            biased;
            _ = standings.wait_for(|s| (s.term, s.leader) != (term, Some(quorum.id))) => {}
            never = hold => match never {},
        }
        hub.offices.send_replace(None);
        hub.metrics.is_controller.set(0);
        inbox.close();
        while let Ok(job) = inbox.try_recv() {
            drop(job.reply.send(Answer::NotLeader));
        }
    }
}

impl Office {
    /// Returns once the image holds all that earlier controllers committed.
    async fn open(hub: &Hub, quorum: &Quorum, term: u64, jobs: mpsc::Sender<Job>) -> Self {
        while !quorum.confirm().await {
            unpinned::sleep(RETRY_PAUSE).await;
        }
        while !hub.feed.image().is_formed() {
            let id = ClusterId::random();
            match quorum.commit(term, vec![Record::ClusterFormed(id)]).await {
                Ok(()) => tracing::info!(%id, "formed a new cluster"),
                Err(_) => unpinned::sleep(RETRY_PAUSE).await,
            }
        }
        Self {
            config: hub.config.clone(),
            metrics: hub.metrics.clone(),
            quorum: quorum.clone(),
            feed: hub.feed.clone(),
            term,
            sessions: Mutex::new(inherit_sessions(hub, quorum)),
            jobs,
            driver: Notify::new(),
            watchdog: Notify::new(),
            voters: Notify::new(),
            editing: tokio::sync::Mutex::new(()),
        }
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions
            .lock()
            .expect("nothing panics with the sessions locked")
    }

    /// The age of the last acknowledgement by a majority, unless another could have been elected.
    fn majority_age(&self) -> Option<Duration> {
        (self.quorum.majority_age()).filter(|&age| age < self.config.quorum.fetch_timeout)
    }

    pub fn is_upheld(&self) -> bool {
        self.majority_age().is_some()
    }

    pub fn beat(&self, origin: Origin, beat: Beat) -> Answer {
        let (image, standing) = (self.feed.image(), self.quorum.standing());
        let (node, seat) = (origin.hello.node, beat.seat.clone());
        let mut sessions = self.sessions();
        let was_timed = sessions.next_deadline().is_some();
        let known = (&*image, &*standing, self.feed.applied());
        let barrier = sessions.beat(origin, beat, known, now());
        if !was_timed {
            self.watchdog.notify_one();
        }
        self.driver.notify_one();
        self.voters.notify_one();
        let Some(age) = self.majority_age() else {
            return Answer::NotLeader;
        };
        // The next controller counts the session from this one's last majority. A tenth is left for
        // clocks that run at different rates.
        let session = self.config.broker_session_timeout;
        Answer::Beat(barrier.map(|barrier| Ack {
            lease: (session - session / 10).saturating_sub(age),
            barrier,
            is_seated: seat.is_none_or(|seat| voters::is_seated(node, &seat, &standing)),
            controllers: standing.addresses.values().cloned().collect(),
        }))
    }

    pub fn closed(&self, origin: Origin) {
        if self.sessions().closed(origin) {
            self.watchdog.notify_one();
        }
    }

    pub async fn decide(&self, origin: Origin, serial: u64, requests: Arc<Vec<Request>>) -> Answer {
        let (reply, answer) = oneshot::channel();
        let Ok(place) = self.jobs.reserve().await else {
            return Answer::NotLeader;
        };
        if !requests.is_empty() && !self.sessions().admit(origin, serial) {
            return Answer::NotLeader;
        }
        place.send(Job { requests, reply });
        answer.await.unwrap_or(Answer::Unknown)
    }

    pub async fn follow(&self, applied: u64) -> Answer {
        unpinned::timeout(MAX_FOLLOW_WAIT, self.feed.reach(applied.saturating_add(1))).await;
        match self.quorum.changes_since(applied) {
            Some((applied, changes)) => Answer::Changes(applied, changes),
            None => {
                let (applied, image) = (self.feed.applied(), self.feed.image());
                Answer::Snapshot(applied, Packed::of(image).await)
            }
        }
    }
}

fn inherit_sessions(hub: &Hub, quorum: &Quorum) -> Sessions {
    let (config, image, now) = (&hub.config, hub.feed.image(), now());
    let timeout = config.broker_session_timeout;
    let mut sessions = Sessions::new(config.node_id, timeout);
    let unfenced = image.nodes().filter(|node| node.state != NodeState::Fenced);
    let standing = quorum.standing();
    let members = standing.members.values().map(|member| member.node);
    for node in unfenced.map(|node| node.id).chain(members) {
        // The others have to find this controller first. The last one has been silent already.
        let deadline = match quorum.predecessor() {
            Some((last, upheld)) if last == node => {
                (upheld + timeout).max(now + config.quorum.heartbeat_interval * 2)
            }
            _ => now + timeout,
        };
        sessions.presume(node, deadline, hub.feed.applied());
    }
    sessions
}
