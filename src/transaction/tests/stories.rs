//! Both protocols, request by request.

use kafka_protocol::ResponseError::{
    ConcurrentTransactions, InvalidProducerIdMapping, InvalidRegularExpression, InvalidTxnState,
    ProducerFenced, TransactionalIdNotFound,
};
use kafka_protocol::messages::ListTransactionsRequest;

use super::rig::{Answer, IDLE_MS, Rig, TIMEOUT_MS, members};
use crate::batch::Outcome::{Abort, Commit};
use crate::batch::{Builder, Codec, Identity};
use crate::transaction::Filter;
use crate::transaction::Protocol::{V1, V2};
use crate::transaction::state::LAST_EPOCH;

const fn at(epoch: i16) -> Identity {
    Identity::new(0, epoch)
}

/// Its producer, at this epoch, has added partition 0.
fn ongoing(epoch: i16) -> Rig {
    let mut rig = Rig::new();
    while rig.init() != Ok(at(epoch)) {
        rig.coordinator.spool.take_batches();
    }
    rig.add(at(epoch), &[0]).unwrap();
    rig
}

#[test]
fn a_decided_transaction_gets_its_markers_after_a_load_and_holds_up_the_next() {
    let mut rig = ongoing(0);
    rig.add(at(0), &[2, 1, 2]).unwrap();
    assert_eq!(rig.end(at(0), Commit, V1), Ok(at(0)));
    rig.restart();
    assert_eq!(rig.add(at(0), &[0]), Err(ConcurrentTransactions));
    assert_eq!(rig.end(at(0), Commit, V1), Err(ConcurrentTransactions));
    assert_eq!(rig.init(), Err(ConcurrentTransactions));
    let [ending] = &rig.deliver()[..] else {
        panic!("one transaction has ended");
    };
    assert_eq!((ending.producer, ending.outcome), (at(0), Commit));
    assert_eq!(ending.partitions, members(&[0, 1, 2]));
    assert_eq!(rig.end(at(0), Commit, V1), Ok(at(0)));
    assert_eq!(rig.end(at(0), Abort, V1), Err(InvalidTxnState));
    assert_eq!(rig.add(at(0), &[3]), Ok(()));
}

#[test]
fn only_added_partitions_of_the_open_transaction_are_verified() {
    let mut rig = ongoing(0);
    let verify = |rig: &Rig, who| rig.coordinator.verify("a", who, &members(&[0, 1]));
    assert_eq!(verify(&rig, at(0)), Ok(vec![true, false]));
    assert_eq!(verify(&rig, at(1)), Err(ProducerFenced));
    let stranger = Identity::new(9, 0);
    assert_eq!(verify(&rig, stranger), Err(InvalidProducerIdMapping));
    rig.end(at(0), Abort, V1).unwrap();
    assert_eq!(verify(&rig, at(0)), Err(ConcurrentTransactions));
    rig.deliver();
    assert_eq!(verify(&rig, at(0)), Ok(vec![false, false]));
}

#[test]
fn each_end_under_version_2_is_new_a_retry_or_late() {
    let (invalid, fenced) = (Err(InvalidTxnState), Err(ProducerFenced));
    // The producer is at epoch 2. The answers are to an abort and a commit at epochs 0, 1 and 2.
    let table: [(_, [Answer<i16>; 6]); 4] = [
        ("Empty", [fenced, fenced, fenced, fenced, Ok(3), invalid]),
        ("Ongoing", [fenced, fenced, fenced, fenced, Ok(3), Ok(3)]),
        (
            "CompleteAbort",
            [fenced, fenced, Ok(2), invalid, Ok(3), invalid],
        ),
        (
            "CompleteCommit",
            [fenced, fenced, invalid, Ok(2), Ok(3), invalid],
        ),
    ];
    for (state, answers) in table {
        for (place, answer) in answers.into_iter().enumerate() {
            let mut rig = ongoing(if state == "Empty" { 0 } else { 1 });
            let outcome = if state == "CompleteAbort" {
                Abort
            } else {
                Commit
            };
            rig.end(rig.state().1, outcome, V2).unwrap();
            rig.deliver();
            match state {
                "Empty" => drop(rig.init_as("a", Some(at(1)))),
                "Ongoing" => drop(rig.add(at(2), &[0])),
                _ => {}
            }
            rig.restart();
            assert_eq!(rig.state(), (state.into(), at(2)));
            let ended = rig.end(at(place as i16 / 2), [Abort, Commit][place % 2], V2);
            assert_eq!(ended, answer.map(at), "{state}, column {place}");
        }
    }
}

/// KAFKA-17754.
#[test]
fn a_delayed_end_or_write_stays_out_of_the_next_transaction() {
    let mut rig = ongoing(0);
    assert_eq!(rig.end(at(0), Commit, V2), Ok(at(1)));
    assert_eq!(rig.deliver()[0].producer, at(1));
    assert_eq!(rig.add(at(0), &[1]), Err(ProducerFenced));
    rig.add(at(1), &[2]).unwrap();
    assert_eq!(rig.end(at(0), Commit, V2), Err(ProducerFenced));
    assert_eq!(rig.end(at(0), Abort, V2), Err(ProducerFenced));
    assert_eq!(rig.state(), ("Ongoing".into(), at(1)));
}

#[test]
fn a_new_producer_aborts_what_the_old_one_left_and_fences_it() {
    let mut rig = ongoing(0);
    assert_eq!(rig.init(), Err(ConcurrentTransactions));
    let ending = rig.deliver().remove(0);
    assert_eq!((ending.producer, ending.outcome), (at(1), Abort));
    assert_eq!(rig.init(), Ok(at(2)));
    rig.add(at(2), &[0]).unwrap();
    for old in [at(0), at(1)] {
        assert_eq!(rig.init_as("a", Some(old)), Err(ProducerFenced));
        assert_eq!(rig.end(old, Commit, V2), Err(ProducerFenced));
    }
    // Another producer's commit is no answer to a retry.
    rig.end(at(2), Commit, V1).unwrap();
    rig.deliver();
    assert_eq!(rig.end(at(1), Commit, V2), Err(ProducerFenced));
}

