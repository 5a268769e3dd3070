//! Retention, DeleteRecords and compaction.

use std::collections::BTreeMap;

use bobbin::batch::{self, Builder, Codec};
use bobbin::model::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    DeleteRecordsRequest, IncrementalAlterConfigsRequest, ListOffsetsRequest,
};

use crate::client::{Client, batch_of, fetch_request, name};
use crate::eventually;
use crate::node::Node;

const SMALL_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "10000");
const TOPIC_RESOURCE: i8 = 2;
const EARLIEST: i64 = -2;

/// Each record's key and value, by offset.
type Records = BTreeMap<i64, (Vec<u8>, Option<Vec<u8>>)>;

fn eager(cores: usize) -> Node {
    let mut node = Node::new(cores);
    node.set("log.retention.check.interval.ms=20");
    node.set("log.cleaner.backoff.ms=0");
    node
}

fn segments(node: &Node, partition: &str) -> usize {
    let files = std::fs::read_dir(node.path("bobbin-data").join(partition)).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".log")).count()
}

impl Client {
    fn start_offset(&mut self, topic: &str) -> i64 {
        let partition = ListOffsetsPartition::default().with_timestamp(EARLIEST);
        let topic = ListOffsetsTopic::default()
            .with_name(name(topic))
            .with_partitions(vec![partition]);
        let request = ListOffsetsRequest::default().with_topics(vec![topic]);
        self.call(&request, 7).topics[0].partitions[0].offset
    }

    /// The error code and the new start.
    fn delete_records(&mut self, topic: &str, offset: i64) -> (i16, i64) {
        let topic = DeleteRecordsTopic::default()
            .with_name(name(topic))
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(offset)]);
        let reply = self.call(&DeleteRecordsRequest::default().with_topics(vec![topic]), 2);
        let result = &reply.topics[0].partitions[0];
        (result.error_code, result.low_watermark)
    }

    fn set_for_topic(&mut self, topic: &'static str, key: &'static str, value: &'static str) {
        let setting = AlterableConfig::default()
            .with_name(key.into())
            .with_value(Some(value.into()));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(topic.into())
            .with_configs(vec![setting]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        assert_eq!(self.call(&request, 1).responses[0].error_code, 0);
    }

    fn fill(&mut self, topic: &str, batches: usize) {
        for _ in 0..batches {
            self.produce(topic, 0, batch_of(&[7; 3000])).unwrap();
        }
    }

    /// Adds batches of every codec, in which a tenth of the records are tombstones.
    fn fill_keyed(&mut self, topic: &str, keys: u32, all: &mut Records) {
        let mut rng = fastrand::Rng::with_seed(all.len() as u64);
        for codec in Codec::ALL.repeat(20) {
            let (mut builder, base) = (Builder::new(codec), all.len() as i64);
            for offset in base..base + 60 {
                let key = rng.u32(..keys).to_string().into_bytes();
                let value = (rng.u8(..10) > 0).then(|| format!("value {offset}").into_bytes());
                builder.record(Timestamp::now(), Some(&key), value.as_deref());
                all.insert(offset, (key, value));
            }
            assert_eq!(self.produce(topic, 0, builder.finish()), Ok(base));
        }
    }

    fn records(&mut self, topic: &str) -> Records {
        let (mut records, mut next) = (Records::new(), 0);
        loop {
            let fetched = self.fetch(&fetch_request(topic, 0, next));
            assert_eq!(fetched.error_code, 0);
            let from = next;
            for stored in batch::split(&fetched.records.unwrap()) {
                let (header, bytes) = stored.unwrap();
                batch::verify(bytes).unwrap();
                batch::for_each_record(bytes, |record| {
                    let content = (record.key.unwrap().into(), record.value.map(Vec::from));
                    records.insert(record.offset.0, content);
                })
                .unwrap();
                next = header.last_offset().next().0;
            }
            if next == fetched.high_watermark {
                return records;
            }
            assert!(next > from, "a consumer is stuck at {from}");
        }
    }
}

/// Each key's last record, unless that is a tombstone.
fn live(all: &Records) -> Records {
    let last: BTreeMap<_, _> = all.iter().map(|(offset, (key, _))| (key, offset)).collect();
    let mut live = all.clone();
    live.retain(|offset, (key, value)| last[key] == offset && value.is_some());
    live
}

