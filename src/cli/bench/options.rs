//! The arguments of `bobbin bench`. Their doc comments are its help.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};

use crate::{
    batch::Codec,
    cli::seconds::{positive_seconds, seconds},
    client::{
        fetch::{Isolation, Limits},
        produce::Acks,
    },
};

pub const DEFAULT_PARTITIONS: i32 = 16;
pub const DEFAULT_TRANSACTION_PARTITIONS: i32 = 4;

/// Kafka's default limit on a whole request is 100 MiB.
pub const MAX_SIZE: i64 = 100 << 20;

#[derive(Subcommand)]
pub enum Bench {
    #[command(flatten)]
    Run(Run),
    /// Run e2e at a series of rates, and draw latency against throughput
    Sweep(Sweep),
    /// Draw saved sweeps in one picture
    Plot {
        /// The SVG file to write
        #[arg(long, value_name = "FILE")]
        plot: PathBuf,
        /// A name for the legend, and what a sweep's --json wrote
        #[arg(required = true, value_name = "LABEL=FILE", value_parser = saved)]
        sweeps: Vec<Saved>,
    },
}

#[derive(Subcommand)]
pub enum Run {
    /// Write records, then check that the log holds them
    Produce {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        produce: Produce,
    },
    /// Read a topic from its start to its end
    Consume {
        #[command(flatten)]
        common: Common,
        /// Start again at the end of each partition, until the duration is over
        #[arg(long)]
        repeat: bool,
        #[command(flatten)]
        fetch: Fetch,
    },
    /// Write and read at once, and time each record from producer to consumer
    E2e(E2e),
    /// Commit offsets, each connection as a consumer with a group of its own
    Commit {
        #[command(flatten)]
        common: Common,
    },
    /// Commit and abort transactions, then count what a read_committed consumer gets
    Transact {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        transact: Transact,
    },
}

#[derive(Args, Clone)]
pub struct E2e {
    #[command(flatten)]
    pub common: Common,
    /// Sets of consumers, each of which reads every record
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u8).range(1..=100))]
    pub groups: u8,
    #[command(flatten)]
    pub produce: Produce,
    #[command(flatten)]
    pub fetch: Fetch,
}

#[derive(Args)]
#[command(mut_arg("rate", |rate| rate.hide(true)))]
pub struct Sweep {
    /// Draw the results in this SVG file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Records per second, separated by commas [default: from 10% to 100% of the top rate]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pub rates: Vec<u32>,
    /// A step ends early when it has written about this much, before compression
    #[arg(long, value_name = "BYTES", default_value_t = 4_000_000_000)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub step_bytes: u64,
    #[command(flatten)]
    pub e2e: E2e,
}

#[derive(Clone)]
pub struct Saved {
    pub label: String,
    pub path: PathBuf,
}

#[derive(Args, Clone)]
pub struct Common {
    /// The topic; all but consume create it if it is missing
    #[arg(long, value_name = "NAME", default_value = "bobbin-bench")]
    pub topic: String,
    /// Replicas of each partition [default: the brokers', or those of the existing topic]
    #[arg(long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    pub replication_factor: Option<i16>,
    /// Connections to each broker that leads a partition; for commit and transact, the number of clients
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub connections: u16,
    /// How long to measure [default: 10, or until the records run out]
    #[arg(long, value_name = "SECONDS", value_parser = positive_seconds)]
    pub duration: Option<Duration>,
    /// How long to run before measuring
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    pub warm_up: Duration,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Delete the topic and all its records after a successful run
    #[arg(long)]
    pub delete_topic: bool,
}

