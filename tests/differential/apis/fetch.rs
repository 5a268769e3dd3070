//! Fetch without sessions: offsets, byte limits, epochs and long polls.

use std::{
    fmt::Write,
    thread,
    time::{Duration, Instant},
};

use bobbin::batch::{self, Codec, HEADER_BYTES};
use bytes::Bytes;
use kafka_protocol::messages::{
    FetchRequest, FetchResponse,
    fetch_request::{FetchPartition, FetchTopic},
};

use super::produce;
use crate::rig::{Aliases, Normalise, Topic, compare, frame, versions};

impl Normalise for FetchResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        aliases.session_id(&mut self.session_id);
        // Kafka moves partitions with errors to the end, which can split a topic in two.
        for mut topic in std::mem::take(&mut self.responses) {
            aliases.topic_id(&mut topic.topic_id);
            for mut partition in std::mem::take(&mut topic.partitions) {
                for abort in partition.aborted_transactions.iter_mut().flatten() {
                    aliases.producer_id(&mut abort.producer_id.0);
                }
                partition.records = partition.records.map(|bytes| describe(&bytes, aliases));
                self.responses
                    .push(topic.clone().with_partitions(vec![partition]));
            }
        }
        (self.responses)
            .sort_by_key(|t| (t.topic.clone(), t.topic_id, t.partitions[0].partition_index));
        for endpoint in &mut self.node_endpoints {
            aliases.port(&mut endpoint.port);
        }
    }
}

/// The whole batches as text. Clients drop a last one that is cut off at a byte limit.
fn describe(records: &[u8], aliases: &mut Aliases) -> Bytes {
    let mut text = String::new();
    for item in batch::split(records) {
        let (header, bytes) = item.unwrap();
        batch::verify(bytes).unwrap();
        let (mut producer, mut max_timestamp) = (header.producer_id().0, header.max_timestamp().0);
        aliases.producer_id(&mut producer);
        let mut base_timestamp = header.base_timestamp().0;
        aliases.clock(&mut base_timestamp);
        aliases.clock(&mut max_timestamp);
        write!(
            text,
            "[{}..={} epoch {} attributes {:?} times {} {max_timestamp} producer {producer} {} {} \
             count {} body {:08x}]",
            header.base_offset(),
            header.last_offset(),
            header.leader_epoch(),
            &bytes[21..23],
            base_timestamp,
            header.producer_epoch(),
            header.base_sequence(),
            header.record_count(),
            batch::crc32c(&bytes[HEADER_BYTES..]),
        )
        .unwrap();
    }
    text.into()
}

/// Reads each partition from an offset, and does not wait.
pub fn request(topic: &Topic, positions: &[(i32, i64)]) -> FetchRequest {
    let partition = |&(index, offset): &(i32, i64)| {
        FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(1 << 20)
    };
    let topic = FetchTopic::default()
        .with_topic(topic.name.clone())
        .with_topic_id(topic.id)
        .with_partitions(positions.iter().map(partition).collect());
    FetchRequest::default()
        .with_min_bytes(1)
        .with_max_bytes(50 << 20)
        .with_topics(vec![topic])
}

fn with_each(mut request: FetchRequest, change: impl Fn(&mut FetchPartition)) -> FetchRequest {
    request.topics[0].partitions.iter_mut().for_each(change);
    request
}

#[test]
fn any_offset_gets_whole_batches_or_an_error() {
    compare("fetch", |s| {
        let topic = s.create_topic("t", 2, &[]);
        s.append(&topic, 0, produce::batch(&[1, 2, 3]));
        s.append(&topic, 0, produce::builder(Codec::Gzip, &[4, 5]).finish());
        for v in versions::<FetchRequest>() {
            for offset in [-1, 0, 2, 3, 4, 5, 6, i64::MAX] {
                s.step(
                    &format!("offset {offset}"),
                    v,
                    &request(&topic, &[(0, offset)]),
                );
            }
            let mixed = request(&topic, &[(2, 0), (1, 0), (-1, 0), (0, 0)]);
            s.step("unknown, empty and full", v, &mixed);
            s.step("only what is committed", v, &mixed.with_isolation_level(1));
            s.step(
                "an unknown topic",
                v,
                &request(&s.unknown_topic(), &[(0, 0)]),
            );
            s.step("a partition twice", v, &request(&topic, &[(0, 0), (0, 3)]));
            s.step("no partitions", v, &request(&topic, &[]));
        }
    });
}

