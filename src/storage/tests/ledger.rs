//! The oracle: what was appended to one partition, and how much of it must survive.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::removals::{Cleaning, Record, records_of};
use super::replica::Replica;
use crate::batch::{self, Builder, Codec, Header, Producer};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::storage::{Durability, Log};

const PRODUCERS: i64 = 3;

/// What the fake disk may add to `flush.ms`.
const FLUSH_LATENCY: Duration = Duration::from_millis(40);

pub struct Batch {
    pub header: Header,
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
    /// Its acknowledgement says that it is on stable storage.
    flushed: bool,
    /// Its producer had five later ones before a cut.
    pub forgotten: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub batches: Vec<Batch>,
    /// Where the log ends without them.
    pub origin: Offset,
    pub cleaning: Cleaning,
    pub replica: Replica,
    /// This many batches were acknowledged or read, and survive a killed process.
    pub shown: usize,
    /// This many survive a power loss.
    safe: usize,
    /// Times from which on that many batches are safe.
    deadlines: Vec<(Duration, usize)>,
    unflushed_records: u64,
    pub epoch: i32,
}

impl Ledger {
    pub fn end(&self) -> Offset {
        let last = self.batches.last();
        last.map_or(self.origin, |last| last.header.last_offset().next())
    }

    /// The number of batches that end before `offset`.
    pub fn count_before(&self, offset: Offset) -> usize {
        self.batches
            .partition_point(|batch| batch.header.last_offset() < offset)
    }

    /// A batch of about `size` bytes, which has yet to be stamped.
    pub fn draft(&self, size: usize, now: Timestamp, rng: &mut Rng) -> Batch {
        let keys = self.cleaning.keys;
        let compressed = keys > 0 && size < 10_000 && rng.u8(..4) == 0;
        let codec = compressed.then(|| rng.choice(Codec::ALL).unwrap());
        let mut builder = Builder::new(codec.unwrap_or_default());
        if rng.bool() {
            builder.producer(Producer {
                id: ProducerId(rng.i64(0..PRODUCERS)),
                epoch: 0,
                base_sequence: rng.i32(0..1 << 30),
            });
        }
        let times: Vec<Timestamp> = (0..rng.usize(1..4))
            .map(|_| Timestamp(now.0 + rng.i64(0..20)))
            .collect();
        // An odd period, so that no two blocks or sectors of a batch are alike.
        let mut pattern = [0; 61];
        rng.fill(&mut pattern);
        let value = pattern.repeat(size / pattern.len() + 1);
        for &time in &times {
            let key = (keys > 0).then(|| rng.u32(..keys).to_be_bytes());
            let value = (keys == 0 || rng.u8(..5) > 0).then(|| &value[..size / times.len()]);
            builder.record(time, key.as_ref().map(|key| &key[..]), value);
        }
        let bytes = builder.finish();
        Batch {
            header: Header::parse(&bytes).unwrap(),
            bytes,
            records: Vec::new(),
            flushed: true,
            forgotten: false,
        }
    }

    pub fn append(&mut self, mut batch: Batch, gap: i64, durability: Durability) -> &Batch {
        batch
            .header
            .stamp(Offset(self.end().0 + gap), LeaderEpoch(self.epoch));
        let header = batch.header.as_bytes();
        batch.bytes[..header.len()].copy_from_slice(header);
        batch.records = records_of(&batch.bytes);
        if let Durability::WriteBehind { flush_records, .. } = durability {
            self.unflushed_records += batch.records.len() as u64;
            batch.flushed = self.unflushed_records >= flush_records;
        }
        if batch.flushed {
            self.unflushed_records = 0;
        }
        self.batches.push(batch);
        self.batches.last().unwrap()
    }

    pub fn acknowledge(&mut self, count: usize, durability: Durability, now: Duration) {
        self.show(count, durability);
        if self.batches[count - 1].flushed {
            self.safe = self.safe.max(count);
        } else if let Durability::WriteBehind { flush_after, .. } = durability {
            let delay = flush_after.min(Duration::from_secs(1)) + FLUSH_LATENCY;
            self.deadlines.push((now + delay, count));
        }
    }

    pub fn show(&mut self, count: usize, durability: Durability) {
        self.shown = self.shown.max(count);
        if durability == Durability::Flush {
            self.safe = self.shown;
        }
    }

