//! When produce requests are due, and how many there may be. No I/O.

use std::time::{Duration, Instant};

use crate::model::Timestamp;

/// With a rate, the connections take turns at evenly spaced times that nothing can delay. A
/// request that cannot be sent on time keeps its due time, so that its wait counts as latency.
pub struct Pace {
    start: Instant,
    wall_start: Timestamp,
    /// In seconds, between the requests of all connections together.
    interval: Option<f64>,
    connections: u64,
    /// The requests of earlier connections.
    first_turn: u64,
    allowed: u64,
    sent: u64,
}

impl Pace {
    pub fn new(requests_per_second: Option<f64>, allowed: Option<u64>) -> Self {
        Self {
            start: Instant::now(),
            wall_start: Timestamp::now(),
            interval: requests_per_second.map(f64::recip),
            connections: 0,
            first_turn: 0,
            allowed: allowed.unwrap_or(u64::MAX),
            sent: 0,
        }
    }

    pub fn start(&mut self, now: Instant, wall: Timestamp) {
        (self.start, self.wall_start) = (now, wall);
    }

    /// The schedule goes on with this many new connections.
    pub fn deal(&mut self, connections: usize) {
        (self.connections, self.first_turn) = (connections as u64, self.sent);
    }

    /// When the request is due that follows the first `sent` of a connection, if there is one.
    pub fn due(&self, connection: usize, sent: u64, now: Instant) -> Option<Instant> {
        let turn = self.first_turn + sent * self.connections + connection as u64;
        match self.interval {
            _ if self.is_exhausted() => None,
            None => Some(now),
            Some(interval) => Some(self.start + Duration::from_secs_f64(turn as f64 * interval)),
        }
    }

    pub fn count_sent(&mut self) {
        self.sent += 1;
    }

    pub fn is_exhausted(&self) -> bool {
        self.sent == self.allowed
    }

    /// Allows no more requests, and counts those that were due by `now` and are not sent.
    pub fn stop(&mut self, now: Instant) -> u64 {
        let elapsed = (now - self.start).as_secs_f64();
        let due = self
            .interval
            .map_or(0, |interval| (elapsed / interval) as u64);
        let unsent = due.min(self.allowed).saturating_sub(self.sent);
        self.allowed = self.sent;
        unsent
    }

    pub fn timestamp(&self, due: Instant) -> Timestamp {
        Timestamp(self.wall_start.0 + (due - self.start).as_millis() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_request_keeps_the_time_at_which_it_was_due() {
        let mut pace = Pace::new(Some(4.0), None);
        pace.deal(2);
        let start = Instant::now();
        pace.start(start, Timestamp(5000));
        let late = start + Duration::from_secs(60);

        let due = pace.due(1, 3, late).unwrap();
        assert_eq!(due - start, Duration::from_millis(7 * 250));
        assert_eq!(pace.timestamp(due), Timestamp(6750));
    }

    #[test]
    fn stopping_counts_what_was_due_and_not_sent() {
        let mut pace = Pace::new(Some(4.0), None);
        pace.deal(1);
        let start = Instant::now();
        pace.start(start, Timestamp(0));
        pace.count_sent();

        assert_eq!(pace.stop(start + Duration::from_secs(2)), 7);
        assert_eq!(pace.due(0, 1, start), None);
    }
}