#[test]
fn a_new_start_survives_a_kill_and_its_segments_go() {
    let mut node = eager(1);
    let mut client = node.start().client(0);
    client.create("t", 1, &[SMALL_SEGMENTS]);
    client.fill("t", 10);
    assert_eq!(client.delete_records("t", 7), (0, 7));
    let mut client = node.kill().start().client(0);
    eventually("two segments are left", || segments(&node, "t-0") == 2);
    assert_eq!(client.start_offset("t"), 7);
    let mut error_at = |offset| client.fetch(&fetch_request("t", 0, offset)).error_code;
    let out_of_range = ResponseError::OffsetOutOfRange.code();
    assert_eq!([error_at(6), error_at(7)], [out_of_range, 0]);
    assert_eq!(client.delete_records("t", 11), (out_of_range, -1));
}

#[test]
fn retention_follows_changed_settings_down_to_the_active_segment() {
    let mut node = eager(2);
    node.start().client(0).create("t", 1, &[SMALL_SEGMENTS]);
    let mut client = node.leader("t", 0);
    client.fill("t", 10);
    client.set_for_topic("t", "retention.bytes", "12000");
    eventually("the size is kept", || client.start_offset("t") == 6);
    client.set_for_topic("t", "retention.ms", "1");
    eventually("all has expired", || {
        node.metric("bobbin_retention_segments_total") == 4.0
    });
    let mut client = node.kill().start().leader("t", 0);
    assert_eq!(client.start_offset("t"), 10);
    assert_eq!(client.produce("t", 0, batch_of(b"next")), Ok(10));
}

#[test]
fn partitions_that_nobody_asks_for_are_cleaned_too() {
    let mut node = Node::started(1);
    let (mut client, mut all) = (node.client(0), Records::new());
    client.create("old", 1, &[SMALL_SEGMENTS, ("retention.ms", "1")]);
    client.create("kept", 1, &[SMALL_SEGMENTS]);
    client.create("keyed", 1, &[SMALL_SEGMENTS, ("cleanup.policy", "compact")]);
    client.create("unused", 1, &[("retention.ms", "1")]);
    client.fill("old", 10);
    client.fill("kept", 10);
    client.fill_keyed("keyed", 10, &mut all);
    node.stop().set("log.retention.check.interval.ms=20");
    node.set("log.cleaner.backoff.ms=0").start();
    eventually("both are cleaned", || {
        segments(&node, "old-0") == 1 && node.metric("bobbin_compaction_passes_total") > 0.0
    });
    assert_eq!(segments(&node, "kept-0"), 4);
    assert!(!node.path("bobbin-data/unused-0").exists());
    assert!(node.client(0).records("keyed").len() < all.len() / 2);
}

#[test]
fn compaction_leaves_the_latest_values_in_every_codec_across_kills() {
    let mut node = eager(1);
    // Too little for the keys, so that it takes several passes.
    node.set("log.cleaner.dedupe.buffer.size=0").start();
    let settings = [
        SMALL_SEGMENTS,
        ("cleanup.policy", "compact"),
        ("max.compaction.lag.ms", "200"),
        ("delete.retention.ms", "100"),
    ];
    node.client(0).create("t", 1, &settings);
    let mut all = Records::new();
    for _ in 0..2 {
        node.client(0).fill_keyed("t", 6000, &mut all);
        node.kill().start();
    }
    let (mut client, live) = (node.client(0), live(&all));
    eventually("only the live records are left", || {
        let left = client.records("t");
        assert!(left.iter().all(|(offset, record)| all[offset] == *record));
        assert!(live.keys().all(|offset| left.contains_key(offset)));
        left == live
    });
    assert_eq!(node.metric("bobbin_compaction_failures_total"), 0.0);
    let refused = (ResponseError::PolicyViolation.code(), -1);
    assert_eq!(client.delete_records("t", 1), refused);

    client.set_for_topic("t", "retention.ms", "1");
    client.set_for_topic("t", "cleanup.policy", "compact,delete");
    eventually("retention applies too", || {
        client.start_offset("t") == all.len() as i64
    });
}
