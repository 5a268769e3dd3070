//! All that can be done to a consumer apart from polling it and choosing its partitions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use kafka_protocol::ResponseError::UnknownTopicOrPartition;

use super::{
    ConsumeError,
    assignment::route,
    group::Offsets,
    offsets,
    partition::{EARLIEST, LATEST, Partition},
    state::{Shared, State},
};
use crate::{
    client::{
        Error, GroupMetadata, OffsetAndMetadata, Pending, TopicPartition, driver::Driver,
        net::Cluster,
    },
    model::{Offset, Timestamp},
};

/// A place in a partition's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seek {
    Beginning,
    /// Where the next record will be. With `read_committed`, where the first open transaction is.
    End,
    Offset(Offset),
    /// The first record with this timestamp or a later one, or else the end.
    Time(Timestamp),
}

/// Seeks, pauses and commits for a [`Consumer`](super::Consumer), which dereferences to this.
/// Clones work from any thread, also while a poll waits.
///
/// Calls that ask a broker start at once, and retry for `default.api.timeout.ms`.
#[derive(Clone)]
pub struct Control {
    pub(super) shared: Arc<Shared>,
    pub(super) driver: Arc<Driver>,
}

impl Control {
    /// The partitions that are being read, sorted.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.shared.state.lock().assignment.names()
    }

    /// The next poll goes on from there. What has been prefetched is dropped.
    pub fn seek(&self, partition: &TopicPartition, to: Seek) -> Result<(), Error> {
        if matches!(to, Seek::Offset(Offset(..0))) {
            return Err(Error::Usage("an offset cannot be negative"));
        }
        self.change(std::slice::from_ref(partition), |it| it.seek(to))
    }

    /// Polls return nothing of these partitions until they are resumed, or assigned anew.
    pub fn pause(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.change(partitions, |partition| partition.is_paused = true)
    }

    /// Undoes [`Self::pause`].
    pub fn resume(&self, partitions: &[TopicPartition]) -> Result<(), Error> {
        self.change(partitions, |partition| partition.is_paused = false)
    }

    /// The assigned partitions that are paused.
    pub fn paused(&self) -> Vec<TopicPartition> {
        let state = self.shared.state.lock();
        let paused = state.assignment.iter().filter(|it| it.is_paused);
        paused.map(|partition| partition.name.clone()).collect()
    }

    /// Changes all of `names`, or none.
    fn change(
        &self,
        names: &[TopicPartition],
        change: impl Fn(&mut Partition),
    ) -> Result<(), Error> {
        let assignment = &mut self.shared.state.lock().assignment;
        (names.iter()).try_for_each(|name| assignment.get(name).map(drop))?;
        for name in names {
            assignment.change(name, &change);
        }
        self.shared.fetcher.notify_one();
        self.shared.application.notify_waiters();
        Ok(())
    }

    /// Makes the poll that waits, or else the next one, return at once without records.
    pub fn wake(&self) {
        self.shared.state.lock().is_woken = true;
        self.shared.application.notify_waiters();
    }

    /// Where the next poll goes on in each partition whose position is known yet. This is what
    /// [`Self::commit`] stores, and what a transaction takes.
    pub fn positions(&self) -> Vec<(TopicPartition, OffsetAndMetadata)> {
        let assignment = &self.shared.state.lock().assignment;
        assignment.positions(&assignment.names())
    }

    /// Where the next poll goes on in `partition`, once that has been looked up.
    pub fn position(&self, partition: &TopicPartition) -> Pending<Offset> {
        let (shared, name) = (self.shared.clone(), partition.clone());
        self.driver.run(async move |_| {
            let found = shared.until(|state| {
                let known = state.assignment.get(&name).map_err(Error::from);
                let offset = known.and_then(|it| match (it.position(), &it.error) {
                    (None, Some(error)) => Err(error.clone()),
                    (place, _) => Ok(place.map(|place| place.offset)),
                });
                offset.transpose()
            });
            let action = format!("find the position in {name}");
            within(shared.settings.api_timeout, &action, found).await
        })
    }

    /// How many offsets the position is behind the end, as of the last fetch.
    pub fn lag(&self, partition: &TopicPartition) -> Option<u64> {
        let state = self.shared.state.lock();
        state.assignment.get(partition).ok()?.lag()
    }

    /// Stores the positions in the group: everything that polls have returned counts as done.
    ///
    /// Commits reach the group in the order of the calls. The result may be dropped, and a failure
    /// is then logged.
    pub fn commit(&self) -> Pending<()> {
        let state = &mut self.shared.state.lock();
        let positions = state.assignment.positions(&state.assignment.names());
        self.queue_commit(state, positions)
    }

    /// Like [`Self::commit`], for offsets of the application's choice. A member of a group can
    /// commit only for its own partitions.
    pub fn commit_offsets(
        &self,
        offsets: impl IntoIterator<Item = (TopicPartition, OffsetAndMetadata)>,
    ) -> Pending<()> {
        let offsets = Vec::from_iter(offsets);
        let state = &mut self.shared.state.lock();
        for (name, position) in &offsets {
            if position.offset.0 < 0 {
                return Err(Error::Usage("an offset cannot be negative")).into();
            }
            if state.subscription.is_some() && state.assignment.get(name).is_err() {
                return Err(Error::from(ConsumeError::NotAssigned(name.clone()))).into();
            }
        }
        self.queue_commit(state, offsets)
    }

    pub(super) fn queue_commit(&self, state: &mut State, offsets: Offsets) -> Pending<()> {
        let settings = &self.shared.settings;
        match settings.group() {
            Err(missing) => Err(Error::from(missing)).into(),
            Ok(_) if state.is_closed => Err(Error::Stopped).into(),
            Ok(_) => {
                self.shared.member.notify_one();
                let deadline = Instant::now() + settings.api_timeout;
                (state.group.commits).push(offsets, state.subscription.is_some(), deadline)
            }
        }
    }

    /// What the group has stored for each of `partitions`, which need not be assigned.
    pub fn committed(
        &self,
        partitions: &[TopicPartition],
    ) -> Pending<Vec<Option<OffsetAndMetadata>>> {
        let (shared, names) = (self.shared.clone(), partitions.to_vec());
        self.driver.run(async move |cluster| {
            let (group, names) = (shared.settings.group()?, Vec::from_iter(&names));
            let attempt = async || {
                let stored = offsets::committed(&cluster, group, &names).await?;
                stored.into_iter().collect()
            };
            let limit = shared.settings.api_timeout;
            (cluster.persist("fetch committed offsets", limit, attempt)).await
        })
    }

    /// For a producer that commits this consumer's offsets in its transaction. Take it anew for
    /// each transaction, between the poll and the next.
    pub fn group_metadata(&self) -> Result<GroupMetadata, Error> {
        let settings = &self.shared.settings;
        let mut metadata = GroupMetadata::new(settings.group()?.as_str());
        let state = self.shared.state.lock();
        if let (Some(_), Some(identity)) = (&state.subscription, &state.group.identity) {
            (metadata.member_id, metadata.generation) = identity.clone();
            metadata.instance_id = settings.instance.as_deref().map(str::to_owned);
        }
        Ok(metadata)
    }

    /// All partitions of `topic`, or none if it does not exist. This never creates it.
    pub fn partitions_of(&self, topic: &str) -> Pending<Vec<TopicPartition>> {
        let (limit, topic) = (self.shared.settings.api_timeout, Arc::<str>::from(topic));
        self.driver.run(async move |cluster| {
            let action = format!("list the partitions of {topic:?}");
            let attempt = async || {
                cluster.refresh(Some(&[topic.to_string()]), false).await?;
                match cluster.metadata().topic(&topic) {
                    Some(Ok(layout)) => Ok(layout.partitions.len() as i32),
                    Some(Err(refusal)) if refusal.code != UnknownTopicOrPartition => {
                        Err(refusal.clone().of(&action))
                    }
                    _ => Ok(0),
                }
            };
            let count = cluster.persist(&action, limit, attempt).await?;
            Ok(Vec::from_iter(
                (0..count).map(|it| TopicPartition::new(topic.clone(), it)),
            ))
        })
    }

    /// The offset that a seek to `place` would lead to in each of `partitions`, which need not be
    /// assigned.
    pub fn offsets_at(&self, partitions: &[TopicPartition], place: Seek) -> Pending<Vec<Offset>> {
        let (shared, names) = (self.shared.clone(), partitions.to_vec());
        self.driver.run(async move |cluster| {
            let attempt = async || {
                let edge = match place {
                    Seek::Offset(offset) => return Ok(vec![offset; names.len()]),
                    Seek::Beginning => EARLIEST,
                    Seek::End | Seek::Time(_) => LATEST,
                };
                let topics = Vec::from_iter(names.iter().map(|it| it.topic.to_string()));
                let topics = Vec::from_iter(BTreeSet::from_iter(topics));
                cluster.refresh(Some(&topics), false).await?;
                let mut found = look_up(&cluster, &shared, &names, edge).await?;
                if let Seek::Time(time) = place {
                    found.extend(look_up(&cluster, &shared, &names, time.max(Timestamp(0))).await?);
                }
                let of = |name| {
                    found
                        .get(name)
                        .copied()
                        .ok_or_else(|| offsets::no_edge(name))
                };
                names.iter().map(of).collect()
            };
            let limit = shared.settings.api_timeout;
            cluster.persist("look up offsets", limit, attempt).await
        })
    }
}

/// Asks all leaders at once. Partitions without a record at or after `time` are left out.
async fn look_up<'a>(
    cluster: &Cluster,
    shared: &Shared,
    names: &'a [TopicPartition],
    time: Timestamp,
) -> Result<BTreeMap<&'a TopicPartition, Offset>, Error> {
    let mut leaders = BTreeMap::<_, Vec<_>>::new();
    for name in BTreeSet::from_iter(names) {
        let route = route(&cluster.metadata(), name)?.ok_or_else(|| offsets::no_edge(name))?;
        (leaders.entry(route.leader).or_default()).push((name, route.epoch, time));
    }
    let requests = leaders.iter();
    let requests =
        requests.map(|(&id, asked)| offsets::list(cluster, id, asked, shared.settings.isolation));
    let answers = try_join_all(requests).await?.into_iter().flatten();
    let mut found = BTreeMap::new();
    for (&(name, ..), answer) in leaders.values().flatten().zip(answers) {
        found.extend(answer?.map(|offset| (name, offset)));
    }
    Ok(found)
}

pub(super) async fn within<T>(
    limit: Duration,
    action: &str,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.unwrap_or_else(|_| Err(Error::expired(action, limit, None)))
}
