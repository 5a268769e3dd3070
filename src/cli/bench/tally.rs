//! What a load has done so far, and how long it took.

use std::{
    ops::Sub,
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// A longer latency is recorded as this one.
const MAX_LATENCY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub batches: u64,
    pub records: u64,
    /// Whole batches as they travel: with headers and framing, after compression.
    pub bytes: u64,
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            requests: self.requests - earlier.requests,
            batches: self.batches - earlier.batches,
            records: self.records - earlier.records,
            bytes: self.bytes - earlier.bytes,
        }
    }
}

/// Durations, kept to three significant digits.
pub struct Latencies(Histogram<u64>);

/// In milliseconds.
#[derive(Deserialize, Serialize)]
pub struct Percentiles {
    pub samples: u64,
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p99_9: f64,
    pub max: f64,
}

impl Default for Latencies {
    fn default() -> Self {
        let histogram = Histogram::new_with_max(MAX_LATENCY.as_nanos() as u64, 3);
        Self(histogram.expect("the bounds are valid"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_nanos() as u64);
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }

    pub fn percentiles(&self) -> Percentiles {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1e6;
        Percentiles {
            samples: self.0.len(),
            mean: self.0.mean() / 1e6,
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p99_9: at(0.999),
            max: at(1.0),
        }
    }
}

/// The requests that have been answered.
#[derive(Default)]
pub struct Tally {
    pub counts: Counts,
    pub latencies: Latencies,
}

impl Tally {
    /// Counts a request that is answered now, and whose latency runs from `since`.
    pub fn count_request(&mut self, since: Instant) {
        self.counts.requests += 1;
        self.latencies.record(since.elapsed());
    }

    pub fn count_batch(&mut self, records: u64, bytes: usize) {
        self.counts.batches += 1;
        self.counts.records += records;
        self.counts.bytes += bytes as u64;
    }
}
