//! Commits a group's offsets.

use kafka_protocol::{
    messages::{
        GroupId, OffsetCommitRequest,
        offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic},
    },
    protocol::{StrBytes, VersionRange},
};

use super::{
    Error, OffsetAndMetadata, TopicPartition,
    consumer::offsets::{align, by_topic},
    net::Link,
};

/// Later versions name a topic by its id.
pub const COMMIT_VERSIONS: VersionRange = VersionRange { min: 2, max: 9 };

/// As from a consumer that joins no group.
pub fn commit_request(
    group: StrBytes,
    offsets: &[(TopicPartition, OffsetAndMetadata)],
) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|(name, position)| {
        let partition = OffsetCommitRequestPartition::default()
            .with_partition_index(name.partition)
            .with_committed_offset(position.offset.0)
            .with_committed_leader_epoch(position.leader_epoch.0)
            .with_committed_metadata(Some(position.metadata.clone().into()));
        (name, partition)
    });
    let topics = by_topic(partitions, |name, partitions| {
        let topic = OffsetCommitRequestTopic::default().with_name(name);
        topic.with_partitions(partitions)
    });
    OffsetCommitRequest::default()
        .with_group_id(GroupId(group))
        .with_topics(topics)
}

/// One attempt, which fails unless each of the request's partitions, the `names`, is accepted.
pub async fn commit<'a>(
    coordinator: &Link,
    request: &OffsetCommitRequest,
    versions: VersionRange,
    names: impl Iterator<Item = &'a TopicPartition>,
) -> Result<(), Error> {
    let reply = coordinator.call_in(request, versions).await?;
    let answers = reply.topics.iter().flat_map(|topic| {
        let answers = topic.partitions.iter();
        answers.map(|it| (&topic.name, it.partition_index, it.error_code, ()))
    });
    let outcomes = align(names, answers, "commit an offset of", coordinator);
    outcomes.into_iter().collect()
}
