//! `bobbin bench`: a load generator for any Kafka-protocol broker, on one thread.
//!
//! This file takes a run through its steps: find the topic, connect, load, verify, report.

mod cluster;
mod committers;
mod consumers;
mod keys;
mod ledger;
mod link;
mod load;
mod options;
mod outbox;
mod pace;
mod poller;
mod producers;
mod progress;
mod report;
mod routes;
mod stock;
mod tally;
mod target;
mod tls;
mod transactor;
mod transactors;
mod transit;

use std::{fs::File, io::Write, time::Duration};

use anyhow::{Context, ensure};

pub use self::options::Bench;
use self::{
    cluster::Cluster,
    committers::Committers,
    consumers::{AtEnd, Consumers},
    load::{Load, Timing},
    options::{Common, DEFAULT_PARTITIONS, DEFAULT_TRANSACTION_PARTITIONS},
    producers::Producers,
    progress::Progress,
    report::Report,
    target::Target,
    transactors::Transactors,
    transit::Transit,
};
use crate::{
    cli::{access::Access, output::say},
    client::{
        Topic,
        admin::{NewTopic, Position},
        fetch::{Isolation, Limits},
    },
    model::Offset,
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);

impl Bench {
    pub fn run(&self, access: &Access) -> anyhow::Result<()> {
        let (common, produce) = match self {
            Self::Produce { common, produce }
            | Self::E2e {
                common, produce, ..
            } => {
                producers::check(produce)?;
                (common, Some(produce))
            }
            Self::Transact { common, transact } => {
                transactors::check(transact)?;
                (common, None)
            }
            Self::Consume { common, .. } | Self::Commit { common } => (common, None),
        };
        // Opened first, so that a bad path does not cost a run, nor a failed run leave old results.
        let json = common.json.as_ref().map(|path| {
            File::create(path).with_context(|| format!("cannot write {}", path.display()))
        });
        let json = json.transpose()?;

        let mut progress = Progress::new();
        progress.begin("connecting");
        let timeout = access.timeout();
        let cluster = Cluster::new(access.admin()?, timeout);
        let topic = match self {
            Self::Produce { produce, .. } | Self::E2e { produce, .. } => {
                topic_to_write(&cluster, common, produce.partitions, DEFAULT_PARTITIONS)?
            }
            Self::Commit { .. } => topic_to_write(&cluster, common, None, DEFAULT_PARTITIONS)?,
            Self::Transact { transact, .. } => topic_to_write(
                &cluster,
                common,
                transact.partitions,
                DEFAULT_TRANSACTION_PARTITIONS,
            )?,
            Self::Consume { .. } => (cluster.find_topic(&common.topic)?).with_context(|| {
                format!(
                    "topic {:?} does not exist; fill it with `bobbin bench produce`",
                    common.topic
                )
            })?,
        };
        ensure!(
            (common.replication_factor)
                .is_none_or(|wanted| wanted as usize == topic.replication_factor),
            "topic {:?} exists and has a replication factor of {}; leave out \
             --replication-factor or choose another --topic",
            topic.name,
            topic.replication_factor
        );
        let mut target = Target {
            cluster,
            topic,
            connections: common.connections,
            timeout,
        };
        let ends = target.refresh()?;
        let mut load = self.connect(&mut target, &ends)?;

        let timing = Timing {
            warm_up: common.warm_up,
            duration: common
                .duration
                .or(self.is_endless().then_some(DEFAULT_DURATION)),
        };
        let outcome = load.run(&mut target, &timing, &mut progress)?;
        let mut report = Report::new(&target.topic, &load, &outcome);

        if let Some(producers) = &load.producers
            && produce.is_some_and(|produce| !produce.no_verify)
        {
            progress.begin("verifying");
            let Producers {
                ledger,
                stock,
                tally,
                ..
            } = producers;
            let show = |records| progress.show_share(records, tally.counts.records);
            target.refresh().context("verification failed")?;
            let Target { cluster, topic, .. } = &target;
            let verified = ledger.verify(cluster, topic, stock, timeout, show);
            report.verified_records = Some(verified.context("verification failed")?);
        }
        if let Some(committers) = &load.committers {
            progress.begin("verifying");
            (committers.verify(&target.cluster)).context("verification failed")?;
        }
        if let Some(transactors) = &load.transactors {
            progress.begin("verifying");
            let committed = transactors.tally.counts.records;
            verify_committed(&mut target, &ends, committed, &mut progress)
                .context("verification failed")?;
            report.verified_records = Some(committed);
        }
        drop((progress, load));

        if let Some(mut file) = json {
            let text = serde_json::to_string_pretty(&report)?;
            writeln!(file, "{text}").context("cannot write the JSON file")?;
        }
        say(&report)?;
        if common.delete_topic {
            target.cluster.admin.delete_topic(&common.topic).wait()?;
        }
        Ok(())
    }

