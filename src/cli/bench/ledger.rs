//! What the brokers acknowledged, and the check that their logs hold it.
//!
//! A partition's account is a sum of hashes, so its size does not depend on the run's length.

use std::{
    collections::HashSet,
    hash::BuildHasher,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use foldhash::quality::FixedState;
use tokio::time::sleep;

use super::{
    stock::{Stock, fingerprint},
    target::Target,
};
use crate::{
    batch,
    client::{
        Error,
        admin::Position,
        fetch::{Format, Isolation, Limits},
        net::Link,
    },
    model::Offset,
};

pub const READ_BACK: Limits = Limits {
    max_wait_ms: 100,
    min_bytes: 1,
    max_bytes: 4 << 20,
    partition_max_bytes: 4 << 20,
    isolation: Isolation::ReadUncommitted,
};

const CATCH_UP_POLL: Duration = Duration::from_millis(50);

struct Account {
    /// The end of the log before the run.
    start: Offset,
    records: i64,
    /// The end of the highest acknowledged batch.
    acknowledged_end: Offset,
    sum: u64,
    /// Records that were under way at a change of leader. The log may have them or not.
    doubtful: i64,
    /// The offsets before `acknowledged_end` that no acknowledgement has named.
    gaps: Vec<Range<Offset>>,
}

impl Account {
    /// The log reaches at least this far.
    fn end(&self) -> Offset {
        Offset(self.start.0 + self.records)
    }

    fn acknowledge(&mut self, batch: Range<Offset>) {
        if batch.start > self.acknowledged_end {
            self.gaps.push(self.acknowledged_end..batch.start);
        } else if batch.start < self.acknowledged_end
            && let Some(place) = self.gaps.iter().position(|gap| gap.contains(&batch.start))
        {
            let gap = self.gaps.swap_remove(place);
            let rest = [gap.start..batch.start, batch.end..gap.end];
            self.gaps
                .extend(rest.into_iter().filter(|gap| !gap.is_empty()));
        }
        self.acknowledged_end = self.acknowledged_end.max(batch.end);
    }
}

pub struct Ledger {
    accounts: Vec<Account>,
    records_per_batch: i64,
    /// With `acks=0` there are none, so batches are matched without their places.
    has_offsets: bool,
}

impl Ledger {
    /// `starts` has the end of each partition's log before the run.
    pub fn new(starts: &[Offset], records_per_batch: u32, has_offsets: bool) -> Self {
        let account = |&start| Account {
            start,
            records: 0,
            acknowledged_end: start,
            sum: 0,
            doubtful: 0,
            gaps: Vec::new(),
        };
        Self {
            accounts: starts.iter().map(account).collect(),
            records_per_batch: records_per_batch.into(),
            has_offsets,
        }
    }

    /// Notes a batch that was acknowledged at `offset`, or with `acks=0` just sent.
    pub fn enter(&mut self, partition: i32, offset: Offset, fingerprint: u64) {
        let entry = self.entry(offset, fingerprint);
        let end = Offset(offset.0.saturating_add(self.records_per_batch));
        let account = &mut self.accounts[partition as usize];
        account.records += self.records_per_batch;
        account.acknowledge(offset..end);
        account.sum = account.sum.wrapping_add(entry);
    }

    /// Notes a batch whose outcome a change of leader left open.
    pub fn doubt(&mut self, partition: i32) {
        self.accounts[partition as usize].doubtful += self.records_per_batch;
    }

    pub fn doubtful_records(&self) -> u64 {
        self.accounts
            .iter()
            .map(|account| account.doubtful as u64)
            .sum()
    }

    /// Reads back all that the run added to the topic, and returns the number of records.
    /// `progress` hears the number so far.
    pub async fn verify(
        &self,
        target: &Target,
        stock: &Stock,
        mut progress: impl FnMut(u64),
    ) -> anyhow::Result<u64> {
        let (topic, ends) = (&target.topic, self.await_ends(target).await?);
        let sent = stock
            .batches
            .iter()
            .map(|batch| batch.fingerprint)
            .collect();
        let mut records = 0;
        for leader in &topic.leaders {
            let link = target.cluster.net.connect(&leader.address).await?;
            let format = Format::negotiate(&link, topic, READ_BACK)?;
            for &partition in &leader.partitions {
                let place = || format!("in {}-{partition}", topic.name);
                let advance = |count| {
                    records += count;
                    progress(records);
                };
                (self.check_offsets(partition, ends[partition as usize])).with_context(place)?;
                let read = self.read_back(&link, &format, partition, &sent, advance);
                read.await.with_context(place)?;
            }
        }
        Ok(records)
    }

    /// Unless `acks` is all, a record may become readable some time after it counts as sent.
    async fn await_ends(&self, target: &Target) -> anyhow::Result<Vec<Offset>> {
        let started = Instant::now();
        loop {
            let ends = target.cluster.offsets(&target.topic, Position::End)?;
            let behind = self
                .accounts
                .iter()
                .zip(&ends)
                .any(|(account, &end)| end < account.end());
            if !behind || started.elapsed() >= target.timeout {
                return Ok(ends);
            }
            sleep(CATCH_UP_POLL).await;
        }
    }

    fn check_offsets(&self, partition: i32, log_end: Offset) -> anyhow::Result<()> {
        let account = &self.accounts[partition as usize];
        let &Account {
            start,
            records,
            acknowledged_end,
            doubtful,
            ..
        } = account;
        let end = account.end();
        ensure!(
            log_end >= end,
            "records are missing: {records} were written from offset {start}, but the log ends at \
             {log_end}"
        );
        ensure!(
            log_end.0 <= end.0 + doubtful,
            "{records} records were written from offset {start}, but the log ends at {log_end}; \
             is another producer writing to it?"
        );
        ensure!(
            !self.has_offsets || (end..=log_end).contains(&acknowledged_end),
            "{records} records were written from offset {start}, but the acknowledged offsets end \
             at {acknowledged_end}"
        );
        Ok(())
    }

    async fn read_back(
        &self,
        link: &Link,
        format: &Format,
        partition: i32,
        sent: &HashSet<u64>,
        mut advance: impl FnMut(u64),
    ) -> anyhow::Result<()> {
        let account = &self.accounts[partition as usize];
        let (mut next, mut sum) = (account.start, 0_u64);
        let last_end = account.end().max(account.acknowledged_end);
        while next < last_end {
            let asked = next;
            let body = format.send(link, [(partition, asked)].into_iter()).await?;
            let mut records = &[][..];
            format.read(&body, |_, fetched, _| {
                records = fetched;
                Ok::<_, Error>(())
            })?;
            for batch in batch::split(records) {
                let damaged = || format!("the batch at offset {next} is damaged");
                let (header, bytes) = batch.with_context(damaged)?;
                let content = batch::verify(bytes).and_then(|_| fingerprint(bytes));
                let content = content.with_context(damaged)?;
                let (first, last) = (header.base_offset(), header.last_offset());
                let end = Offset(next.0 + self.records_per_batch);
                ensure!(
                    first == next && last.next() == end,
                    "a batch of {} records is missing at offset {next}; the log has offsets \
                     {first} to {last} instead",
                    self.records_per_batch
                );
                ensure!(
                    sent.contains(&content),
                    "the batch at offset {next} differs from every batch that was sent"
                );
                if next < last_end && !account.gaps.iter().any(|gap| gap.contains(&next)) {
                    sum = sum.wrapping_add(self.entry(next, content));
                    advance(self.records_per_batch as u64);
                }
                next = end;
            }
            if next == asked {
                bail!("records are missing: a fetch at offset {next} returns none");
            }
        }
        ensure!(
            sum == account.sum,
            "the log has batches that were sent, but not each at the offset where it was \
             acknowledged"
        );
        Ok(())
    }

    fn entry(&self, offset: Offset, fingerprint: u64) -> u64 {
        FixedState::default().hash_one((self.has_offsets.then_some(offset), fingerprint))
    }
}
