//! TxnOffsetCommit, v0 to v6. It is served as the OffsetCommit that has the same fields.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use super::unconfirmed;
use crate::api::access::Access;
use crate::api::groups::offset_commit::commit;
use crate::batch::Identity;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;
use crate::transaction::Protocol;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_ADDS: i16 = 5;

/// It also knows `GROUP_ID_NOT_FOUND` and `STALE_MEMBER_EPOCH`.
const FIRST_VERSION_WITH_IDS: i16 = 6;

/// The versions of OffsetCommit that stand for those before it, and for it.
const PLAIN_VERSIONS: [i16; 2] = [8, 10];

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: TxnOffsetCommitRequest,
    version: i16,
) -> TxnOffsetCommitResponse {
    let (id, group) = (request.transactional_id.clone(), request.group_id.clone());
    let producer = Identity::new(request.producer_id.0, request.producer_epoch);
    let protocol = Protocol::at(version, FIRST_VERSION_THAT_ADDS);
    let plain_version = PLAIN_VERSIONS[usize::from(version >= FIRST_VERSION_WITH_IDS)];
    let plain = to_plain(request);

    let refuse = |error| {
        let error = unconfirmed(error, version >= FIRST_VERSION_WITH_ABORTABLE);
        error.unwrap_or(ResponseError::CoordinatorLoadInProgress)
    };
    let allowed = (access.require(Operation::Write, Resource::TransactionalId(&id)))
        .and_then(|()| access.require(Operation::Read, Resource::Group(&group)));
    let response = commit(
        shard,
        access,
        allowed,
        plain,
        plain_version,
        async |plain| {
            if group.is_empty() {
                return Err(ResponseError::InvalidGroupId);
            }
            let writer = (id.as_str(), producer);
            let committed =
                shard.coordinate_in_transaction(&group, writer, protocol, refuse, |all, world| {
                    all.commit(world, plain, plain_version, Some(producer))
                });
            committed.await
        },
    );
    from_plain(response.await, version)
}

fn to_plain(request: TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_committed_metadata(partition.committed_metadata)
        });
        OffsetCommitRequestTopic::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default()
        .with_group_id(request.group_id)
        .with_generation_id_or_member_epoch(request.generation_id_or_member_epoch)
        .with_member_id(request.member_id)
        .with_group_instance_id(request.group_instance_id)
        .with_topics(topics.collect())
}

fn from_plain(response: OffsetCommitResponse, version: i16) -> TxnOffsetCommitResponse {
    let code = |code| match ResponseError::try_from_code(code) {
        Some(ResponseError::StaleMemberEpoch) if version < FIRST_VERSION_WITH_IDS => {
            ResponseError::IllegalGeneration.code()
        }
        _ => code,
    };
    let topics = response.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(partition.error_code))
        });
        TxnOffsetCommitResponseTopic::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}
