//! Takes one run through its steps: find the topic, connect, load, verify, report.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, ensure};

use super::{
    cluster::Cluster,
    committers::Committers,
    consumers::{AtEnd, Consumers},
    ledger,
    load::{Limit, Load, Timing, shared},
    options::{Common, DEFAULT_PARTITIONS, DEFAULT_TRANSACTION_PARTITIONS, Produce, Run},
    producers::{self, Producers},
    progress::Progress,
    report::Report,
    target::Target,
    transactors::{self, Transactors},
};
use crate::{
    client::{
        Topic,
        admin::{NewTopic, Position},
        fetch::{Isolation, Limits},
    },
    model::Offset,
};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);

impl Run {
    pub fn common(&self) -> &Common {
        match self {
            Self::E2e(e2e) => &e2e.common,
            Self::Produce { common, .. }
            | Self::Consume { common, .. }
            | Self::Commit { common }
            | Self::Transact { common, .. } => common,
        }
    }

    fn produce(&self) -> Option<&Produce> {
        match self {
            Self::Produce { produce, .. } => Some(produce),
            Self::E2e(e2e) => Some(&e2e.produce),
            _ => None,
        }
    }

    /// Refuses options that do not go together, before anything is asked of a broker.
    pub fn check(&self) -> anyhow::Result<()> {
        match self {
            Self::Transact { transact, .. } => transactors::check(transact),
            _ => self.produce().map_or(Ok(()), producers::check),
        }
    }

    pub fn timing(&self) -> Timing {
        let is_endless = match self {
            Self::Consume { repeat, .. } => *repeat,
            Self::Transact { transact, .. } => transact.transactions.is_none(),
            _ => self.produce().is_none_or(|it| it.records.is_none()),
        };
        let common = self.common();
        Timing {
            warm_up: Limit {
                time: Some(common.warm_up),
                records: None,
            },
            duration: common.duration.or(is_endless.then_some(DEFAULT_DURATION)),
        }
    }

    pub async fn measure(
        &self,
        cluster: &Rc<Cluster>,
        timing: &Timing,
        progress: &mut Progress,
    ) -> anyhow::Result<Report> {
        progress.begin("connecting");
        let mut target = Target {
            topic: self.find_topic(cluster)?,
            connections: self.common().connections,
            timeout: cluster.timeout,
            cluster: cluster.clone(),
        };
        let ends = target.refresh()?;
        let mut load = self.connect(&target, &ends).await?;
        let outcome = load.run(&mut target, timing, progress).await?;
        let mut report = Report::new(&target.topic, &load, &outcome);
        if self.produce().is_none_or(|produce| !produce.no_verify) {
            let verified = verify(load, &mut target, &ends, progress).await;
            report.verified_records = verified.context("verification failed")?;
        }
        Ok(report)
    }

    fn find_topic(&self, cluster: &Cluster) -> anyhow::Result<Topic> {
        let (name, replication_factor) = (&self.common().topic, self.common().replication_factor);
        let (partitions, default_partitions) = match self {
            Self::Transact { transact, .. } => {
                (transact.partitions, DEFAULT_TRANSACTION_PARTITIONS)
            }
            _ => (
                self.produce().and_then(|it| it.partitions),
                DEFAULT_PARTITIONS,
            ),
        };
        let Some(topic) = cluster.find_topic(name)? else {
            ensure!(
                !matches!(self, Self::Consume { .. }),
                "topic {name:?} does not exist; fill it with `bobbin bench produce`"
            );
            return Ok(cluster.create_topic(NewTopic {
                partitions: partitions.or(Some(default_partitions)),
                replication_factor,
                ..NewTopic::named(name)
            })?);
        };
        let (count, replicas) = (topic.partition_count(), topic.replication_factor);
        ensure!(
            partitions.is_none_or(|wanted| wanted as usize == count),
            "topic {name:?} exists and has {count} partitions; leave out --partitions or choose \
             another --topic"
        );
        ensure!(
            replication_factor.is_none_or(|wanted| wanted as usize == replicas),
            "topic {name:?} exists and has a replication factor of {replicas}; leave out \
             --replication-factor or choose another --topic"
        );
        Ok(topic)
    }

    /// `ends` are those of the logs.
    async fn connect(&self, target: &Target, ends: &[Offset]) -> anyhow::Result<Load> {
        let Target { cluster, topic, .. } = target;
        let mut load = Load::default();
        if let Some(produce) = self.produce() {
            load.producers = Some(shared(Producers::new(ends, produce, &cluster.clock)?));
        }
        match self {
            Self::Produce { .. } => {}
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
                let consumers = Consumers::new(&starts, &ends, 1, fetch.limits(), at_end);
                load.consumers = Some(shared(consumers));
            }
            Self::E2e(e2e) => {
                let (groups, limits) = (e2e.groups.into(), e2e.fetch.limits());
                let consumers = Consumers::new(ends, ends, groups, limits, AtEnd::Follow);
                (load.consumers, load.transit) = (Some(shared(consumers)), Some(Rc::default()));
            }
            Self::Commit { .. } => {
                load.committers = Some(Committers::start(target, &mut load.writers).await?);
            }
            Self::Transact { transact, .. } => {
                let started = Transactors::start(*transact, target, &mut load.writers);
                load.transactors = Some(started.await?);
            }
        }
        load.connect(target, ends).await?;
        Ok(load)
    }
}

/// Returns how many records were read back, if any were. The run began at `starts`.
async fn verify(
    load: Load,
    target: &mut Target,
    starts: &[Offset],
    progress: &mut Progress,
) -> anyhow::Result<Option<u64>> {
    if let Some(producers) = load.producers {
        progress.begin("verifying");
        let all = Rc::into_inner(producers).expect("their tasks have ended");
        let all = all.into_inner();
        target.refresh()?;
        let show = |records| progress.show_share(records, all.tally.counts.records);
        return all.ledger.verify(target, &all.stock, show).await.map(Some);
    }
    if let Some(committers) = load.committers {
        progress.begin("verifying");
        committers.borrow().verify(&target.cluster)?;
    }
    let Some(committed) = (load.transactors).map(|all| all.borrow().tally.counts.records) else {
        return Ok(None);
    };
    progress.begin("verifying");
    let ends = target.refresh()?;
    let limits = Limits {
        isolation: Isolation::ReadCommitted,
        ..ledger::READ_BACK
    };
    let consumers = shared(Consumers::new(starts, &ends, 1, limits, AtEnd::Stop));
    let mut reading = Load::default();
    reading.consumers = Some(consumers.clone());
    reading.connect(target, &ends).await?;
    reading.drive(target, Limit::default(), progress).await?;
    let read = consumers.borrow().tally.counts.records;
    ensure!(
        read == committed,
        "{committed} records were committed, but a read_committed consumer gets {read}"
    );
    Ok(Some(committed))
}
