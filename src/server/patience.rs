//! How long a connection waits for its peer, and when it gives up its memory to others.
//!
//! Nothing here arms a timer: the core looks at all its connections a few times a second.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crate::runtime::{Frames, Queue, Reservation};

/// A peer is dropped that takes longer to send a large request or to receive a reply. Clients give
/// up on a request well before.
const MAX_TRANSFER_TIME: Duration = Duration::from_secs(60);

/// Likewise a peer that sends nothing for this long in the middle of a large request.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// While others wait for its memory, a peer may fall behind by this much.
const GRACE: Duration = Duration::from_secs(1);

/// The pace that it then has to keep: a whole request in this time,
const REQUEST_PACE: Duration = Duration::from_secs(4);

/// and a byte of a reply in this one, which makes 16 MB a second.
const REPLY_NANOS_PER_BYTE: u64 = 64;

/// Why the core closes a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Expired,
    Evicted,
}

#[derive(Default)]
pub struct Patience {
    /// When the peer has kept it waiting too long. `None` while the wait is ours.
    limit: Cell<Option<Instant>>,
    /// When the peer has fallen behind.
    due: Cell<Option<Instant>>,
    /// The end of the time for the TLS handshake and the login.
    pub handshake: Cell<Option<Instant>>,
    /// Those who wait for the memory of the frame under way.
    pub frame: RefCell<Option<Queue>>,
    /// For the decoded request, and then its reply.
    pub request: RefCell<Option<Reservation>>,
    pub records: RefCell<Option<Reservation>>,
    /// For what it remembers of refused batches, which no pace gives back.
    pub refusals: RefCell<Option<Reservation>>,
}

/// A large request on its way in.
#[derive(Clone, Copy)]
pub struct Upload {
    began: Instant,
    due: Instant,
    progress: f32,
}

impl Upload {
    fn begin(now: Instant) -> Self {
        Self {
            began: now,
            due: now + GRACE,
            progress: 0.0,
        }
    }
}

/// When a peer has fallen behind that was sent `bytes` at `now`.
pub fn reply_due(now: Instant, bytes: usize) -> Instant {
    now + GRACE + Duration::from_nanos(bytes as u64 * REPLY_NANOS_PER_BYTE)
}

impl Patience {
    /// The connection no longer waits for its peer.
    pub fn rest(&self) {
        self.set(None, None);
    }

    pub fn wait_until(&self, limit: Instant) {
        self.set(Some(limit), None);
    }

    /// For a frame that holds memory. Speed earns no credit for a later stall.
    pub fn wait_for_upload(&self, upload: &mut Option<Upload>, input: &Frames<'_>, now: Instant) {
        let upload = upload.get_or_insert_with(|| {
            self.frame.replace(input.queue());
            Upload::begin(now)
        });
        let progress = input.progress();
        let earned = REQUEST_PACE.mul_f32((progress - upload.progress).max(0.0));
        (upload.due, upload.progress) = ((upload.due + earned).min(now + GRACE), progress);
        let limit = (upload.began + MAX_TRANSFER_TIME).min(now + MAX_SILENCE);
        self.set(Some(limit), Some(upload.due));
    }

    pub fn wait_for_download(&self, bytes: usize, now: Instant) {
        self.set(Some(now + MAX_TRANSFER_TIME), Some(reply_due(now, bytes)));
    }

    /// For a request that waits for as long as its client likes.
    pub fn park(&self, now: Instant) {
        self.set(None, Some(now + GRACE));
    }

    fn set(&self, limit: Option<Instant>, due: Option<Instant>) {
        self.limit.set(limit);
        self.due.set(due);
    }

    pub fn has_expired(&self, at: Instant) -> bool {
        let limits = [self.limit.get(), self.handshake.get()];
        limits.into_iter().flatten().any(|limit| limit < at)
    }

    pub fn is_behind(&self, at: Instant) -> bool {
        self.due.get().is_some_and(|due| due < at)
    }

    pub fn holds_others_up(&self, is_behind: bool, at: Instant) -> bool {
        let is_wanted = |held: &RefCell<Option<Reservation>>| {
            (held.borrow().as_ref()).is_some_and(|held| held.queue().is_pressing(at))
        };
        let frame_is_wanted = || self.frame.borrow().iter().any(|all| all.is_pressing(at));
        is_wanted(&self.refusals)
            || is_behind
                && (is_wanted(&self.request) || is_wanted(&self.records) || frame_is_wanted())
    }
}
