//! OffsetForLeaderEpoch.

use kafka_protocol::messages::{
    OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic},
};

use super::produce;
use crate::rig::{Aliases, Normalise, Topic, compare, versions};

impl Normalise for OffsetForLeaderEpochResponse {
    fn normalise(&mut self, _: &mut Aliases) {}
}

fn request(topic: &Topic, index: i32, current: i32, wanted: i32) -> OffsetForLeaderEpochRequest {
    let partition = OffsetForLeaderPartition::default()
        .with_partition(index)
        .with_current_leader_epoch(current)
        .with_leader_epoch(wanted);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(topic.name.clone())
        .with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default()
        .with_replica_id((-1).into())
        .with_topics(vec![topic])
}

#[test]
fn the_current_epoch_ends_where_the_log_does() {
    compare("epochs", |s| {
        let topic = s.create_topic("t", 2, &[]);
        s.append(&topic, 0, produce::batch(&[1, 2, 3]));
        for v in versions::<OffsetForLeaderEpochRequest>() {
            for epoch in [-2, -1, 0, 1] {
                s.step(&format!("epoch {epoch}"), v, &request(&topic, 0, -1, epoch));
                s.step(
                    &format!("epoch {epoch}, empty"),
                    v,
                    &request(&topic, 1, -1, epoch),
                );
                s.step(
                    &format!("current epoch {epoch}"),
                    v,
                    &request(&topic, 0, epoch, 0),
                );
            }
            s.step("an unknown partition", v, &request(&topic, 2, -1, 0));
            s.step(
                "an unknown topic",
                v,
                &request(&s.unknown_topic(), 0, -1, 0),
            );
        }
    });
}
