//! Transactions, under both versions of the protocol.

use bobbin::{
    batch,
    client::{Error, GroupMetadata, TopicPartition, net::Target},
    model::Offset,
};
use kafka_protocol::{
    ResponseError,
    messages::{
        GroupId, OffsetFetchRequest, TopicName, UpdateFeaturesRequest,
        offset_fetch_request::OffsetFetchRequestTopic, update_features_request::FeatureUpdateKey,
    },
    protocol::VersionRange,
};

use super::{NO_HURRY, TextProducer, producer, record};
use crate::{
    eventually,
    rig::{Rig, check, text, unique},
};

fn transactor(rig: &Rig, id: &str) -> TextProducer {
    let producer = producer(&rig.config(&[("transactional.id", id), NO_HURRY]));
    producer.init_transactions().wait().unwrap();
    producer
}

fn begin_with(producer: &TextProducer, topic: &str, value: &str) {
    producer.begin_transaction().unwrap();
    for partition in 0..2 {
        let record = record(topic, value).partition(partition);
        producer.send_and_forget(record).unwrap();
    }
}

fn committed_offset(rig: &Rig, group: &str, topic: &str) -> i64 {
    let wanted = OffsetFetchRequestTopic::default()
        .with_name(TopicName(text(topic)))
        .with_partition_indexes(vec![0]);
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_require_stable(true)
        .with_topics(Some(vec![wanted]));
    rig.persist(async move |cluster| {
        let (target, versions) = (
            Target::Group(&request.group_id),
            VersionRange { min: 7, max: 7 },
        );
        let reply = cluster.call_in(target, &request, versions).await?;
        check(reply.error_code)?;
        let partition = &reply.topics[0].partitions[0];
        check(partition.error_code).map(|()| partition.committed_offset)
    })
}

/// Tells whether two commits in a row had the same epoch.
fn only_what_is_committed_counts(rig: &Rig) -> bool {
    let (topic, group) = (rig.topic(2, &[]), GroupMetadata::new(unique("group")));
    let producer = transactor(rig, &unique("id"));
    let send_offset = |offset| {
        let offsets = [(TopicPartition::new(&*topic, 0), Offset(offset).into())];
        producer.send_offsets(offsets, &group)
    };
    begin_with(&producer, &topic, "first");
    producer.commit_transaction().wait().unwrap();
    begin_with(&producer, &topic, "second");
    drop(send_offset(7));
    producer.commit_transaction().wait().unwrap();

    begin_with(&producer, &topic, "stored and aborted");
    producer.flush().wait().unwrap();
    send_offset(9).wait().unwrap();
    let unsent = producer.send(record(&topic, "never sent")).unwrap();
    producer.abort_transaction().wait().unwrap();
    assert!(matches!(unsent.wait(), Err(Error::Aborted)));
    begin_with(&producer, &topic, "aborted at once");
    producer.abort_transaction().wait().unwrap();
    producer.begin_transaction().unwrap();
    producer.commit_transaction().wait().unwrap();

    begin_with(&producer, &topic, "third");
    producer.commit_transaction().wait().unwrap();
    begin_with(&producer, &topic, "left open");
    producer.close().wait().unwrap();

    for partition in 0..2 {
        assert_eq!(rig.values(&topic, partition), ["first", "second", "third"]);
    }
    assert_eq!(committed_offset(rig, &group.group_id, &topic), 7);
    let batches = rig.batches(&topic, 0);
    let epoch = |index: usize| batch::verify(&batches[index]).unwrap().producer_epoch();
    epoch(0) == epoch(1)
}

fn a_failed_record_forbids_the_commit(rig: &Rig) {
    let topic = rig.topic(2, &[("max.message.bytes", "1000")]);
    let producer = transactor(rig, &unique("id"));
    begin_with(&producer, &topic, "sound");
    let large = "x".repeat(2_000);
    producer.send_and_forget(record(&topic, &large)).unwrap();

    let error = producer.commit_transaction().wait().unwrap_err();
    assert!(matches!(error, Error::MustAbort(_)), "{error:?}");
    assert_eq!(error.code(), Some(ResponseError::MessageTooLarge));
    assert!(producer.begin_transaction().is_err());
    producer.abort_transaction().wait().unwrap();
    begin_with(&producer, &topic, "next");
    producer.commit_transaction().wait().unwrap();
    assert_eq!(rig.values(&topic, 0), ["next"]);
}

