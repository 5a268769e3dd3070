//! DeleteRecords, and what the new start does to reads.

use kafka_protocol::messages::{
    DeleteRecordsRequest, DeleteRecordsResponse,
    delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic},
};

use super::{fetch, list_offsets, produce};
use crate::rig::{Aliases, Normalise, Topic, compare, time, versions};

const HIGH_WATERMARK: i64 = -1;

impl Normalise for DeleteRecordsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.topics.sort_by_key(|topic| topic.name.clone());
        for topic in &mut self.topics {
            topic.partitions.sort_by_key(|p| p.partition_index);
        }
    }
}

fn request(topic: &Topic, offsets: &[(i32, i64)]) -> DeleteRecordsRequest {
    let partition = |&(index, offset): &(i32, i64)| {
        DeleteRecordsPartition::default()
            .with_partition_index(index)
            .with_offset(offset)
    };
    let topic = DeleteRecordsTopic::default()
        .with_name(topic.name.clone())
        .with_partitions(offsets.iter().map(partition).collect());
    DeleteRecordsRequest::default()
        .with_timeout_ms(30_000)
        .with_topics(vec![topic])
}

#[test]
fn the_start_moves_forward_only_and_reads_follow_it() {
    compare("delete-records", |s| {
        for v in versions::<DeleteRecordsRequest>() {
            let topic = s.create_topic(&format!("v{v}"), 1, &[]);
            for times in [&[90, 30, 20][..], &[50, 40, 70], &[60]] {
                s.append(&topic, 0, produce::batch(times));
            }
            for offset in [0, 1, 4, 2, 8, -2, i64::MAX, HIGH_WATERMARK, 7] {
                let reply = s.step(
                    &format!("before {offset}"),
                    v,
                    &request(&topic, &[(0, offset)]),
                );
                let start = reply.unwrap().topics[0].partitions[0].low_watermark.max(1);
                for from in [start - 1, start] {
                    let label = format!("a fetch from {from} after {offset}");
                    s.step(&label, 12, &fetch::request(&topic, &[(0, from)]));
                }
                for wanted in [-1, -2, -3, 0, time(45).0, time(80).0] {
                    let label = format!("an offset after {offset}");
                    s.step(&label, 7, &list_offsets::request(&topic, 0, wanted));
                }
            }
            let more = produce::request(&topic, 0, produce::batch(&[100]));
            s.step("a later append", 12, &more);
            s.step("a later fetch", 12, &fetch::request(&topic, &[(0, 7)]));
        }
    });
}

#[test]
fn each_partition_gets_its_own_outcome() {
    compare("delete-records-errors", |s| {
        let topic = s.create_topic("t", 2, &[]);
        s.append(&topic, 0, produce::batch(&[1, 2, 3, 4]));
        let policies = [("c", "compact"), ("cd", "compact,delete"), ("none", "")];
        let policies = policies.map(|(name, policy)| {
            let topic = s.create_topic(name, 1, &[("cleanup.policy", policy)]);
            (policy, topic)
        });
        for v in versions::<DeleteRecordsRequest>() {
            s.step("nothing", v, &DeleteRecordsRequest::default());
            s.step("no partitions", v, &request(&topic, &[]));
            s.step(
                "an unknown topic",
                v,
                &request(&s.unknown_topic(), &[(0, 0)]),
            );
            s.step(
                "unknown partitions",
                v,
                &request(&topic, &[(2, 0), (-1, 0), (0, 1)]),
            );
            s.step("a partition twice", v, &request(&topic, &[(0, 3), (0, 2)]));
            s.step(
                "no timeout",
                v,
                &request(&topic, &[(0, 2)]).with_timeout_ms(0),
            );
            for offset in [HIGH_WATERMARK, 0, 1] {
                s.step("an empty log", v, &request(&topic, &[(1, offset)]));
                for (policy, topic) in &policies {
                    s.step(
                        &format!("policy {policy}"),
                        v,
                        &request(topic, &[(0, offset)]),
                    );
                }
            }
        }
    });
}
