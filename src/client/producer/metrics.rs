//! What a producer counts.

use std::time::Duration;

/// A producer's figures since its start. Take the difference of two for a span of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Records that were acknowledged.
    pub delivered: u64,
    /// Records that were taken, and then failed.
    pub failed: u64,
    /// Records that were sent again, once for each time.
    pub retries: u64,
    /// Batches that a broker found too large, and that were cut in two.
    pub splits: u64,
    /// The bytes of each batch as it was sent.
    pub batch_size: Summary,
    /// What the same batches had before compression.
    pub uncompressed_bytes: u64,
    /// Microseconds from a batch's first record until it was first sent.
    pub queue_time: Summary,
    /// Microseconds, for each record that had to wait for memory.
    pub buffer_wait: Summary,
    /// Microseconds from queueing a Produce request until its reply.
    pub request_latency: Summary,
    /// Microseconds, for each pause that a broker's quota asked for.
    pub throttle_time: Summary,
    /// What is free now of `buffer.memory`.
    pub buffer_available_bytes: usize,
}

impl Metrics {
    /// The size of the batches as a share of their uncompressed size, once there is one.
    pub fn compression_ratio(&self) -> Option<f64> {
        let plain = self.uncompressed_bytes;
        (plain > 0).then(|| self.batch_size.sum as f64 / plain as f64)
    }
}

/// A series of values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
}

impl Summary {
    /// `None` before the first sample.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    pub(super) fn add(&mut self, value: u64) {
        self.count += 1;
        self.sum += value;
        self.max = self.max.max(value);
    }

    pub(super) fn add_time(&mut self, time: Duration) {
        self.add(time.as_micros() as u64);
    }
}
