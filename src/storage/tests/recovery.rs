//! Rule 6: a start replays every journal, and can itself be cut short at any call.

use super::for_seeds;
use super::load::Load;
use super::node::{Node, POLICY, path, write_behind};
use crate::runtime::{BLOCK, FileSystem};
use crate::storage::sim::Fault;

fn crash_in_recovery(node: &mut Node, within_calls: u64) {
    node.fs.plan(Fault::Crash, node.rng.u64(..within_calls));
    let recovered = node.recover();
    assert!(
        recovered.is_ok() || node.fs.struck().is_some(),
        "{recovered:?}"
    );
}

#[test]
fn rule_6_every_journal_is_replayed_whatever_the_cores_are_now() {
    for_seeds(3, |seed| {
        let mut node = Node::with(seed, 6, POLICY);
        for (cores, journal_kib) in [(3, 256), (1, 256), (2, 128), (3, 512), (1, 512)] {
            (node.cores, node.journal_bytes) = (cores, journal_kib << 10);
            node.start();
            let names = node.fs.list(&path("")).unwrap();
            let journals = names.iter().filter(|name| name.ends_with(".journal"));
            assert_eq!(journals.count(), cores);
            (0..6).for_each(|client| node.produce(client, 700).unwrap());
            node.lose_power();
        }
        node.start();
    });
}

#[test]
fn rule_6_recovery_survives_its_own_crashes() {
    for_seeds(40, |seed| {
        let mut node = Node::with(seed, 2, POLICY);
        node.start();
        node.apply(&Load::SMALL);
        node.lose_power();
        for _ in 0..6 {
            node.cores = node.rng.usize(1..3);
            crash_in_recovery(&mut node, 100);
            match node.rng.bool() {
                true => node.kill(),
                false => node.lose_power(),
            }
        }
        node.start();
    });
}

#[test]
fn rule_6_a_torn_superblock_is_mended_before_its_twin_is_rewritten() {
    for_seeds(200, |seed| {
        let mut node = Node::new(seed);
        node.journal_bytes = 64 << 10;
        node.start();
        node.close();
        let journal = path("core0.journal");
        node.fs.damage(&journal, |bytes| bytes[BLOCK] ^= 1);
        crash_in_recovery(&mut node, 16);
        node.lose_power();
        node.start();
    });
}

#[test]
fn rule_6_what_a_killed_process_left_is_flushed_before_anything_rests_on_it() {
    for_seeds(60, |seed| {
        let mut node = Node::with(seed, 2, write_behind(1000, u64::MAX));
        node.start();
        (0..2).for_each(|client| node.produce(client, 1000).unwrap());
        node.close();
        node.start();
        (0..2).for_each(|client| node.produce(client, 1000).unwrap());
        if node.rng.bool() {
            node.fs.plan(Fault::Crash, node.rng.u64(..60));
            node.close();
        }
        node.kill();
        crash_in_recovery(&mut node, 120);
        node.lose_power();
        node.start();
    });
}

/// A node that has lost power with a record in each of `logs`, and will defer their replay.
fn with_backlog(seed: u64, logs: usize) -> Node {
    let mut node = Node::with(seed, logs, POLICY);
    node.deferred_bytes = Some(1 << 20);
    node.start();
    (0..logs).for_each(|client| node.produce(client, 700).unwrap());
    node.lose_power();
    node
}

fn names_ending(node: &Node, suffix: &str) -> usize {
    let names = node.fs.list(&path("")).unwrap();
    names.iter().filter(|name| name.ends_with(suffix)).count()
}

#[test]
fn rule_6_a_deferred_log_is_whole_when_opened_and_its_journal_goes_with_the_last() {
    let mut node = with_backlog(0, 20);
    node.recover().unwrap();
    assert_eq!(
        (names_ending(&node, "-9"), names_ending(&node, ".journal")),
        (0, 2)
    );
    node.serve(9).unwrap();
    node.produce(0, 700).unwrap();
    node.wait(1);
    assert_eq!(
        (names_ending(&node, "9"), names_ending(&node, ".journal")),
        (2, 1)
    );
    node.lose_power();
    node.start();
}

#[test]
fn rule_6_a_backlog_survives_crashes_while_its_logs_take_appends() {
    for_seeds(60, |seed| {
        let mut node = with_backlog(seed, 8);
        for _ in 0..4 {
            node.cores = *node.rng.choice(&[1, 2, 4]).unwrap();
            node.fs.plan(Fault::Crash, node.rng.u64(..400));
            let partition = node.rng.usize(..8);
            if node.recover().and_then(|()| node.serve(partition)).is_ok() {
                let client = node.clients[0].clone();
                let _ = node.run(async move { client.produce(700).await });
            }
            match node.rng.bool() {
                true => node.kill(),
                false => node.lose_power(),
            }
        }
        node.start();
    });
}

#[test]
fn rule_6_a_log_in_two_deferred_journals_gets_its_later_generation() {
    let mut node = with_backlog(0, 100);
    node.recover().unwrap();
    node.serve(0).unwrap();
    node.produce(0, 700).unwrap();
    node.lose_power();
    assert_eq!(names_ending(&node, ".journal"), 2);
    node.cores = 2;
    node.start();
}

#[test]
fn rule_4_a_backlog_is_never_replayed_into_a_log_that_was_removed_and_added_again() {
    let mut node = with_backlog(0, 100);
    node.recover().unwrap();
    node.serve(0).unwrap();
    node.remove_and_add(0).unwrap();
    node.lose_power();
    node.start();
}

#[test]
fn a_clean_close_leaves_nothing_to_replay() {
    let mut node = Node::with(0, 20, POLICY);
    node.start();
    (0..20).for_each(|client| node.produce(client, 5000).unwrap());
    node.close();
    node.lose_power();
    let calls = node.fs.calls();
    node.recover().unwrap();
    assert!(node.fs.calls() - calls < 30);
    (0..20).for_each(|partition| node.serve(partition).unwrap());
}
