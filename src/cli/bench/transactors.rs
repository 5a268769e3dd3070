//! A load of transactions. Each producer begins the next as soon as the last has ended.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use fastrand::Rng;

use super::{
    link::Link,
    options::{MAX_SIZE, Transact},
    poller::Readiness,
    tally::{Latencies, Tally},
    target::Target,
    transactor::{Share, Step, Transactor},
};
use crate::{
    batch::{Builder, Codec, Identity, Outcome},
    client::Address,
    model::Timestamp,
};

/// Short, so that the figures show the broker and not this wait. With none, a refused producer
/// would take the broker's time from the work that it waits for.
const RETRY_BACKOFF: Duration = Duration::from_millis(1);

pub struct Transactors {
    producers: Vec<Transactor>,
    options: Transact,
    timeout: Duration,
    brokers: usize,
    /// By partition, the place of its leader among the brokers.
    leaders: Vec<usize>,
    /// Those of one transaction. Each goes to another partition.
    batches: Vec<Vec<u8>>,
    next_partition: usize,
    /// Keeps the transactional ids apart from those of other runs.
    run: u32,
    begun: u64,
    allowed: u64,
    /// The producers that were refused, and when each tries again.
    backing_off: VecDeque<(Instant, usize)>,
    /// A request is a committed transaction, and its latency that of the last step.
    pub tally: Tally,
    /// Of committed transactions, from the first write on.
    pub whole_latencies: Latencies,
    pub aborts: u64,
    pub retries: u64,
    pub producer_ids: u64,
}

/// Refuses options that do not go together, before anything is asked of a broker.
pub fn check(options: &Transact) -> anyhow::Result<()> {
    let bytes = i64::from(options.record_size) * i64::from(options.transaction_records);
    ensure!(
        bytes <= MAX_SIZE,
        "a transaction would have {bytes} bytes, and the limit is {MAX_SIZE}; lower --record-size \
         or --transaction-records"
    );
    Ok(())
}

impl Transactors {
    pub fn connect(target: &Target, options: Transact) -> anyhow::Result<Self> {
        let Target { cluster, topic, .. } = target;
        let brokers = Vec::from_iter(cluster.admin.addresses().wait()?.into_values());
        let mut leaders = vec![0; topic.partition_count()];
        for leader in &topic.leaders {
            let place = brokers.iter().position(|broker| *broker == leader.address);
            for &partition in &leader.partitions {
                leaders[partition as usize] = place.context("a leader is not among the brokers")?;
            }
        }
        let producers = (0..target.connections)
            .map(|_| Transactor::connect(cluster, &brokers, topic, target.timeout))
            .collect::<Result<_, _>>()?;
        let mut rng = Rng::new();
        Ok(Self {
            producers,
            options,
            timeout: target.timeout,
            brokers: brokers.len(),
            batches: build_batches(&options, leaders.len(), &mut rng),
            leaders,
            next_partition: 0,
            run: rng.u32(..),
            begun: 0,
            allowed: options.transactions.unwrap_or(u64::MAX),
            backing_off: VecDeque::new(),
            tally: Tally::default(),
            whole_latencies: Latencies::default(),
            aborts: 0,
            retries: 0,
            producer_ids: 0,
        })
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.producers.iter().flat_map(Transactor::links)
    }

    /// No transaction begins after this.
    pub fn stop(&mut self) {
        self.allowed = self.begun;
    }

    pub fn is_done(&self) -> bool {
        self.begun == self.allowed && self.producers.iter().all(|each| each.step == Step::Idle)
    }

    /// When the oldest unanswered request was sent, and to whom.
    pub fn oldest(&self) -> Option<(Instant, &Address)> {
        let waiting = self.producers.iter().flat_map(Transactor::unanswered);
        waiting.min_by_key(|&(sent, _)| sent)
    }

