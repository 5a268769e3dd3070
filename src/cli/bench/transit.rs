//! The batches of an end-to-end run that are sent and not yet fetched.
//!
//! Each partition has one producer, so its batches arrive in the order in which they were sent,
//! and they need not carry a time finer than Kafka's milliseconds.

use std::{collections::VecDeque, time::Instant};

use anyhow::Context;

use super::tally::Latencies;

struct Sent {
    due: Instant,
    at: Instant,
}

pub struct Transit {
    /// By partition. A batch that stays here for the timeout ends the run.
    queues: Vec<VecDeque<Sent>>,
    pub latencies: Latencies,
}

impl Transit {
    pub fn new(partitions: usize) -> Self {
        Self {
            queues: (0..partitions).map(|_| VecDeque::new()).collect(),
            latencies: Latencies::default(),
        }
    }

    pub fn sent(&mut self, partition: i32, due: Instant, now: Instant) {
        self.queues[partition as usize].push_back(Sent { due, at: now });
    }

    pub fn arrived(&mut self, partition: i32, now: Instant) -> anyhow::Result<()> {
        let sent = self.queues[partition as usize].pop_front().with_context(|| {
            format!("partition {partition} has more batches than were sent; is another producer writing to it?")
        })?;
        self.latencies.record(now - sent.due);
        Ok(())
    }

    /// When the batch that has been under way the longest was sent, and to which partition.
    pub fn oldest(&self) -> Option<(Instant, usize)> {
        let queues = self.queues.iter().enumerate();
        queues
            .filter_map(|(partition, queue)| Some((queue.front()?.at, partition)))
            .min()
    }
}
