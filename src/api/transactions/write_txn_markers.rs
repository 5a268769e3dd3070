//! WriteTxnMarkers, v1 and v2. Administrators abort a hanging transaction with it; Bobbin's own
//! coordinators do not use it.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::api::access::{Access, Denied};
use crate::batch::{Identity, Marker, Outcome};
use crate::model::LeaderEpoch;
use crate::peer::Order;
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::security::acl::{Operation, Resource};
use crate::shard::Shard;

pub async fn handle(
    shard: &Shard,
    access: &Access,
    request: WriteTxnMarkersRequest,
    _version: i16,
) -> WriteTxnMarkersResponse {
    let allowed = match access.allows(Operation::Alter, Resource::Cluster) {
        true => Ok(()),
        false => access.require(Operation::ClusterAction, Resource::Cluster),
    };
    let mut response = WriteTxnMarkersResponse::default();
    for asked in &request.markers {
        let result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
        (response.markers).push(result.with_topics(write(shard, allowed, asked).await));
        yield_if_due().await;
    }
    response
}

async fn write(
    shard: &Shard,
    allowed: Result<(), Denied>,
    asked: &WritableTxnMarker,
) -> Vec<WritableTxnMarkerTopicResult> {
    let producer = Identity::new(asked.producer_id.0, asked.producer_epoch);
    let order = Order {
        marker: Marker {
            producer,
            outcome: Outcome::commit_if(asked.transaction_result),
            coordinator_epoch: asked.coordinator_epoch,
        },
        raises_epoch: asked.transaction_version >= 2,
        delivery: None,
    };
    let mut topics = BTreeMap::<_, BTreeSet<i32>>::new();
    for topic in (asked.topics.iter()).filter(|topic| !topic.partition_indexes.is_empty()) {
        let indexes = topics.entry(&topic.name).or_default();
        indexes.extend(&topic.partition_indexes);
    }
    let mut results = Vec::new();
    for (name, indexes) in topics {
        let place = |&index: &i32| (TopicRef::Name(name), index, LeaderEpoch::NONE);
        let places = Vec::from_iter(indexes.iter().map(place));
        let outcomes = if let Err(denied) = allowed {
            vec![Err(denied.into()); places.len()]
        } else if producer.id.0 < 0 || producer.epoch < 0 {
            vec![Err(ResponseError::InvalidRequest); places.len()]
        } else {
            shard.write_markers(order, &places).await
        };
        let partitions = indexes.into_iter().zip(outcomes).map(|(index, outcome)| {
            WritableTxnMarkerPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(outcome.err().map_or(0, |error| error.code()))
        });
        let result = WritableTxnMarkerTopicResult::default().with_name(name.clone());
        results.push(result.with_partitions(partitions.collect()));
    }
    results
}
