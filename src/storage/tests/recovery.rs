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
