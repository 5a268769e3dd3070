//! When to try again after a failure, and when to tell the application. No I/O.

use std::time::Instant;

use super::settings::Settings;
use crate::client::Error;

/// The failures in a row of something that a consumer never stops trying.
#[derive(Debug, Default)]
pub struct Retry {
    failures: u32,
    /// The first that the application has not heard of.
    since: Option<Instant>,
    until: Option<Instant>,
}

impl Retry {
    /// Starts a pause. Returns the error if waiting cannot help, or if it has not helped within
    /// `default.api.timeout.ms`. `action` completes "cannot ...".
    pub fn fail(
        &mut self,
        error: Error,
        action: impl FnOnce() -> String,
        now: Instant,
        settings: &Settings,
    ) -> Option<Error> {
        let next_attempt = self.pause(now, settings);
        if !error.may_pass() {
            return Some(error);
        }
        let limit = settings.api_timeout;
        self.since.get_or_insert(now);
        self.since.take_if(|since| next_attempt >= *since + limit)?;
        Some(Error::expired(action(), limit, Some(error)))
    }

    /// Each pause is longer than the last, up to `retry.backoff.max.ms`. Returns its end.
    pub fn pause(&mut self, now: Instant, settings: &Settings) -> Instant {
        self.failures = self.failures.saturating_add(1);
        *self
            .until
            .insert(now + settings.backoff.after(self.failures))
    }

    pub fn succeed(&mut self) {
        *self = Self::default();
    }

    /// The end of the pause, unless it is over.
    pub fn waits(&self, now: Instant) -> Option<Instant> {
        self.until.filter(|&until| until > now)
    }
}

/// The earlier of two times, where `None` is never.
pub fn sooner(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
