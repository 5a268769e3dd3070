//! What limits connections and single requests. `docs/configuration.md` describes each setting.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::kind::address_counts;
use super::values::Values;
use super::{Config, ConfigError, NEVER};

/// The limits that only a restart changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitConfig {
    pub handshake_timeout: Duration,
    pub quota_window: Duration,
    /// For how long a quota may be saved up.
    pub quota_burst: Duration,
}

/// The limits that clients can change, each for all cores together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionLimits {
    pub node: Intake,
    /// In the order of [`Config::listeners`].
    pub listeners: Vec<Intake>,
    per_address: usize,
    addresses: BTreeMap<IpAddr, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Intake {
    pub open: usize,
    pub per_second: usize,
}

impl LimitConfig {
    pub(super) fn new(values: &Values) -> Self {
        let quota_window = Duration::from_secs(values.get("quota.window.size.seconds"));
        let saved = (values.get::<u32>("quota.window.num") - 1).max(1);
        Self {
            handshake_timeout: Duration::from_millis(values.get("connections.max.handshake.ms")),
            quota_window,
            quota_burst: quota_window.saturating_mul(saved).min(NEVER),
        }
    }
}

/// The most memory that one request may take, in each of its forms. A core has room for all of them
/// at once, beside everything else.
#[derive(Clone, Copy, Debug)]
pub struct RequestMemory {
    /// As a frame, and for each batch after decompression.
    pub bytes: usize,
    /// Decoded, or while its reply is built.
    pub decoded: usize,
    /// For the results of a Produce request.
    pub results: usize,
}

impl Config {
    /// The unit in which a core divides its memory.
    pub fn memory_sixteenth(&self) -> usize {
        self.memory_bytes as usize / self.cores.len().max(1) / 16
    }

    pub fn request_memory(&self) -> RequestMemory {
        let bytes = self.memory_sixteenth() * 3 / 2;
        RequestMemory {
            bytes,
            decoded: bytes / 2,
            results: bytes / 4,
        }
    }
}

impl ConnectionLimits {
    pub(super) fn new(config: &Config, values: &Values) -> Self {
        const KEYS: [&str; 2] = ["max.connections", "max.connection.creation.rate"];
        let intake = |[open, per_second]: [usize; 2]| Intake { open, per_second };
        let listeners = config.listeners.iter().map(|listener| {
            intake(KEYS.map(|key| {
                let key = format!("listener.name.{}.{key}", listener.name);
                let mut given = values.given.iter();
                let found = given.rfind(|(name, _)| name.eq_ignore_ascii_case(&key));
                found.map_or(i32::MAX as usize, |(_, text)| super::topic::parse(text))
            }))
        });
        let addresses = address_counts(values.text("max.connections.per.ip.overrides"));
        Self {
            node: intake(KEYS.map(|key| values.get(key))),
            listeners: listeners.collect(),
            per_address: values.get("max.connections.per.ip"),
            addresses: addresses.expect("the value was checked"),
        }
    }

    pub fn of_address(&self, address: IpAddr) -> usize {
        *self.addresses.get(&address).unwrap_or(&self.per_address)
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        if self.per_address == 0 && self.addresses.is_empty() {
            let reason = "No client could connect. Name some in max.connections.per.ip.overrides";
            return Err(ConfigError::refused("max.connections.per.ip", "0", reason));
        }
        Ok(())
    }
}
