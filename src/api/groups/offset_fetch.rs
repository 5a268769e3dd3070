//! OffsetFetch, v1 to v10.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{ReplySize, topic_ref, withhold};
use crate::api::access::Access;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
const FIRST_BATCHED_VERSION: i16 = 8;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: OffsetFetchRequest,
    version: i16,
) -> OffsetFetchResponse {
    let (mut size, stable) = (ReplySize::new(shard), request.require_stable);
    if version < FIRST_BATCHED_VERSION {
        let asked = batched(request);
        return unbatched(
            fetch(shard, access, asked.clone(), version, stable, &mut size).await,
            asked,
            version,
        );
    }
    let mut groups = Vec::new();
    for asked in request.groups {
        groups.push(fetch(shard, access, asked, version, stable, &mut size).await);
        yield_if_due().await;
    }
    OffsetFetchResponse::default().with_groups(groups)
}

async fn fetch(
    shard: &Shard,
    access: &Access,
    mut asked: OffsetFetchRequestGroup,
    version: i16,
    require_stable: bool,
    size: &mut ReplySize,
) -> OffsetFetchResponseGroup {
    let group = OffsetFetchResponseGroup::default;
    let fetched = async {
        access.require(Operation::Describe, Resource::Group(&asked.group_id))?;
        size.check()?;
        let check = |asked: &OffsetFetchRequestTopics| {
            let topic = topic_ref(&asked.name, asked.topic_id, version);
            access.require_topic(Operation::Describe, &shard.image(), topic)
        };
        let withheld = (asked.topics.as_mut()).map(|topics| withhold(topics, check, refused));
        let is_visible = |name: &str| access.allows(Operation::Describe, Resource::Topic(name));
        let fetched = shard.coordinate(&asked.group_id, |all, world| {
            let mut topics = all.fetch(world, &asked, version, require_stable)?;
            match withheld {
                Some(withheld) => topics.extend(withheld),
                None => topics.retain(|topic| is_visible(&topic.name)),
            }
            Ok(size.admit(group().with_topics(topics))?)
        });
        fetched.await?
    };
    let fetched: Result<_, ResponseError> = fetched.await;
    (fetched.unwrap_or_else(|error| group().with_error_code(error.code())))
        .with_group_id(asked.group_id)
}

fn refused(asked: &OffsetFetchRequestTopics, code: i16) -> OffsetFetchResponseTopics {
    let partitions = asked.partition_indexes.iter().map(|&index| {
        OffsetFetchResponsePartitions::default()
            .with_partition_index(index)
            .with_committed_offset(-1)
            .with_error_code(code)
    });
    OffsetFetchResponseTopics::default()
        .with_name(asked.name.clone())
        .with_topic_id(asked.topic_id)
        .with_partitions(partitions.collect())
}

fn batched(request: OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default()
        .with_group_id(request.group_id)
        .with_topics(topics)
}

fn unbatched(
    group: OffsetFetchResponseGroup,
    asked: OffsetFetchRequestGroup,
    version: i16,
) -> OffsetFetchResponse {
    let partition = |index, error_code| {
        OffsetFetchResponsePartition::default()
            .with_partition_index(index)
            .with_committed_offset(-1)
            .with_error_code(error_code)
    };
    let topic = |name, partitions| {
        OffsetFetchResponseTopic::default()
            .with_name(name)
            .with_partitions(partitions)
    };
    let (response, error) = (OffsetFetchResponse::default(), group.error_code);
    if error != 0 && version < FIRST_VERSION_WITH_GROUP_ERROR {
        let topics = asked.topics.into_iter().flatten().map(|asked| {
            let indexes = asked.partition_indexes.into_iter();
            topic(asked.name, indexes.map(|i| partition(i, error)).collect())
        });
        return response.with_topics(topics.collect());
    }
    let topics = group.topics.into_iter().map(|fetched| {
        let partitions = fetched.partitions.into_iter().map(|fetched| {
            partition(fetched.partition_index, fetched.error_code)
                .with_committed_offset(fetched.committed_offset)
                .with_committed_leader_epoch(fetched.committed_leader_epoch)
                .with_metadata(fetched.metadata)
        });
        topic(fetched.name, partitions.collect())
    });
    (response.with_error_code(error)).with_topics(topics.collect())
}
