//! WriteTxnMarkers, v1 and v2. Administrators abort a hanging transaction with it; Bobbin's own
//! coordinators do not use it.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::batch::{Identity, Marker, Outcome};
use crate::model::LeaderEpoch;
use crate::peer::Order;
use crate::protocol::TopicRef;
use crate::runtime::yield_if_due;
use crate::shard::Shard;

/// This many of a topic's partitions wait for one commit.
const PARTITIONS_AT_ONCE: usize = 256;

pub async fn handle(
    shard: &Shard,
    request: WriteTxnMarkersRequest,
    _version: i16,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for asked in &request.markers {
        let result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
        (response.markers).push(result.with_topics(write(shard, asked).await));
        yield_if_due().await;
    }
    response
}

async fn write(shard: &Shard, asked: &WritableTxnMarker) -> Vec<WritableTxnMarkerTopicResult> {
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
        let write = async |&index: &i32| {
            let written = if producer.id.0 < 0 || producer.epoch < 0 {
                Err(ResponseError::InvalidRequest)
            } else {
                let partition = (TopicRef::Name(name), index);
                shard
                    .write_marker(order, partition, LeaderEpoch::NONE)
                    .await
            };
            WritableTxnMarkerPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(written.err().map_or(0, |error| error.code()))
        };
        let mut result = WritableTxnMarkerTopicResult::default().with_name(name.clone());
        for some in Vec::from_iter(indexes).chunks(PARTITIONS_AT_ONCE) {
            (result.partitions).extend(join_all(some.iter().map(&write)).await);
            yield_if_due().await;
        }
        results.push(result);
    }
    results
}
