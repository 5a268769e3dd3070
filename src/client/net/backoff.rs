//! Pauses that grow with the failures in a row.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// Doubles with each failure from the first, and varies by a fifth so that clients spread out.
    pub fn after(self, failures: u32) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        let pause = self.first.saturating_mul(factor).min(self.longest);
        pause.mul_f64(0.8 + 0.4 * fastrand::f64())
    }
}
