//! Records on their way through a sound cluster.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc},
    thread,
};

use bobbin::{
    batch::{self, Codec},
    client::{
        BoxError, Error, Verbatim,
        producer::{Builder, Delivered, Draft, Interceptor, Record, partition_for_key},
    },
    model::{Offset, Timestamp},
};
use kafka_protocol::records::RecordBatchDecoder;
use parking_lot::Mutex;

use super::{NO_HURRY, producer, record};
use crate::rig::{Rig, Stored, unique};

#[test]
fn each_way_of_sending_stores_the_record_where_its_outcome_says() {
    let rig = Rig::shared();
    let (topic, producer) = (rig.topic(1, &[]), producer(&rig.config(&[])));
    let (done, called) = mpsc::channel();
    let callback = move |outcome| done.send(outcome).unwrap();

    producer.send_and_forget(record(&topic, "0")).unwrap();
    producer.send_with(record(&topic, "1"), callback).unwrap();
    let waited = producer.send(record(&topic, "2")).unwrap().wait();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let (producer, name) = (Arc::new(producer), topic.clone());
    let task = runtime.spawn(async move { producer.send_async(record(&name, "3")).await?.await });
    let outcomes = [
        called.recv().unwrap(),
        waited,
        runtime.block_on(task).unwrap(),
    ];

    assert_eq!(rig.values(&topic, 0), ["0", "1", "2", "3"]);
    for (outcome, stored) in outcomes.into_iter().zip(&rig.read(&topic, 0)[1..]) {
        let expected = Delivered {
            partition: 0,
            offset: Some(Offset(stored.offset)),
            timestamp: Timestamp(stored.timestamp),
        };
        assert_eq!(outcome.unwrap(), expected);
    }
}

#[test]
fn nulls_empty_fields_headers_and_timestamps_arrive_as_they_were() {
    let rig = Rig::shared();
    let (topic, producer) = (rig.topic(1, &[]), producer(&rig.config(&[NO_HURRY])));
    let now = Timestamp::now().0;
    let at = |age: i64| Record::to(&topic).timestamp(Timestamp(now - age));
    let headers = [("a", Some(&b"1"[..])), ("b", None)];
    for record in [at(5).key("k"), at(9_000).value("").headers(&headers)] {
        producer.send_and_forget(record).unwrap();
    }
    producer.flush().wait().unwrap();

    let stored = |offset, age: i64, key: Option<&str>, value: Option<&str>| Stored {
        offset,
        timestamp: now - age,
        key: key.map(Vec::from),
        value: value.map(Vec::from),
    };
    let expected = [
        stored(0, 5, Some("k"), None),
        stored(1, 9_000, None, Some("")),
    ];
    assert_eq!(rig.read(&topic, 0), expected);
    let headers = [("a".into(), Some("1".into())), ("b".into(), None)];
    assert_eq!(last_headers(&rig, &topic), headers);
}

fn last_headers(rig: &Rig, topic: &str) -> Vec<(String, Option<bytes::Bytes>)> {
    let batch = RecordBatchDecoder::decode(&mut rig.batches(topic, 0).pop().unwrap());
    let headers = batch.unwrap().records.pop().unwrap().headers.into_iter();
    (headers.map(|(key, value)| (key.to_string(), value))).collect()
}

#[test]
fn the_broker_s_time_is_reported_where_the_topic_uses_it() {
    let rig = Rig::shared();
    let topic = rig.topic(1, &[("message.timestamp.type", "LogAppendTime")]);
    let old = record(&topic, "a").timestamp(Timestamp(1));
    let delivered = producer(&rig.config(&[])).send(old).unwrap().wait();
    let stored = rig.read(&topic, 0)[0].timestamp;
    assert!(stored > 1);
    assert_eq!(delivered.unwrap().timestamp.0, stored);
}

#[test]
fn a_higher_level_of_compression_gives_a_smaller_batch() {
    let rig = Rig::shared();
    let topic = rig.topic(1, &[]);
    let value = String::from_iter((0..2_000).map(|n| format!("{} ", n * n % 1_009)));
    for (codec, levels) in [("gzip", ["1", "9"]), ("zstd", ["-5", "9"])] {
        let key = format!("compression.{codec}.level");
        let [low, high] = levels.map(|level| {
            let producer = producer(&rig.config(&[("compression.type", codec), (&key, level)]));
            producer
                .send(record(&topic, &value))
                .unwrap()
                .wait()
                .unwrap();
            producer.metrics().batch_size.sum
        });
        assert!(high < low, "{codec}: {high} and {low}");
    }
    assert!(rig.values(&topic, 0) == [value.as_str(); 4]);
}

