//! Offsets: those in partitions' logs, and those that groups have committed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{SystemTime, UNIX_EPOCH},
};

use kafka_protocol::{messages::OffsetFetchRequest, protocol::VersionRange};

use super::{
    Admin,
    calls::{Calls, Fault, Whom, check, gather, wire},
    owned,
};
use crate::{
    client::{
        Error, Pending, TopicPartition,
        consumer::offsets::list,
        fetch::Isolation,
        offsets::{COMMIT_VERSIONS, commit_request},
    },
    model::{BrokerId, LeaderEpoch, Offset, Timestamp},
};

/// Earlier versions cannot ask for all offsets, and later ones ask about several groups.
const FETCH_VERSIONS: VersionRange = VersionRange { min: 2, max: 7 };

/// An offset for each of some partitions.
pub type Offsets = BTreeMap<TopicPartition, i64>;

/// A place in a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The first record.
    Start,
    /// After the last record that consumers can read.
    End,
    /// As [`Self::End`], for those that read only what is committed.
    Stable,
    /// The first record with this timestamp or a later one, or else the end.
    Time(SystemTime),
}

impl Admin {
    /// Leaves out the partitions that have no leader, do not exist, or may not be described.
    pub fn offsets(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
        position: Position,
    ) -> Pending<Offsets> {
        let partitions = BTreeSet::from_iter(partitions);
        self.run(async move |calls| {
            let Position::Time(_) = position else {
                return calls.offsets(partitions, position).await;
            };
            // In this order, a record that arrives between the two is not skipped.
            let ends = calls.offsets(partitions.clone(), Position::End).await?;
            let found = calls.offsets(partitions, position).await?.into_iter();
            let or_end = |(name, offset)| match offset {
                0.. => Some((name, offset)),
                _ => ends.get(&name).map(|&end| (name, end)),
            };
            Ok(found.filter_map(or_end).collect())
        })
    }

    /// What each group has committed, in the order of the names. One that does not exist has nothing.
    pub fn group_offsets(
        &self,
        groups: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Pending<Vec<Result<Offsets, Error>>> {
        let groups = owned(groups);
        self.run(async move |calls| Ok(gather(groups.iter().map(|it| calls.committed(it))).await))
    }

    /// Commits for a group that has no members, which is created if need be. If one partition is
    /// refused, the others may have been set.
    pub fn set_group_offsets(&self, group: &str, offsets: Offsets) -> Pending<()> {
        let group = group.to_owned();
        self.run(async move |calls| {
            let offsets = offsets.into_iter();
            let offsets = Vec::from_iter(offsets.map(|(name, at)| (name, Offset(at).into())));
            let request = commit_request(wire(&group), &offsets);
            let (action, whom) = (
                format!("set the offsets of group {group:?}"),
                Whom::Coordinator(&group),
            );
            let committed = calls.ask(&action, whom, (&request, COMMIT_VERSIONS), |reply| {
                let answers = || reply.topics.iter().flat_map(|topic| &topic.partitions);
                answers().try_for_each(|answer| check(answer.error_code, &None))?;
                (answers().count() == offsets.len())
                    .then_some(())
                    .ok_or(Fault::Mismatched)
            });
            committed.await
        })
    }
}

impl Calls {
    /// A repeat asks only about the partitions that are still `wanted`.
    async fn offsets(
        &self,
        mut wanted: BTreeSet<TopicPartition>,
        position: Position,
    ) -> Result<Offsets, Error> {
        let mut found = Offsets::new();
        let attempt = async || {
            let led = self.by_leader(&wanted).await?;
            let questions = (led.iter()).map(|(&leader, led)| self.list(leader, led, position));
            let mut outcome = Ok(());
            for answer in gather(questions).await {
                for offset in answer.unwrap_or_else(|error| vec![Err(error)]) {
                    match offset {
                        Ok((name, offset)) => {
                            wanted.remove(&name);
                            found.insert(name, offset);
                        }
                        Err(error) => outcome = Err(error),
                    }
                }
            }
            outcome
        };
        // A leader that has not heard of its partition yet is asked again.
        (self
            .cluster
            .persist("list the offsets", self.limit, attempt))
        .await?;
        Ok(found)
    }

    async fn by_leader(
        &self,
        wanted: &BTreeSet<TopicPartition>,
    ) -> Result<BTreeMap<BrokerId, Vec<TopicPartition>>, Error> {
        let names = owned(BTreeSet::from_iter(wanted.iter().map(|name| &*name.topic)));
        let mut led = BTreeMap::<_, Vec<_>>::new();
        for topic in self.topics(Some(&names)).await?.into_iter().flatten() {
            for (name, partition) in topic.partition_names().zip(&topic.partitions) {
                if let Some(leader) = partition.leader.filter(|_| wanted.contains(&name)) {
                    led.entry(leader).or_default().push(name);
                }
            }
        }
        Ok(led)
    }

    async fn list(
        &self,
        leader: BrokerId,
        partitions: &[TopicPartition],
        position: Position,
    ) -> Result<Vec<Result<(TopicPartition, i64), Error>>, Error> {
        let timestamp = match position {
            Position::Start => -2,
            Position::End | Position::Stable => -1,
            Position::Time(time) => (time.duration_since(UNIX_EPOCH))
                .map_or(0, |since| since.as_millis().try_into().unwrap_or(i64::MAX)),
        };
        let isolation = match position {
            Position::Stable => Isolation::ReadCommitted,
            _ => Isolation::ReadUncommitted,
        };
        let question = |name| (name, LeaderEpoch::NONE, Timestamp(timestamp));
        let asked = Vec::from_iter(partitions.iter().map(question));
        let answers = list(&self.cluster, leader, &asked, isolation).await?;
        let named = |(name, answer): (&TopicPartition, Result<Option<Offset>, Error>)| {
            Ok((name.clone(), answer?.unwrap_or(Offset::NONE).0))
        };
        Ok(partitions.iter().zip(answers).map(named).collect())
    }

    async fn committed(&self, group: &str) -> Result<Offsets, Error> {
        let request = (OffsetFetchRequest::default().with_group_id(wire(group))).with_topics(None);
        let action = format!("fetch the offsets of group {group:?}");
        let whom = Whom::Coordinator(group);
        let fetched = self.ask(&action, whom, (&request, FETCH_VERSIONS), |reply| {
            check(reply.error_code, &None)?;
            let mut offsets = Offsets::new();
            for topic in &reply.topics {
                for answer in &topic.partitions {
                    check(answer.error_code, &None)?;
                    let name = TopicPartition::new(topic.name.as_str(), answer.partition_index);
                    offsets.insert(name, answer.committed_offset);
                }
            }
            offsets.retain(|_, offset| *offset >= 0);
            Ok(offsets)
        });
        fetched.await
    }
}
