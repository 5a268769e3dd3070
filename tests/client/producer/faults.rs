//! Retries, against brokers that fail on cue.

use std::sync::mpsc;

use bobbin::client::{Error, producer::Record};
use kafka_protocol::ResponseError::*;

use super::{producer, record};
use crate::{
    eventually,
    mock::{Fate, Mock},
    rig::config,
};

const EAGER: [(&str, &str); 5] = [
    ("batch.size", "200"),
    ("retry.backoff.ms", "1"),
    ("retry.backoff.max.ms", "2"),
    ("reconnect.backoff.ms", "1"),
    ("linger.ms", "0"),
];

/// Sends numbers to three partitions. Those that are reported stored must be just where their
/// outcomes say, and nothing else may be there. Returns how many failed.
fn check_history(seed: u64, settings: &[(&str, &str)], fates: &'static [Fate]) -> usize {
    let mut dice = fastrand::Rng::with_seed(seed);
    let mock = Mock::new(3, move |_, _| match dice.u8(..4) {
        0 => fates[dice.usize(..fates.len())],
        _ => Fate::Store,
    });
    let producer = producer(&config(&mock.address(), &[&EAGER, settings].concat()));
    let (done, outcomes) = mpsc::channel();
    for number in 0..1_500 {
        if number % 400 == 0 {
            mock.state().logs[number as usize % 3].leader_epoch += 1;
        }
        let (done, value) = (done.clone(), number.to_string());
        let callback = move |outcome| done.send((number, outcome)).unwrap();
        let record = record("t", &value).partition(number % 3);
        producer.send_with(record, callback).unwrap();
    }
    producer.flush().wait().unwrap();

    let outcomes = Vec::from_iter(outcomes.try_iter());
    assert_eq!(outcomes.len(), 1_500);
    for (partition, log) in (0..).zip(&mock.state().logs) {
        let own = outcomes.iter().filter(|it| it.0 % 3 == partition);
        assert!(own.clone().is_sorted_by_key(|it| it.0));
        let told = own.filter_map(|(number, outcome)| {
            Some((outcome.as_ref().ok()?.offset?.0, number.to_string().into()))
        });
        assert!(told.eq((0..).zip(log.values.clone())), "seed {seed}");
    }
    assert!(producer.metrics().retries > 0);
    outcomes.iter().filter(|it| it.1.is_err()).count()
}

#[test]
fn lost_replies_and_passing_refusals_lose_double_and_reorder_nothing() {
    const FATES: &[Fate] = &[
        Fate::Hang,
        Fate::StoreAndHang,
        Fate::Refuse(NotEnoughReplicas),
        Fate::StoreAndRefuse(NotEnoughReplicasAfterAppend),
        Fate::StoreAndRefuse(RequestTimedOut),
    ];
    for seed in 0..6 {
        assert_eq!(check_history(seed, &[], FATES), 0);
    }
}

#[test]
fn batches_behind_one_that_fails_for_good_are_stored_once_and_in_order() {
    const FATES: &[Fate] = &[
        Fate::Refuse(InvalidRecord),
        Fate::Refuse(MessageTooLarge),
        Fate::Refuse(NotEnoughReplicas),
    ];
    for seed in 0..6 {
        assert!(check_history(seed, &[], FATES) > 0);
    }
}

#[test]
fn retries_keep_the_order_without_idempotence_too() {
    const FATES: &[Fate] = &[Fate::Refuse(NotEnoughReplicas)];
    assert_eq!(check_history(0, &[("acks", "1")], FATES), 0);
}

#[test]
fn a_second_batch_does_not_overtake_a_new_producer_s_refused_first() {
    let mut fates = [Fate::Refuse(NotEnoughReplicas)].into_iter();
    let mock = Mock::new(1, move |_, _| fates.next().unwrap_or(Fate::Store));
    let producer = producer(&config(&mock.address(), &[("batch.size", "0")]));
    producer.partition_count("t").wait().unwrap();
    let held = mock.state();
    for value in ["a", "b", "c"] {
        producer.send_and_forget(record("t", value)).unwrap();
    }
    drop(held);
    producer.flush().wait().unwrap();
    assert_eq!(mock.state().logs[0].values, [b"a", b"b", b"c"]);
}