#[test]
fn every_codec_and_level_of_acks_keeps_the_records_in_order() {
    let rig = Rig::shared();
    let values = Vec::from_iter((0..2_000).map(|n| format!("record number {n:020}")));
    for (codec, acks) in Codec::ALL.into_iter().zip(["0", "1", "all"].iter().cycle()) {
        let topic = rig.topic(1, &[]);
        let settings = [("compression.type", codec.name()), ("acks", acks), NO_HURRY];
        let producer = producer(&rig.config(&settings));
        for value in &values {
            producer.send_and_forget(record(&topic, value)).unwrap();
        }
        producer.flush().wait().unwrap();

        crate::eventually("all are stored", || rig.read(&topic, 0).len() >= 2_000);
        assert!(rig.values(&topic, 0) == values, "{codec}");
        let (batches, metrics) = (rig.batches(&topic, 0), producer.metrics());
        let header = batch::verify(&batches[0]).unwrap();
        assert_eq!(header.codec(), codec);
        assert_eq!(header.has_producer_id(), *acks == "all");
        assert_eq!(metrics.delivered, 2_000);
        let bytes = batches.iter().map(|it| it.len() as u64).sum::<u64>();
        assert_eq!(metrics.batch_size.sum, bytes);
        assert_eq!(metrics.queue_time.count, batches.len() as u64);
        assert!(metrics.request_latency.sum > 0);
        assert_eq!(
            metrics.compression_ratio() < Some(0.5),
            codec != Codec::None
        );
        assert_eq!(metrics.buffer_available_bytes, 32 << 20);
    }
}

#[test]
fn keys_go_where_java_s_producer_puts_them() {
    // Kafka 4.4's BuiltInPartitioner.partitionForKey, for 1,000,003 partitions.
    let from_java = [
        ("", 645_856),
        ("a", 100_772),
        ("ab", 154_486),
        ("abc", 468_670),
        ("abcd", 831_631),
        ("customer-7", 650_522),
        ("éÿ€", 83_614),
        ("the quick brown fox jumps", 637_167),
    ];
    for (key, partition) in from_java {
        assert_eq!(partition_for_key(key.as_bytes(), 1_000_003), partition);
    }

    let rig = Rig::shared();
    let (topic, producer) = (rig.topic(5, &[]), producer(&rig.config(&[])));
    for (key, _) in from_java {
        let delivered = producer.send(Record::to(&topic).key(key)).unwrap().wait();
        let expected = partition_for_key(key.as_bytes(), 5);
        assert_eq!(delivered.unwrap().partition, expected);
    }
}

#[test]
fn records_without_a_key_fill_one_batch_after_another() {
    let rig = Rig::shared();
    let topic = rig.topic(4, &[]);
    let producer = producer(&rig.config(&[("batch.size", "1200"), NO_HURRY]));
    let value = "v".repeat(100);
    let send = |_| producer.send(Record::to(&topic).value(&value)).unwrap();
    let deliveries = Vec::from_iter((0..2_000).map(send));
    producer.flush().wait().unwrap();

    let partitions = Vec::from_iter(
        deliveries
            .into_iter()
            .map(|it| it.wait().unwrap().partition),
    );
    assert!(partitions.chunks(10).all(|run| run == [run[0]; 10]));
    assert_eq!(BTreeSet::from_iter(partitions).len(), 4);
}

#[test]
fn an_application_s_partitioner_decides_unless_the_record_does() {
    let rig = Rig::shared();
    let topic = rig.topic(3, &[]);
    let by_length = |_: &str, _: Option<&[u8]>, value: Option<&[u8]>, _| Some(value?.len() as i32);
    let builder = Builder::<str, str>::new(Verbatim, Verbatim).partitioner(by_length);
    let producer = builder.build(&rig.config(&[])).unwrap();
    let partition_of = |record| producer.send(record)?.wait().map(|it| it.partition);

    let to = Record::to(&topic);
    assert_eq!(partition_of(to.value("ab")).unwrap(), 2);
    assert_eq!(partition_of(to.value("ab").partition(1)).unwrap(), 1);
    assert_eq!(
        partition_of(to.key("k")).unwrap(),
        partition_for_key(b"k", 3)
    );
    let beyond = partition_of(to.value("abc"));
    assert!(matches!(beyond, Err(Error::NoSuchPartition(_, 3))));
}

/// Adds its name to the value and as a header, and then does as its name says.
struct Stamp(&'static str, Arc<Mutex<Vec<(&'static str, bool)>>>);

impl Stamp {
    fn end(&self) -> Result<(), BoxError> {
        assert_ne!(self.0, "panics");
        (self.0 != "fails").then_some(()).ok_or("on purpose".into())
    }
}

impl Interceptor<str, str> for Stamp {
    fn on_send<'a>(&'a self, draft: &mut Draft<'a, '_, str, str>) -> Result<(), BoxError> {
        draft.replace_value(format!("{} {}", draft.value().unwrap(), self.0));
        draft.add_header(self.0, None);
        self.end()
    }

    fn on_acknowledgement(&self, _: &str, it: Result<Delivered, &Error>) -> Result<(), BoxError> {
        self.1.lock().push((self.0, it.is_ok()));
        self.end()
    }
}

