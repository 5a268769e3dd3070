//! The tasks that go over a core's partitions, for retention, for compaction and to scrub them.
//!
//! A partition that is not open has its outline read once, and is opened only when that shows work.

use std::rc::Rc;
use std::time::Duration;

use super::{LocalTopic, Shard};
use crate::config::TopicConfig;
use crate::model::{PartitionId, Timestamp, TopicId, random_uuid};
use crate::partition::{Partition, compaction_policy, retention_policy};
use crate::protocol::TopicRef;
use crate::runtime::{now, sleep, yield_if_due};
use crate::storage::{KeyMemory, Outline, partition_dir_name};

/// The first check of retention comes no later than this, as in Kafka.
const FIRST_CHECK: Duration = Duration::from_secs(30);

/// The first scrub begins no later than this, when readers and followers have caught up.
const FIRST_SCRUB: Duration = Duration::from_secs(600);

/// The cleaner pauses at least this long, and sees a change of its backoff within ten of these.
const LEAST_BACKOFF: Duration = Duration::from_millis(50);

/// A core's cleaner has this much for keys, whatever its share.
const LEAST_KEY_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Chore {
    Retention,
    Compaction,
    Scrub,
}

impl Chore {
    fn concerns(self, topic: &TopicConfig) -> bool {
        !matches!(self, Self::Compaction) || topic.cleanup_policy.compact
    }

    fn is_due(self, topic: &TopicConfig, outline: &Outline) -> bool {
        let now = Timestamp::now();
        match self {
            Self::Retention => outline.needs_retention(&retention_policy(topic), now),
            Self::Compaction => compaction_policy(topic)
                .is_some_and(|policy| outline.needs_compaction(&policy, now)),
            Self::Scrub => outline.has_finished_segments(),
        }
    }

    /// Where a round over `count` things begins. A scrub may take longer than the process lives.
    fn first_of(self, count: usize) -> usize {
        match self {
            Self::Scrub => fastrand::usize(..count.max(1)),
            _ => 0,
        }
    }
}

impl Shard {
    pub(super) async fn check_retention(self: Rc<Self>) {
        let interval_ms = self.config.log_retention_check_interval_ms;
        self.repeat(Chore::Retention, FIRST_CHECK, interval_ms)
            .await;
    }

    pub(super) async fn run_scrub(self: Rc<Self>) {
        let interval_ms = self.config.log_scrub_interval_ms;
        self.repeat(Chore::Scrub, FIRST_SCRUB, interval_ms).await;
    }

    async fn repeat(&self, chore: Chore, first: Duration, interval_ms: u64) {
        let interval = Duration::from_millis(interval_ms);
        sleep(interval.min(first)).await;
        loop {
            self.go_round(chore).await;
            // An instant cannot be as far away as the setting allows.
            sleep(interval.min(Duration::from_secs(u32::MAX.into()))).await;
        }
    }

    pub(super) async fn run_cleaner(self: Rc<Self>) {
        loop {
            let began = now();
            let backoff = || Duration::from_millis(self.live().log_cleaner_backoff_ms);
            loop {
                let left = backoff().saturating_sub(now() - began);
                sleep(left.clamp(LEAST_BACKOFF, 10 * LEAST_BACKOFF)).await;
                if now() - began >= backoff() {
                    break;
                }
            }
            self.go_round(Chore::Compaction).await;
        }
    }

    async fn go_round(&self, chore: Chore) {
        self.catch_up();
        let mut topics: Vec<TopicId> = self.image().topics().map(|topic| topic.id).collect();
        let first = chore.first_of(topics.len());
        topics.rotate_left(first);
        for id in topics {
            yield_if_due().await;
            let Some(metadata) = self.image().topic_by_id(id).cloned() else {
                continue;
            };
            let (all, first) = (
                || metadata.partitions_with_ids(),
                chore.first_of(metadata.partitions.len()),
            );
            for (id, partition) in all().skip(first).chain(all().take(first)) {
                let replica = partition.replica_on(self.config.node_id);
                if replica.is_none_or(|replica| replica.core != self.core) {
                    continue;
                }
                let topic = self.topic(TopicRef::Id(id.topic)).ok();
                let Some(topic) = topic.filter(|topic| chore.concerns(&topic.config())) else {
                    break;
                };
                if let Some(partition) = self.open_for(chore, &topic, id).await {
                    // Whatever makes a partition unavailable is logged where it happens.
                    let _ = match chore {
                        Chore::Retention => partition.retain(Timestamp::now()).await,
                        Chore::Compaction => {
                            partition.compact(self.key_memory(), Timestamp::now()).await
                        }
                        Chore::Scrub => self.scrub(&partition).await,
                    };
                    if let Some(offset) = partition.log().take_suspect() {
                        self.suspect(&partition, offset);
                    }
                }
                yield_if_due().await;
            }
        }
    }

    /// The partition, unless it is not open and has no need to be.
    async fn open_for(
        &self,
        chore: Chore,
        topic: &Rc<LocalTopic>,
        id: PartitionId,
    ) -> Option<Rc<Partition>> {
        if topic.slot(id.index).is_none() {
            if !topic.outlines.borrow().contains_key(&id.index) {
                let node = self.config.node_id;
                let directory = self.image().partition(id)?.replica_on(node)?.directory;
                let name = partition_dir_name(&topic.name, id.index);
                let outline = self.store(directory).ok()?.outline(id, &name).await;
                let known = outline.map(|outline| (id.index, outline));
                topic.outlines.borrow_mut().extend(known);
            }
            let mut outlines = topic.outlines.borrow_mut();
            let outline = outlines.get(&id.index);
            if outline.is_some_and(|outline| !chore.is_due(&topic.config(), outline)) {
                return None;
            }
            // If it cannot be opened, that is not tried again before a client asks for it.
            outlines.insert(id.index, Outline::default());
        }
        self.replica(topic, id.index).await.ok()
    }

    fn key_memory(&self) -> KeyMemory {
        let share = self.live().log_cleaner_dedupe_buffer_size / self.config.cores.len();
        KeyMemory {
            bytes: share.max(LEAST_KEY_BYTES),
            secret: random_uuid().into_bytes(),
        }
    }
}
