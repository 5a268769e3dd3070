//! Getting leave for the batches of a transaction, with at most one call to its coordinator.
//!
//! The connection's next request waits meanwhile, so batches keep their order.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;

use super::explained;
use crate::api::access::Denied;
use crate::api::transactions::unconfirmed;
use crate::api::{Caller, Context};
use crate::batch::{Header, Identity};
use crate::metadata::is_internal_topic;
use crate::partition::{AppendError, Permit};
use crate::protocol::{PartitionRecords, ProduceFailure, ProduceRequest};
use crate::runtime::yield_if_due;
use crate::security::acl::Operation;
use crate::transaction::Protocol;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS: i16 = 12;

/// By the place of each transactional batch in its request.
pub(super) type Permits = BTreeMap<usize, Result<Permit, ProduceFailure>>;

/// As in Kafka, the id counts only if one of the batches belongs to a transaction.
pub(super) fn authorize(
    context: &Context,
    caller: &Caller,
    id: &str,
    request: &ProduceRequest<'_>,
) -> Result<(), Denied> {
    let mut batches = request.topics().flat_map(|named| named.partitions);
    match batches.any(|batch| transactional_header(&batch).is_some()) {
        true => caller.require_transactional_id(context, id),
        false => Ok(()),
    }
}

fn transactional_header(batch: &PartitionRecords) -> Option<Header> {
    let header = Header::parse(batch.records.unwrap_or_default());
    header.ok().filter(Header::is_transactional)
}

pub(super) async fn obtain(
    context: &Context,
    caller: &Caller,
    id: &str,
    request: &ProduceRequest<'_>,
    version: i16,
) -> Permits {
    let shard = &context.shard;
    let protocol = Protocol::at(version, FIRST_VERSION_THAT_ADDS);
    let (mut permits, mut only_producer) = (Permits::new(), None);
    let (mut places, mut partitions, mut epoch) = (Vec::new(), Vec::new(), -1);
    let batches =
        (request.topics()).flat_map(|named| named.partitions.map(move |b| (named.topic, b)));
    for (place, (topic, batch)) in batches.enumerate() {
        let Some(header) = transactional_header(&batch) else {
            continue;
        };
        let producer = Identity::of(&header);
        let permit = async {
            if *only_producer.get_or_insert(producer) != producer {
                let cause = "the request has batches of several producers";
                return Err(explained(ResponseError::InvalidProducerIdMapping, cause));
            }
            let topic = caller.topic(context, Operation::Write, topic)?;
            let partition = shard.partition(&topic, batch.index).await?;
            let permit = partition.permit(producer, protocol == Protocol::V2);
            let permit = permit.map_err(AppendError::from)?;
            // A write to an internal topic is refused anyway.
            if permit.needs_coordinator && !is_internal_topic(&topic.name) {
                places.push(place);
                partitions.push(partition.id);
                epoch = permit.coordinator_epoch.max(epoch);
            }
            Ok(permit)
        };
        permits.insert(place, permit.await);
        yield_if_due().await;
    }
    if let Some(producer) = only_producer.filter(|_| !partitions.is_empty()) {
        let outcomes = shard
            .enlist((id, producer), protocol, partitions, epoch)
            .await;
        for (place, outcome) in places.into_iter().zip(outcomes) {
            if let Err(error) = outcome {
                permits.insert(place, Err(refusal(error, version)));
            }
        }
    }
    permits
}

/// Clients send a batch again after `NOT_ENOUGH_REPLICAS`, and know no coordinator's code.
fn refusal(error: ResponseError, version: i16) -> ProduceFailure {
    let told = unconfirmed(error, version >= FIRST_VERSION_WITH_ABORTABLE);
    let is_known = |&error: &ResponseError| {
        error != ResponseError::ConcurrentTransactions || version >= FIRST_VERSION_THAT_ADDS
    };
    match told.filter(is_known) {
        Some(error @ (ResponseError::InvalidTxnState | ResponseError::TransactionAbortable)) => {
            explained(error, "the partition is not in the producer's transaction")
        }
        Some(error) => error.into(),
        None => explained(
            ResponseError::NotEnoughReplicas,
            format!("the transaction's coordinator has not confirmed the partition: {error}"),
        ),
    }
}