fn a_newer_producer_fences_the_older(rig: &Rig) {
    let (topic, id) = (rig.topic(2, &[]), unique("id"));
    let older = transactor(rig, &id);
    begin_with(&older, &topic, "older");
    older.flush().wait().unwrap();
    let newer = transactor(rig, &id);

    let error = older.commit_transaction().wait().unwrap_err();
    assert!(matches!(error, Error::Fatal(_)), "{error:?}");
    assert!(matches!(
        older.send(record(&topic, "v")),
        Err(Error::Fatal(_))
    ));
    begin_with(&newer, &topic, "newer");
    newer.commit_transaction().wait().unwrap();
    assert_eq!(rig.values(&topic, 0), ["newer"]);
}

#[test]
fn a_commit_that_is_queued_when_the_producer_closes_has_its_offsets() {
    let rig = Rig::shared();
    let (topic, group) = (rig.topic(2, &[]), GroupMetadata::new(unique("group")));
    let producer = transactor(&rig, &unique("id"));
    begin_with(&producer, &topic, "last");
    // The second waits for the first, and so begins after the close.
    for offset in [3, 7] {
        let offsets = [(TopicPartition::new(&*topic, 0), Offset(offset).into())];
        drop(producer.send_offsets(offsets, &group));
    }
    let committed = producer.commit_transaction();
    producer.close().wait().unwrap();

    committed.wait().unwrap();
    assert_eq!(committed_offset(&rig, &group.group_id, &topic), 7);
}

#[test]
fn dropping_the_producer_lets_its_close_abort_the_transaction() {
    let rig = Rig::shared();
    let topic = rig.topic(2, &[]);
    let producer = transactor(&rig, &unique("id"));
    begin_with(&producer, &topic, "left open");
    let closed = producer.close();
    drop(producer);
    closed.wait().unwrap();
}

#[test]
fn commits_aborts_failures_and_fencing_under_version_2() {
    let rig = Rig::shared();
    assert!(!only_what_is_committed_counts(&rig));
    a_failed_record_forbids_the_commit(&rig);
    a_newer_producer_fences_the_older(&rig);
}

#[test]
fn commits_aborts_failures_and_fencing_under_version_1() {
    let rig = Rig::exclusive(1);
    let (upgrade, downgrade) = (1, 2);
    set_version(&rig, 1, downgrade);
    assert!(only_what_is_committed_counts(&rig));
    a_failed_record_forbids_the_commit(&rig);
    a_newer_producer_fences_the_older(&rig);
    set_version(&rig, 2, upgrade);
}

fn set_version(rig: &Rig, level: i16, kind: i8) {
    const FEATURE: &str = "transaction.version";
    let update = FeatureUpdateKey::default()
        .with_feature(text(FEATURE))
        .with_max_version_level(level)
        .with_upgrade_type(kind);
    let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
    rig.persist(async move |cluster| check(cluster.call(Target::Any, &request).await?.error_code));
    eventually("every broker has the level", || {
        rig.persist(async move |cluster| {
            let mut has_it = true;
            for broker in cluster.refresh(Some(&[]), false).await?.brokers {
                let link = cluster.open(bobbin::model::BrokerId(broker.node_id.0));
                has_it &= link.await?.feature_level(FEATURE) == level;
            }
            Ok(has_it)
        })
    });
}

#[test]
fn a_call_out_of_turn_says_what_is_missing() {
    let rig = Rig::shared();
    let said = |outcome: Result<(), Error>| outcome.unwrap_err().to_string();
    let plain = producer(&rig.config(&[]));
    assert_eq!(
        said(plain.begin_transaction()),
        "transactions need a transactional.id"
    );

    let producer = producer(&rig.config(&[("transactional.id", &unique("id"))]));
    let send = || producer.send_and_forget(record("t", "v"));
    assert_eq!(said(send()), "init_transactions must succeed first");
    producer.init_transactions().wait().unwrap();
    assert_eq!(said(send()), "no transaction is open");
    assert_eq!(
        said(producer.commit_transaction().wait()),
        "no transaction is open"
    );
    producer.begin_transaction().unwrap();
    assert_eq!(said(producer.begin_transaction()), "a transaction is open");
}
