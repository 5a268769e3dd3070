//! Consumer lag. Now and then each core asks the leaders, wherever they are, for the ends of the
//! partitions in which its groups have offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::metrics::LagLabels;
use crate::model::{BrokerId, Offset, PartitionId, TopicId};
use crate::peer::{Call, Codes};
use crate::protocol::TopicRef;
use crate::runtime::{sleep, yield_if_due};
use crate::shard::Shard;

const INTERVAL: Duration = Duration::from_secs(5);

/// What one core measures at most. The pairs of a group and a topic beyond it are only counted.
const MAX_SERIES: usize = 2_000;
const MAX_OFFSETS: usize = 100_000;
const MAX_GROUP_ID_BYTES: usize = 512;

struct Series {
    labels: Arc<LagLabels>,
    topic: TopicId,
    offsets: Vec<(i32, Offset)>,
}

impl Series {
    fn positions(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        let topic = self.topic;
        (self.offsets.iter()).map(move |&(index, offset)| (PartitionId { topic, index }, offset))
    }
}

impl Shard {
    pub(super) async fn measure_lag(self: Rc<Self>) {
        loop {
            sleep(INTERVAL).await;
            let (all, mut omitted) = self.collect_commits().await;
            let (ends, mut lags) = (self.high_watermarks(&all).await, Vec::new());
            for series in all {
                let behind =
                    |(id, offset): (_, Offset)| Some((ends.get(&id)?.0 - offset.0).max(0) as u64);
                // A sum without one of its partitions would pass for the whole.
                match series.positions().map(behind).sum() {
                    Some(lag) => lags.push((series.labels, lag)),
                    None => omitted += 1,
                }
                yield_if_due().await;
            }
            self.metrics.group_lag.set(lags);
            self.metrics.group_lag_omitted.set(omitted);
        }
    }

    /// Also counts the pairs that it leaves out.
    async fn collect_commits(&self) -> (Vec<Series>, u64) {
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
        (post, omitted)
    }

    /// Those that a leader has answered for.
    async fn high_watermarks(&self, all: &[Series]) -> BTreeMap<PartitionId, Offset> {
        let mut by_leader = BTreeMap::<BrokerId, BTreeSet<_>>::new();
        for series in all {
            for (id, _) in series.positions() {
                if let Some(leader) = self.leader(id) {
                    by_leader.entry(leader.id).or_default().insert(id);
                }
                yield_if_due().await;
            }
        }
        let calls = by_leader.into_iter().map(async |(leader, ids)| {
            let call = Call::HighWatermarks(ids.iter().copied().collect());
            let ends = self.ask(leader, call).await.unwrap_or_default();
            ids.into_iter().zip(ends.into_iter().map(Offset))
        });
        let ends = join_all(calls).await.into_iter().flatten();
        ends.filter(|&(_, end)| end != Offset::NONE).collect()
    }

    pub(in crate::shard) async fn answer_high_watermarks(&self, ids: Vec<PartitionId>) -> Codes {
        let mut ends = Vec::with_capacity(ids.len());
        for id in ids {
            let found = self.find(TopicRef::Id(id.topic), id.index).await;
            ends.push(found.map_or(Offset::NONE, |led| led.high_watermark()).0);
            yield_if_due().await;
        }
        ends
    }
}
