//! Producers and consumers, which report all that they are told to the ledger.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::node::{Node, Partition, wall_clock};
use crate::batch::{self, HEADER_BYTES};
use crate::model::{Offset, Timestamp};
use crate::storage::sim::{Executor, Fault};
use crate::storage::{Log, Piece, Store, Unavailable, Want};

#[derive(Clone)]
pub struct Client {
    pub executor: Rc<Executor>,
    pub store: Rc<Store>,
    pub log: Rc<Log>,
    pub partition: Rc<Partition>,
}

/// What each partition gets.
#[derive(Clone)]
pub struct Load {
    /// Each waits for its acknowledgement before it sends again.
    pub producers: usize,
    /// From each producer.
    pub batches: usize,
    /// A batch's size is from any one of these.
    pub sizes: &'static [Range<usize>],
    pub longest_pause: Duration,
    pub consumers: usize,
    /// They delete records, and run retention and compaction, if the partition's records have keys.
    pub janitors: usize,
}

const SMALL: Range<usize> = 1..3000;
const LARGE: Range<usize> = 16_000..40_000;

impl Load {
    pub const SMALL: Self = Self {
        producers: 3,
        batches: 20,
        sizes: &[SMALL],
        longest_pause: Duration::from_micros(500),
        consumers: 0,
        janitors: 0,
    };

    pub const MIXED: Self = Self {
        batches: 8,
        sizes: &[1..200, SMALL, SMALL, 3000..9000, LARGE],
        ..Self::SMALL
    };

    pub const LARGE: Self = Self {
        batches: 4,
        sizes: &[LARGE],
        ..Self::SMALL
    };
}

impl Client {
    /// Appends a batch, and waits for its acknowledgement.
    pub async fn produce(&self, size: usize) -> Result<(), Unavailable> {
        let Partition { policy, ledger, .. } = &*self.partition;
        let now = wall_clock(&self.executor);
        let batch = ledger.borrow().draft(size, now, &mut self.executor.rng());
        self.store
            .admit(&self.log, batch.bytes.len(), policy)
            .await?;
        let (ticket, count) = {
            let mut ledger = ledger.borrow_mut();
            let batch = ledger.append(batch, policy.durability);
            let parts = (&batch.header, &batch.bytes[HEADER_BYTES..]);
            let ticket = self.store.append(&self.log, parts, policy, now);
            (ticket, ledger.batches.len())
        };
        self.log.commit(ticket).await?;
        let mut ledger = ledger.borrow_mut();
        ledger.acknowledge(count, policy.durability, self.executor.now());
        Ok(())
    }

    /// Returns the offset to go on from.
    pub async fn read(&self, offset: Offset, max_bytes: usize) -> Result<Offset, Unavailable> {
        let mut rng = self.executor.rng();
        let want = Want {
            offset,
            before: Offset::MAX,
            max_bytes,
            at_least_one: rng.u8(..4) > 0,
            files: rng.bool(),
        };
        let (mut pieces, mut bytes) = (Vec::new(), Vec::new());
        let owed = want.at_least_one && offset < self.log.committed_offset();
        let found = self.store.read(&self.log, want, &mut pieces).await?;
        // A reply is sent some time after it was put together.
        self.pause(Duration::from_micros(300)).await;
        for piece in pieces {
            match piece {
                Piece::Memory(slice) => bytes.extend_from_slice(&slice),
                Piece::File(part) => {
                    assert!(want.files);
                    let mut read = vec![0; (part.range.end - part.range.start) as usize];
                    let outcome = part.file.read_exact_at(&mut read, part.range.start);
                    outcome.or(Err(Unavailable::Unreadable))?;
                    bytes.extend_from_slice(&read);
                }
            }
        }
        let mut ledger = self.partition.ledger.borrow_mut();
        ledger.check_start(self.log.start_offset());
        let read = ledger.check_read(offset, &bytes, self.partition.policy.durability);
        assert_eq!(found.bytes, bytes.len());
        assert!(!owed || !read.is_empty(), "nothing at offset {offset}");
        assert!(
            bytes.len() <= max_bytes || (want.at_least_one && batch::split(&bytes).count() == 1)
        );
        let last = ledger.batches[read].last();
        let next = last.map_or(offset, |last| last.header.last_offset().next());
        assert!(found.next >= next);
        ledger.check_gap(next..found.next);
        Ok(rng.choice([next, found.next]).unwrap())
    }

