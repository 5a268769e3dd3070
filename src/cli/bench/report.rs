//! A run's results, as text and as JSON.

use std::{
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

use indicatif::HumanCount;
use serde::Serialize;

use super::{
    load::{Load, Outcome, Snapshot},
    tally::{Counts, Percentiles, Tally},
};
use crate::client::Topic;

/// Rises when a field of the JSON goes away or changes its meaning.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    arguments: Vec<String>,
    topic: String,
    partitions: usize,
    replication_factor: usize,
    leaders: usize,
    groups: usize,
    leader_changes: u64,
    doubtful_records: u64,
    pub window: Span,
    whole_run: Span,
    pub produce: Option<Side>,
    consume: Option<Side>,
    commit: Option<Side>,
    transact: Option<Transactions>,
    pub end_to_end_ms: Option<Percentiles>,
    unsent_records: u64,
    pub verified_records: Option<u64>,
}

#[derive(Serialize)]
pub struct Span {
    start_unix_seconds: f64,
    end_unix_seconds: f64,
    seconds: f64,
    client_cpu_seconds: f64,
}

/// The work of the producers, the consumers or the committers.
#[derive(Serialize)]
pub struct Side {
    connections: usize,
    window: Counts,
    whole_run: Counts,
    requests_per_second: f64,
    pub records_per_second: f64,
    pub megabytes_per_second: f64,
    pub latency_ms: Percentiles,
}

/// A request of `commits` is a committed transaction. The counts here are of the whole run.
#[derive(Serialize)]
struct Transactions {
    #[serde(flatten)]
    commits: Side,
    transaction_ms: Percentiles,
    aborts: u64,
    retries: u64,
    producer_ids: u64,
}

impl Span {
    /// Of one core.
    pub fn client_percent(&self) -> f64 {
        100.0 * self.client_cpu_seconds / self.seconds
    }

    fn new([start, end]: &[Snapshot; 2]) -> Self {
        let unix = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            start_unix_seconds: unix(start.wall).as_secs_f64(),
            end_unix_seconds: unix(end.wall).as_secs_f64(),
            seconds: (end.at - start.at).as_secs_f64(),
            client_cpu_seconds: (end.cpu - start.cpu).as_secs_f64(),
        }
    }
}

impl Report {
    pub fn new(topic: &Topic, load: &Load, outcome: &Outcome) -> Self {
        let span = Span::new(&outcome.window);
        let side = |connections, tally: &Tally, counts: fn(&Snapshot) -> Counts| {
            let added = |[start, end]: &[Snapshot; 2]| counts(end) - counts(start);
            let window = added(&outcome.window);
            Side {
                connections,
                window,
                whole_run: added(&outcome.whole),
                requests_per_second: window.requests as f64 / span.seconds,
                records_per_second: window.records as f64 / span.seconds,
                megabytes_per_second: window.bytes as f64 / 1e6 / span.seconds,
                latency_ms: tally.latencies.percentiles(),
            }
        };
        let producers = load.producers.as_ref().map(|all| all.borrow());
        let consumers = load.consumers.as_ref().map(|all| all.borrow());
        let committers = load.committers.as_ref().map(|all| all.borrow());
        let transactors = load.transactors.as_ref().map(|all| all.borrow());
        let arguments = std::env::args_os().skip(1);
        Self {
            version: FORMAT_VERSION,
            arguments: arguments
                .map(|word| word.to_string_lossy().into())
                .collect(),
            topic: topic.name.clone(),
            partitions: topic.partition_count(),
            replication_factor: topic.replication_factor,
            leaders: topic.leaders.len(),
            groups: consumers.as_ref().map_or(0, |all| all.groups()),
            leader_changes: load.leader_changes,
            doubtful_records: (producers.as_ref()).map_or(0, |all| all.ledger.doubtful_records()),
            produce: producers.map(|all| side(all.connections, &all.tally, |at| at.produced)),
            consume: consumers.map(|all| side(all.connections, &all.tally, |at| at.consumed)),
            commit: committers.map(|all| side(all.connections(), &all.tally, |at| at.committed)),
            transact: transactors.map(|all| Transactions {
                commits: side(all.connections, &all.tally, |at| at.committed),
                transaction_ms: all.whole_latencies.percentiles(),
                aborts: all.aborts,
                retries: all.retries,
                producer_ids: all.producer_ids,
            }),
            end_to_end_ms: (load.transit.as_ref()).map(|all| all.borrow().latencies.percentiles()),
            window: span,
            whole_run: Span::new(&outcome.whole),
            unsent_records: outcome.unsent_records,
            verified_records: None,
        }
    }

