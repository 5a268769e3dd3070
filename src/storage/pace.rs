//! Keeping long work on a helper thread out of its core's way. The two share a CPU.

use std::time::{Duration, Instant};

/// About the longest that a request waits for such work. On a core that is never idle, the work
/// gets this much for each of the scheduler's time slices.
const TURN: Duration = Duration::from_micros(150);

/// The clock is read after this many bytes of work.
const BYTES_PER_LOOK: u64 = 16 << 10;

pub(super) struct Pace {
    pub bytes: u64,
    looked: u64,
    began: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            bytes: 0,
            looked: 0,
            began: Instant::now(),
        }
    }

    /// Counts work, and offers the CPU to the core if the turn is over.
    #[inline]
    pub fn count(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        if self.bytes - self.looked >= BYTES_PER_LOOK {
            self.looked = self.bytes;
            self.step();
        }
    }

    /// Likewise, after work that takes some microseconds whatever its bytes.
    pub fn step(&mut self) {
        if self.began.elapsed() >= TURN {
            std::thread::yield_now();
            self.began = Instant::now();
        }
    }
}
