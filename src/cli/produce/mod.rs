//! `bobbin produce`. The doc comments of the arguments are its help.

mod lines;

use std::io::{self, Read};

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use kafka_protocol::ResponseError::UnknownTopicOrPartition;
use memchr::memmem::Finder;
use parking_lot::Mutex;

use self::lines::Lines;
use super::access::Access;
use super::output::counted;
use super::setting::{Setting, setting};
use crate::client::producer::{Delivered, Record};
use crate::client::{Config, Error, Producer};
use crate::model::Timestamp;

/// The open batches of all partitions take about this much, half of the default `buffer.memory`.
const OPEN_BATCHES_BYTES: usize = 16 << 20;
const MIN_BATCH_BYTES: usize = 16 << 10;
const MAX_BATCH_BYTES: usize = 512 << 10;

#[derive(clap::Args)]
pub struct Produce {
    /// If it does not exist, the brokers may be set to create it
    topic: String,
    /// A line's key ends at the first of these, and its value begins after it
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Send every line to this partition, and so in order [default: by key, or spread out]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// A producer's setting, such as compression.type=zstd; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<Setting>,
    #[command(flatten)]
    access: Access,
}

/// The records that were taken and then not acknowledged.
struct Failures {
    count: usize,
    /// The earliest one's line, and why.
    first: Option<(usize, Error)>,
}

/// Being static, it costs a record's callback no reference count.
static FAILURES: Mutex<Failures> = Mutex::new(Failures {
    count: 0,
    first: None,
});

impl Produce {
    pub fn run(self) -> anyhow::Result<()> {
        let producer = Producer::new(&self.config()?)?;
        let mut taken = 0;
        let sent = self.send(&producer, io::stdin().lock(), &mut taken);
        // Whatever stopped the input, the lines before it get their outcomes.
        let closed = producer.close().wait();
        let Failures { count, first } = &mut *FAILURES.lock();
        let outcome = match first.take() {
            Some((line, error)) => Err(error).with_context(|| format!("line {line} failed")),
            None => sent.and(closed.map_err(Into::into)),
        };
        let acknowledged = counted(taken - *count, "record");
        outcome.with_context(|| format!("stopped with {acknowledged} acknowledged"))
    }

    fn config(&self) -> anyhow::Result<Config> {
        let mut config = self.access.config()?;
        for (key, value) in &self.set {
            config.set(key, value)?;
        }
        ensure!(
            config.get("acks") != Some("0"),
            "with acks=0 no record is acknowledged; use --set acks=1 or --set acks=all"
        );
        let partitions = match Access::connect(&config)?.describe_topic(&self.topic).wait() {
            // The brokers may create it when the producer asks.
            Err(error) if error.code() == Some(UnknownTopicOrPartition) => None,
            topic => Some(topic?.partitions.len()),
        };
        if let Some((wanted, count)) = self.partition.zip(partitions) {
            ensure!(
                (wanted as usize) < count,
                "topic {:?} has {}, so none has the number {wanted}",
                self.topic,
                counted(count, "partition")
            );
        }
        let open = partitions.filter(|_| self.key_separator.is_some() && self.partition.is_none());
        let batch =
            (OPEN_BATCHES_BYTES / open.unwrap_or(1)).clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES);
        let given = |key| config.get(key).and_then(|text| text.parse::<u32>().ok());
        let timeout = self.access.timeout().as_millis() as u64;
        let request = given("request.timeout.ms")
            .map_or(timeout, u64::from)
            .max(timeout);
        let linger = given("linger.ms").unwrap_or(5);
        for (key, default) in [
            ("batch.size", batch as u64),
            ("linger.ms", linger.into()),
            ("max.block.ms", timeout),
            ("request.timeout.ms", request),
            ("delivery.timeout.ms", request + u64::from(linger)),
        ] {
            if config.get(key).is_none() {
                config.set(key, default)?;
            }
        }
        Ok(config)
    }

    /// Stops at the first line that cannot be sent, or soon after one has failed.
    fn send(&self, producer: &Producer, input: impl Read, taken: &mut usize) -> anyhow::Result<()> {
        let separator = self.key_separator.as_deref().map(Finder::new);
        let (mut lines, mut number) = (Lines::new(input), 0);
        while let Some(run) = lines.next_run()? {
            if FAILURES.lock().count > 0 {
                break;
            }
            let blank = Record {
                partition: self.partition,
                ..Record::to(&self.topic).timestamp(Timestamp::now())
            };
            for line in run {
                number += 1;
                let record = match &separator {
                    None => blank.value(line),
                    Some(_) if line.is_empty() => continue,
                    Some(separator) => {
                        let at = (separator.find(line))
                            .with_context(|| format!("line {number} has no key separator"))?;
                        (blank.key(&line[..at])).value(&line[at + separator.needle().len()..])
                    }
                };
                (producer.send_with(record, move |outcome| note(number, outcome)))
                    .with_context(|| format!("line {number} cannot be sent"))?;
                *taken += 1;
            }
        }
        Ok(())
    }
}

#[inline]
fn note(line: usize, outcome: Result<Delivered, Error>) {
    if let Err(error) = outcome {
        let Failures { count, first } = &mut *FAILURES.lock();
        *count += 1;
        if first.as_ref().is_none_or(|&(earlier, _)| line < earlier) {
            *first = Some((line, error));
        }
    }
}
