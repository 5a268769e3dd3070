//! WriteTxnMarkers, as an administrator sends it.

use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::{describe_producers, fetch};
use crate::rig::{Aliases, Normalise, Topic, Writer, compare, versions};

impl Normalise for WriteTxnMarkersResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for marker in &mut self.markers {
            aliases.producer_id(&mut marker.producer_id.0);
            for topic in &mut marker.topics {
                topic.partitions.sort_by_key(|p| p.partition_index);
            }
        }
    }
}

fn abort(writer: &Writer, topic: &Topic, coordinator_epoch: i32) -> WriteTxnMarkersRequest {
    let topic = WritableTxnMarkerTopic::default().with_name(topic.name.clone());
    let marker = WritableTxnMarker::default()
        .with_producer_id(writer.producer.id.0.into())
        .with_producer_epoch(writer.producer.epoch)
        .with_coordinator_epoch(coordinator_epoch)
        .with_topics(vec![topic.with_partition_indexes(vec![0, 1])]);
    WriteTxnMarkersRequest::default().with_markers(vec![marker])
}

#[test]
fn a_marker_needs_the_producers_epoch_and_the_latest_coordinator() {
    compare("write-markers", |s| {
        for v in versions::<WriteTxnMarkersRequest>() {
            let topic = s.create_topic(&format!("t{v}"), 1, &[]);
            let writer = s.open_writer(&format!("w{v}"), &topic);
            s.step("no markers", v, &WriteTxnMarkersRequest::default());
            s.step(
                "an unknown topic",
                v,
                &abort(&writer, &s.unknown_topic(), 5),
            );
            s.step("an earlier epoch", v, &abort(&writer.plus(-1), &topic, 5));
            if v >= 2 {
                let mut request = abort(&writer, &topic, 5);
                request.markers[0].transaction_version = 2;
                s.step("an epoch that was not raised", v, &request);
            }
            s.step("an abort", v, &abort(&writer, &topic, 5));
            s.step("an earlier coordinator", v, &abort(&writer, &topic, 4));
            s.step("a later epoch", v, &abort(&writer.plus(1), &topic, 5));
            let request = fetch::request(&topic, &[(0, 0)]).with_isolation_level(1);
            s.step("the log", 12, &request);
            s.step(
                "its producer",
                0,
                &describe_producers::request(&topic.name, &[0]),
            );
        }
    });
}
