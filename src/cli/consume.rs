//! `bobbin consume`. The doc comments of the arguments are its help.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::signal::unix::{SignalKind, signal};

use super::access::Access;
use super::output::unless_closed;
use crate::client::consumer::{Control, Records, Seek};
use crate::client::{Config, ConfigError, Consumer, TopicPartition};
use crate::model::Offset;

/// While no record comes, this often it is checked whether the reader has left or the end is near.
const IDLE_CHECK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Consume {
    topic: String,
    /// Start at the oldest record and not at the end, unless the group has an offset
    #[arg(long)]
    from_beginning: bool,
    /// Stop where the log ended when the command began
    #[arg(long)]
    exit: bool,
    /// Share the partitions with this group, start at its offsets, and commit what is printed
    #[arg(long, value_name = "GROUP", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Print each record's key, and this text, before its value
    #[arg(long, value_name = "TEXT")]
    key_separator: Option<String>,
    #[command(flatten)]
    access: Access,
}

type Ends = BTreeMap<TopicPartition, Offset>;

impl Consume {
    pub fn run(self) -> anyhow::Result<()> {
        let config = self.config(self.access.config()?)?;
        Access::connect(&config)?;
        let mut consumer = Consumer::new(&config)?;
        let partitions = consumer.partitions_of(&self.topic).wait()?;
        ensure!(
            !partitions.is_empty(),
            "topic {:?} does not exist",
            self.topic
        );
        let mut ends = None;
        if self.exit {
            let offsets = consumer.offsets_at(&partitions, Seek::End).wait()?;
            ends = Some(partitions.iter().cloned().zip(offsets).collect());
        }
        let stop = Arc::new(AtomicBool::new(false));
        if config.get("group.id").is_some_and(|id| !id.is_empty()) {
            consumer.subscribe([&self.topic])?;
            stop_at_signal(consumer.control(), stop.clone()).context("cannot catch signals")?;
        } else {
            consumer.assign(&partitions)?;
        }
        let printed = self.print(&mut consumer, ends, &stop);
        let closed = consumer.close().wait();
        printed?;
        Ok(closed?)
    }

    fn config(&self, mut config: Config) -> Result<Config, ConfigError> {
        if let Some(group) = &self.group {
            config.set("group.id", group)?;
            config.set("enable.auto.commit", true)?;
        }
        if self.from_beginning {
            config.set("auto.offset.reset", "earliest")?;
        }
        config.with("allow.auto.create.topics", false)
    }

    /// A poll commits what the polls before it have returned, so each one's lines are written out
    /// before the next.
    fn print(
        &self,
        consumer: &mut Consumer,
        ends: Option<Ends>,
        stop: &AtomicBool,
    ) -> anyhow::Result<()> {
        // Without the line buffer of `Stdout`.
        let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut lines = Vec::new();
        while !stop.load(Ordering::Relaxed) {
            if ends
                .as_ref()
                .is_some_and(|ends| has_reached(consumer, ends))
            {
                break;
            }
            let records = consumer.poll(IDLE_CHECK).wait()?;
            if records.is_empty() && is_closed(&output) {
                break;
            }
            self.format(&records, &mut lines);
            if let Err(failure) = output.write_all(&lines) {
                put_back(consumer, &records)?;
                return unless_closed(Err(failure));
            }
        }
        Ok(())
    }

    /// A null key or value is printed as an empty one.
    fn format(&self, records: &Records, lines: &mut Vec<u8>) {
        lines.clear();
        for record in records {
            if let Some(separator) = &self.key_separator {
                lines.extend_from_slice(record.key.unwrap_or_default());
                lines.extend_from_slice(separator.as_bytes());
            }
            lines.extend_from_slice(record.value.unwrap_or_default());
            lines.push(b'\n');
        }
    }
}

/// A member without partitions has not, since it may yet get some.
fn has_reached(consumer: &Consumer, ends: &Ends) -> bool {
    let (assigned, positions) = (consumer.assignment(), consumer.positions());
    let mut known = positions.iter();
    !assigned.is_empty()
        && positions.len() == assigned.len()
        && known.all(|(name, at)| ends.get(name).is_none_or(|&end| at.offset >= end))
}

/// So that the last commit leaves these records to the group's next reader.
fn put_back(consumer: &Consumer, records: &Records) -> anyhow::Result<()> {
    let mut firsts = BTreeMap::new();
    for record in records {
        firsts.entry(record.partition).or_insert(record.offset);
    }
    for (partition, offset) in firsts {
        consumer.seek(partition, Seek::Offset(offset))?;
    }
    Ok(())
}

/// Whether this is a pipe whose reader has left.
fn is_closed(output: &File) -> bool {
    let mut watched = [PollFd::new(output, PollFlags::empty())];
    let polled = poll(&mut watched, Some(&Timespec::default()));
    polled.is_ok() && (watched[0].revents()).intersects(PollFlags::ERR | PollFlags::HUP)
}

/// The first SIGINT or SIGTERM lets the member commit and leave. The second ends the process.
fn stop_at_signal(consumer: Control, stop: Arc<AtomicBool>) -> io::Result<()> {
    let runtime = (tokio::runtime::Builder::new_current_thread().enable_io()).build()?;
    let (mut interrupt, mut terminate) = {
        let _entered = runtime.enter();
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    std::thread::Builder::new().spawn(move || {
        loop {
            runtime.block_on(futures_lite::future::or(interrupt.recv(), terminate.recv()));
            if stop.swap(true, Ordering::Relaxed) {
                std::process::exit(1);
            }
            consumer.wake();
        }
    })?;
    Ok(())
}
