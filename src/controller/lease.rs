//! What the cores and the controller's thread tell each other without a message: whether the node
//! may still act on its image, and whether each core makes progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::model::CoreIndex;
use crate::runtime;

/// While it holds, no controller has fenced this node for its silence, so the partitions that it
/// leads in its image have no other leader.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Shared>);

/// Times are nanoseconds after `origin`.
#[derive(Debug)]
struct Shared {
    origin: Instant,
    until: AtomicU64,
    pulses: Box<[AtomicU64]>,
}

impl Lease {
    pub(super) fn new(cores: usize) -> Self {
        Self(Arc::new(Shared {
            origin: runtime::now(),
            until: AtomicU64::new(u64::MAX),
            pulses: (0..cores).map(|_| AtomicU64::new(0)).collect(),
        }))
    }

    #[inline]
    pub fn holds(&self, now: Instant) -> bool {
        let until = self.0.until.load(Relaxed);
        until == u64::MAX || self.nanos(now) < until
    }

    pub(super) fn pulse(&self, core: CoreIndex, now: Instant) {
        self.0.pulses[usize::from(core.0)].store(self.nanos(now), Relaxed);
    }

    fn nanos(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.0.origin).as_nanos() as u64
    }
}
