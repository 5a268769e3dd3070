//! When a voter stands for election. The library's timer knows only silence, and silence needs a
//! wide margin on a busy machine. A leader whose port refuses needs none.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::Quorum;
use crate::config::Config;
use crate::controller::net::is_refused;
use crate::model::NodeId;
use crate::runtime::{now, unpinned};

/// Raft's times, all derived from `controller.quorum.fetch.timeout.ms`.
#[derive(Clone, Copy)]
pub struct Pace {
    pub heartbeat: Duration,
    /// A voter grants no vote for this long after it has heard a leader.
    pub lease: Duration,
    pub timeout: Duration,
}

impl Pace {
    pub fn of(config: &Config) -> Self {
        let timeout = config.quorum.fetch_timeout;
        Self {
            heartbeat: timeout / 6,
            lease: timeout / 3,
            timeout,
        }
    }
}

/// When leaders were last heard.
#[derive(Clone)]
pub struct Contact(Arc<Mutex<Times>>);

struct Times {
    /// By this member, since it started.
    heard: Option<Instant>,
    /// By this member or one that voted for it; the start, if that is later. Every majority that
    /// upheld a leader includes one of those, so no earlier leader had a majority after this time.
    upheld: Instant,
    last_leader: Option<NodeId>,
}

impl Contact {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Times {
            heard: None,
            upheld: now(),
            last_leader: None,
        })))
    }

    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().expect("nothing panics with it locked")
    }

    pub fn note_heard(&self, leader: Option<NodeId>) {
        *self.times() = Times {
            heard: Some(now()),
            upheld: now(),
            last_leader: leader,
        };
    }

    /// A leader upholds itself for as long as it leads.
    pub fn note_deposed(&self) {
        self.note_heard(None);
        self.times().heard = None;
    }

    /// A voter said that it has upheld no leader for this long.
    pub fn note_silence(&self, silence: Duration) {
        let mut times = self.times();
        times.upheld = (now().checked_sub(silence)).map_or(times.upheld, |at| at.max(times.upheld));
    }

    pub fn silence(&self) -> Duration {
        now() - self.times().upheld
    }
}

impl Quorum {
    /// For a new leader: the node that led before, and when it last had a majority at the latest.
    pub fn predecessor(&self) -> Option<(NodeId, Instant)> {
        let times = self.contact.times();
        Some((times.last_leader?, times.upheld))
    }

    pub(super) async fn campaign(&self) -> Infallible {
        let Pace {
            heartbeat,
            lease,
            timeout,
        } = self.pace;
        let mut standings = self.standings();
        let mut seen = self.log.vote().unwrap_or(openraft::Vote::new(0, self.id));
        let (mut hold, mut not_before) = (lease, now());
        loop {
            // A voter whose removal is not committed may hold the longest log, and must then stand
            // although it counts as a learner. Raft ignores the other learners' attempts.
            let stands =
                |s: &super::Standing| s.members.contains_key(&self.id) && s.leader != Some(self.id);
            drop(standings.wait_for(stands).await);
            let heard = self.contact.times().heard;
            let pause = match heard.map(|heard| now() - heard) {
                Some(silence) if silence < lease => (lease - silence).min(heartbeat),
                silence => {
                    // Asked of Raft's own task, which answers only once its vote is on disk.
                    let vote = self.raft.with_raft_state(|state| *state.vote_ref()).await;
                    let vote = vote.unwrap_or(seen);
                    if vote.is_committed() {
                        hold = lease;
                    } else if vote.leader_id() != seen.leader_id() {
                        // An election is under way. On slow disks a second would undo it.
                        not_before = now() + hold.mul_f64(1.0 + fastrand::f64());
                        hold = (hold * 2).min(timeout * 4);
                    }
                    seen = vote;
                    let has_leader = vote.is_committed() && silence.is_some_and(|s| s < timeout);
                    if now() >= not_before && (!has_leader || self.leader_is_dead().await) {
                        // A pre-vote changes nothing while a majority hears the leader.
                        drop(self.raft.trigger().elect(true).await);
                    }
                    heartbeat / 4
                }
            };
            let due = now() + pause;
            unpinned::sleep_until(due).await;
            if now() > due + heartbeat {
                // This process was paused, and perhaps the leader's was too.
                not_before = not_before.max(now() + lease);
            }
        }
    }

    async fn leader_is_dead(&self) -> bool {
        let address = self.standing().leader_address().cloned();
        match address {
            Some(address) => is_refused(&address, self.pace.heartbeat).await,
            None => false,
        }
    }
}
