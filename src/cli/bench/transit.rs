//! The batches of an end-to-end run that are sent and not yet fetched by every group.
//!
//! A batch carries no time finer than Kafka's milliseconds, so its time waits here.

use std::{collections::VecDeque, rc::Rc, time::Instant};

use anyhow::Context;
use tokio::sync::Notify;

use super::tally::Latencies;
use crate::{batch::Header, model::Offset};

struct Sent {
    due: Instant,
    at: Instant,
    checksum: u32,
}

#[derive(Default)]
pub struct Transit {
    groups: usize,
    /// By partition, and then by group. A batch that stays here for the timeout ends the run.
    queues: Vec<VecDeque<Sent>>,
    /// In all queues together.
    count: usize,
    /// By partition, the offset of the first batch that is timed.
    starts: Vec<Offset>,
    pub emptied: Rc<Notify>,
    pub latencies: Latencies,
}

impl Transit {
    /// Forgets the batches under way, of which any may be lost, and times those after `ends`.
    pub fn restart(&mut self, ends: &[Offset], groups: usize) {
        self.queues = (0..ends.len() * groups).map(|_| VecDeque::new()).collect();
        (self.groups, self.count, self.starts) = (groups, 0, ends.into());
    }

    pub fn sent(&mut self, partition: i32, header: &Header, due: Instant, at: Instant) {
        let checksum = header.crc();
        for queue in &mut self.queues[partition as usize * self.groups..][..self.groups] {
            queue.push_back(Sent { due, at, checksum });
        }
        self.count += self.groups;
    }

    pub fn arrived(
        &mut self,
        group: usize,
        partition: i32,
        header: &Header,
        now: Instant,
    ) -> anyhow::Result<()> {
        if header.base_offset() < self.starts[partition as usize] {
            return Ok(());
        }
        let queue = &mut self.queues[partition as usize * self.groups + group];
        // Batches of different connections overtake each other. One to which the broker has given
        // another time or codec has another checksum too, and passes for the oldest.
        let place = queue.iter().position(|sent| sent.checksum == header.crc());
        let sent = queue.remove(place.unwrap_or(0)).with_context(|| {
            format!("partition {partition} has more batches than were sent; is another producer writing to it?")
        })?;
        self.latencies.record(now - sent.due);
        self.count -= 1;
        if self.is_empty() {
            self.emptied.notify_waiters();
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// When the batch that has been under way the longest was sent, and to which partition.
    pub fn oldest(&self) -> Option<(Instant, usize)> {
        let queues = self.queues.iter().enumerate();
        queues
            .filter_map(|(place, queue)| Some((queue.front()?.at, place / self.groups)))
            .min()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        batch::{Builder, Codec},
        model::Timestamp,
    };

    #[test]
    fn a_batch_that_overtakes_another_keeps_its_own_time() {
        let header = |time| {
            let mut builder = Builder::new(Codec::None);
            Header::parse(&builder.record(Timestamp(time), None, None).finish()).unwrap()
        };
        let (mut transit, early) = (Transit::default(), Instant::now());
        let late = early + Duration::from_secs(5);
        transit.restart(&[Offset(0)], 1);
        transit.sent(0, &header(1), early, early);
        transit.sent(0, &header(2), late, late);

        transit.arrived(0, 0, &header(2), late).unwrap();
        assert_eq!(transit.latencies.percentiles().max, 0.0);
        assert_eq!(transit.oldest(), Some((early, 0)));
    }
}
