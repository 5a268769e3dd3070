//! When produce requests are due, and how many there may be. No I/O.

use std::time::{Duration, Instant};

use crate::model::Timestamp;

/// Without a rate, a connection that keeps to its share may be ahead of it by this factor, and by
/// so many requests. It then waits for so long.
const MAX_LEAD: (f64, f64) = (1.02, 8.0);
const LEAD_PAUSE: Duration = Duration::from_millis(1);

/// A request that would be due later than this after the start is due then.
const MAX_SECONDS: f64 = 1e9;

/// One connection's part in the schedule.
pub struct Turns {
    /// Of all requests.
    share: f64,
    /// From 0 to 1, so that the connections do not all begin at once.
    phase: f64,
    sent: u64,
}

impl Turns {
    /// For each connection, by its weight.
    pub fn deal(weights: &[f64]) -> impl Iterator<Item = Self> {
        let total: f64 = weights.iter().sum();
        weights.iter().enumerate().map(move |(index, weight)| Self {
            share: weight / total,
            phase: index as f64 / weights.len() as f64,
            sent: 0,
        })
    }
}

/// With a rate, the connections take turns at evenly spaced times that nothing can delay. A
/// request that cannot be sent on time keeps its due time, so that its wait counts as latency.
pub struct Pace {
    start: Instant,
    wall_start: Timestamp,
    /// In seconds, between the requests of all connections together.
    interval: Option<f64>,
    /// Whether connections keep to their shares even without a rate.
    keeps_shares: bool,
    /// The requests of earlier connections.
    first_turn: u64,
    allowed: u64,
    sent: u64,
}

impl Pace {
    pub fn new(requests_per_second: Option<f64>, allowed: Option<u64>, keeps_shares: bool) -> Self {
        Self {
            start: Instant::now(),
            wall_start: Timestamp::now(),
            interval: requests_per_second.map(f64::recip),
            keeps_shares,
            first_turn: 0,
            allowed: allowed.unwrap_or(u64::MAX),
            sent: 0,
        }
    }

    pub fn start(&mut self, now: Instant, wall: Timestamp) {
        (self.start, self.wall_start) = (now, wall);
    }

    /// The schedule goes on with new connections.
    pub fn resume(&mut self) {
        self.first_turn = self.sent;
    }

    /// When a connection's next request is due, if there is one.
    pub fn due(&self, turns: &Turns, now: Instant) -> Option<Instant> {
        let (own, all) = (turns.sent as f64, (self.sent - self.first_turn) as f64);
        match self.interval {
            _ if self.is_exhausted() => None,
            Some(interval) => {
                let turn = self.first_turn as f64 + (own + turns.phase) / turns.share;
                Some(self.start + Duration::from_secs_f64((turn * interval).min(MAX_SECONDS)))
            }
            None if self.keeps_shares && own > all * turns.share * MAX_LEAD.0 + MAX_LEAD.1 => {
                Some(now + LEAD_PAUSE)
            }
            None => Some(now),
        }
    }

    pub fn count_sent(&mut self, turns: &mut Turns) {
        self.sent += 1;
        turns.sent += 1;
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
        let mut pace = Pace::new(Some(4.0), None, false);
        let mut turns = Turns::deal(&[1.0, 1.0]).nth(1).unwrap();
        (0..3).for_each(|_| pace.count_sent(&mut turns));
        let start = Instant::now();
        pace.start(start, Timestamp(5000));
        let late = start + Duration::from_secs(60);

        let due = pace.due(&turns, late).unwrap();
        assert_eq!(due - start, Duration::from_millis(7 * 250));
        assert_eq!(pace.timestamp(due), Timestamp(6750));
    }

    #[test]
    fn stopping_counts_what_was_due_and_not_sent() {
        let mut pace = Pace::new(Some(4.0), None, false);
        let mut turns = Turns::deal(&[1.0]).next().unwrap();
        let start = Instant::now();
        pace.start(start, Timestamp(0));
        pace.count_sent(&mut turns);

        assert_eq!(pace.stop(start + Duration::from_secs(2)), 7);
        assert_eq!(pace.due(&turns, start), None);
    }
}
