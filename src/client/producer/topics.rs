//! The topics and partitions that a producer has met. They only ever grow, so that a record finds
//! its partition without a lock.

use std::{
    array,
    hash::BuildHasher,
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::{
    accumulator::Queue,
    partitioner::{STICKY_SLOTS, Sticky},
};

/// With more topics than this, a record passes a few others on the way to its own.
const BUCKETS: usize = 1024;

type Next = OnceLock<Box<Node>>;

struct Node {
    topic: Arc<Topic>,
    next: Next,
}

pub(super) struct Topics {
    buckets: Box<[Next]>,
    hasher: RandomState,
    count: AtomicUsize,
}

impl Topics {
    pub fn new() -> Self {
        Self {
            buckets: iter::repeat_with(Next::new).take(BUCKETS).collect(),
            hasher: RandomState::default(),
            count: AtomicUsize::new(0),
        }
    }

    /// Adds the topic if it is new.
    #[inline]
    pub fn named(&self, name: &str) -> &Arc<Topic> {
        let mut next = &self.buckets[self.hasher.hash_one(name) as usize % BUCKETS];
        loop {
            let node = next.get_or_init(|| {
                Box::new(Node {
                    topic: Arc::new(Topic::new(name, self.count.fetch_add(1, Relaxed))),
                    next: Next::new(),
                })
            });
            if node.topic.name == name {
                return &node.topic;
            }
            next = &node.next;
        }
    }
}

pub(super) struct Topic {
    pub name: String,
    /// Topics are numbered from 0 as they are met.
    pub number: usize,
    pub sticky: [Sticky; STICKY_SLOTS],
    count: AtomicUsize,
    /// Each is twice as long as the one before.
    segments: [OnceLock<Box<[Partition]>>; i32::BITS as usize],
}

/// Has cache lines of its own, since different threads fill neighbours.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Partition {
    pub queue: Mutex<Queue>,
    /// The batches that have no outcome yet.
    pub backlog: AtomicUsize,
    /// Whether it has a leader that is not known to be down.
    pub is_available: AtomicBool,
}

impl Topic {
    pub fn new(name: &str, number: usize) -> Self {
        Self {
            name: name.to_owned(),
            number,
            sticky: Default::default(),
            count: AtomicUsize::new(0),
            segments: array::from_fn(|_| OnceLock::new()),
        }
    }

    /// 0 until it is known.
    #[inline]
    pub fn partition_count(&self) -> usize {
        self.count.load(Acquire)
    }

    pub fn set_partition_count(&self, count: usize) {
        self.count.store(count, Release);
    }

    #[inline]
    pub fn partition(&self, index: usize) -> &Partition {
        let segment = (index + 1).ilog2() as usize;
        let len = 1 << segment;
        let new = || iter::repeat_with(Partition::default).take(len).collect();
        &self.segments[segment].get_or_init(new)[index + 1 - len]
    }
}