    /// Checks that a read gave whole batches from the one at `offset` on, and returns them.
    pub fn check_read(&mut self, offset: Offset, mut bytes: &[u8]) -> Range<usize> {
        let first = self.count_before(offset);
        let mut end = first;
        if self.cleaning.compaction.is_some() {
            let mut from = offset;
            for stored in batch::split(bytes) {
                let (header, stored) = stored.unwrap();
                end = self.check_compacted(from, stored) + 1;
                (from, bytes) = (header.last_offset().next(), &bytes[stored.len()..]);
            }
        }
        while !bytes.is_empty() {
            let batch = &self.batches[end];
            let (offset, rest) = (
                batch.header.base_offset(),
                bytes.strip_prefix(&*batch.bytes),
            );
            bytes = rest.unwrap_or_else(|| panic!("the batch at offset {offset} is altered"));
            end += 1;
        }
        first..end
    }

    /// The store worked until `now`, so the flushes that were due by then have happened.
    pub fn stop_clock(&mut self, now: Duration) {
        let due = self.deadlines.drain(..).filter(|due| due.0 <= now);
        self.safe = due.fold(self.safe, |safe, due| safe.max(due.1));
    }

    pub fn forget_unflushed(&mut self) {
        self.shown = self.safe;
    }

    pub fn accept_loss(&mut self) {
        (self.shown, self.safe) = (0, 0);
    }

    pub fn expect_flushed(&mut self) {
        self.safe = self.shown;
    }

    /// Drops all but the first `count` batches.
    pub fn keep(&mut self, count: usize) {
        self.batches.truncate(count);
        (self.shown, self.safe) = (self.shown.min(count), self.safe.min(count));
        self.deadlines.clear();
    }

    pub fn expect_all(&mut self) {
        let count = self.batches.len();
        (self.shown, self.safe, self.unflushed_records) = (count, count, 0);
    }

    /// Checks a log that was just opened, and drops the batches that it lacks.
    pub fn reopen(&mut self, log: &Log) {
        self.resolve_cut(log);
        let (count, shown) = (self.count_before(log.end_offset()), self.shown);
        assert!(count >= shown, "{count} batches are left of {shown}");
        self.check_start(log.start_offset());
        let marks = log.start_offset()..=self.replicated().max(log.start_offset());
        assert!(marks.contains(&log.high_watermark()), "outside {marks:?}");
        self.replica.allowed = self.replicated().min(log.end_offset());
        self.replica
            .excused
            .retain(|&offset| offset < log.end_offset());
        self.keep(count);
        self.cleaning.asked = self.cleaning.asked.min(log.start_offset());
        assert_eq!(log.end_offset(), self.end(), "not a prefix of the appends");
        assert_eq!(log.committed_offset(), self.end());
        self.expect_all();
        self.epoch += 1;

        let mut producers: BTreeMap<ProducerId, Vec<_>> = BTreeMap::new();
        for Batch {
            header, forgotten, ..
        } in &self.batches
        {
            let offset = header.base_offset();
            let epoch = (offset >= log.start_offset()).then_some(header.leader_epoch());
            assert_eq!(log.epochs().at(offset), epoch);
            let batches = producers.entry(header.producer_id()).or_default();
            batches.push(((header.base_sequence(), offset), *forgotten));
        }
        let last = self.batches.last().map(|last| last.header.leader_epoch());
        let emptied = log.start_offset() == log.end_offset() && log.epochs().latest().is_none();
        assert!(log.epochs().latest() == last || emptied);
        for id in (0..PRODUCERS).map(ProducerId) {
            let known = log.producers();
            let known = known.get(id).into_iter().flat_map(|state| state.batches());
            let known: Vec<_> = known.map(|b| (b.first_sequence, b.base_offset)).collect();
            let all = producers.remove(&id).unwrap_or_default();
            let (last, forgotten): (Vec<_>, Vec<bool>) =
                all[all.len().saturating_sub(5)..].iter().copied().unzip();
            let needed = forgotten.iter().filter(|&&forgotten| !forgotten).count();
            assert!(
                last.ends_with(&known) && known.len() >= needed,
                "{known:?} of {all:?}"
            );
        }
    }
}
