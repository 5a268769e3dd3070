//! OffsetCommit, OffsetFetch and OffsetDelete.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest};
use uuid::Uuid;

use super::{Coordinator, Group, Kind};
use crate::batch::Identity;
use crate::group::offsets::{Offsets, weight};
use crate::group::record::{Change, Commit};
use crate::group::step::Step;
use crate::group::{Name, World, embedded};
use crate::metadata::{Image, Topic};
use crate::model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};

/// A commit is one batch. If its offsets weigh more, it gets `INVALID_COMMIT_OFFSET_SIZE`.
const MAX_COMMIT_BYTES: usize = 16 << 20;

/// In OffsetCommit and OffsetFetch alike.
pub const FIRST_OFFSETS_VERSION_WITH_IDS: i16 = 10;
const FIRST_COMMIT_VERSION_WITH_NOT_FOUND: i16 = 9;

fn find<'a>(
    image: &'a Image,
    (name, id): (&str, Uuid),
    version: i16,
) -> Result<&'a Arc<Topic>, ResponseError> {
    match version >= FIRST_OFFSETS_VERSION_WITH_IDS {
        true => (image.topic_by_id(TopicId(id))).ok_or(ResponseError::UnknownTopicId),
        false => (image.topic(name)).ok_or(ResponseError::UnknownTopicOrPartition),
    }
}

/// The reply to a commit of which nothing is stored. Unknown partitions have their own error.
pub fn commit_refused(
    request: &OffsetCommitRequest,
    version: i16,
    image: &Image,
    error: ResponseError,
) -> OffsetCommitResponse {
    commit_reply(request, version, image, |_, _, _| error.code())
}

