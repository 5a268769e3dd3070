//! Which partition a record goes to.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::topics::Topic;

/// Threads beyond this many share their sticky partitions.
pub(super) const STICKY_SLOTS: usize = 16;

/// A choice looks at this many neighbours, which as a rule have different leaders.
const CANDIDATES: usize = 8;

/// An application's own choice of partitions, for records that name none.
///
/// Any `Fn(topic, key, value, partition_count) -> Option<i32>` is one.
pub trait Partitioner: Send + Sync + 'static {
    /// Sees the serialized key and value. `None` leaves the choice to the built-in rules.
    fn partition(
        &self,
        topic: &str,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        partition_count: i32,
    ) -> Option<i32>;
}

impl<F> Partitioner for F
where
    F: Fn(&str, Option<&[u8]>, Option<&[u8]>, i32) -> Option<i32> + Send + Sync + 'static,
{
    fn partition(
        &self,
        topic: &str,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        partition_count: i32,
    ) -> Option<i32> {
        self(topic, key, value, partition_count)
    }
}

/// The partition that Kafka's Java client chooses for `key`.
///
/// # Panics
///
/// If `partition_count` is 0.
#[inline]
pub fn partition_for_key(key: &[u8], partition_count: i32) -> i32 {
    (murmur2(key) as i32 & i32::MAX) % partition_count
}

#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = SEED ^ key.len() as u32;
    for &word in words {
        let word = u32::from_le_bytes(word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ word >> 24).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let word = (tail.iter().rev()).fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

/// Where one thread's records without a key go, until they have filled a batch. Threads stick to
/// partitions of their own, so that they do not wait for each other's locks.
#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct Sticky {
    partition: AtomicUsize,
    /// At 0, the next record chooses anew.
    bytes_left: AtomicUsize,
}

impl Sticky {
    #[inline]
    pub fn of_this_thread(topic: &Topic) -> &Self {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static SLOT: usize = THREADS.fetch_add(1, Relaxed) % STICKY_SLOTS;
        }
        &topic.sticky[SLOT.with(|slot| *slot)]
    }

    #[inline]
    pub fn current(&self, count: usize) -> Option<usize> {
        let partition = self.partition.load(Relaxed);
        (self.bytes_left.load(Relaxed) > 0 && partition < count).then_some(partition)
    }

    /// Takes a partition that has a leader and, if `is_adaptive`, the fewest batches waiting.
    pub fn choose(&self, topic: &Topic, count: usize, is_adaptive: bool, bytes: usize) -> usize {
        let start = fastrand::usize(..count);
        let led = ((start..count).chain(0..start))
            .filter(|&index| topic.partition(index).is_available.load(Relaxed));
        let chosen = (led.take(if is_adaptive { CANDIDATES } else { 1 }))
            .min_by_key(|&index| topic.partition(index).backlog.load(Relaxed))
            .unwrap_or(start);
        self.partition.store(chosen, Relaxed);
        self.bytes_left.store(bytes, Relaxed);
        chosen
    }

    /// A count that two threads update at once only moves the next choice a little.
    #[inline]
    pub fn spend(&self, bytes: usize) {
        let left = self.bytes_left.load(Relaxed).saturating_sub(bytes);
        self.bytes_left.store(left, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_without_a_key_avoid_long_queues_and_missing_leaders() {
        let topic = Topic::new("t", 0);
        topic.set_partition_count(4);
        for (index, backlog) in [(0, 9), (1, 2), (2, 2)] {
            topic.partition(index).is_available.store(true, Relaxed);
            topic.partition(index).backlog.store(backlog, Relaxed);
        }
        let chosen = |is_adaptive| {
            fastrand::seed(7);
            let choices = (0..200).map(|_| topic.sticky[0].choose(&topic, 4, is_adaptive, 1));
            Vec::from_iter(choices.collect::<std::collections::BTreeSet<_>>())
        };
        assert_eq!(chosen(true), [1, 2]);
        assert_eq!(chosen(false), [0, 1, 2]);
    }
}
