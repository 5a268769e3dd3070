//! How a core divides its share of `memory.bytes` and of the open files.
//!
//! Each use has a part of its own, so that none can keep another from making progress.

use crate::config::Config;
use crate::runtime::{Budget, Meter, Pool};
use crate::storage::Limits;

/// A pool keeps at most this much unused memory from the kernel.
const MAX_SPARE_BYTES: usize = 512 << 20;

/// How the process's limit on open files is divided.
#[derive(Clone, Copy, Debug)]
pub struct OpenFiles(pub usize);

impl OpenFiles {
    /// For the whole node. The last eighth is for journals, rings, listeners and short uses.
    pub fn connections(self) -> usize {
        self.0 / 2
    }

    fn written_segments(self) -> usize {
        self.0 / 4
    }

    fn read_segments(self) -> usize {
        self.0 / 8
    }
}

pub struct Memory {
    pub pool: Pool,
    /// Requests that do not fit their connection's buffer. Without it, the socket is not read.
    pub requests: Budget,
    /// Larger buffers for busy connections. Without it, they take more reads.
    pub read_buffers: Budget,
    /// Records in Fetch replies. Without it, replies get smaller, and then wait.
    pub replies: Budget,
    /// Segments that Fetch replies hold open. At the limit, records are read into memory.
    pub reply_files: Meter,
    pub max_reply_files: usize,
    pub(super) store_limits: Limits,
}

impl Memory {
    pub(super) fn new(config: &Config, files: OpenFiles) -> Self {
        let (cores, dirs) = (config.cores.len(), config.log_dirs.len());
        let sixteenth = config.memory_bytes as usize / cores / 16;
        let open_files = (files.written_segments() / cores / dirs).max(1);
        Self {
            pool: Pool::new((4 * sixteenth).min(MAX_SPARE_BYTES)),
            requests: Budget::new(2 * sixteenth),
            read_buffers: Budget::new(sixteenth),
            replies: Budget::new(2 * sixteenth),
            reply_files: Meter::default(),
            max_reply_files: files.read_segments() / cores,
            // The remaining sixteenths are for the journals' frames.
            store_limits: Limits::new(9 * sixteenth / dirs, open_files, cores * dirs),
        }
    }
}
