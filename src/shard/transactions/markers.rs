//! Ending a transaction in its partitions: sending the markers, and writing those that arrive.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::ResponseError;

use super::calls::code;
use crate::batch::{Marker, Outcome};
use crate::group::OFFSETS_TOPIC;
use crate::model::{BrokerId, Guard, LeaderEpoch, PartitionId, Timestamp};
use crate::partition::Declined;
use crate::peer::{Call, Codes, Mark, Order};
use crate::protocol::TopicRef;
use crate::runtime;
use crate::shard::Shard;
use crate::shard::coordinators::{Groups, Host};
use crate::transaction::{Coordinator, Ending, Member, Protocol};

/// Between tries. The pause doubles, up to the second value.
const RETRY_PAUSE: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];

/// A transaction whose markers take this many tries is logged.
const TRIES_WORTH_A_WARNING: u64 = 100;

/// This many partitions get a marker in one step, and share a commit.
const PARTITIONS_AT_ONCE: usize = 512;

impl Shard {
    pub(super) async fn send_markers(self: &Rc<Self>, host: &Rc<Host<Coordinator>>) -> Infallible {
        loop {
            host.work.until(|| !host.peek().endings.is_empty()).await;
            for ending in host.advance(|all| std::mem::take(&mut all.endings)) {
                let (shard, host) = (self.clone(), host.clone());
                runtime::spawn(async move { shard.deliver(&host, ending).await });
            }
        }
    }

    /// It stops when the host ends. The next coordinator sends the markers again.
    async fn deliver(&self, host: &Host<Coordinator>, ending: Ending) {
        let [mut pause, longest] = RETRY_PAUSE;
        #[cfg(test)]
        crate::sim::observer::count("decisions");
        while Guard::DecisionFirst.holds() && host.settle().await.is_err() {
            if host.has_ended() {
                return;
            }
            runtime::sleep(longest).await;
        }
        #[cfg(test)]
        crate::sim::observer::count("durable decisions");
        let order = Order {
            marker: Marker {
                producer: ending.producer,
                outcome: ending.outcome,
                coordinator_epoch: host.epoch.0,
            },
            raises_epoch: ending.protocol == Protocol::V2,
            delivery: Some(host.partition.high_watermark()),
        };
        let mut left = ending.partitions;
        for tries in 1.. {
            let failed = self.offer(order, left).await;
            if host.has_ended() {
                return;
            }
            let Some(((topic, index), cause)) = failed.first() else {
                break;
            };
            if tries == TRIES_WORTH_A_WARNING {
                let id = &ending.id;
                tracing::warn!("The transaction of {id:?} cannot end in {topic}-{index}: {cause}");
            }
            left = failed.into_iter().map(|(member, _)| member).collect();
            runtime::sleep(pause).await;
            pause = longest.min(2 * pause);
        }
        host.advance(|all| all.complete(&ending.id, Timestamp::now()));
        #[cfg(test)]
        crate::sim::observer::count("ended transactions");
        match ending.outcome {
            Outcome::Commit => self.metrics.transaction_commits.add(1),
            Outcome::Abort => self.metrics.transaction_aborts.add(1),
        }
    }

    /// Calls the partitions' leaders once. Returns the partitions that still lack the marker.
    async fn offer(&self, order: Order, members: Vec<Member>) -> Vec<(Member, ResponseError)> {
        self.catch_up();
        let (mut failed, mut calls) = (Vec::new(), BTreeMap::<BrokerId, (Vec<_>, Vec<_>)>::new());
        for member in members {
            // It was in the metadata before this coordinator was elected, or when it was added.
            let image = self.image();
            let topic = image.topic(&member.0);
            let Some((topic, partition)) = topic.and_then(|t| Some((t, t.partition(member.1)?)))
            else {
                continue;
            };
            let Some(leader) = partition.leader_broker() else {
                failed.push((member, ResponseError::LeaderNotAvailable));
                continue;
            };
            let (members, partitions) = calls.entry(leader).or_default();
            let id = PartitionId {
                topic: topic.id,
                index: member.1,
            };
            partitions.push((id, partition.leader_epoch));
            members.push(member);
        }
        let calls = calls
            .into_iter()
            .map(|(to, (members, partitions))| async move {
                let outcomes = self.call(to, Call::Mark(Mark { order, partitions })).await;
                members.into_iter().zip(outcomes)
            });
        for (member, outcome) in join_all(calls).await.into_iter().flatten() {
            match outcome {
                // A later epoch there shows that the transaction is over.
                Ok(()) | Err(ResponseError::InvalidProducerEpoch) => {}
                Err(cause) => failed.push((member, cause)),
            }
        }
        failed
    }

    pub(super) async fn answer_mark(&self, mark: Mark) -> Codes {
        let places = mark.partitions.iter();
        let places = places.map(|&(id, epoch)| (TopicRef::Id(id.topic), id.index, epoch));
        let places = Vec::from_iter(places);
        let outcomes = self.write_markers(mark.order, &places).await;
        outcomes.into_iter().map(code).collect()
    }

    /// Returns once the in-sync replicas have them. This core must lead each partition at the epoch
    /// that follows its index.
    pub async fn write_markers(
        &self,
        order: Order,
        partitions: &[(TopicRef<'_>, i32, LeaderEpoch)],
    ) -> Vec<Result<(), ResponseError>> {
        let mut outcomes = Vec::with_capacity(partitions.len());
        for some in partitions.chunks(PARTITIONS_AT_ONCE) {
            let writes = some.iter().map(|&place| self.write_marker(order, place));
            outcomes.extend(join_all(writes).await);
            runtime::yield_if_due().await;
        }
        outcomes
    }

    async fn write_marker(
        &self,
        order: Order,
        (topic, index, epoch): (TopicRef<'_>, i32, LeaderEpoch),
    ) -> Result<(), ResponseError> {
        let topic = self.topic(topic)?;
        let partition = self.partition(&topic, index).await?;
        if *topic.name != *OFFSETS_TOPIC {
            partition.mark(order, epoch).await?;
            #[cfg(test)]
            crate::sim::observer::count("committed markers");
            return Ok(());
        }
        // There the groups' coordinator writes it, in order with its own records.
        let not_led = |_| ResponseError::from(Declined::NotLeader);
        let host = self.host::<Groups>(partition.id).await.map_err(not_led)?;
        host.in_step().await.map_err(not_led)?;
        host.check_writable().map_err(not_led)?;
        let marked = host.run(self, |all, world| {
            let is_new = host.partition.check_marker(order, epoch);
            is_new.map(|is_new| is_new.then(|| all.mark(world, order.marker)))
        });
        marked.await.map_err(not_led)??;
        host.settle().await.map_err(not_led)?;
        host.partition.note_delivery(order);
        Ok(())
    }
}
