//! The batches of an end-to-end run that are sent and not yet fetched.
//!
//! Each partition has one producer, so its batches arrive in the order in which they were sent,
//! and they need not carry a time finer than Kafka's milliseconds.

use std::{collections::VecDeque, time::Instant};

use anyhow::Context;

use super::tally::Latencies;
use crate::model::Offset;

struct Sent {
    due: Instant,
    at: Instant,
}

#[derive(Default)]
pub struct Transit {
    /// By partition. A batch that stays here for the timeout ends the run.
    queues: Vec<VecDeque<Sent>>,
    /// By partition, the offset of the first batch that is timed.
    starts: Vec<Offset>,
    pub latencies: Latencies,
}

impl Transit {
    /// Forgets the batches under way, of which any may be lost, and times those after `ends`.
    pub fn restart(&mut self, ends: &[Offset]) {
        self.queues = ends.iter().map(|_| VecDeque::new()).collect();
        self.starts = ends.into();
    }

    pub fn sent(&mut self, partition: i32, due: Instant, now: Instant) {
        self.queues[partition as usize].push_back(Sent { due, at: now });
    }

    pub fn arrived(&mut self, partition: i32, offset: Offset, now: Instant) -> anyhow::Result<()> {
        if offset < self.starts[partition as usize] {
            return Ok(());
        }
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
