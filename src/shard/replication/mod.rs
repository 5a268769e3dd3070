//! A core's streams: from the leaders of the replicas that it follows, and to its own followers.
//! One connection carries all the streams between two cores.

mod greeting;
mod intake;
mod link;
mod login;
mod outflow;
mod outlet;
mod review;
mod throttle;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use link::Link;
pub use throttle::Throttle;

use crate::model::BrokerId;
use crate::peer::Garbled;
use crate::runtime::{BadLength, sleep};

/// Each end of a connection says something this often.
const PING_INTERVAL: Duration = Duration::from_millis(500);

/// A core's connections to the leaders that it follows.
#[derive(Default)]
pub(super) struct Links {
    by_leader: RefCell<BTreeMap<BrokerId, Rc<Link>>>,
    /// Why the last one to each leader broke, so that a lasting cause is logged once.
    troubles: RefCell<BTreeMap<BrokerId, String>>,
}

/// Why a connection between two cores ends.
#[derive(Debug, thiserror::Error)]
pub enum Broken {
    #[error("it closed the connection")]
    Closed,
    #[error("it has been silent for broker.session.timeout.ms")]
    Silent,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Length(#[from] BadLength),
    #[error(transparent)]
    Garbled(#[from] Garbled),
}

/// How long a peer has said nothing. It counts pings, so a pause of this process is not held
/// against the peer.
#[derive(Default)]
struct Silence(Cell<Duration>);

impl Silence {
    fn reset(&self) {
        self.0.take();
    }

    fn length(&self) -> Duration {
        self.0.get()
    }

    /// Calls `ping` at intervals, until the silence is too long.
    async fn outlast(&self, limit: Duration, mut ping: impl FnMut()) -> Broken {
        while self.length() <= limit.max(2 * PING_INTERVAL) {
            sleep(PING_INTERVAL).await;
            self.0.update(|length| length + PING_INTERVAL);
            ping();
        }
        Broken::Silent
    }
}
