//! How a core divides its share of `memory.bytes` and of the open files.
//!
//! Each use has a part of its own, so that none can keep another from making progress.

use std::rc::Rc;
use std::time::Duration;

use crate::config::Config;
use crate::metrics::CoreMetrics;
use crate::runtime::{Budget, FrameMemory, Meter, Pool, TlsMemory};
use crate::storage::Limits;

/// A pool keeps at most this much unused memory from the kernel.
const MAX_SPARE_BYTES: usize = 512 << 20;

/// For the metadata log, the threads that are not cores, and the HTTP server's connections.
const NODE_FILES: usize = 96;

/// For a core's rings, its writes in flight, and what its helper threads open for a moment.
const CORE_FILES: usize = 48;

/// How the process's limit on open files is divided. A segment that cannot be opened for writing
/// takes its directory offline, so connections must never get that descriptor.
#[derive(Clone, Copy, Debug)]
pub struct OpenFiles {
    /// A seventh of what is left after the fixed and the short uses.
    part: usize,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this process may open {limit} files, and needs at least {needed}. Raise the hard limit \
     (ulimit -n, or LimitNOFILE under systemd), or use fewer cores"
)]
pub struct TooFewFiles {
    limit: usize,
    needed: usize,
}

impl OpenFiles {
    pub fn divide(limit: usize, config: &Config) -> Result<Self, TooFewFiles> {
        let (cores, dirs) = (config.cores.len(), config.log_dirs.len());
        let kept = NODE_FILES + cores * (CORE_FILES + 2 * (dirs + config.listeners.len()));
        let needed = kept + 7 * cores * dirs;
        if limit < needed {
            return Err(TooFewFiles { limit, needed });
        }
        let part = (limit - kept.max(limit / 8)) / 7;
        Ok(Self { part })
    }

    /// For the whole node.
    pub fn connections(self) -> usize {
        4 * self.part
    }

    fn written_segments(self) -> usize {
        2 * self.part
    }

    fn read_segments(self) -> usize {
        self.part
    }
}

pub struct Memory {
    pub pool: Pool,
    pub requests: FrameMemory,
    /// For what other nodes send. Producers and consumers cannot take it.
    pub(super) replication: FrameMemory,
    pub tls: TlsMemory,
    /// The bytes that each leader may send ahead of this core's appends.
    pub(super) stream_credit: u32,
    /// Records in Fetch replies. Without it, replies get smaller, and then wait.
    pub replies: Budget,
    /// Decoded requests other than Produce, and then their replies. Without it, the socket is not
    /// read.
    pub decoded: Budget,
    /// Likewise what Produce requests take until they are answered.
    pub results: Budget,
    /// The entries of replies that are being built. Past a limit, further ones are refused.
    pub unfinished_replies: Meter,
    /// For fetch sessions.
    pub sessions: usize,
    /// How many connections the whole node has files for, and its memory for them.
    pub max_connections: usize,
    pub connection_bytes: usize,
    /// The shares that [`Self::used`] counts.
    total: usize,
    /// Segments that Fetch replies hold open. At the limit, records are read into memory.
    pub reply_files: Meter,
    pub max_reply_files: usize,
    /// What partitions remember of producers. Past it, those that were silent longest expire.
    pub(super) producers: usize,
    /// Likewise for the coordinators' transactional ids.
    pub(super) transactional_ids: usize,
    pub(super) store_limits: Limits,
}

impl Memory {
    pub(super) fn new(config: &Config, files: OpenFiles) -> Self {
        let (cores, dirs) = (config.cores.len(), config.log_dirs.len());
        let (sixteenth, request) = (config.memory_sixteenth(), config.request_memory());
        let open_files = (files.written_segments() / cores / dirs).max(1);
        // What the shares here leave is for the journals' frames, a batch on a helper thread, and
        // the request that the core is working on.
        let store_limits = Limits::new(13 * sixteenth / 4 / dirs, open_files, cores * dirs);
        #[cfg(test)]
        let store_limits = crate::sim::squeeze(store_limits);
        let pool = Pool::new((4 * sixteenth).min(MAX_SPARE_BYTES));
        Self {
            requests: FrameMemory {
                pool: pool.clone(),
                large_frames: Budget::for_claims_of(request.bytes),
                read_buffers: Budget::new(sixteenth / 2),
            },
            replication: FrameMemory {
                pool: pool.clone(),
                large_frames: Budget::new(sixteenth / 2),
                read_buffers: Budget::new(sixteenth / 2),
            },
            tls: TlsMemory {
                pool: pool.clone(),
                send_buffers: Rc::new(Budget::new(sixteenth / 4)),
            },
            stream_credit: (sixteenth / 4).clamp(256 << 10, 4 << 20) as u32,
            pool,
            replies: Budget::new(sixteenth),
            decoded: Budget::for_claims_of(request.decoded),
            results: Budget::for_claims_of(request.results),
            unfinished_replies: Meter::default(),
            sessions: sixteenth / 4,
            max_connections: files.connections(),
            connection_bytes: 2 * sixteenth * cores,
            total: 11 * sixteenth,
            reply_files: Meter::default(),
            max_reply_files: files.read_segments() / cores,
            producers: sixteenth / 2,
            transactional_ids: sixteenth / 2,
            store_limits,
        }
    }

    fn used(&self) -> usize {
        self.pool.used() + self.decoded.used() + self.results.used()
    }

    /// No share need be full for this: a few bytes in an unread reply keep a whole buffer.
    pub fn is_exceeded(&self) -> bool {
        self.used() > self.total
    }

    pub(super) fn publish(&self, metrics: &CoreMetrics) {
        metrics.memory_bytes.set(self.used() as u64);
        let large_frames = &self.requests.large_frames;
        let budgets = [large_frames, &self.replies, &self.decoded, &self.results];
        let waiters: usize = budgets.map(Budget::waiters).iter().sum();
        metrics.memory_waiters.set(waiters as u64);
        let waited: Duration = budgets.map(Budget::waited).iter().sum();
        (metrics.memory_wait_microseconds).raise_to(waited.as_micros() as u64);
    }
}
