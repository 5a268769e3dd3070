//! Produce with batches that are corrupt, lying, oversized or merely unusual.

use std::io::Write;

use bobbin::{
    batch::{Builder, Codec, HEADER_BYTES, crc32c},
    model::Timestamp,
};
use kafka_protocol::messages::ProduceRequest;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::{
    fetch,
    produce::{batch, builder, request},
};
use crate::rig::{Session, Topic, compare, time, versions};

const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const RECORD_COUNT: usize = 57;

/// A record with no key and no value, whose offset delta is 1 and not 0.
const SKIPPING_RECORD: &[u8] = &[12, 0, 0, 2, 1, 1, 0];

fn good() -> Vec<u8> {
    batch(&[1, 3, 2])
}

fn overwritten(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    batch
}

/// Overwritten, with a true length and checksum.
fn lying(batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    let batch = overwritten(batch, at, bytes);
    let length = (batch.len() - LEADER_EPOCH) as i32;
    let crc = crc32c(&batch[ATTRIBUTES..]);
    let batch = overwritten(batch, LENGTH, &length.to_be_bytes());
    overwritten(batch, CRC, &crc.to_be_bytes())
}

fn flagged(attributes: u8) -> Vec<u8> {
    lying(good(), ATTRIBUTES, &[0, attributes])
}

fn counting(batch: Vec<u8>, count: i32) -> Vec<u8> {
    let batch = lying(batch, RECORD_COUNT, &count.to_be_bytes());
    lying(batch, LAST_OFFSET_DELTA, &(count - 1).to_be_bytes())
}

/// A batch that claims one record, and has `body` for it.
fn holding(codec: Codec, body: &[u8]) -> Vec<u8> {
    let batch = [&batch(&[1])[..HEADER_BYTES], body].concat();
    lying(batch, ATTRIBUTES, &[0, codec as u8])
}

fn body(codec: Codec) -> Vec<u8> {
    builder(codec, &[1]).finish().split_off(HEADER_BYTES)
}

fn lz4(frame: FrameInfo) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(&body(Codec::None)).unwrap();
    holding(Codec::Lz4, &encoder.finish().unwrap())
}

fn zstd(records: &[u8]) -> Vec<u8> {
    holding(Codec::Zstd, &zstd::bulk::compress(records, 1).unwrap())
}

/// Sends each case at every version, and checks that a refusal leaves the log's end where it was.
fn send_all<L: AsRef<str>>(s: &mut Session, topic: &Topic, cases: &[(L, Vec<u8>)]) {
    let log_end = |s: &mut Session| {
        let reply = s.call(12, &fetch::request(topic, &[(0, 0)]).with_max_bytes(1));
        reply.responses[0].partitions[0].high_watermark
    };
    for (label, records) in cases {
        let label = label.as_ref();
        let zstd = records.get(ATTRIBUTES + 1) == Some(&(Codec::Zstd as u8));
        for v in versions::<ProduceRequest>().filter(|&v| !zstd || v >= 7) {
            let before = log_end(s);
            let reply = s.step(label, v, &request(topic, 0, records.clone()));
            if reply.is_none_or(|r| r.responses[0].partition_responses[0].error_code != 0) {
                assert_eq!(
                    log_end(s),
                    before,
                    "{label} was refused and changed the log"
                );
            }
        }
    }
}