    pub async fn read_all(&self) -> Result<(), Unavailable> {
        let mut offset = self.log.start_offset();
        while offset < self.log.committed_offset() {
            offset = self.read(offset, 1 << 20).await?;
        }
        if self.partition.ledger.borrow().cleaning.keys > 0 {
            self.check_latest().await?;
        }
        self.search().await
    }

    /// Looks up the time of any record.
    pub async fn search(&self) -> Result<(), Unavailable> {
        let (mut rng, ledger) = (self.executor.rng(), &self.partition.ledger);
        let time = (rng.choice(&ledger.borrow().batches)).map(|b| b.records[0].time);
        let time = Timestamp(time.map_or(0, |time| time.0) + rng.i64(-1..=1));
        let offsets = self.log.start_offset()..self.log.committed_offset();
        let found = self.store.find_by_time(&self.log, time).await?;
        ledger.borrow_mut().check_start(self.log.start_offset());
        ledger.borrow().check_search(time, offsets, found);
        Ok(())
    }

    pub async fn pause(&self, longest: Duration) {
        let pause = longest.mul_f64(self.executor.rng().f64());
        self.executor.sleep(pause).await;
    }

    async fn producer(self, load: Load) -> Result<(), Unavailable> {
        let mut rng = self.executor.rng();
        for _ in 0..load.batches {
            self.pause(load.longest_pause).await;
            let sizes = rng.choice(load.sizes).unwrap().clone();
            self.produce(rng.usize(sizes)).await?;
        }
        Ok(())
    }

    /// Follows the log, and now and then jumps to its end, to anywhere, or to a time.
    async fn consumer(self, load: Load) -> Result<(), Unavailable> {
        let mut rng = self.executor.rng();
        let mut offset = self.log.committed_offset();
        for _ in 0..load.batches {
            self.pause(load.longest_pause * 4).await;
            match rng.u8(..8) {
                0 => offset = Offset(rng.i64(0..=self.log.committed_offset().0)),
                1 => offset = self.log.committed_offset(),
                2 => self.search().await?,
                _ => {}
            }
            offset = match self.read(offset, 1 << rng.u32(6..18)).await {
                Err(Unavailable::Deleted) if offset < self.log.start_offset() => {
                    self.log.start_offset()
                }
                read => read?,
            };
        }
        Ok(())
    }
}

impl Node {
    /// Returns why clients stopped early, once all have stopped.
    pub fn traffic(&self, load: &Load) -> impl Future<Output = Vec<Unavailable>> + use<> {
        let mut outcomes = Vec::new();
        for client in &self.clients {
            let cleaned = client.partition.ledger.borrow().cleaning.keys > 0;
            let janitors = if cleaned { load.janitors } else { 0 };
            for number in 0..load.producers + load.consumers + janitors {
                let (sender, outcome) = tokio::sync::oneshot::channel();
                let (client, load) = (client.clone(), load.clone());
                self.executor.spawn(async move {
                    let _ = sender.send(if number < load.producers {
                        client.producer(load).await
                    } else if number < load.producers + load.consumers {
                        client.consumer(load).await
                    } else {
                        client.janitor(load).await
                    });
                });
                outcomes.push(async { outcome.await.unwrap().err() });
            }
        }
        async { join_all(outcomes).await.into_iter().flatten().collect() }
    }

    /// Runs `load` to its end, or to a crash. Without a fault nothing may be refused.
    pub fn apply(&self, load: &Load) {
        let refusals = self.run(self.traffic(load));
        if self.fs.struck().is_none() {
            assert_eq!(refusals.unwrap(), []);
        }
    }

    /// Starts, cuts the power at any of the next `calls` under `load`, and does that thrice. Each
    /// start checks every partition against its ledger.
    pub fn survive_power_cuts(&mut self, load: &Load, calls: u64) {
        for _ in 0..3 {
            self.start();
            self.fs.plan(Fault::Crash, self.rng.u64(..calls));
            self.apply(load);
            self.lose_power();
        }
        self.start();
    }

    pub fn produce(&self, client: usize, size: usize) -> Result<(), Unavailable> {
        let client = self.clients[client].clone();
        self.run(async move { client.produce(size).await }).unwrap()
    }
}
