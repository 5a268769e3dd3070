//! The settings that producers, consumers and admin clients share.

use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{Backoff, security::Security};
use crate::client::{Address, Config, ConfigError, Error};

/// The last transaction is still ending, which as a rule takes a few milliseconds.
const FIRST_PAUSE_FOR_MARKERS: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub struct Settings {
    pub bootstrap: Vec<Address>,
    pub client_id: String,
    pub request_timeout: Duration,
    /// Covers TCP, TLS and the login.
    pub setup_timeout: Duration,
    pub max_idle: Duration,
    pub metadata_max_age: Duration,
    pub retry_backoff: Backoff,
    pub reconnect_backoff: Backoff,
    /// Without one, the kernel sizes the buffer as the connection goes.
    pub send_buffer: Option<u32>,
    pub receive_buffer: Option<u32>,
    pub security: Security,
}

impl Settings {
    pub fn read(kind: &str, config: &Config) -> Result<Self, ConfigError> {
        let backoff = |first, default, longest| {
            let first = config.millis(first, default)?;
            // A default must not cut short a pause that was asked for.
            let longest = config.millis(longest, (first.as_millis() as u64).max(1_000))?;
            Ok::<_, ConfigError>(Backoff { first, longest })
        };
        let buffer = |key| {
            let bytes = config.number(key, -1, -1..=i32::MAX);
            bytes.map(|bytes| u32::try_from(bytes).ok())
        };
        let client_id = config.name("client.id")?;
        Ok(Self {
            bootstrap: bootstrap(config)?,
            client_id: client_id.unwrap_or_else(|| format!("bobbin-{kind}")),
            request_timeout: request_timeout(config)?,
            setup_timeout: config.millis("socket.connection.setup.timeout.ms", 10_000)?,
            max_idle: config.millis("connections.max.idle.ms", 540_000)?,
            metadata_max_age: config.millis("metadata.max.age.ms", 300_000)?,
            retry_backoff: backoff("retry.backoff.ms", 100, "retry.backoff.max.ms")?,
            reconnect_backoff: backoff("reconnect.backoff.ms", 50, "reconnect.backoff.max.ms")?,
            send_buffer: buffer("send.buffer.bytes")?,
            receive_buffer: buffer("receive.buffer.bytes")?,
            security: Security::read(config)?,
        })
    }

    /// How long to wait before the next attempt, after so many `failures` in a row.
    pub fn pause_after(&self, error: &Error, failures: u32) -> Duration {
        let mut backoff = self.retry_backoff;
        if error.code() == Some(ResponseError::ConcurrentTransactions) {
            backoff.first = backoff.first.min(FIRST_PAUSE_FOR_MARKERS);
        }
        backoff.after(failures)
    }
}

pub fn request_timeout(config: &Config) -> Result<Duration, ConfigError> {
    config.millis("request.timeout.ms", 30_000)
}

fn bootstrap(config: &Config) -> Result<Vec<Address>, ConfigError> {
    const KEY: &str = "bootstrap.servers";
    let listed = config.get(KEY).unwrap_or_default().split(',');
    let addresses = listed.filter(|text| !text.trim().is_empty());
    match addresses.map(str::parse).collect::<Result<Vec<_>, _>>() {
        Ok(addresses) if addresses.is_empty() => Err(ConfigError::Missing(KEY)),
        Ok(addresses) => Ok(addresses),
        Err(cause) => Err(config.invalid(KEY, cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_maximum_that_was_set_shortens_a_long_backoff() {
        let longest = |config: &Config| {
            let settings = Settings::read("test", config).unwrap();
            settings.reconnect_backoff.longest.as_secs()
        };
        let mut config = Config::new("localhost:9092");
        assert_eq!(longest(&config), 1);
        config.set("reconnect.backoff.ms", 5_000).unwrap();
        assert_eq!(longest(&config), 5);
        config.set("reconnect.backoff.max.ms", 2_000).unwrap();
        assert_eq!(longest(&config), 2);
    }
}