#[test]
fn zstd_batches_reach_every_version() {
    compare("fetch-zstd", |s| {
        let topic = s.create_topic("t", 1, &[]);
        s.append(&topic, 0, produce::builder(Codec::Zstd, &[1]).finish());
        for v in versions::<FetchRequest>() {
            s.step("a producer's zstd", v, &request(&topic, &[(0, 0)]));
        }
    });
}

#[test]
fn only_the_first_batch_may_exceed_the_byte_limits() {
    compare("fetch-limits", |s| {
        let topic = s.create_topic("t", 3, &[]);
        let size = produce::batch(&[1, 2]).len() as i32;
        for index in [1, 1, 1, 2, 2, 2] {
            s.append(&topic, index, produce::batch(&[1, 2]));
        }
        for v in versions::<FetchRequest>() {
            for limit in [-1, 0, 1, size, 2 * size - 1, 2 * size, 4 * size] {
                let all = request(&topic, &[(0, 0), (2, 1), (1, 0)]);
                let each = with_each(all.clone(), |p| p.partition_max_bytes = limit);
                s.step(&format!("{limit} bytes each"), v, &each);
                s.step(
                    &format!("{limit} bytes in all"),
                    v,
                    &all.with_max_bytes(limit),
                );
            }
        }
    });
}

#[test]
fn epochs_are_checked() {
    compare("fetch-epochs", |s| {
        let topic = s.create_topic("t", 1, &[]);
        s.append(&topic, 0, produce::batch(&[1, 2, 3]));
        for v in versions::<FetchRequest>().filter(|&v| v >= 9) {
            for epoch in [-2, 0, 1] {
                let from = |offset| request(&topic, &[(0, offset)]);
                let current = with_each(from(0), |p| p.current_leader_epoch = epoch);
                s.step(&format!("current epoch {epoch}"), v, &current);
                for offset in [0, 3, 4].into_iter().filter(|_| v >= 12) {
                    let last = with_each(from(offset), |p| p.last_fetched_epoch = epoch);
                    s.step(&format!("last epoch {epoch} at {offset}"), v, &last);
                }
            }
        }
    });
}

#[test]
fn a_fetch_waits_only_for_want_of_bytes() {
    compare("fetch-wait", |s| {
        let topic = s.create_topic("t", 1, &[]);
        s.append(&topic, 0, produce::batch(&[1]));
        let at = |offset| request(&topic, &[(0, offset)]);
        // A reply that should come at once gets a long wait, so that a slow machine changes nothing.
        let cases = [
            ("at the end", at(1), 300),
            ("below min_bytes", at(0).with_min_bytes(10_000), 300),
            ("with data", at(0), 10_000),
            ("with min_bytes 0", at(1).with_min_bytes(0), 10_000),
            ("out of range", at(2), 10_000),
            (
                "beside an error",
                request(&topic, &[(0, 1), (1, 0)]),
                10_000,
            ),
        ];
        for (label, request, wait_ms) in cases {
            for v in [4, 18] {
                let start = Instant::now();
                s.step(label, v, &request.clone().with_max_wait_ms(wait_ms));
                let waited = start.elapsed().as_millis() as i32 >= wait_ms - 50;
                s.note(&format!("waited {label}"), waited);
            }
        }
    });
}

#[test]
fn a_waiting_fetch_wakes_when_min_bytes_have_arrived() {
    compare("fetch-wake", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let size = produce::batch(&[1]).len() as i32;
        for (v, offset) in [(4, 0), (18, 1)] {
            let waiting = request(&topic, &[(0, offset), (1, offset)])
                .with_min_bytes(size + 1)
                .with_max_wait_ms(20_000);
            let (mut connection, start) = (s.connect(), Instant::now());
            connection.write(&frame(&waiting, v, 1));
            for index in [1, 0] {
                thread::sleep(Duration::from_millis(100));
                s.append(&topic, index, produce::batch(&[1]));
            }
            s.record("both batches", v, connection.read::<FetchResponse>(v, 1));
            s.note("woke early", start.elapsed() < Duration::from_secs(15));
        }
    });
}