#[test]
fn a_leader_hint_is_followed_while_metadata_still_names_the_old_leader() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    mock.state().has_stale_metadata = true;
    let producer = producer(&config(&mock.address(), &[]));
    for offset in 0..4 {
        let delivered = producer.send(record("t", "a")).unwrap().wait().unwrap();
        assert_eq!(delivered.offset.unwrap().0, offset);
        mock.state().logs[0].leader_epoch += 1;
    }
    assert_eq!(producer.metrics().retries, 3);
}

#[test]
fn a_producer_without_acks_finds_the_new_leader() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    let producer = producer(&config(&mock.address(), &[("acks", "0")]));
    for value in ["before", "after"] {
        eventually("it is stored", || {
            producer.send(record("t", value)).unwrap().wait().unwrap();
            mock.state().logs[0].values.contains(&value.into())
        });
        mock.state().logs[0].leader_epoch += 1;
    }
}

#[test]
fn a_request_that_gets_no_reply_is_repeated_on_a_new_connection() {
    let mut fates = [Fate::Ignore].into_iter();
    let mock = Mock::new(1, move |_, _| fates.next().unwrap_or(Fate::Store));
    let producer = producer(&config(&mock.address(), &[("request.timeout.ms", "300")]));
    producer.send(record("t", "a")).unwrap().wait().unwrap();
    assert_eq!(mock.state().logs[0].values, [b"a"]);
}

#[test]
fn a_record_fails_once_its_retries_are_spent() {
    let mock = Mock::new(1, |_, _| Fate::Refuse(NotEnoughReplicas));
    let producer = producer(&config(&mock.address(), &[("retries", "2")]));
    producer.send_and_forget(record("t", "a")).unwrap();
    let failure = producer.flush().wait().unwrap_err();
    assert_eq!(failure.code(), Some(NotEnoughReplicas));
    assert_eq!(
        (producer.metrics().retries, producer.metrics().failed),
        (2, 1)
    );
    producer.flush().wait().unwrap();
}

#[test]
fn records_without_a_key_leave_a_stuck_broker_aside() {
    let stuck = |partition, _: &_| [Fate::Ignore, Fate::Store][partition as usize];
    let mock = Mock::new(2, stuck);
    let settings = [("batch.size", "0"), ("request.timeout.ms", "600000")];
    let producer = producer(&config(&mock.address(), &settings));
    let held = producer.send(record("t", "held")).unwrap();
    for _ in 0..20 {
        let delivery = producer.send(Record::to("t").value("v")).unwrap();
        assert_eq!(delivery.wait().unwrap().partition, 1);
    }
    producer.close_within(Default::default()).wait().unwrap();
    assert!(matches!(held.wait(), Err(Error::Stopped)));
}

#[test]
fn a_login_is_renewed_between_pipelined_requests() {
    let mock = Mock::new(1, |_, _| Fate::Store);
    mock.state().login_life_ms = 20;
    let login = [
        ("security.protocol", "sasl_plaintext"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.username", "alice"),
        ("sasl.password", crate::mock::PASSWORD),
    ];
    let producer = producer(&config(&mock.address(), &[&EAGER[..], &login].concat()));
    let mut sent = 0;
    eventually("the login has been renewed often", || {
        (0..200).for_each(|_| producer.send_and_forget(record("t", "v")).unwrap());
        sent += 200;
        mock.state().logins > 8
    });
    producer.flush().wait().unwrap();
    assert_eq!(mock.state().logs[0].values.len(), sent);
    assert_eq!(producer.metrics().retries, 0);
}