#[test]
fn a_producer_that_repeats_its_request_for_an_epoch_gets_the_same_after_a_load() {
    let mut rig = Rig::new();
    rig.init().unwrap();
    assert_eq!(rig.init_as("a", Some(at(0))), Ok(at(1)));
    rig.restart();
    assert_eq!(rig.init_as("a", Some(at(0))), Ok(at(1)));
    assert_eq!(rig.init(), Ok(at(2)));
    assert_eq!(rig.init_as("a", Some(at(1))), Err(ProducerFenced));
}

#[test]
fn when_the_epochs_run_out_the_producer_gets_another_id() {
    let (last, next) = (at(LAST_EPOCH), Identity::new(1, 0));
    let mut rig = ongoing(LAST_EPOCH);
    assert_eq!(rig.end(last, Commit, V2), Ok(next));
    rig.restart();
    assert_eq!(rig.deliver()[0].producer, at(i16::MAX));
    rig.restart();
    assert_eq!(rig.end(last, Commit, V2), Ok(next));
    assert_eq!(rig.add(last, &[0]), Err(InvalidProducerIdMapping));
    assert_eq!(rig.add(next, &[0]), Ok(()));

    let mut rig = ongoing(LAST_EPOCH);
    rig.end(last, Abort, V1).unwrap();
    rig.deliver();
    assert_eq!(rig.init_as("a", Some(last)), Ok(next));
    assert_eq!(rig.init_as("a", Some(last)), Ok(next));

    let mut rig = ongoing(LAST_EPOCH);
    rig.pass(TIMEOUT_MS);
    assert_eq!(rig.deliver()[0].producer, at(i16::MAX));
    assert_eq!(rig.init_as("a", Some(last)), Ok(next));
}

#[test]
fn a_transaction_times_out_from_its_start_and_an_idle_id_expires() {
    let mut rig = ongoing(0);
    let started = rig.now;
    rig.pass(TIMEOUT_MS - 1);
    rig.add(at(0), &[1]).unwrap();
    rig.restart();
    assert_eq!(rig.coordinator.open(), (1, Some(started)));
    rig.pass(1);
    assert_eq!(rig.state(), ("PrepareAbort".into(), at(1)));
    rig.pass(IDLE_MS);
    rig.deliver();
    assert_eq!(rig.end(at(0), Commit, V1), Err(ProducerFenced));
    rig.pass(IDLE_MS - 1);
    assert_eq!(rig.coordinator.open(), (0, None));
    assert_eq!(rig.state().0, "CompleteAbort");
    rig.pass(1);
    rig.restart();
    assert_eq!(rig.coordinator.describe("a"), Err(TransactionalIdNotFound));
    assert_eq!(rig.add(at(1), &[0]), Err(InvalidProducerIdMapping));
    assert_eq!(rig.memory.used.get(), 0);
}

#[test]
fn a_list_has_what_passes_every_filter() {
    let mut rig = ongoing(0);
    rig.init_as("ab", None).unwrap();
    rig.pass(10);
    let list = |request| {
        let filter = Filter::new(request)?;
        let listed = rig.coordinator.list(&filter, rig.now);
        let ids = listed.map(|state| state.transactional_id.to_string());
        Ok((
            ids.collect::<Vec<_>>().join(" "),
            filter.unknown_states.len(),
        ))
    };
    let all = ListTransactionsRequest::default;
    let states = |names: &[&'static str]| names.iter().map(|&name| name.into()).collect();
    let pattern = |text: &'static str| all().with_transactional_id_pattern(Some(text.into()));
    for (request, ids, unknown) in [
        (all(), "a ab", 0),
        (
            all().with_state_filters(states(&["Empty", "Dead"])),
            "ab",
            0,
        ),
        (all().with_state_filters(states(&["ongoing"])), "", 1),
        (all().with_producer_id_filters(vec![1.into()]), "ab", 0),
        (pattern("a").with_duration_filter(9), "a", 0),
        (pattern("a").with_duration_filter(10), "", 0),
    ] {
        assert_eq!(list(request), Ok((ids.into(), unknown)));
    }
    assert_eq!(list(pattern("(")), Err(InvalidRegularExpression));
}

#[test]
fn a_record_of_kafkas_first_version_loads_and_one_of_a_later_does_not() {
    let fields: [&[u8]; 7] = [
        &[0, 0, 0, 0, 0, 0, 0, 7, 0, 3],
        &[0, 0, 0xea, 0x60, 2],
        &[0, 0, 0, 1, 0, 1, b't'],
        &[0, 0, 0, 1, 0, 0, 0, 5],
        &[0; 7],
        &[9, 0, 0, 0, 0, 0, 0, 0],
        &[8],
    ];
    let mut rig = Rig::new();
    let mut load = |version: u8| {
        let value = [&[0, version][..], &fields.concat()].concat();
        let mut batch = Builder::new(Codec::None);
        batch.record(rig.now, Some(b"\0\0\0\x01a"), Some(&value));
        rig.coordinator.load(&batch.finish())
    };
    assert!(load(2).is_err());
    load(0).unwrap();
    assert_eq!(rig.state(), ("PrepareCommit".into(), Identity::new(7, 3)));
    rig.coordinator.resume(rig.now);
    assert_eq!(rig.deliver()[0].partitions, members(&[5]));
}
