//! What a log remembers of its idempotent producers.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::transactions::Transactions;
use crate::batch::Header;
use crate::model::{Offset, ProducerId, Timestamp};

/// A client has at most this many batches in flight, so a retry is one of them.
const BATCHES_REMEMBERED: usize = 5;

/// Sequences wrap around, so only those in the nearer half can be told from later ones.
const MAX_UNBROKEN: i32 = 1 << 30;

/// Past this many producers in a partition, the tenth that has been silent longest is forgotten,
/// as if it had expired. One with an open transaction is not.
pub(super) const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers(BTreeMap<ProducerId, ProducerState>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProducerState {
    pub epoch: i16,
    /// By the broker's clock, so that a producer of old records does not expire at once.
    pub last_seen: Timestamp,
    /// Of this epoch, oldest first; never empty. After a cut it may hold only a stand-in.
    batches: VecDeque<StoredBatch>,
    /// How many sequences up to the latest are known to have been stored without a gap.
    #[serde(skip)]
    unbroken: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredBatch {
    pub first_sequence: i32,
    pub last_sequence: i32,
    pub base_offset: Offset,
    pub max_timestamp: Timestamp,
}

impl StoredBatch {
    /// No batch of a producer has this.
    const NO_SEQUENCE: i32 = -1;

    /// Stands for the forgotten batch before this one, and says only which sequence follows it.
    fn stand_in_before(self) -> Self {
        Self {
            first_sequence: Self::NO_SEQUENCE,
            last_sequence: distance(1, self.first_sequence),
            ..self
        }
    }

    fn is_stand_in(&self) -> bool {
        self.first_sequence == Self::NO_SEQUENCE
    }
}

fn distance(from: i32, to: i32) -> i32 {
    to.wrapping_sub(from) & i32::MAX
}

impl ProducerState {
    /// Whether these sequences were stored before all the batches that are remembered.
    pub fn has_forgotten(&self, (first, last): (i32, i32)) -> bool {
        let age = |sequence| distance(sequence, self.latest().last_sequence);
        let oldest_remembered = age(self.batches[0].first_sequence);
        oldest_remembered < age(last) && age(last) <= age(first) && age(first) < self.unbroken
    }

    pub fn batches(&self) -> impl Iterator<Item = &StoredBatch> {
        self.batches.iter().filter(|batch| !batch.is_stand_in())
    }

    /// If a cut took all that were remembered, only its last sequence is meaningful.
    pub fn latest(&self) -> &StoredBatch {
        self.batches.back().expect("never empty")
    }
}

impl Producers {
    pub fn get(&self, id: ProducerId) -> Option<&ProducerState> {
        self.0.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ProducerId, &ProducerState)> {
        self.0.iter().map(|(&id, producer)| (id, producer))
    }

    pub(super) fn is_sound(&self) -> bool {
        self.0.values().all(|producer| !producer.batches.is_empty())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// The base offset of each producer's last batch, in order.
    pub(super) fn last_batches(&self) -> Vec<Offset> {
        let mut offsets: Vec<Offset> = self.0.values().map(|p| p.latest().base_offset).collect();
        offsets.sort_unstable();
        offsets
    }

    pub(super) fn apply(&mut self, header: &Header, now: Timestamp, transactions: &Transactions) {
        if !header.has_producer_id() {
            return;
        }
        if header.is_control() {
            let producer = self.0.entry(header.producer_id());
            producer.and_modify(|producer| producer.last_seen = now);
            return;
        }
        let epoch = header.producer_epoch();
        let producer = self.0.entry(header.producer_id()).or_insert(ProducerState {
            epoch,
            last_seen: now,
            batches: VecDeque::new(),
            unbroken: 0,
        });
        if std::mem::replace(&mut producer.epoch, epoch) != epoch
            || producer
                .batches
                .front()
                .is_some_and(StoredBatch::is_stand_in)
        {
            producer.batches.clear();
        }
        let (first, last) = (header.base_sequence(), header.last_sequence());
        let follows = |latest: &StoredBatch| distance(latest.last_sequence, first) == 1;
        let before = match producer.batches.back().is_some_and(follows) {
            true => producer.unbroken,
            false => 0,
        };
        producer.unbroken = MAX_UNBROKEN.min((before + 1).saturating_add(distance(first, last)));
        if producer.batches.len() >= BATCHES_REMEMBERED {
            producer.batches.pop_front();
        }
        producer.last_seen = now;
        producer.batches.push_back(StoredBatch {
            first_sequence: first,
            last_sequence: last,
            base_offset: header.base_offset(),
            max_timestamp: header.max_timestamp(),
        });
        if self.0.len() > MAX_PRODUCERS {
            let oldest_kept = self.last_batches()
                [transactions.open_count().min(MAX_PRODUCERS / 2) + MAX_PRODUCERS / 10];
            self.0.retain(|&id, producer| {
                producer.latest().base_offset >= oldest_kept || transactions.open(id).is_some()
            });
        }
    }

    /// Forgets the batches from `end` on. A producer has no more in flight than are remembered, so
    /// whichever it may send again is still known, or is the next.
    pub(super) fn cut(&mut self, end: Offset) {
        for producer in self.0.values_mut() {
            if producer.latest().base_offset >= end {
                producer.unbroken = 0;
            }
            let batches = &mut producer.batches;
            let oldest = batches[0];
            batches.retain(|batch| batch.base_offset < end || batch.is_stand_in());
            if batches.is_empty() {
                batches.push_back(oldest.stand_in_before());
            }
        }
    }

    /// What a log that starts at `start` cannot learn from its own batches.
    pub fn before(&self, start: Offset) -> Self {
        let earlier = |(id, producer): (_, &ProducerState)| {
            let batches = producer.batches.iter().filter(|b| b.base_offset < start);
            let earlier = ProducerState {
                batches: batches.copied().collect(),
                unbroken: 0,
                ..*producer
            };
            (!earlier.batches.is_empty()).then_some((id, earlier))
        };
        Self(self.iter().filter_map(earlier).collect())
    }

    pub(super) fn expire(&mut self, silent_since: Timestamp, transactions: &Transactions) {
        self.0.retain(|&id, producer| {
            producer.last_seen > silent_since || transactions.open(id).is_some()
        });
    }
}
