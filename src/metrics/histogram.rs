//! Durations in buckets of fixed bounds: 16 µs, 20, 24, 28, 32, 40 and so on to 33.6 s.
//!
//! Each bound is a power of two or some quarters of the way to the next, so a duration's three
//! highest bits name its bucket.

use std::time::Duration;

use super::Counter;

/// The first bound is 2 to this power, in microseconds.
const FIRST_POWER: u32 = 4;
/// The last finite bound is 2 to this power, in microseconds. One more bucket takes the rest.
const LAST_POWER: u32 = 25;
const BUCKETS: usize = 4 * (LAST_POWER - FIRST_POWER) as usize + 2;

// It lives outside `CoreMetrics`, so it needs the same alignment of its own.
#[repr(align(128))]
#[derive(Debug)]
pub(super) struct Histogram {
    nanos: Counter,
    buckets: [Counter; BUCKETS],
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            nanos: Counter::default(),
            buckets: std::array::from_fn(|_| Counter::default()),
        }
    }
}

impl Histogram {
    #[inline]
    pub fn record(&self, duration: Duration, count: u64) {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        self.nanos.add(nanos.wrapping_mul(count));
        self.buckets[bucket_of(nanos)].add(count);
    }
}

#[inline]
fn bucket_of(nanos: u64) -> usize {
    // Bounds are inclusive, so a duration on a bound counts with those just below it.
    let micros = nanos.saturating_sub(1) / 1000;
    if micros < 1 << FIRST_POWER {
        return 0;
    }
    let power = micros.ilog2();
    let quarter = (micros >> (power - 2)) as usize & 3;
    (4 * (power - FIRST_POWER) as usize + quarter + 1).min(BUCKETS - 1)
}

fn bound_in_micros(bucket: usize) -> Option<u64> {
    let quarters = 4 + bucket as u64 % 4;
    (bucket < BUCKETS - 1).then(|| quarters << (FIRST_POWER as usize - 2 + bucket / 4))
}

/// The sum of several cores' histograms.
pub(super) struct Totals {
    pub seconds: f64,
    /// Each bucket's upper bound in seconds, and the count in that bucket alone.
    pub buckets: [(f64, u64); BUCKETS],
}

impl Totals {
    pub fn new() -> Self {
        let bound = |bucket| bound_in_micros(bucket).map_or(f64::INFINITY, |us| us as f64 / 1e6);
        Self {
            seconds: 0.0,
            buckets: std::array::from_fn(|bucket| (bound(bucket), 0)),
        }
    }

    pub fn add(&mut self, histogram: &Histogram) {
        self.seconds += histogram.nanos.get() as f64 / 1e9;
        for ((_, total), count) in self.buckets.iter_mut().zip(&histogram.buckets) {
            *total += count.get();
        }
    }

    /// Derived from the buckets, so that it agrees with them while the cores go on recording.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_one_nanosecond_more_to_the_next() {
        for bucket in 0..BUCKETS - 1 {
            let nanos = bound_in_micros(bucket).unwrap() * 1000;
            assert_eq!(bucket_of(nanos), bucket);
            assert_eq!(bucket_of(nanos + 1), bucket + 1);
        }
        assert_eq!(bucket_of(0), 0);
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn bounds_rise_by_at_most_a_quarter_from_16_microseconds_to_beyond_30_seconds() {
        let bounds: Vec<u64> = (0..BUCKETS).filter_map(bound_in_micros).collect();
        assert_eq!(bounds[..5], [16, 20, 24, 28, 32]);
        assert_eq!(bounds.last(), Some(&33_554_432));
        assert!(bounds.windows(2).all(|pair| pair[1] * 4 <= pair[0] * 5));
    }
}