/// `code` is asked for each partition that exists.
fn commit_reply<'a>(
    request: &'a OffsetCommitRequest,
    version: i16,
    image: &'a Image,
    mut code: impl FnMut(&'a Topic, &'a Name, &'a OffsetCommitRequestPartition) -> i16,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().filter(|t| !t.partitions.is_empty());
    let topics = topics.map(|asked| {
        let topic = find(image, (&asked.name, asked.topic_id), version);
        let partitions = asked.partitions.iter().map(|partition| {
            let index = partition.partition_index;
            let code = match topic {
                Ok(topic) if topic.partition(index).is_some() => {
                    code(topic, &asked.name, partition)
                }
                Ok(_) => ResponseError::UnknownTopicOrPartition.code(),
                Err(error) => error.code(),
            };
            OffsetCommitResponsePartition::default()
                .with_partition_index(index)
                .with_error_code(code)
        });
        OffsetCommitResponseTopic::default()
            .with_name(asked.name.clone())
            .with_topic_id(asked.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

/// An offset that a request asks to store.
struct Wanted<'a> {
    topic: &'a Name,
    partition: PartitionId,
    asked: &'a OffsetCommitRequestPartition,
}

impl Wanted<'_> {
    fn metadata(&self) -> &str {
        self.asked.committed_metadata.as_deref().unwrap_or_default()
    }
}

impl Coordinator {
    /// It fills in the topics' names where the request has ids. With a producer, the offsets
    /// wait for its marker.
    pub fn commit(
        &mut self,
        world: World,
        request: &mut OffsetCommitRequest,
        version: i16,
        producer: Option<Identity>,
    ) -> OffsetCommitResponse {
        if version >= FIRST_OFFSETS_VERSION_WITH_IDS {
            for asked in &mut request.topics {
                if let Some(topic) = world.image.topic_by_id(TopicId(asked.topic_id)) {
                    asked.name = Name::from(topic.name.clone()).into();
                }
            }
        }
        let request = &*request;
        let mut wanted = Vec::new();
        let reply = commit_reply(request, version, world.image, |known, topic, asked| {
            let partition = PartitionId {
                topic: known.id,
                index: asked.partition_index,
            };
            let offset = Wanted {
                topic,
                partition,
                asked,
            };
            if offset.metadata().len() > world.config.groups.offset_metadata_max_bytes {
                return ResponseError::OffsetMetadataTooLarge.code();
            }
            wanted.push(offset);
            0
        });

        let id = &request.group_id.0;
        let result = if request.generation_id_or_member_epoch < 0 && !self.create(id) {
            Err(ResponseError::InvalidCommitOffsetSize)
        } else {
            let visited = self.visit(world, id, |group, step| {
                group.commit(step, request, version, producer, &wanted)
            });
            visited.unwrap_or(Err(match version >= FIRST_COMMIT_VERSION_WITH_NOT_FOUND {
                true => ResponseError::GroupIdNotFound,
                false => ResponseError::IllegalGeneration,
            }))
        };
        if let Some(producer) = producer.filter(|_| result.is_ok() && !wanted.is_empty()) {
            self.note_pending(producer.id, id);
        }
        match result {
            Ok(()) => reply,
            Err(error) => commit_refused(request, version, world.image, error),
        }
    }

    pub fn fetch(
        &self,
        world: World,
        request: &OffsetFetchRequestGroup,
        version: i16,
        require_stable: bool,
    ) -> Result<Vec<OffsetFetchResponseTopics>, ResponseError> {
        let (group, image) = (self.groups.get(&request.group_id.0), world.image);
        if let Some(Kind::Consumer(group)) = group.map(|group| &group.kind) {
            group.admit_fetch(request.member_id.as_ref(), request.member_epoch)?;
        }
        let none = Offsets::default();
        let offsets = group.map_or(&none, |group| &group.offsets);
        let fetch = |name: &Name, index, commit: Option<&Commit>| match require_stable
            && offsets.is_pending(name, index)
        {
            true => {
                fetched(index, None).with_error_code(ResponseError::UnstableOffsetCommit.code())
            }
            false => fetched(index, commit),
        };
        let Some(asked) = &request.topics else {
            return Ok(all_offsets(offsets, image, fetch));
        };
        let topics = asked.iter().map(|asked| {
            let topic = find(image, (&asked.name, asked.topic_id), version);
            let known = topic.map(|topic| (topic, Name::from(topic.name.clone())));
            let partitions = asked.partition_indexes.iter().map(|&index| match &known {
                Ok((topic, name)) => {
                    let commit = offsets.get(name, index);
                    fetch(name, index, commit.filter(|commit| commit.is_for(topic)))
                }
                Err(error @ ResponseError::UnknownTopicId) => {
                    fetched(index, None).with_error_code(error.code())
                }
                Err(_) => fetched(index, None),
            });
            OffsetFetchResponseTopics::default()
                .with_name(asked.name.clone())
                .with_topic_id(asked.topic_id)
                .with_partitions(partitions.collect())
        });
        Ok(topics.collect())
    }

    pub fn delete_offsets(
        &mut self,
        world: World,
        request: &OffsetDeleteRequest,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ResponseError> {
        let visited = self.visit(world, &request.group_id, |group, step| {
            group.delete_offsets(step, request)
        });
        visited.unwrap_or(Err(ResponseError::GroupIdNotFound))
    }

    /// Each topic for which the group has offsets, with those.
    pub fn committed<'a>(
        &'a self,
        id: &Name,
        image: &'a Image,
    ) -> impl Iterator<Item = (&'a Arc<Topic>, impl Iterator<Item = (i32, Offset)>)> {
        let group = self.groups.get(id).into_iter();
        let topics = group.flat_map(|group| current(&group.offsets, image));
        topics.map(|(topic, commits)| (topic, commits.map(|(index, c)| (index, c.offset))))
    }
}

/// Without the offsets of deleted topics, whose tombstones may be yet to come.
fn current<'a>(
    offsets: &'a Offsets,
    image: &'a Image,
) -> impl Iterator<Item = (&'a Arc<Topic>, impl Iterator<Item = (i32, &'a Commit)>)> {
    offsets.topics().filter_map(|(name, commits)| {
        let topic = image.topic(name)?;
        let mut commits = commits.filter(|(_, c)| c.is_for(topic)).peekable();
        commits.peek().is_some().then_some((topic, commits))
    })
}

fn all_offsets(
    offsets: &Offsets,
    image: &Image,
    fetch: impl Fn(&Name, i32, Option<&Commit>) -> OffsetFetchResponsePartitions,
) -> Vec<OffsetFetchResponseTopics> {
    let topics = current(offsets, image).map(|(topic, commits)| {
        let name = Name::from(topic.name.clone());
        let partitions = commits.map(|(index, commit)| fetch(&name, index, Some(commit)));
        OffsetFetchResponseTopics::default()
            .with_name(name.clone().into())
            .with_topic_id(topic.id.0)
            .with_partitions(partitions.collect())
    });
    topics.collect()
}

