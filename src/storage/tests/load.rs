//! Producers and consumers, which report all that they are told to the ledger.

use std::cell::RefMut;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::ledger::Ledger;
use super::node::{Node, Partition, wall_clock};
use crate::batch::{self, HEADER_BYTES};
use crate::model::{Offset, Timestamp};
use crate::storage::sim::{Executor, Fault};
use crate::storage::{Log, Piece, Store, Ticket, Unavailable, Want};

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
    /// Moves the high watermark and cuts the log, if the partition has peers.
    pub replicator: bool,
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
        replicator: false,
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

pub fn despite_cuts(outcome: Result<(), Unavailable>) -> Result<(), Unavailable> {
    match outcome {
        Err(Unavailable::Truncated) => Ok(()),
        other => other,
    }
}

/// What sending `pieces` now would send.
pub fn bytes_of(pieces: &[Piece]) -> Result<Vec<u8>, Unavailable> {
    let mut bytes = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Memory(slice) => bytes.extend_from_slice(slice),
            Piece::File(part) => {
                let mut read = vec![0; piece.size()];
                let outcome = part.file.read_exact_at(&mut read, part.range.start);
                outcome.or(Err(Unavailable::Unreadable))?;
                bytes.extend_from_slice(&read);
            }
        }
    }
    Ok(bytes)
}

impl Client {
    pub fn ledger(&self) -> RefMut<'_, Ledger> {
        let mut ledger = self.partition.ledger.borrow_mut();
        ledger.catch_up(&self.log);
        ledger
    }

    /// Appends a batch `gap` offsets past the end, and returns its ticket and number.
    pub async fn append(&self, size: usize, gap: i64) -> Result<(Ticket, usize), Unavailable> {
        let (policy, now) = (&self.partition.policy, wall_clock(&self.executor));
        let batch = self.ledger().draft(size, now, &mut self.executor.rng());
        self.store
            .admit(&self.log, batch.bytes.len(), policy)
            .await?;
        let mut ledger = self.ledger();
        assert!(ledger.replica.pending.is_none(), "an append during a cut");
        let batch = ledger.append(batch, gap, policy.durability);
        let parts = (&batch.header, &batch.bytes[HEADER_BYTES..]);
        let ticket = self.store.append(&self.log, parts, policy, now);
        Ok((ticket, ledger.batches.len()))
    }

    /// Appends a batch, and waits for its acknowledgement.
    pub async fn produce(&self, size: usize) -> Result<(), Unavailable> {
        let mut rng = self.executor.rng();
        let gap = match rng.u8(..64) {
            _ if !self.ledger().replica.gaps => 0,
            0 => 1 << rng.u32(30..34),
            1..16 => rng.i64(1..10),
            _ => 0,
        };
        let (ticket, count) = self.append(size, gap).await?;
        self.log.commit(ticket).await?;
        if self.log.check() != Err(Unavailable::Released) {
            let durability = self.partition.policy.durability;
            self.ledger()
                .acknowledge(count, durability, self.executor.now());
        }
        Ok(())
    }

    /// Returns the offset to go on from.
    pub async fn read(&self, offset: Offset, max_bytes: usize) -> Result<Offset, Unavailable> {
        let mut rng = self.executor.rng();
        let near = Offset(offset.0 + rng.i64(0..30));
        let bounds = [Offset::MAX, Offset::MAX, self.log.high_watermark(), near];
        let want = Want {
            offset,
            before: rng.choice(bounds).unwrap(),
            max_bytes,
            at_least_one: rng.u8(..4) > 0,
            files: rng.bool(),
        };
        let mut pieces = Vec::new();
        let recent =
            (rng.u8(..4) == 0).then(|| self.store.read_recent(&self.log, want, &mut pieces));
        let (end, found) = match recent.flatten() {
            Some(found) => (self.log.end_offset(), found),
            None => {
                let end = self.log.committed_offset();
                let found = self.store.read(&self.log, want, &mut pieces).await?;
                assert!(found.next <= self.log.committed_offset().max(offset));
                (end, found)
            }
        };
        assert!(want.files || pieces.iter().all(|piece| matches!(piece, Piece::Memory(_))));
        let bytes = bytes_of(&pieces)?;
        assert_eq!(found.bytes, bytes.len());
        let next = self.check_read(want, end, &bytes, found.next);
        // A reply is sent some time after it was put together.
        self.pause(Duration::from_micros(300)).await;
        assert!(bytes_of(&pieces)? == bytes, "a reply changed on its way");
        Ok(rng.choice([next, found.next]).unwrap())
    }

    /// The log reached `end` when the read began. Returns the offset after the last batch.
    fn check_read(&self, want: Want, end: Offset, bytes: &[u8], found_next: Offset) -> Offset {
        let mut ledger = self.ledger();
        if ledger.replica.pending.is_none() {
            ledger.check_start(self.log.start_offset());
        }
        let read = ledger.check_read(want.offset, bytes);
        let one = want.at_least_one && batch::split(bytes).count() == 1;
        assert!(bytes.len() <= want.max_bytes || one);
        let last = ledger.batches[read.clone()].last();
        let next = last.map_or(want.offset, |last| last.header.last_offset().next());
        assert!((next..=want.before.max(want.offset)).contains(&found_next));
        ledger.check_gap(next..found_next);
        if read.is_empty() && want.at_least_one && want.offset < end.min(want.before) {
            let first = &ledger.batches[ledger.count_before(found_next)];
            assert!(
                first.header.last_offset() >= want.before,
                "nothing for {want:?}"
            );
        }
        if !read.is_empty() && next <= self.log.committed_offset() {
            ledger.show(read.end, self.partition.policy.durability);
        }
        next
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
        let offsets = self.log.start_offset()..self.log.high_watermark();
        let cuts = self.log.cuts();
        let found = self.store.find_by_time(&self.log, time).await?;
        self.log.check().and(self.log.check_uncut(cuts))?;
        assert!(found.is_none_or(|(offset, _)| offset < self.log.high_watermark()));
        let mut ledger = self.ledger();
        if ledger.replica.pending.is_none() {
            ledger.check_start(self.log.start_offset());
            ledger.check_search(time, offsets, found);
        }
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
            despite_cuts(self.produce(rng.usize(sizes)).await)?;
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
                2 => despite_cuts(self.search().await)?,
                _ => {}
            }
            offset = match self.read(offset, 1 << rng.u32(6..18)).await {
                Err(Unavailable::Deleted) if offset < self.log.start_offset() => {
                    self.log.start_offset()
                }
                Err(Unavailable::Truncated) => self.log.start_offset(),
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
            let replicators = usize::from(load.replicator && client.ledger().replica.has_peers);
            for number in 0..load.producers + load.consumers + janitors + replicators {
                let (sender, outcome) = tokio::sync::oneshot::channel();
                let (client, load) = (client.clone(), load.clone());
                self.executor.spawn(async move {
                    let _ = sender.send(if number < load.producers {
                        client.producer(load).await
                    } else if number < load.producers + load.consumers {
                        client.consumer(load).await
                    } else if number < load.producers + load.consumers + janitors {
                        client.janitor(load).await
                    } else {
                        client.replicator(load).await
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
