//! ListOffsets, versions 1 to 11. Nothing is tiered, and without transactions both isolation levels
//! see the same.

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::Context;
use super::access::Access;
use crate::model::{LeaderEpoch, Timestamp};
use crate::partition::{Located, Query};
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};

const FIRST_VERSION_WITH_EPOCHS: i16 = 4;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

pub(super) async fn handle(
    context: &Context,
    access: &Access,
    request: ListOffsetsRequest,
    version: i16,
) -> ListOffsetsResponse {
    let mut mentions: HashMap<(&str, i32), usize> = HashMap::default();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions
                .entry((&topic.name, partition.partition_index))
                .or_default() += 1;
        }
    }
    let committed_only = request.isolation_level == 1;
    let mut response = ListOffsetsResponse::default();
    for topic in &request.topics {
        let mut answers = ListOffsetsTopicResponse::default().with_name(topic.name.clone());
        let allowed = access.require(Operation::Describe, Resource::Topic(&topic.name));
        for asked in &topic.partitions {
            // A partition that is named twice gets one error.
            let key = (&**topic.name, asked.partition_index);
            let located = match (mentions.remove(&key), allowed) {
                (None, _) => continue,
                (_, Err(denied)) => Err(denied.into()),
                (Some(1), _) => locate(context, &topic.name, asked, version, committed_only).await,
                _ => Err(ResponseError::InvalidRequest),
            };
            let mut answer =
                ListOffsetsPartitionResponse::default().with_partition_index(asked.partition_index);
            match located {
                Ok(Some(Located {
                    offset,
                    timestamp,
                    epoch,
                })) => {
                    (answer.offset, answer.timestamp) = (offset.0, timestamp.0);
                    if version >= FIRST_VERSION_WITH_EPOCHS {
                        answer.leader_epoch = epoch.0;
                    }
                }
                Ok(None) => {}
                Err(error) => answer.error_code = error.code(),
            }
            answers.partitions.push(answer);
            yield_if_due().await;
        }
        response.topics.push(answers);
    }
    response
}

async fn locate(
    context: &Context,
    topic: &str,
    asked: &ListOffsetsPartition,
    version: i16,
    committed_only: bool,
) -> Result<Option<Located>, ResponseError> {
    let query = match (asked.timestamp, version) {
        (0.., _) => Some(Query::Time(Timestamp(asked.timestamp))),
        (-1, _) if committed_only => Some(Query::LastStable),
        (-1, _) => Some(Query::Latest),
        // The earliest offset, and the earliest that is not tiered.
        (-2, _) | (-4, 8..) => Some(Query::Earliest),
        (-3, 7..) => Some(Query::MaxTimestamp),
        // The latest offset that is tiered, and the earliest that is about to be.
        (-5, 9..) | (-6, 11..) => None,
        _ => return Err(ResponseError::UnsupportedVersion),
    };
    let partition = context
        .shard
        .find(TopicRef::Name(topic), asked.partition_index)
        .await?;
    partition.check_epoch(LeaderEpoch(asked.current_leader_epoch))?;
    let Some(query) = query else {
        return Ok(None);
    };
    let is_settled = partition.has_settled_watermark();
    let mut located = partition.locate(query).await?;
    if committed_only && matches!(query, Query::Time(_) | Query::MaxTimestamp) {
        located = located.filter(|located| located.offset < partition.last_stable_offset());
    }
    match (query, located) {
        // An earlier leader may have given a later offset.
        (Query::Latest | Query::LastStable, _) | (_, None) if !is_settled => match version {
            FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE.. => Err(ResponseError::OffsetNotAvailable),
            _ => Err(ResponseError::LeaderNotAvailable),
        },
        (_, located) => Ok(located),
    }
}