#[test]
fn interceptors_run_in_order_and_one_that_fails_changes_nothing() {
    let rig = Rig::shared();
    let (topic, seen) = (rig.topic(1, &[]), Arc::new(Mutex::new(Vec::new())));
    let names = ["first", "fails", "panics", "last"];
    let add = |builder: Builder<_, _>, name| builder.interceptor(Stamp(name, seen.clone()));
    let builder = names
        .into_iter()
        .fold(Builder::new(Verbatim, Verbatim), add);
    let producer = builder.build(&rig.config(&[])).unwrap();

    producer.send(record(&topic, "v")).unwrap().wait().unwrap();
    assert!(producer.send(record(&topic, "v").partition(-1)).is_err());

    assert_eq!(rig.values(&topic, 0), ["v first last"]);
    let headers = [("first".into(), None), ("last".into(), None)];
    assert_eq!(last_headers(&rig, &topic), headers);
    let told = [true, false].map(|is_ok| names.map(|name| (name, is_ok)));
    assert_eq!(*seen.lock(), told.concat());
}

#[test]
fn interceptors_hear_once_of_each_async_send_even_if_it_is_dropped_while_it_waits() {
    use futures_lite::future::{block_on, poll_once};
    let (rig, seen) = (Rig::shared(), Arc::new(Mutex::new(Vec::new())));
    let builder = Builder::new(Verbatim, Verbatim).interceptor(Stamp("only", seen.clone()));
    let (topic, producer) = (rig.topic(1, &[]), builder.build(&rig.config(&[])).unwrap());
    let send = |partition| producer.send_async(record(&topic, "v").partition(partition));

    assert!(block_on(poll_once(send(1))).is_none());
    assert_eq!(*seen.lock(), [("only", false)]);
    block_on(send(0)).unwrap().wait().unwrap();
    assert!(block_on(send(-1)).is_err());
    assert_eq!(*seen.lock(), [false, true, false].map(|it| ("only", it)));
}

#[test]
fn a_batch_that_is_too_large_for_the_topic_is_split() {
    let rig = Rig::shared();
    let topic = rig.topic(1, &[("max.message.bytes", "1000")]);
    let producer = producer(&rig.config(&[NO_HURRY]));
    let mut values = Vec::from_iter((0..300).map(|n| format!("{n:100}")));
    values[40] = "x".repeat(2_000);
    let send = |value| producer.send(record(&topic, value)).unwrap();
    let deliveries = Vec::from_iter(values.iter().map(|value| send(value)));
    producer.flush().wait().unwrap();

    let mut outcomes = Vec::from_iter(deliveries.into_iter().map(|it| it.wait()));
    let refused = outcomes.remove(40).unwrap_err().code();
    assert_eq!(
        refused,
        Some(kafka_protocol::ResponseError::MessageTooLarge)
    );
    let offsets = outcomes.into_iter().map(|it| it.unwrap().offset.unwrap().0);
    assert!(offsets.eq(0..299));
    values.remove(40);
    assert!(rig.values(&topic, 0) == values);
    assert!(producer.metrics().splits > 0);
}

#[test]
fn a_close_amid_sending_threads_gives_each_record_that_was_taken_one_outcome() {
    let rig = Rig::shared();
    let topic = rig.topic(3, &[]);
    let producer = producer(&rig.config(&[("buffer.memory", "8000"), ("batch.size", "1000")]));
    let (done, outcomes) = mpsc::channel();
    let send_until_closed = || {
        let send = || {
            let done = done.clone();
            let callback = move |outcome: Result<_, _>| done.send(outcome.is_ok()).unwrap();
            producer.send_with(Record::to(&topic).value("value"), callback)
        };
        let (taken, refusal) = (0..).find_map(|n| Some((n, send().err()?))).unwrap();
        assert!(matches!(refusal, Error::Stopped), "{refusal:?}");
        taken
    };
    let taken: usize = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(send_until_closed));
        crate::eventually("memory ran out", || {
            producer.metrics().buffer_wait.count > 20
        });
        producer.close().wait().unwrap();
        threads.map(|it| it.join().unwrap()).iter().sum()
    });

    assert!(Vec::from_iter(outcomes.try_iter()) == vec![true; taken]);
    let stored = (0..3).map(|partition| rig.read(&topic, partition).len());
    assert_eq!(stored.sum::<usize>(), taken);
}

#[test]
fn dropping_a_producer_delivers_what_it_holds_even_to_a_topic_that_it_creates() {
    let (rig, topic) = (Rig::shared(), unique("created"));
    let producer = producer(&rig.config(&[NO_HURRY]));
    producer.send_and_forget(record(&topic, "a")).unwrap();
    assert!(producer.partition_count(&topic).wait().unwrap() > 0);
    drop(producer);
    assert_eq!(rig.values(&topic, 0), ["a"]);
}