    /// Repeats the refused requests that are due, and returns when the next is.
    pub fn retry(&mut self, now: Instant) -> anyhow::Result<Option<Instant>> {
        while let Some(&(due, index)) = self.backing_off.front() {
            if due > now {
                return Ok(Some(due));
            }
            self.backing_off.pop_front();
            self.retries += 1;
            self.producers[index].send(&mut self.batches)?;
        }
        Ok(None)
    }

    /// Reads one connection's reply, and takes its producer on if the step is over.
    pub fn serve(&mut self, token: usize, readiness: Readiness) -> anyhow::Result<()> {
        let index = token / self.brokers;
        let producer = &mut self.producers[index];
        let is_answered = producer.receive(token % self.brokers, readiness)?;
        if !is_answered && producer.step != Step::Idle {
            return Ok(());
        }
        let now = Instant::now();
        if let Some(refusal) = producer.refusal.take() {
            ensure!(now - producer.step_began < self.timeout, refusal);
            self.backing_off.push_back((now + RETRY_BACKOFF, index));
            return Ok(());
        }
        let next = match producer.step {
            Step::Idle => self.begin(index),
            Step::Find => Step::Init,
            Step::Init => Step::Produce,
            Step::Produce if !self.options.idempotent => Step::End,
            Step::Produce | Step::End => {
                self.count(index)?;
                self.begin(index)
            }
        };
        let producer = &mut self.producers[index];
        (producer.step, producer.step_began) = (next, now);
        match next {
            Step::Idle => return Ok(()),
            Step::Produce => producer.began = now,
            _ => {}
        }
        Ok(producer.send(&mut self.batches)?)
    }

    /// Plans a producer's next transaction, and returns its first step.
    fn begin(&mut self, index: usize) -> Step {
        if self.begun == self.allowed {
            return Step::Idle;
        }
        let producer = &mut self.producers[index];
        let aborts_among = |count: u64| count * u64::from(self.options.abort_percent) / 100;
        let commits = aborts_among(self.begun) == aborts_among(self.begun + 1);
        producer.outcome = Outcome::commit_if(commits);
        self.begun += 1;
        for batch in 0..self.batches.len() {
            producer.shares.push(Share {
                partition: self.next_partition as i32,
                broker: self.leaders[self.next_partition],
                batch,
            });
            self.next_partition = (self.next_partition + 1) % self.leaders.len();
        }
        if producer.has_identity() && !self.options.short_lived {
            return Step::Produce;
        }
        self.producer_ids += 1;
        if self.options.idempotent {
            return Step::Init;
        }
        producer.rename(format!(
            "bobbin-bench-{:08x}-{}",
            self.run, self.producer_ids
        ));
        Step::Find
    }

    fn count(&mut self, index: usize) -> anyhow::Result<()> {
        let producer = &self.producers[index];
        ensure!(
            producer.shares.is_empty(),
            "a broker's reply left out a partition that was written to"
        );
        if producer.outcome == Outcome::Abort {
            self.aborts += 1;
            return Ok(());
        }
        self.tally.count_request(producer.step_began);
        self.whole_latencies.record(producer.began.elapsed());
        let counts = &mut self.tally.counts;
        counts.batches += self.batches.len() as u64;
        counts.records += u64::from(self.options.transaction_records);
        counts.bytes += self.batches.iter().map(Vec::len).sum::<usize>() as u64;
        Ok(())
    }
}

/// Deals a transaction's records out to as many batches as there are partitions, or records.
fn build_batches(options: &Transact, partitions: usize, rng: &mut Rng) -> Vec<Vec<u8>> {
    let records = usize::from(options.transaction_records);
    let mut value = vec![0; options.record_size as usize];
    let mut builder = Builder::new(Codec::None);
    if !options.idempotent {
        builder.transactional(Identity::NONE, 0);
    }
    let build = |first| {
        for _ in (first..records).step_by(partitions) {
            rng.fill(&mut value);
            builder.record(Timestamp(0), None, Some(&value));
        }
        builder.finish()
    };
    (0..partitions.min(records)).map(build).collect()
}
