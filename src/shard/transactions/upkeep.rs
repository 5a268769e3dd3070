//! The rounds over a core's coordinators and partitions: deadlines, memory and gauges.

use std::rc::Rc;
use std::time::Duration;

use crate::model::Timestamp;
use crate::partition::Partition;
use crate::runtime::{sleep, yield_if_due};
use crate::shard::Shard;

/// Producers can exceed their share of the memory by those that appear in this time.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// The time from which producers are kept is judged from every this many.
const SAMPLING: usize = 16;

impl Shard {
    pub(super) async fn expire_transactions(self: Rc<Self>) {
        let settings = &self.config.transactions;
        loop {
            sleep(settings.check_interval).await;
            let (mut open, mut oldest_ms) = (0, 0);
            for host in self.transactions.seats.loaded() {
                let now = Timestamp::now();
                while host.check_writable().is_ok()
                    && host.change(|all| all.expire(settings.idle_ms, now)).await == Ok(true)
                {
                    yield_if_due().await;
                }
                let (count, oldest) = host.peek().open();
                open += count as u64;
                oldest_ms = oldest_ms.max(oldest.map_or(0, |oldest| now.0 - oldest.0));
            }
            let metrics = &self.metrics;
            metrics.open_transactions.set(open);
            metrics
                .oldest_transaction_milliseconds
                .set(oldest_ms as u64);
            (metrics.transaction_memory_bytes).set(self.transactions.memory.get() as u64);
        }
    }

    /// Measures the last stable offsets' lag, and keeps the partitions' producers in their memory.
    pub(super) async fn watch_producers(self: Rc<Self>) {
        let (metrics, mut commits) = (&self.metrics, 0);
        loop {
            sleep(WATCH_INTERVAL).await;
            let seen = std::mem::replace(&mut commits, metrics.journal_commits.get());
            if seen == commits && metrics.last_stable_offset_lag.get() == 0 {
                continue;
            }
            let (partitions, mut bytes, mut lag) = (self.open_partitions().await, 0, 0);
            for partition in &partitions {
                bytes += partition.log().producer_bytes();
                if partition.term().is_some() {
                    lag = lag.max(partition.high_watermark().0 - partition.last_stable_offset().0);
                }
                yield_if_due().await;
            }
            metrics.last_stable_offset_lag.set(lag as u64);
            if bytes > self.memory.producers {
                let kept = 0.75 * self.memory.producers as f64 / bytes as f64;
                bytes = forget_oldest(&partitions, 1.0 - kept).await;
            }
            metrics.producer_memory_bytes.set(bytes as u64);
        }
    }

    async fn open_partitions(&self) -> Vec<Rc<Partition>> {
        let (topics, mut all) = (self.topics.borrow().all(), Vec::new());
        for topic in topics {
            all.extend(topic.open_partitions());
            yield_if_due().await;
        }
        all
    }
}

/// Lets about this part of the producers expire early. Returns what the others take.
async fn forget_oldest(partitions: &[Rc<Partition>], part: f64) -> usize {
    let (mut times, mut serial) = (Vec::new(), 0);
    for partition in partitions {
        partition.log().visit_producer_times(|time| {
            times.extend((serial % SAMPLING == 0).then_some(time));
            serial += 1;
        });
        yield_if_due().await;
    }
    let place = ((times.len() as f64 * part) as usize).min(times.len().saturating_sub(1));
    let silent_since = (!times.is_empty()).then(|| *times.select_nth_unstable(place).1);
    let mut bytes = 0;
    for partition in partitions {
        (partition.log()).expire_producers(silent_since.unwrap_or(Timestamp::NONE));
        bytes += partition.log().producer_bytes();
        yield_if_due().await;
    }
    bytes
}
