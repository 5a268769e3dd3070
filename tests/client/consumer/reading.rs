//! One consumer with partitions of its own choice.

use std::{sync::Arc, thread};

use bobbin::{
    batch::Codec,
    client::{
        BoxError, Error, OffsetAndMetadata,
        consumer::{ConsumeError, Interceptor, Seek},
    },
    model::{Offset, Timestamp},
};
use parking_lot::Mutex;

use super::*;
use crate::{PATIENCE, rig::unique};

#[test]
fn a_tokio_task_reads_every_codec_and_loses_nothing_to_cancelled_polls() {
    let rig = Rig::shared();
    let topic = rig.topic(1, &[]);
    let headers = [("a", Some(&b"1"[..])), ("null", None), ("a", Some(b"2"))];
    for codec in Codec::ALL {
        let producer = Producer::new(&rig.config(&[("compression.type", codec.name())])).unwrap();
        let record = || Record::to(&topic).timestamp(Timestamp::now());
        for _ in 0..100 {
            (producer.send_and_forget(record().value(&[7; 300][..]).headers(&headers))).unwrap();
            producer.send_and_forget(record().key(&b""[..])).unwrap();
        }
        producer.close().wait().unwrap();
    }
    let stored = rig.read(&topic, 0);
    let small = [
        ("max.poll.records", "7"),
        ("max.partition.fetch.bytes", "1"),
    ];
    let mut consumer = consumer(&rig, &[&small]);
    consumer.assign(&partitions(&topic, 1)).unwrap();

    let task = async move {
        let mut stored = stored.iter();
        while stored.len() > 0 {
            let records = tokio::select! {
                biased;
                records = consumer.poll(Duration::MAX) => records.unwrap(),
                () = tokio::task::yield_now() => continue,
            };
            assert!(records.len() <= 7);
            for (got, want) in records.iter().zip(&mut stored) {
                assert_eq!(
                    (got.offset.0, got.timestamp.0),
                    (want.offset, want.timestamp)
                );
                assert_eq!(
                    (got.key, got.value),
                    (want.key.as_deref(), want.value.as_deref())
                );
                let (count, last) = (got.headers.iter().count(), got.headers.last("a"));
                match got.value {
                    Some(_) => assert_eq!((count, last), (3, Some(&b"2"[..]))),
                    None => assert_eq!((count, last), (0, None)),
                }
            }
        }
        consumer.close().await.unwrap();
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let joined =
        runtime.block_on(async { tokio::time::timeout(PATIENCE, tokio::spawn(task)).await });
    joined.unwrap().unwrap();
}

#[test]
fn seeks_lead_to_offsets_times_and_both_ends() {
    let rig = Rig::shared();
    let all = partitions(&rig.topic(1, &[]), 1);
    let (first, start) = (&all[0], Timestamp::now().0 - 100_000);
    let producer = Producer::new(&rig.config(&[])).unwrap();
    for number in 0..10 {
        let (value, time) = (number.to_string(), Timestamp(start + number * 1_000));
        let record = Record::to(&first.topic).value(value.as_bytes());
        producer.send_and_forget(record.timestamp(time)).unwrap();
    }
    producer.close().wait().unwrap();
    let mut consumer = consumer(&rig, &[&[("max.poll.records", "1")]]);
    assert_eq!(consumer.partitions_of(&first.topic).wait().unwrap(), all);
    consumer.assign(&all).unwrap();
    assert_eq!(
        (read(&mut consumer, 1), consumer.lag(first)),
        (vec![0], Some(9))
    );

    for (place, offset) in [
        (Seek::Offset(Offset(7)), 7),
        (Seek::Time(Timestamp(start + 3_500)), 4),
        (Seek::End, 10),
        (Seek::Beginning, 0),
        (Seek::Time(Timestamp::now()), 10),
    ] {
        consumer.seek(first, place).unwrap();
        assert_eq!(consumer.position(first).wait().unwrap().0, offset);
        assert_eq!(
            consumer.offsets_at(&all, place).wait().unwrap(),
            [Offset(offset)]
        );
        assert!(offset == 10 || read(&mut consumer, 1) == [offset]);
    }
    write(&rig, &all, 10..11);
    assert_eq!(read(&mut consumer, 1), [10]);

    let mut recent = super::consumer(&rig, &[&[("auto.offset.reset", "by_duration:PT1H")]]);
    recent.assign(&all).unwrap();
    assert_eq!(read(&mut recent, 1)[0], 0);
}

#[test]
fn another_thread_pauses_resumes_and_wakes() {
    let rig = Rig::shared();
    let all = partitions(&rig.topic(2, &[]), 2);
    write(&rig, &all[..1], 0..2);
    write(&rig, &all[1..], 5..6);
    let mut consumer = consumer(&rig, &[]);
    consumer.assign(&all).unwrap();
    consumer.pause(&all[..1]).unwrap();
    assert_eq!(
        (read(&mut consumer, 1), consumer.paused()),
        (vec![5], all[..1].into())
    );

    let control = consumer.control();
    thread::scope(|scope| {
        scope.spawn(|| control.wake());
        assert!(consumer.poll(Duration::MAX).wait().unwrap().is_empty());
        scope.spawn(|| control.resume(&all).unwrap());
        let records = consumer.poll(PATIENCE).wait().unwrap();
        assert_eq!(numbers(&records).next(), Some((0, 0)));
    });
    let foreign = consumer.pause(&partitions("other", 1)).unwrap_err();
    assert_eq!(
        foreign.to_string(),
        "other-0 is not assigned to this consumer"
    );
}

#[test]
fn without_a_reset_policy_a_missing_or_wrong_offset_is_an_error_until_a_seek() {
    let rig = Rig::shared();
    let (all, group) = (partitions(&rig.topic(1, &[]), 1), unique("group"));
    write(&rig, &all, 0..2);
    let mut consumer = consumer(
        &rig,
        &[&[("auto.offset.reset", "none"), ("group.id", &group)]],
    );
    consumer.assign(&all).unwrap();
    let missing = next_error(&mut consumer);
    assert!(
        matches!(missing, Error::Consume(ConsumeError::NoOffset(_))),
        "{missing:?}"
    );
    consumer.seek(&all[0], Seek::Offset(Offset(50))).unwrap();
    let wrong = next_error(&mut consumer);
    assert!(
        matches!(wrong, Error::Consume(ConsumeError::OutOfRange { .. })),
        "{wrong:?}"
    );
    consumer.seek(&all[0], Seek::Offset(Offset(1))).unwrap();
    assert_eq!(read(&mut consumer, 1), [1]);
}

#[test]
fn automatic_commits_cover_earlier_polls_and_never_what_is_only_fetched() {
    let rig = Rig::shared();
    let (all, group) = (partitions(&rig.topic(1, &[]), 1), unique("group"));
    write(&rig, &all, 0..10);
    let start = |interval| {
        let own = [("group.id", &*group), ("auto.commit.interval.ms", interval)];
        let mut consumer = consumer(&rig, &[&own, &[("max.poll.records", "1")]]);
        consumer.assign(&all).unwrap();
        consumer
    };
    let mut dropped = start("0");
    assert_eq!(read(&mut dropped, 3), [0, 1, 2]);
    let control = dropped.control();
    drop(dropped);
    let stored = || control.committed(&all).wait().unwrap().remove(0);
    eventually("the third poll's commit arrives", || {
        stored().is_some_and(|it| it.offset.0 >= 2)
    });

    let mut closed = start("3600000");
    assert_eq!(read(&mut closed, 2), [2, 3]);
    closed.close().wait().unwrap();
    assert_eq!(read(&mut start("3600000"), 1), [4]);
}

struct Broken;

impl Interceptor for Broken {
    fn on_consume(&self, _: &mut Records) -> Result<(), BoxError> {
        Err("broken".into())
    }
}

struct OnlyEven(Arc<Mutex<Vec<OffsetAndMetadata>>>);

impl Interceptor for OnlyEven {
    fn on_consume(&self, records: &mut Records) -> Result<(), BoxError> {
        records.retain(|record| record.offset.0 % 2 == 0);
        Ok(())
    }

    fn on_commit(&self, offsets: &[(TopicPartition, OffsetAndMetadata)]) -> Result<(), BoxError> {
        (self.0.lock()).extend(offsets.iter().map(|it| it.1.clone()));
        Ok(())
    }
}

#[test]
fn interceptors_filter_records_and_hear_of_manual_commits_despite_one_that_fails() {
    let rig = Rig::shared();
    let (all, group) = (partitions(&rig.topic(1, &[]), 1), unique("group"));
    write(&rig, &all, 0..5);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let mut consumer = consumer(
        &rig,
        &[&[("group.id", &group), ("enable.auto.commit", "false")]],
    )
    .with_interceptor(Broken)
    .with_interceptor(OnlyEven(heard.clone()));
    consumer.assign(&all).unwrap();
    assert_eq!(read(&mut consumer, 3), [0, 2, 4]);
    assert_eq!(committed(&consumer, &all[0]), None);

    let noted = OffsetAndMetadata {
        metadata: "a note".into(),
        ..Offset(3).into()
    };
    drop(consumer.commit());
    let last = consumer.commit_offsets([(all[0].clone(), noted.clone())]);
    last.wait().unwrap();
    assert_eq!(
        consumer.committed(&all).wait().unwrap(),
        [Some(noted.clone())]
    );
    assert_eq!(heard.lock().last(), Some(&noted));
}

#[test]
fn read_committed_leaves_out_aborted_records_and_waits_for_open_ones() {
    let rig = Rig::shared();
    let all = partitions(&rig.topic(1, &[]), 1);
    let producer = Producer::new(&rig.config(&[("transactional.id", &unique("id"))])).unwrap();
    producer.init_transactions().wait().unwrap();
    for number in 0..4 {
        producer.begin_transaction().unwrap();
        send(&producer, &all[0], number);
        producer.flush().wait().unwrap();
        match number {
            1 => producer.abort_transaction().wait().unwrap(),
            3 => write(&rig, &all, 4..5),
            _ => producer.commit_transaction().wait().unwrap(),
        }
    }
    let [mut careless, mut careful] = ["read_uncommitted", "read_committed"].map(|level| {
        let mut consumer = consumer(&rig, &[&[("isolation.level", level)]]);
        consumer.assign(&all).unwrap();
        consumer
    });
    assert_eq!(read(&mut careless, 5), [0, 1, 2, 3, 4]);
    assert_eq!(read(&mut careful, 2), [0, 2]);
    producer.abort_transaction().wait().unwrap();
    assert_eq!(read(&mut careful, 1), [4]);
}
