//! Times as arguments.

use std::time::Duration;

/// A year, which keeps sums of times far from overflow.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse() {
        Ok(seconds @ 0.0..=MAX_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected seconds, such as 10 or 0.5, and at most a year"),
    }
}

pub fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    match seconds(text)? {
        Duration::ZERO => Err("expected more than 0 seconds"),
        duration => Ok(duration),
    }
}
