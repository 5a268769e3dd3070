//! ListOffsets.

use bobbin::batch::Codec;
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
};

use super::produce;
use crate::rig::{Aliases, Normalise, Topic, compare, time, versions};

pub const LATEST: i64 = -1;
const MAX_TIMESTAMP: i64 = -3;

/// Latest, earliest, max timestamp, three kinds for tiered storage, and one that means nothing.
const KINDS: [i64; 7] = [LATEST, -2, MAX_TIMESTAMP, -4, -5, -6, -7];

impl Normalise for ListOffsetsResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        self.topics.sort_by_key(|topic| topic.name.clone());
        for topic in &mut self.topics {
            topic.partitions.sort_by_key(|p| p.partition_index);
            for partition in &mut topic.partitions {
                aliases.clock(&mut partition.timestamp);
            }
        }
    }
}

pub fn request(topic: &Topic, index: i32, timestamp: i64) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default()
        .with_partition_index(index)
        .with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(vec![partition]);
    ListOffsetsRequest::default()
        .with_replica_id((-1).into())
        .with_timeout_ms(30_000)
        .with_topics(vec![topic])
}

#[test]
fn every_kind_of_offset_is_found_in_full_and_empty_logs() {
    compare("list-offsets", |s| {
        let topic = s.create_topic("t", 2, &[]);
        for times in [&[10, 30, 20][..], &[50, 70, 70, 60], &[70, 40]] {
            s.append(&topic, 0, produce::batch(times));
        }
        for v in versions::<ListOffsetsRequest>() {
            for (log, index) in [("full", 0), ("empty", 1)] {
                for kind in KINDS.into_iter().chain([0]) {
                    s.step(
                        &format!("{kind} in the {log} log"),
                        v,
                        &request(&topic, index, kind),
                    );
                }
            }
            for ms in [10, 11, 20, 31, 40, 55, 70, 71] {
                s.step(&format!("time {ms}"), v, &request(&topic, 0, time(ms).0));
            }
            if v >= 2 {
                s.step(
                    "committed",
                    v,
                    &request(&topic, 0, LATEST).with_isolation_level(1),
                );
            }
        }
    });
}

#[test]
fn times_are_found_inside_compressed_batches() {
    compare("list-offsets-codecs", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for (codec, base) in Codec::ALL.into_iter().zip((0..).step_by(100)) {
            let times = [base + 10, base + 30, base + 20];
            s.append(&topic, 0, produce::builder(codec, &times).finish());
            s.step(codec.name(), 7, &request(&topic, 0, time(base + 15).0));
            s.step(codec.name(), 7, &request(&topic, 0, MAX_TIMESTAMP));
        }
    });
}

#[test]
fn log_append_time_replaces_the_records_times() {
    compare("list-offsets-append-time", |s| {
        let topic = s.create_topic("t", 1, &[("message.timestamp.type", "LogAppendTime")]);
        s.append(&topic, 0, produce::batch(&[10, 30, 20]));
        s.step("by time", 7, &request(&topic, 0, time(25).0));
        s.step("max timestamp", 7, &request(&topic, 0, MAX_TIMESTAMP));
    });
}

#[test]
fn unknown_partitions_and_wrong_epochs_get_errors() {
    compare("list-offsets-errors", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for v in versions::<ListOffsetsRequest>() {
            s.step(
                "an unknown topic",
                v,
                &request(&s.unknown_topic(), 0, LATEST),
            );
            s.step("an unknown partition", v, &request(&topic, 1, LATEST));
            s.step("a negative partition", v, &request(&topic, -1, LATEST));
            let mut twice = request(&topic, 0, LATEST);
            twice.topics[0].partitions.extend_from_within(..);
            s.step("a partition twice", v, &twice);
            for epoch in [-2, 0, 1] {
                let mut request = request(&topic, 0, LATEST);
                request.topics[0].partitions[0].current_leader_epoch = epoch;
                s.step(&format!("epoch {epoch}"), v, &request);
            }
        }
    });
}