fn fetched(index: i32, commit: Option<&Commit>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_committed_offset(commit.map_or(Offset::NONE, |c| c.offset).0)
        .with_committed_leader_epoch(commit.map_or(LeaderEpoch::NONE, |c| c.leader_epoch).0)
        .with_metadata(Some(commit.map(|c| c.metadata.clone()).unwrap_or_default()))
}

impl Group {
    fn commit(
        &mut self,
        step: &mut Step,
        request: &OffsetCommitRequest,
        version: i16,
        producer: Option<Identity>,
        wanted: &[Wanted],
    ) -> Result<(), ResponseError> {
        let partitions = wanted.iter().map(|w| w.partition);
        match &mut self.kind {
            _ if producer.is_some() => self.admit_transaction(request, partitions)?,
            Kind::Classic(group) => group.admit_commit(step, request)?,
            Kind::Consumer(group) => group.admit_commit(request, version, partitions)?,
        }
        let new = |w: &Wanted| weight(step.group, w.topic, w.metadata());
        let growth = |w: &Wanted| match self.offsets.get(w.topic, w.partition.index) {
            // One pending offset may wait beside the one that it will replace.
            Some(_)
                if producer.is_some() && self.offsets.is_pending(w.topic, w.partition.index) =>
            {
                new(w)
            }
            Some(old) => w.metadata().len().saturating_sub(old.metadata.len()),
            None => new(w),
        };
        let size = wanted.iter().map(new).sum();
        // At the limit, offsets that exist can still move.
        let fits =
            step.memory.has_room(size) || step.memory.has_room(wanted.iter().map(growth).sum());
        if size > MAX_COMMIT_BYTES || !fits {
            return Err(ResponseError::InvalidCommitOffsetSize);
        }

        let time = step.world.wall;
        let retention_ms = Some(request.retention_time_ms).filter(|&ms| ms != -1);
        let expires = retention_ms.map(|ms| Timestamp(time.0.saturating_add(ms).max(0)));
        let changes = wanted.iter().map(|offset| {
            let commit = Commit {
                offset: Offset(offset.asked.committed_offset),
                leader_epoch: LeaderEpoch(offset.asked.committed_leader_epoch),
                metadata: offset.asked.committed_metadata.clone().unwrap_or_default(),
                time,
                expires,
                topic: Some(offset.partition.topic),
            };
            Change::Offset(offset.topic.clone(), offset.partition.index, Some(commit))
        });
        let (group, memory) = (step.group, step.memory);
        match producer {
            Some(producer) => step.out.spool.in_transaction(producer, |spool| {
                for change in changes {
                    spool.write(time, |key, value| change.encode(group, key, value));
                    self.offsets.hold(group, producer.id, change, memory);
                }
            }),
            None => changes.for_each(|change| {
                step.write(&change);
                self.offsets.replay(group, change, memory);
            }),
        }
        Ok(())
    }

    fn delete_offsets(
        &mut self,
        step: &mut Step,
        request: &OffsetDeleteRequest,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ResponseError> {
        if let Kind::Classic(group) = &self.kind
            && !group.is_empty()
            && group.protocol_type.as_str() != embedded::CONSUMER
        {
            return Err(ResponseError::NonEmptyGroup);
        }
        let (subscribed, image) = (self.kind.subscribed_topics(step), step.world.image);
        let topics = request.topics.iter().map(|asked| {
            let (name, topic) = (&asked.name.0, image.topic(&asked.name));
            let partitions = asked.partitions.iter().map(|partition| {
                let index = partition.partition_index;
                let code = if topic.is_none_or(|topic| topic.partition(index).is_none()) {
                    ResponseError::UnknownTopicOrPartition.code()
                } else if subscribed.as_ref().is_none_or(|all| all.contains(name)) {
                    ResponseError::GroupSubscribedToTopic.code()
                } else {
                    if self.offsets.get(name, index).is_some()
                        || self.offsets.is_pending(name, index)
                    {
                        self.offsets.set(step, name, index, None);
                        step.out.spool.may_cut();
                    }
                    0
                };
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(code)
            });
            OffsetDeleteResponseTopic::default()
                .with_name(asked.name.clone())
                .with_partitions(partitions.collect())
        });
        Ok(topics.collect())
    }
}
