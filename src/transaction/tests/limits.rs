//! Memory, and the size of a transaction.

use kafka_protocol::ResponseError::{CoordinatorNotAvailable, PolicyViolation};

use super::rig::Rig;
use crate::transaction::requests::MAX_PARTITIONS;

#[test]
fn at_the_memory_limit_the_ids_that_were_idle_longest_go_and_open_transactions_stay() {
    let mut rig = Rig::with_memory(10_000);
    let producer = rig.init().unwrap();
    rig.add(producer, &[0]).unwrap();
    for serial in 0..1_000 {
        rig.pass(1);
        rig.init_as(&format!("short-{serial}"), None).unwrap();
        assert!(rig.memory.used.get() <= 10_000);
    }
    rig.restart();
    let known = |id| rig.coordinator.describe(id).is_ok();
    assert_eq!(
        ["a", "short-900", "short-980"].map(known),
        [true, false, true]
    );

    let many = Vec::from_iter(0..1_000);
    assert_eq!(rig.add(producer, &many), Err(CoordinatorNotAvailable));
    assert_eq!(rig.add(producer, &many[..50]), Ok(()));
}

#[test]
fn a_transaction_with_too_many_partitions_keeps_those_that_it_had() {
    let mut rig = Rig::new();
    let producer = rig.init().unwrap();
    let all = Vec::from_iter(0..MAX_PARTITIONS as i32);
    assert_eq!(rig.add(producer, &all), Ok(()));
    assert_eq!(rig.add(producer, &[0, -1]), Err(PolicyViolation));
    assert_eq!(rig.coordinator.ids["a"].partitions.len(), MAX_PARTITIONS);
}