    /// The records per second that were both written and read by every group.
    pub fn end_to_end_rate(&self) -> f64 {
        let rate = |side: &Option<Side>| side.as_ref().map_or(0.0, |it| it.records_per_second);
        rate(&self.produce).min(rate(&self.consume) / self.groups as f64)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            topic,
            partitions,
            replication_factor,
            leaders,
            window,
            ..
        } = self;
        writeln!(
            f,
            "topic       {topic} (partitions: {partitions}, replicas: {replication_factor}, leaders: {leaders})"
        )?;
        writeln!(
            f,
            "measured    {:.2} s, in which this client used {:.0}% of a core",
            window.seconds,
            window.client_percent()
        )?;
        for (name, side) in [("produced", &self.produce), ("consumed", &self.consume)] {
            let Some(side) = side else { continue };
            writeln!(
                f,
                "{name:12}{:.1} MB/s, {} records/s, {} requests/s (connections: {})",
                side.megabytes_per_second,
                HumanCount(side.records_per_second.round() as u64),
                HumanCount(side.requests_per_second.round() as u64),
                side.connections
            )?;
        }
        if let Some(side) = &self.commit {
            let rate = HumanCount(side.requests_per_second.round() as u64);
            writeln!(
                f,
                "committed   {rate} offsets/s (connections: {})",
                side.connections
            )?;
        }
        if let Some(all) = &self.transact {
            writeln!(
                f,
                "committed   {} transactions/s (in all, aborts: {}, retries: {}, producer ids: {})",
                HumanCount(all.commits.requests_per_second.round() as u64),
                HumanCount(all.aborts),
                HumanCount(all.retries),
                HumanCount(all.producer_ids)
            )?;
        }
        if self.unsent_records > 0 {
            let unsent = HumanCount(self.unsent_records);
            writeln!(
                f,
                "behind      {unsent} records were due and not yet sent at the end"
            )?;
        }
        if self.leader_changes > 0 {
            writeln!(
                f,
                "followed    {} changes of leaders, which left {} records unacknowledged",
                self.leader_changes,
                HumanCount(self.doubtful_records)
            )?;
        }
        if let Some(records) = self.verified_records {
            writeln!(
                f,
                "verified    {} records, read back from the log",
                HumanCount(records)
            )?;
        }

        write!(f, "\nlatency, ms ")?;
        for heading in ["mean", "p50", "p90", "p99", "p99.9", "max"] {
            write!(f, "{heading:>10}")?;
        }
        let transact = self.transact.as_ref();
        let rows = [
            (
                "produce",
                self.produce.as_ref().map(|side| &side.latency_ms),
            ),
            ("fetch", self.consume.as_ref().map(|side| &side.latency_ms)),
            ("commit", self.commit.as_ref().map(|side| &side.latency_ms)),
            ("commit", transact.map(|all| &all.commits.latency_ms)),
            ("transaction", transact.map(|all| &all.transaction_ms)),
            ("end to end", self.end_to_end_ms.as_ref()),
        ];
        for (name, row) in rows {
            let Some(row) = row else { continue };
            write!(f, "\n{name:12}")?;
            for value in [row.mean, row.p50, row.p90, row.p99, row.p99_9, row.max] {
                write!(f, "{value:>10.3}")?;
            }
        }
        Ok(())
    }
}