#[derive(Args, Clone)]
#[group(skip)]
#[command(next_help_heading = "Producing")]
pub struct Produce {
    /// Partitions of the topic [default: 16, or those of the existing topic]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub partitions: Option<i32>,
    /// Pick partitions at random, with Zipf weights of this exponent; 0 takes them in turn
    #[arg(long, value_name = "S", default_value = "0", value_parser = skew)]
    pub skew: f64,
    /// The size of a record's value
    #[arg(long, value_name = "BYTES", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_SIZE))]
    pub record_size: u32,
    /// The size of a record's random key; 0 sends no keys
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_SIZE))]
    pub key_size: u32,
    /// Send exactly this many different keys: each once, and then at random
    #[arg(long, value_name = "N", requires = "no_verify", value_parser = value_parser!(u64).range(1..))]
    pub keys: Option<u64>,
    /// A batch has as many records as fit in this before compression, and at least one
    #[arg(long, value_name = "BYTES", default_value_t = 16_384)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_SIZE))]
    pub batch_size: u32,
    /// Batches in a request, each for another partition
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub batches_per_request: u16,
    /// Unanswered requests on a connection
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u16).range(1..=1024))]
    pub in_flight: u16,
    /// 0, 1 or all
    #[arg(long, default_value = "all", value_parser = acks, allow_negative_numbers = true)]
    pub acks: Acks,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, default_value = "none")]
    pub codec: Codec,
    /// Give each connection a producer id, and number its batches
    #[arg(long)]
    pub idempotent: bool,
    /// Records per second, on a fixed schedule [default: as fast as the brokers answer]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Stop after this many records, rounded up to whole requests
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub records: Option<u64>,
    /// Do not read the log back afterwards
    #[arg(long)]
    pub no_verify: bool,
}

#[derive(Args, Clone, Copy)]
#[group(skip)]
#[command(next_help_heading = "Transactions")]
pub struct Transact {
    /// Partitions of the topic [default: 4, or those of the existing topic]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub partitions: Option<i32>,
    /// The size of a record's value
    #[arg(long, value_name = "BYTES", default_value_t = 100)]
    #[arg(value_parser = value_parser!(u32).range(..=MAX_SIZE))]
    pub record_size: u32,
    /// Records in a transaction, which go to the partitions in turn
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub transaction_records: u16,
    /// Abort this many of every 100 transactions
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    #[arg(value_parser = value_parser!(u8).range(..=100))]
    pub abort_percent: u8,
    /// Stop after this many transactions
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub transactions: Option<u64>,
    /// Give each transaction a new transactional id and producer id
    #[arg(long)]
    pub short_lived: bool,
    /// Make the short-lived producers only idempotent: they write without a transaction
    #[arg(long, requires = "short_lived", conflicts_with = "abort_percent")]
    pub idempotent: bool,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Fetching")]
pub struct Fetch {
    /// The most that a reply may hold
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    #[arg(value_parser = value_parser!(i32).range(1..=MAX_SIZE))]
    fetch_max_bytes: i32,
    /// The most that a reply may hold of one partition
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 20)]
    #[arg(value_parser = value_parser!(i32).range(1..=MAX_SIZE))]
    partition_max_bytes: i32,
    /// The broker waits until it has this much
    #[arg(long, value_name = "BYTES", default_value_t = 1)]
    #[arg(value_parser = value_parser!(i32).range(0..=MAX_SIZE))]
    fetch_min_bytes: i32,
    /// The broker waits no longer than this
    #[arg(long, value_name = "MS", default_value_t = 500)]
    #[arg(value_parser = value_parser!(i32).range(0..))]
    fetch_max_wait_ms: i32,
    /// read_uncommitted or read_committed
    #[arg(long, value_name = "LEVEL", default_value = "read_uncommitted", value_parser = isolation)]
    pub isolation_level: Isolation,
}

impl Fetch {
    pub fn limits(&self) -> Limits {
        Limits {
            max_wait_ms: self.fetch_max_wait_ms,
            min_bytes: self.fetch_min_bytes,
            max_bytes: self.fetch_max_bytes,
            partition_max_bytes: self.partition_max_bytes,
            isolation: self.isolation_level,
        }
    }
}

fn isolation(text: &str) -> Result<Isolation, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "read_uncommitted" => Ok(Isolation::ReadUncommitted),
        "read_committed" => Ok(Isolation::ReadCommitted),
        _ => Err("expected read_uncommitted or read_committed"),
    }
}

fn skew(text: &str) -> Result<f64, &'static str> {
    match text.trim().parse() {
        Ok(exponent @ 0.0..=10.0) => Ok(exponent),
        _ => Err("expected a number from 0 to 10"),
    }
}

/// A label such as `flush.messages=1` is likelier to have the sign than a file's name is.
fn saved(text: &str) -> Result<Saved, &'static str> {
    let (label, path) = text.rsplit_once('=').ok_or("expected LABEL=FILE")?;
    let (label, path) = (label.into(), path.into());
    Ok(Saved { label, path })
}

fn acks(text: &str) -> Result<Acks, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "0" => Ok(Acks::None),
        "1" => Ok(Acks::Leader),
        "all" | "-1" => Ok(Acks::All),
        _ => Err("expected 0, 1 or all"),
    }
}
