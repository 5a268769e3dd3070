//! A load of transactions. Each producer begins the next as soon as the last has ended.

use std::{rc::Rc, time::Instant};

use anyhow::{Context, ensure};
use fastrand::Rng;

use super::{
    load::{Shared, Tasks, shared},
    options::{MAX_SIZE, Transact},
    tally::{Latencies, Tally},
    target::Target,
    transactor::{Share, Transactor},
};
use crate::{
    batch::{Builder, Codec, Identity, Outcome},
    model::Timestamp,
};

/// What the producers share.
pub struct Transactors {
    pub options: Transact,
    pub connections: usize,
    /// By partition, the place of its leader among the brokers.
    leaders: Vec<usize>,
    /// Those of one transaction. Each goes to another partition.
    pub batches: Vec<Rc<Vec<u8>>>,
    next_partition: usize,
    /// Keeps the transactional ids apart from those of other runs.
    run: u32,
    begun: u64,
    allowed: u64,
    /// A request is a committed transaction, and its latency that of the last step.
    pub tally: Tally,
    /// Of committed transactions, from the first write on.
    pub whole_latencies: Latencies,
    pub aborts: u64,
    pub retries: u64,
    pub producer_ids: u64,
}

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
    pub async fn start(
        options: Transact,
        target: &Target,
        tasks: &mut Tasks,
    ) -> anyhow::Result<Shared<Self>> {
        let Target { cluster, topic, .. } = target;
        let brokers = Vec::from_iter(cluster.admin.addresses().wait()?.into_values());
        let mut leaders = vec![0; topic.partition_count()];
        for leader in &topic.leaders {
            let place = brokers.iter().position(|broker| *broker == leader.address);
            for &partition in &leader.partitions {
                leaders[partition as usize] = place.context("a leader is not among the brokers")?;
            }
        }
        let mut rng = Rng::new();
        let all = shared(Self {
            options,
            connections: brokers.len() * usize::from(target.connections),
            batches: build_batches(&options, leaders.len(), &mut rng),
            leaders,
            next_partition: 0,
            run: rng.u32(..),
            begun: 0,
            allowed: options.transactions.unwrap_or(u64::MAX),
            tally: Tally::default(),
            whole_latencies: Latencies::default(),
            aborts: 0,
            retries: 0,
            producer_ids: 0,
        });
        let mut producers = Vec::new();
        for _ in 0..target.connections {
            producers.push(Transactor::connect(all.clone(), &brokers, target).await?);
        }
        for producer in producers {
            tasks.spawn_local(producer.run());
        }
        Ok(all)
    }

    /// No transaction begins after this.
    pub fn stop(&mut self) {
        self.allowed = self.begun;
    }

    /// Plans the next transaction, if there is one: its `shares`, and how it is to end.
    pub fn begin(&mut self, shares: &mut Vec<Share>) -> Option<Outcome> {
        if self.begun == self.allowed {
            return None;
        }
        let aborts_among = |count: u64| count * u64::from(self.options.abort_percent) / 100;
        let commits = aborts_among(self.begun) == aborts_among(self.begun + 1);
        self.begun += 1;
        for batch in 0..self.batches.len() {
            shares.push(Share {
                partition: self.next_partition as i32,
                broker: self.leaders[self.next_partition],
                batch,
            });
            self.next_partition = (self.next_partition + 1) % self.leaders.len();
        }
        Some(Outcome::commit_if(commits))
    }

    /// Counts a new producer, and returns its transactional id unless it is only idempotent.
    pub fn name_producer(&mut self) -> Option<String> {
        self.producer_ids += 1;
        let name = || format!("bobbin-bench-{:08x}-{}", self.run, self.producer_ids);
        (!self.options.idempotent).then(name)
    }

    pub fn count_commit(&mut self, began: Instant, last_step: Instant) {
        self.tally.count_request(last_step);
        self.whole_latencies.record(began.elapsed());
        let counts = &mut self.tally.counts;
        counts.batches += self.batches.len() as u64;
        counts.records += u64::from(self.options.transaction_records);
        counts.bytes += self.batches.iter().map(|it| it.len() as u64).sum::<u64>();
    }
}

/// Deals a transaction's records out to as many batches as there are partitions, or records.
fn build_batches(options: &Transact, partitions: usize, rng: &mut Rng) -> Vec<Rc<Vec<u8>>> {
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
        Rc::new(builder.finish())
    };
    (0..partitions.min(records)).map(build).collect()
}
