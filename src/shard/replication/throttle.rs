//! Throttles on replicas that are catching up. One that producers wait for is never throttled.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::config::TopicConfig;
use crate::metadata;
use crate::model::{NodeId, PartitionId};
use crate::partition::Partition;
use crate::protocol::TopicRef;
use crate::runtime;
use crate::shard::Shard;

/// A waiter sees a change of its rate within this time.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Bytes that all cores of a node have sent ahead of a rate.
#[derive(Default)]
pub struct Throttle(Mutex<Debt>);

#[derive(Default)]
struct Debt {
    bytes: f64,
    as_of: Option<Instant>,
}

impl Throttle {
    pub fn charge(&self, bytes: usize) {
        let debt = &mut *self.0.lock().expect("a panic aborts");
        if debt.bytes == 0.0 {
            debt.as_of = Some(runtime::now());
        }
        debt.bytes += bytes as f64;
    }

    /// Waits until all that was charged has had its time, at `rate` bytes a second if there is one.
    pub async fn wait(&self, rate: impl Fn() -> Option<u64>) {
        while let Some(left) = self.pay(rate(), runtime::now()) {
            runtime::sleep(left).await;
        }
    }

    fn pay(&self, rate: Option<u64>, now: Instant) -> Option<Duration> {
        let debt = &mut *self.0.lock().expect("a panic aborts");
        let rate = rate.map_or(f64::MAX, |rate| rate.max(1) as f64);
        let elapsed = now.saturating_duration_since(debt.as_of.replace(now)?);
        debt.bytes = (debt.bytes - elapsed.as_secs_f64() * rate).max(0.0);
        let left = (debt.bytes / rate).min(LONGEST_SLEEP.as_secs_f64());
        // A timer is no more exact than this.
        (left > 1e-4).then(|| Duration::from_secs_f64(left))
    }
}

impl Shard {
    /// Whether either end throttles the stream to `follower`.
    pub(super) fn is_throttled(&self, partition: &Partition, follower: NodeId) -> bool {
        let index = partition.id.index;
        let is_listed = |topic: &TopicConfig| {
            (topic.follower_replication_throttled_replicas).contains(index, follower)
        };
        !partition.awaits(follower)
            && (self.leader_rate(partition, follower).is_some()
                || self.has_setting(partition.id, is_listed))
    }

    pub(super) fn leader_rate(&self, partition: &Partition, follower: NodeId) -> Option<u64> {
        if partition.awaits(follower) {
            return None;
        }
        let (index, node) = (partition.id.index, self.config.node_id);
        let is_listed = self.has_setting(partition.id, |topic| {
            (topic.leader_replication_throttled_replicas).contains(index, node)
        });
        let rate = is_listed.then(|| self.live().leader_replication_throttled_rate);
        self.lower_rate(rate, &partition.metadata(), follower)
    }

    pub(super) fn follower_rate(&self, id: PartitionId) -> Option<u64> {
        let node = self.config.node_id;
        let is_listed = self.has_setting(id, |topic| {
            (topic.follower_replication_throttled_replicas).contains(id.index, node)
        });
        let rate = is_listed.then(|| self.live().follower_replication_throttled_rate);
        self.lower_rate(rate, self.image().partition(id)?, node)
    }

    /// Moves that the cluster makes by itself have a rate of their own.
    fn lower_rate(&self, rate: Option<u64>, of: &metadata::Partition, to: NodeId) -> Option<u64> {
        let moves = of.reassignment.as_ref();
        let is_automatic = moves.is_some_and(|moves| moves.automatic && moves.adding.contains(&to));
        let automatic = is_automatic.then(|| self.live().balance_throttled_rate);
        rate.into_iter().chain(automatic).min()
    }

    fn has_setting(&self, id: PartitionId, test: impl FnOnce(&TopicConfig) -> bool) -> bool {
        (self.topic(TopicRef::Id(id.topic))).is_ok_and(|topic| test(&topic.config()))
    }
}
