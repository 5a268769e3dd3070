//! Rule 8, and the limit on memory.

use std::time::Duration;

use super::for_seeds;
use super::load::Load;
use super::node::{NoStart, Node, POLICY};
use crate::runtime::BLOCK;
use crate::storage::{AppendPolicy, StorageError, Unavailable};

const ONE_EACH: Load = Load {
    producers: 1,
    batches: 1,
    ..Load::SMALL
};

#[test]
fn rule_8_low_space_refuses_records_while_reads_recovery_and_deletion_go_on() {
    for_seeds(2, |seed| {
        let mut node = Node::with(seed, 3, POLICY);
        node.cores = 2;
        node.start();
        node.fs.set_capacity(5 << 20);
        let endless = Load {
            batches: usize::MAX,
            ..Load::MIXED
        };
        let refusals = node.run(node.traffic(&endless)).unwrap();
        assert_eq!(refusals, [Unavailable::LowSpace; 9]);
        assert!(node.metrics.segment_bytes.get() > 1 << 20);

        let client = node.clients[0].clone();
        let read = node.run(async move { client.read_all().await });
        assert_eq!(read.unwrap(), Ok(()));
        node.lose_power();
        node.start();
        node.delete(2).unwrap();
        node.delete(1).unwrap();
        assert_eq!(node.produce(0, 30_000), Ok(()));
    });
}

#[test]
fn rule_8_a_disk_that_others_fill_under_load_refuses_records_and_stays_online() {
    for_seeds(10, |seed| {
        let mut node = Node::with(seed, 3, POLICY);
        (node.cores, node.limits.direct_bytes) = (2, 16 << 10);
        node.start();
        let (fs, sleep) = (node.fs.clone(), Duration::from_millis(node.rng.u64(5..50)));
        let sleep = node.executor.sleep(sleep);
        node.executor.spawn(async move {
            sleep.await;
            fs.fill();
        });
        let endless = Load {
            batches: usize::MAX,
            ..Load::MIXED
        };
        let refusals = node.run(node.traffic(&endless)).unwrap();
        assert_eq!(refusals, [Unavailable::LowSpace; 9]);

        match seed % 3 {
            0 => node.kill(),
            1 => node.lose_power(),
            _ => node.close(),
        }
        node.fs.fill();
        node.start();
        assert_eq!(node.produce(0, 100), Err(Unavailable::LowSpace));
        node.delete(2).unwrap();
        node.fs.set_capacity(u64::MAX);
        assert_eq!(node.produce(0, 100), Ok(()));
    });
}

#[test]
fn rule_8_coordinators_go_on_into_the_reserve_and_leave_enough_for_a_replay() {
    let mut node = Node::with(0, 1, POLICY);
    let essential = AppendPolicy {
        is_essential: true,
        ..POLICY
    };
    node.create("offsets-0".into(), essential);
    node.limits.sharers = 1;
    node.start();
    node.wait(2);
    node.fs.fill();
    node.wait(2);
    assert_eq!(node.produce(0, 100), Err(Unavailable::LowSpace));
    let mut commits = 0;
    while node.stores[0].takes_commits() {
        node.produce(1, 1000).unwrap();
        commits += 1;
    }
    assert!(commits > 100, "{commits}");
    node.produce(1, 1000).unwrap();
    let refusal = std::iter::repeat_with(|| node.produce(1, 1000)).find_map(Result::err);
    assert_eq!(refusal, Some(Unavailable::LowSpace));
    node.kill();
    node.fs.fill();
    node.start();

    // Nobody has to ask.
    node.wait(2);
    assert!(node.stores[0].is_full());
    node.fs.set_capacity(u64::MAX);
    node.wait(2);
    assert!(node.stores[0].takes_commits() && !node.stores[0].is_full());
}

#[test]
fn a_disk_on_which_others_take_the_reserve_too_goes_offline_and_loses_nothing() {
    for_seeds(3, |seed| {
        let mut node = Node::with(seed, 2, POLICY);
        node.start();
        node.apply(&ONE_EACH);
        node.fs.set_capacity(0);
        let refusals = node.run(node.traffic(&Load::LARGE)).unwrap();
        assert_eq!(refusals, [Unavailable::Offline; 6]);
        node.kill();
        let start = node.recover();
        assert!(matches!(
            start,
            Err(NoStart::Recovery(StorageError::Io { .. }))
        ));
        node.fs.set_capacity(u64::MAX);
        node.start();
    });
}

#[test]
fn refused_batches_leave_no_memory_behind_that_would_stall_later_ones() {
    let mut node = Node::with(0, 20, POLICY);
    node.limits.dirty_bytes = 8 * BLOCK;
    node.start();
    node.fs.set_capacity(1 << 20);
    let refusals = node.run(node.traffic(&ONE_EACH)).unwrap();
    assert_eq!(refusals, [Unavailable::LowSpace; 20]);
    node.fs.set_capacity(u64::MAX);
    // The caller may turn a batch down after its admission, as it does a duplicate.
    for client in node.clients.clone() {
        let admit = async move { client.store.admit(&client.log, 100, &POLICY).await };
        node.run(admit).unwrap().unwrap();
    }
    assert_eq!(node.produce(0, 100), Ok(()));
}

#[test]
fn more_logs_than_memory_has_blocks_for_take_turns() {
    for_seeds(5, |seed| {
        let mut node = Node::with(seed, 40, POLICY);
        (node.journal_bytes, node.limits.dirty_bytes) = (2 << 20, 8 * BLOCK);
        node.monitor = Box::new(|node| {
            let dirty = node.stores.iter().map(|store| store.memory().dirty.get());
            assert!(dirty.sum::<usize>() <= 12 * BLOCK);
        });
        node.start();
        let began = node.executor.now();
        (0..2).for_each(|_| node.apply(&ONE_EACH));
        // Neither the idle timer nor a tick had to help.
        assert!(node.executor.now() - began < Duration::from_millis(900));
        node.lose_power();
        node.start();
    });
}

#[test]
fn an_append_that_waits_for_memory_goes_on_as_soon_as_a_write_frees_some() {
    for_seeds(20, |seed| {
        let mut node = Node::with(seed, 2, POLICY);
        (node.journal_bytes, node.limits.dirty_bytes) = (2 << 20, 32 << 10);
        node.start();
        node.apply(&Load::MIXED);
        assert!(node.executor.now() < Duration::from_millis(900));
    });
}