    fn is_endless(&self) -> bool {
        match self {
            Self::Produce { produce, .. } | Self::E2e { produce, .. } => produce.records.is_none(),
            Self::Consume { repeat, .. } => *repeat,
            Self::Commit { .. } => true,
            Self::Transact { transact, .. } => transact.transactions.is_none(),
        }
    }

    /// `ends` are those of the logs.
    fn connect(&self, target: &mut Target, ends: &[Offset]) -> anyhow::Result<Load> {
        let Target {
            cluster,
            topic,
            connections,
            ..
        } = target;
        let mut load = Load::default();
        match self {
            Self::Produce { produce, .. } => load.producers = Some(Producers::new(ends, produce)?),
            Self::Consume { repeat, fetch, .. } => {
                let starts = cluster.offsets(topic, Position::Start)?;
                let edge = match fetch.isolation_level {
                    Isolation::ReadUncommitted => Position::End,
                    Isolation::ReadCommitted => Position::Stable,
                };
                let ends = cluster.offsets(topic, edge)?;
                ensure!(
                    starts != ends,
                    "topic {:?} is empty; fill it with `bobbin bench produce`",
                    topic.name
                );
                let at_end = if *repeat { AtEnd::Repeat } else { AtEnd::Stop };
                load.consumers = Some(Consumers::new(&starts, &ends, fetch.limits(), at_end));
            }
            Self::E2e { produce, fetch, .. } => {
                load.producers = Some(Producers::new(ends, produce)?);
                load.consumers = Some(Consumers::new(ends, ends, fetch.limits(), AtEnd::Follow));
                load.transit = Some(Transit::default());
            }
            Self::Commit { .. } => {
                load.committers = Some(Committers::connect(cluster, topic, *connections)?);
            }
            Self::Transact { transact, .. } => {
                load.transactors = Some(Transactors::connect(target, *transact)?)
            }
        }
        load.connect(target, ends)?;
        Ok(load)
    }
}

/// Checks that a `read_committed` consumer gets `committed` records from `starts` on.
fn verify_committed(
    target: &mut Target,
    starts: &[Offset],
    committed: u64,
    progress: &mut Progress,
) -> anyhow::Result<()> {
    let ends = target.refresh()?;
    let limits = Limits {
        isolation: Isolation::ReadCommitted,
        ..ledger::READ_BACK
    };
    let mut load = Load::default();
    load.consumers = Some(Consumers::new(starts, &ends, limits, AtEnd::Stop));
    load.connect(target, &ends)?;
    load.finish(target, progress)?;
    let read = load.consumers.map_or(0, |all| all.tally.counts.records);
    ensure!(
        read == committed,
        "{committed} records were committed, but a read_committed consumer gets {read}"
    );
    Ok(())
}

fn topic_to_write(
    cluster: &Cluster,
    common: &Common,
    partitions: Option<i32>,
    default_partitions: i32,
) -> anyhow::Result<Topic> {
    let name = &common.topic;
    let Some(topic) = cluster.find_topic(name)? else {
        return Ok(cluster.create_topic(NewTopic {
            partitions: partitions.or(Some(default_partitions)),
            replication_factor: common.replication_factor,
            ..NewTopic::named(name)
        })?);
    };
    let count = topic.partition_count();
    ensure!(
        partitions.is_none_or(|wanted| wanted as usize == count),
        "topic {name:?} exists and has {count} partitions; leave out --partitions or choose \
         another --topic"
    );
    Ok(topic)
}