fn compare_with_log<L: AsRef<str> + Sync>(
    name: &str,
    configs: &[(&str, &str)],
    cases: &[(L, Vec<u8>)],
) {
    compare(name, |s| {
        let topic = s.create_topic("t", 1, configs);
        s.append(&topic, 0, good());
        send_all(s, &topic, cases);
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn a_corrupt_batch_is_refused() {
    let length = |length: i32| overwritten(good(), LENGTH, &length.to_be_bytes());
    let cases = [
        ("no bytes", vec![]),
        ("eleven bytes", good()[..11].to_vec()),
        ("half a header", good()[..30].to_vec()),
        ("only a header", good()[..HEADER_BYTES].to_vec()),
        ("zeros", vec![0; 100]),
        ("a wrong checksum", overwritten(good(), CRC, &[0; 4])),
        (
            "a changed record",
            overwritten(good(), HEADER_BYTES + 6, b"!"),
        ),
        ("a negative length", length(-1)),
        ("a tiny length", length(13)),
        ("a length below a header's", length(20)[..32].to_vec()),
        ("a huge length", length(1 << 30)),
        ("magic 0", overwritten(good(), MAGIC, &[0])),
        ("magic 1", overwritten(good(), MAGIC, &[1])),
        ("magic 3", overwritten(good(), MAGIC, &[3])),
        ("magic -1", overwritten(good(), MAGIC, &[0xff])),
        ("two batches", [good(), good()].concat()),
        ("zeros after the batch", [good(), vec![0; 20]].concat()),
    ];
    compare_with_log("corrupt", &[], &cases);
}

#[test]
fn a_lying_header_is_refused() {
    let cases = [
        (
            "a base offset",
            lying(good(), BASE_OFFSET, &5i64.to_be_bytes()),
        ),
        ("no records", Builder::new(Codec::None).finish()),
        ("a negative count", counting(good(), -1)),
        (
            "a count beside its delta",
            lying(good(), RECORD_COUNT, &2i32.to_be_bytes()),
        ),
        (
            "a negative last delta",
            lying(good(), LAST_OFFSET_DELTA, &[0xff; 4]),
        ),
        ("a control batch", flagged(0x20)),
        ("an unknown codec", flagged(0x05)),
        ("a transaction without an id", flagged(0x10)),
        (
            "a producer without a sequence",
            lying(good(), PRODUCER_ID, &[0; 10]),
        ),
    ];
    compare_with_log("lying-header", &[], &cases);
}

#[test]
fn lying_records_are_refused() {
    let records: [(&str, &[u8]); 9] = [
        ("a length too short", &[10, 0, 0, 0, 1, 1, 0]),
        ("a length too long", &[14, 0, 0, 0, 1, 1, 0]),
        ("a negative length", &[1, 0, 0, 0, 1, 1, 0]),
        ("an endless varint", &[0xff; 12]),
        ("a key past the end", &[12, 0, 0, 0, 100, 1, 0]),
        ("a value past the end", &[12, 0, 0, 0, 1, 100, 0]),
        ("a negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("a missing header", &[12, 0, 0, 0, 1, 1, 2]),
        ("a null header name", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
    ];
    let mut cases = Vec::new();
    for (label, record) in records {
        cases.push((label.to_owned(), holding(Codec::None, record)));
    }
    for (label, record) in &records[3..] {
        cases.push((format!("{label} in zstd"), zstd(record)));
    }
    for codec in Codec::ALL {
        for count in [2, 4, i32::MAX] {
            let batch = counting(builder(codec, &[1, 2, 3]).finish(), count);
            cases.push((format!("3 records in {codec} counted as {count}"), batch));
        }
    }
    compare_with_log("lying-records", &[], &cases);
}

#[test]
fn a_broken_stream_is_refused() {
    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked));
    let mut cases = vec![("linked lz4 blocks".to_owned(), linked)];
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let body = body(codec);
        cases.extend([
            (format!("junk as {codec}"), holding(codec, &[0x55; 40])),
            (format!("nothing as {codec}"), holding(codec, &[])),
            (
                format!("cut {codec}"),
                holding(codec, &body[..body.len() - 6]),
            ),
        ]);
    }
    compare_with_log("broken-stream", &[], &cases);
}

#[test]
fn an_unusual_but_true_batch_is_stored() {
    let block = body(Codec::Snappy);
    let length = (block.len() as u32).to_be_bytes();
    let xerial = [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &length, &block].concat();
    let checksums = FrameInfo::new()
        .block_checksums(true)
        .content_checksum(true);
    let single = |time, key, value| Builder::new(Codec::None).record(time, key, value).finish();
    let wrong_max = |codec| {
        lying(
            builder(codec, &[1, 3, 2]).finish(),
            MAX_TIMESTAMP,
            &[0xff; 8],
        )
    };
    let mut dense = Builder::new(Codec::Zstd);
    dense.record(time(1), None, Some(&vec![0; 8 << 20]));
    let cases = [
        (
            "junk for an epoch",
            overwritten(good(), LEADER_EPOCH, b"junk"),
        ),
        ("a wrong max timestamp", wrong_max(Codec::None)),
        ("a wrong max timestamp in gzip", wrong_max(Codec::Gzip)),
        ("no timestamp", single(Timestamp::NONE, None, Some(b"v"))),
        ("nulls", single(time(1), None, None)),
        ("empty strings", single(time(1), Some(b""), Some(b""))),
        (
            "headers",
            holding(Codec::None, &[24, 0, 0, 0, 1, 1, 4, 2, b'h', 2, b'v', 0, 1]),
        ),
        (
            "a padded varint",
            holding(Codec::None, &[14, 0, 0x80, 0, 0, 1, 1, 0]),
        ),
        ("an unused attribute", flagged(0x80)),
        (
            "a negative producer id",
            lying(good(), PRODUCER_ID, &(-7i64).to_be_bytes()),
        ),
        ("xerial snappy", holding(Codec::Snappy, &xerial)),
        ("lz4 with checksums", lz4(checksums)),
        (
            "lz4 with large blocks",
            lz4(FrameInfo::new().block_size(BlockSize::Max4MB)),
        ),
        ("8 MiB in a few bytes", dense.finish()),
    ];
    compare_with_log("unusual", &[], &cases);
}

#[test]
fn a_batch_that_kafka_would_trim_or_repair_is_refused() {
    let trailing = [body(Codec::Gzip), vec![0x55; 30]].concat();
    let cases = [
        ("a byte after the batch", [good(), vec![1]].concat()),
        ("half a second batch", [&good()[..], &good()[..40]].concat()),
        (
            "offset deltas that skip",
            holding(Codec::None, SKIPPING_RECORD),
        ),
        ("compressed offset deltas that skip", zstd(SKIPPING_RECORD)),
        (
            "bytes after the gzip stream",
            holding(Codec::Gzip, &trailing),
        ),
        ("a producer's claim of log-append time", flagged(0x08)),
    ];
    compare("repaired", |s| {
        let topic = s.create_topic("t", 1, &[]);
        send_all(s, &topic, &cases);
    });
}

#[test]
fn the_size_limit_counts_the_whole_batch() {
    let limit = good().len().to_string();
    let over = batch(&[1, 3, 20]);
    let cases = [
        ("at the limit", good()),
        ("a byte over", over.clone()),
        ("over and corrupt", overwritten(over, CRC, &[0; 4])),
    ];
    compare_with_log("size-limit", &[("max.message.bytes", &limit)], &cases);
}

#[test]
fn the_default_size_limit_is_kafkas() {
    let sized = |size: usize| {
        let value = vec![7; size - 72];
        let batch = Builder::new(Codec::None)
            .record(time(1), None, Some(&value))
            .finish();
        assert_eq!(batch.len(), size);
        batch
    };
    compare("default-size-limit", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for size in [1_048_588 - 1_000, 1_048_588, 1_048_589] {
            s.step(
                &format!("{size} bytes"),
                9,
                &request(&topic, 0, sized(size)),
            );
        }
    });
}

#[test]
fn records_that_break_the_topics_rules_are_named() {
    const DAY: i64 = 86_400_000;
    let configs = [
        ("cleanup.policy", "compact"),
        ("message.timestamp.before.max.ms", "86400000"),
    ];
    let mut cases = Vec::new();
    for codec in [Codec::None, Codec::Snappy] {
        let keyless = |times| builder(codec, times).record(time(1), None, None).finish();
        cases.extend([
            (format!("no key in {codec}"), keyless(&[1, 2])),
            (
                format!("too old in {codec}"),
                builder(codec, &[1, -2 * DAY, 2]).finish(),
            ),
            (
                format!("too new in {codec}"),
                builder(codec, &[DAY, 1, DAY]).finish(),
            ),
            (format!("too new and no key in {codec}"), keyless(&[DAY])),
        ]);
    }
    compare_with_log("topic-rules", &configs, &cases);
}
