//! A token bucket that may go into debt.

use std::time::{Duration, Instant};

/// A longer wait counts as this one, which a reply can still state.
const MAX_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// It counts what is spent and not yet earned again, so a new rate applies to old debts too.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    /// Tokens a second; above 0.
    rate: f64,
    spent: f64,
    at: Instant,
}

impl Bucket {
    /// A full one.
    pub fn new(rate: f64, now: Instant) -> Self {
        Self {
            rate,
            spent: 0.0,
            at: now,
        }
    }

    /// Earns what is due by `now`, and goes on at `rate`.
    pub fn advance(&mut self, rate: f64, now: Instant) {
        (self.spent, self.rate, self.at) = (self.spent_at(now), rate, self.at.max(now));
    }

    /// A negative amount gives tokens back.
    pub fn spend(&mut self, amount: f64) {
        self.spent = (self.spent + amount).max(0.0);
    }

    /// What it has if it holds `burst` at its rate when full. A debt is negative.
    pub fn balance(&self, burst: Duration) -> f64 {
        self.rate * burst.as_secs_f64() - self.spent
    }

    /// How long it takes to pay the debt.
    pub fn wait(&self, burst: Duration) -> Duration {
        let seconds = -self.balance(burst) / self.rate;
        Duration::from_secs_f64(seconds.max(0.0).min(MAX_WAIT.as_secs_f64()))
    }

    /// A full bucket can be forgotten.
    pub fn is_full(&self, now: Instant) -> bool {
        self.spent_at(now) == 0.0
    }

    fn spent_at(&self, now: Instant) -> f64 {
        let earned = self.rate * now.saturating_duration_since(self.at).as_secs_f64();
        (self.spent - earned).max(0.0)
    }
}
