//! A producer's settings, with the defaults of Kafka's Java client.

use std::time::Duration;

use crate::{
    batch::{Codec, Compression},
    client::{Config, ConfigError, net, produce::Acks, transaction::DEFAULT_TIMEOUT_MS},
};

/// A broker remembers this many batches of a producer, so more in flight could be stored twice.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

/// At this level, its default, Java uses LZ4's fast encoder. At any other it uses LZ4 HC.
const FAST_LZ4_LEVEL: i32 = 9;

const MAX_INT: usize = i32::MAX as usize;

#[derive(Debug)]
pub(super) struct Settings {
    pub buffer_memory: usize,
    /// Within `buffer_memory` and `max_request_size`.
    pub batch_size: usize,
    pub max_request_size: usize,
    pub linger: Duration,
    pub max_block: Duration,
    pub delivery_timeout: Duration,
    pub metadata_max_idle: Duration,
    pub compression: Compression,
    pub acks: Acks,
    pub max_in_flight: usize,
    pub retries: u32,
    pub is_idempotent: bool,
    pub ignores_keys: bool,
    pub is_adaptive: bool,
    pub transactional_id: Option<String>,
    pub transaction_timeout_ms: i32,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let buffer_memory = config.number("buffer.memory", 32 << 20, 1..=isize::MAX as usize)?;
        let max_request_size = config.number("max.request.size", 1 << 20, 1..=MAX_INT)?;
        let batch_size = config.number("batch.size", 16 << 10, 0..=MAX_INT)?;
        let linger = config.millis("linger.ms", 5)?;
        let acks = [
            ("all", Acks::All),
            ("-1", Acks::All),
            ("0", Acks::None),
            ("1", Acks::Leader),
        ];
        let in_flight = "max.in.flight.requests.per.connection";
        let mut settings = Self {
            buffer_memory,
            batch_size: batch_size.min(buffer_memory).min(max_request_size),
            max_request_size,
            linger,
            max_block: config.millis("max.block.ms", 60_000)?,
            delivery_timeout: delivery_timeout(config, linger + net::request_timeout(config)?)?,
            metadata_max_idle: config.millis("metadata.max.idle.ms", 300_000)?,
            compression: compression(config)?,
            acks: config.choice("acks", Acks::All, &acks)?,
            max_in_flight: config.number(in_flight, 5, 1..=MAX_INT)?,
            retries: config.number("retries", MAX_INT as u32, 0..=MAX_INT as u32)?,
            is_idempotent: config.flag("enable.idempotence", true)?,
            ignores_keys: config.flag("partitioner.ignore.keys", false)?,
            is_adaptive: config.flag("partitioner.adaptive.partitioning.enable", true)?,
            transactional_id: config.name("transactional.id")?,
            transaction_timeout_ms: config.number(
                "transaction.timeout.ms",
                DEFAULT_TIMEOUT_MS,
                1..=i32::MAX,
            )?,
        };
        settings.settle_idempotence(config.get("enable.idempotence").is_some())?;
        Ok(settings)
    }

    /// As in Java, `acks` or `retries` turn idempotence off unless it was asked for.
    fn settle_idempotence(&mut self, is_explicit: bool) -> Result<(), ConfigError> {
        let needs = |who, what| Err(ConfigError::Unusable(format!("{who} needs {what}")));
        let lacking = match () {
            _ if !self.is_idempotent => Some("enable.idempotence=true"),
            _ if self.acks != Acks::All => Some("acks=all"),
            _ if self.retries == 0 => Some("retries above 0"),
            _ => None,
        };
        match lacking {
            Some(what) if self.transactional_id.is_some() => needs("transactional.id", what),
            Some(what) if is_explicit && self.is_idempotent => needs("enable.idempotence", what),
            None if self.max_in_flight > MAX_IDEMPOTENT_IN_FLIGHT => needs(
                "enable.idempotence",
                "max.in.flight.requests.per.connection of at most 5",
            ),
            _ => {
                self.is_idempotent = lacking.is_none();
                Ok(())
            }
        }
    }
}

fn compression(config: &Config) -> Result<Compression, ConfigError> {
    const GZIP: &str = "compression.gzip.level";
    const LZ4: &str = "compression.lz4.level";
    let usual = |codec| Compression::from(codec).level;
    let gzip = config.number(GZIP, usual(Codec::Gzip), -1..=9).ok();
    let gzip = (gzip.filter(|&level| level != 0))
        .ok_or_else(|| config.invalid(GZIP, "expected a number from 1 to 9, or -1"))?;
    let zstd = config.number("compression.zstd.level", usual(Codec::Zstd), -131_072..=22)?;
    let lz4 = config.number(LZ4, FAST_LZ4_LEVEL, 1..=17)?;
    let codecs = Codec::ALL.map(|codec| (codec.name(), codec));
    match config.choice("compression.type", Codec::None, &codecs)? {
        codec @ Codec::Gzip => Ok(Compression { codec, level: gzip }),
        codec @ Codec::Zstd => Ok(Compression { codec, level: zstd }),
        Codec::Lz4 if lz4 != FAST_LZ4_LEVEL => Err(config.invalid(
            LZ4,
            "this client has only LZ4's fast encoder, which is level 9",
        )),
        codec => Ok(codec.into()),
    }
}

fn delivery_timeout(config: &Config, least: Duration) -> Result<Duration, ConfigError> {
    const KEY: &str = "delivery.timeout.ms";
    let timeout = config.millis(KEY, 120_000)?;
    if timeout < least && config.get(KEY).is_some() {
        let problem = "expected at least linger.ms plus request.timeout.ms";
        return Err(config.invalid(KEY, problem));
    }
    Ok(timeout.max(least))
}
