//! Consumer lag. A group's offsets are on one core, and its partitions' ends on all of them.
//!
//! Now and then each core posts its groups' offsets. Every core at once subtracts them from the
//! ends of the partitions that it leads, and the exporter adds those parts up.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::metrics::LagLabels;
use crate::model::{Offset, TopicId};
use crate::protocol::TopicRef;
use crate::runtime::{sleep, yield_if_due};
use crate::shard::Shard;

const INTERVAL: Duration = Duration::from_secs(5);

/// What one core posts at most. The pairs of a group and a topic beyond it are only counted.
const MAX_SERIES: usize = 2_000;
const MAX_OFFSETS: usize = 100_000;
const MAX_GROUP_ID_BYTES: usize = 512;

/// The latest post of each core.
#[derive(Clone)]
pub struct LagBoard(watch::Sender<Vec<Arc<[Series]>>>);

struct Series {
    labels: Arc<LagLabels>,
    topic: TopicId,
    offsets: Vec<(i32, Offset)>,
}

impl LagBoard {
    pub fn new(cores: usize) -> Self {
        Self(watch::Sender::new(vec![Arc::default(); cores]))
    }
}

impl Shard {
    pub(super) async fn post_commits(self: Rc<Self>, board: LagBoard) {
        loop {
            sleep(INTERVAL).await;
            let post = self.collect_commits().await;
            board.0.send_if_modified(|posts| {
                let own = &mut posts[usize::from(self.core.0)];
                let is_news = !(own.is_empty() && post.is_empty());
                *own = post.into();
                is_news
            });
        }
    }

    async fn collect_commits(&self) -> Vec<Series> {
        let (mut post, mut room) = (Vec::new(), MAX_OFFSETS);
        let (mut groups, mut omitted) = (0, 0);
        for host in self.coordinators.seats.loaded() {
            let ids = host.peek().group_ids();
            groups += ids.len();
            for id in ids {
                for (topic, offsets) in host.peek().committed(&id, &self.image()) {
                    let is_wanted = post.len() < MAX_SERIES && id.len() <= MAX_GROUP_ID_BYTES;
                    if !is_wanted || topic.partitions.len() > room {
                        omitted += 1;
                        continue;
                    }
                    let offsets: Vec<_> = offsets.filter(|(_, offset)| offset.0 >= 0).collect();
                    room = room.saturating_sub(offsets.len());
                    let labels = Arc::new(LagLabels {
                        group: id.to_string(),
                        topic: topic.name.clone(),
                    });
                    let topic = topic.id;
                    post.push(Series {
                        labels,
                        topic,
                        offsets,
                    });
                }
                yield_if_due().await;
            }
        }
        self.metrics.groups.set(groups as u64);
        (self.metrics.group_memory_bytes).set(self.coordinators.memory.used() as u64);
        self.metrics.group_lag_omitted.set(omitted);
        post
    }

    pub(super) async fn measure_lag(self: Rc<Self>, board: LagBoard) {
        let mut posts = board.0.subscribe();
        let mut seen = posts.borrow().clone();
        while posts.changed().await.is_ok() {
            let latest = posts.borrow_and_update().clone();
            for (core, (post, before)) in latest.iter().zip(&seen).enumerate() {
                if Arc::ptr_eq(post, before) {
                    continue;
                }
                let mut parts = Vec::with_capacity(post.len());
                for series in &**post {
                    parts.push((series.labels.clone(), self.lag(series).await));
                }
                self.metrics.group_lag.set(core, parts);
            }
            seen = latest;
        }
    }

    async fn lag(&self, series: &Series) -> u64 {
        let Ok(topic) = self.topic(TopicRef::Id(series.topic)) else {
            return 0;
        };
        let mut lag = 0;
        for &(index, offset) in &series.offsets {
            if let Ok(partition) = self.partition(&topic, index).await {
                lag += (partition.high_watermark().0 - offset.0).max(0) as u64;
            }
            yield_if_due().await;
        }
        lag
    }
}
