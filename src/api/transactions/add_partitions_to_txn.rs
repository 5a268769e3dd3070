//! AddPartitionsToTxn, v0 to v5. From v4 on a request has several transactions, and may only ask.

use std::rc::Rc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};

use super::{FIRST_VERSION_WITH_FENCED, fenced};
use crate::api::access::Access;
use crate::batch::Identity;
use crate::metadata::is_internal_topic;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;
use crate::transaction::Member;

const FIRST_BATCHED_VERSION: i16 = 4;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: AddPartitionsToTxnRequest,
    version: i16,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if version < FIRST_BATCHED_VERSION {
        let only = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response
            .with_results_by_topic_v3_and_below(add(shard, access, &only, version).await);
    }
    // Only brokers send these versions.
    if let Err(denied) = access.require(Operation::ClusterAction, Resource::Cluster) {
        return response.with_error_code(ResponseError::from(denied).code());
    }
    for asked in request.transactions {
        let result = AddPartitionsToTxnResult::default()
            .with_topic_results(add(shard, access, &asked, version).await)
            .with_transactional_id(asked.transactional_id);
        response.results_by_transaction.push(result);
        yield_if_due().await;
    }
    response
}

async fn add(
    shard: &Shard,
    access: &Access,
    asked: &AddPartitionsToTxnTransaction,
    version: i16,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut members: Vec<Member> = Vec::new();
    for topic in &asked.topics {
        let name = Rc::<str>::from(topic.name.as_str());
        members.extend(topic.partitions.iter().map(|&index| (name.clone(), index)));
    }
    let exists = |(name, index): &Member| {
        // The coordinators' own log takes no marker.
        **name != *crate::transaction::STATE_TOPIC
            && (shard.image().topic(name)).is_some_and(|topic| topic.partition(*index).is_some())
    };
    let is_client = version < FIRST_BATCHED_VERSION;
    let id = Resource::TransactionalId(&asked.transactional_id);
    let allowed = match is_client {
        true => access.require(Operation::Write, id),
        false => Ok(()),
    };
    let check = |member @ (name, _): &Member| {
        allowed?;
        if is_client {
            // Offsets join a transaction through AddOffsetsToTxn, which checks the group.
            if is_internal_topic(name) {
                return Err(ResponseError::TopicAuthorizationFailed);
            }
            access.require(Operation::Write, Resource::Topic(name))?;
        }
        exists(member)
            .then_some(())
            .ok_or(ResponseError::UnknownTopicOrPartition)
    };
    let mut outcomes: Vec<_> = members.iter().map(check).collect();
    if allowed.is_ok() && outcomes.iter().all(Result::is_ok) {
        let producer = Identity::new(asked.producer_id.0, asked.producer_epoch);
        let writer = (asked.transactional_id.as_str(), producer);
        outcomes = shard.admit(writer, !asked.verify_only, &members).await;
    } else {
        (outcomes.iter_mut()).for_each(|o| *o = o.and(Err(ResponseError::OperationNotAttempted)));
    }

    let mut outcomes = outcomes.into_iter();
    let topics = asked.topics.iter().map(|topic| {
        let partitions = (topic.partitions.iter().zip(&mut outcomes)).map(|(&index, outcome)| {
            let error = outcome.map_err(|e| fenced(e, version >= FIRST_VERSION_WITH_FENCED));
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(error.err().map_or(0, |error| error.code()))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    topics.collect()
}
