//! Retention, compaction and DeleteRecords, reported to the ledger.

use std::collections::BTreeSet;

use super::load::{Client, Load, despite_cuts};
use super::node::{Node, path, wall_clock};
use super::removals::{Record, records_of};
use crate::batch::{self, Header};
use crate::model::{Offset, Timestamp};
use crate::runtime::FileSystem;
use crate::storage::{KeyMemory, Unavailable};

impl Client {
    fn clock_for_cleaning(&self) -> Timestamp {
        let now = wall_clock(&self.executor);
        self.partition.ledger.borrow_mut().cleaning.now = now;
        now
    }

    pub async fn retain(&self) -> Result<(), Unavailable> {
        let policy = self.partition.ledger.borrow().cleaning.retention;
        let now = self.clock_for_cleaning();
        self.store.retain(&self.log, &policy, now).await
    }

    pub async fn compact(&self) -> Result<(), Unavailable> {
        let cleaning = self.partition.ledger.borrow().cleaning;
        let Some(policy) = cleaning.compaction else {
            return Ok(());
        };
        let memory = KeyMemory {
            bytes: cleaning.key_bytes,
            secret: self.executor.rng().u128(..).to_le_bytes(),
        };
        let now = self.clock_for_cleaning();
        self.store.compact(&self.log, &policy, memory, now).await
    }

    pub async fn delete_before(&self, offset: Offset) -> Result<(), Unavailable> {
        self.log.check()?;
        let cuts = self.log.cuts();
        let raise = |bound: &mut Offset| *bound = offset.max(*bound);
        raise(&mut self.ledger().cleaning.asked);
        self.store.delete_before(&self.log, offset).await?;
        self.log.check().and(self.log.check_uncut(cuts))?;
        raise(&mut self.ledger().cleaning.promised);
        Ok(())
    }

    pub async fn janitor(self, load: Load) -> Result<(), Unavailable> {
        let mut rng = self.executor.rng();
        for _ in 0..load.batches / 2 {
            self.pause(load.longest_pause * 4).await;
            let (start, end) = (self.log.start_offset().0, self.log.high_watermark().0);
            let outcome = match rng.u8(..16) {
                0 => self.delete_before(Offset(rng.i64(start..=end))).await,
                1 => self.delete_before(Offset(end.min(start + 2))).await,
                2 => self.delete_before(Offset(start)).await,
                3..8 => self.retain().await,
                _ => self.compact().await,
            };
            despite_cuts(outcome)?;
        }
        Ok(())
    }

    /// Every batch from the start on, with its records. Nothing may change the log meanwhile.
    pub async fn dump(&self) -> Result<Vec<(Header, Vec<Record>)>, Unavailable> {
        let (mut offset, mut batches) = (self.log.start_offset(), Vec::new());
        while offset < self.log.committed_offset() {
            let (bytes, next) = self.store.read_bytes(&self.log, offset, 1 << 20).await?;
            let stored = batch::split(&bytes).map(Result::unwrap);
            batches.extend(stored.map(|(header, bytes)| (header, records_of(bytes))));
            offset = next;
        }
        Ok(batches)
    }

    pub async fn check_latest(&self) -> Result<(), Unavailable> {
        let batches = self.dump().await?;
        let records = batches.iter().flat_map(|(_, records)| records);
        let read: BTreeSet<Offset> = records.map(|record| record.offset).collect();
        self.partition.ledger.borrow().check_latest(&read);
        Ok(())
    }
}

impl Node {
    /// Runs `work` with the first client.
    pub fn first<T: 'static>(&self, work: impl AsyncFnOnce(Client) -> T + 'static) -> T {
        let client = self.clients[0].clone();
        self.run(async move { work(client).await }).unwrap()
    }

    /// Checks that each settled log's directory has its segments' files and no others.
    pub fn assert_tidy(&self) {
        for client in &self.clients {
            let names = self.fs.list(&path(&client.partition.name));
            let mut names = names.unwrap_or_default();
            names.retain(|name| !name.starts_with("partition.state"));
            let files = 3 * client.log.inner.borrow().state.segments.len();
            assert!(names.is_empty() || names.len() == files, "{names:?}");
        }
    }
}
