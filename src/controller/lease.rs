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
            until: AtomicU64::new(0),
            pulses: (0..cores).map(|_| AtomicU64::new(0)).collect(),
        }))
    }

    /// One that never holds.
    #[cfg(test)]
    pub fn lapsed() -> Self {
        Self::new(1)
    }

    #[inline]
    pub fn holds(&self, now: Instant) -> bool {
        let until = self.0.until.load(Relaxed);
        until == u64::MAX || self.nanos(now) < until
    }

    /// `None` is for a sole voter, which no other controller can replace.
    pub(super) fn set(&self, until: Option<Instant>) {
        let until = until.map_or(u64::MAX, |until| self.nanos(until));
        self.0.until.store(until, Relaxed);
    }

    pub(super) fn is_endless(&self) -> bool {
        self.0.until.load(Relaxed) == u64::MAX
    }

    /// When the core that has been quiet for longest last pulsed. Only its changing tells anything.
    pub(super) fn oldest_pulse(&self) -> Option<u64> {
        let pulses = self.0.pulses.iter().map(|pulse| pulse.load(Relaxed));
        pulses.filter(|&pulse| pulse > 0).min()
    }

    pub(super) fn pulse(&self, core: CoreIndex, now: Instant) {
        self.0.pulses[usize::from(core.0)].store(self.nanos(now), Relaxed);
    }

    fn nanos(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.0.origin).as_nanos() as u64
    }
}
