//! How often the log tells of something that others can repeat at will. Threads may share one.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub struct LogLimit {
    interval: Duration,
    max_causes: usize,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    /// Those of the last interval, each with its cause.
    recent: Vec<(Instant, String)>,
    left_out: u64,
}

impl LogLimit {
    /// One line in any `interval`.
    pub fn new(interval: Duration) -> Self {
        Self::per_cause(interval, 1)
    }

    /// In any `interval`, one line for each of at most `max_causes`.
    pub fn per_cause(interval: Duration, max_causes: usize) -> Self {
        Self {
            interval,
            max_causes,
            lines: Mutex::default(),
        }
    }

    /// If a line may be logged now, how many were left out since the last.
    pub fn admit(&self, now: Instant) -> Option<u64> {
        self.admit_cause("", now)
    }

    pub fn admit_cause(&self, cause: &str, now: Instant) -> Option<u64> {
        let mut lines = self.lines.lock();
        lines.recent.retain(|&(at, _)| now < at + self.interval);
        let is_known = lines.recent.iter().any(|(_, known)| known == cause);
        if is_known || lines.recent.len() >= self.max_causes {
            lines.left_out += 1;
            return None;
        }
        lines.recent.push((now, cause.into()));
        Some(std::mem::take(&mut lines.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_a_few_causes_is_logged_once_in_an_interval_and_the_rest_are_counted() {
        let (limit, began) = (
            LogLimit::per_cause(Duration::from_secs(10), 2),
            Instant::now(),
        );
        let admit = |cause, seconds| limit.admit_cause(cause, began + Duration::from_secs(seconds));
        assert_eq!(admit("a", 0), Some(0));
        assert_eq!(admit("a", 1), None);
        assert_eq!(admit("b", 2), Some(1));
        assert_eq!(admit("c", 9), None);
        assert_eq!(admit("b", 10), None);
        assert_eq!(admit("a", 10), Some(2));
    }
}
