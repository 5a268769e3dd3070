//! Compaction.

use std::collections::BTreeSet;

use super::for_seeds;
use super::node::{Node, POLICY, path};
use super::removals::{Cleaning, Record};
use crate::batch::Header;
use crate::model::Offset;
use crate::runtime::{Access, FileSystem};
use crate::storage::sim::Fault;
use crate::storage::{AppendPolicy, CompactionPolicy, RollPolicy};

/// Compacts all of a log whose last append was a second ago.
pub const EAGER: CompactionPolicy = CompactionPolicy {
    min_dirty_ratio: 0.0,
    min_lag_ms: 0,
    max_lag_ms: 500,
    tombstone_ms: 10_000,
    tombstones_before: Offset::MAX,
    segment_bytes: 64 << 10,
};

const KEYS: u32 = 40;

pub fn filled(seed: u64, policy: CompactionPolicy, key_bytes: usize) -> Node {
    let roll = RollPolicy {
        bytes: 8 << 10,
        ..POLICY.roll
    };
    let mut node = Node::with(seed, 1, AppendPolicy { roll, ..POLICY });
    node.partitions[0].ledger.borrow_mut().cleaning = Cleaning {
        compaction: Some(policy),
        keys: KEYS,
        key_bytes,
        ..Cleaning::default()
    };
    node.start();
    fill(&node, 50);
    node
}

fn fill(node: &Node, batches: usize) {
    (0..batches).for_each(|_| node.produce(0, 900).unwrap());
    node.wait(1);
}

/// Returns what is left, which the ledger has checked.
pub fn compact(node: &Node) -> Vec<(Header, Vec<Record>)> {
    let left = node.first(async |client| {
        client.compact().await?;
        client.read_all().await?;
        client.dump().await
    });
    left.unwrap()
}

fn records(batches: &[(Header, Vec<Record>)]) -> impl Iterator<Item = &Record> {
    batches.iter().flat_map(|(_, records)| records)
}

fn has_each_key_once(batches: &[(Header, Vec<Record>)]) -> bool {
    let mut keys = BTreeSet::new();
    records(batches).all(|record| keys.insert(&record.key))
}

fn passes(node: &Node) -> u64 {
    node.metrics.compaction_passes.get()
}

fn first_log() -> std::path::PathBuf {
    path(&format!("t-0/{:020}.log", 0))
}

#[test]
fn each_key_is_left_once_and_small_segments_are_merged() {
    for_seeds(10, |seed| {
        let node = filled(seed, EAGER, 1 << 20);
        for round in 1..=2 {
            assert!(has_each_key_once(&compact(&node)));
            assert_eq!(passes(&node), round);
            assert_eq!(node.clients[0].log.inner.borrow().state.segments.len(), 2);
            node.assert_tidy();
            fill(&node, 20);
        }
    });
}

#[test]
fn keys_that_do_not_fit_take_more_passes() {
    for_seeds(10, |seed| {
        let node = filled(seed, EAGER, 300);
        assert!(has_each_key_once(&compact(&node)));
        assert!(passes(&node) > 3);
    });
}

#[test]
fn batches_larger_than_a_read_and_segments_larger_than_a_step_are_compacted() {
    let policy = CompactionPolicy {
        segment_bytes: 1 << 30,
        ..EAGER
    };
    let mut node = filled(1, policy, 1 << 20);
    while node.clients[0].log.size() < 9 << 20 {
        let size = node.rng.usize(100_000..900_000);
        node.produce(0, size).unwrap();
    }
    node.wait(1);
    assert!(has_each_key_once(&compact(&node)));
    assert!(node.metrics.compaction_bytes_out.get() > 1 << 20);
}

#[test]
fn a_tombstone_stays_for_its_time_after_the_first_pass_and_then_goes() {
    let mut node = filled(1, EAGER, 1 << 20);
    let tombstones = |batches: &[_]| records(batches).filter(|r| r.value.is_none()).count();
    node.wait(100);
    let first = compact(&node);
    assert!(tombstones(&first) > 0);
    for (header, records) in &first {
        let has_tombstone = records.iter().any(|record| record.value.is_none());
        assert_eq!(header.delete_horizon().is_some(), has_tombstone);
    }
    node.lose_power();
    node.start();
    node.wait(9);
    assert_eq!(compact(&node), first);
    node.wait(1);
    assert_eq!(tombstones(&compact(&node)), 0);
    compact(&node);
    assert_eq!(passes(&node), 2);
}

#[test]
fn an_emptied_batch_stays_only_as_the_last_of_its_producer_or_segment() {
    let mut emptied = 0;
    for_seeds(10, |seed| {
        let policy = CompactionPolicy {
            tombstone_ms: 0,
            ..EAGER
        };
        let node = filled(seed, policy, 1 << 20);
        compact(&node);
        let (left, log) = (compact(&node), &node.clients[0].log);
        let mut needed = BTreeSet::from_iter(log.producers().last_batches());
        let ledger = node.partitions[0].ledger.borrow();
        needed.insert(ledger.batches.last().unwrap().header.base_offset());
        for (header, records) in left {
            assert!(needed.remove(&header.base_offset()) || !records.is_empty());
            emptied += usize::from(records.is_empty());
        }
        assert_eq!(needed, BTreeSet::new());
    });
    assert!(emptied > 0);
}

#[test]
fn the_ratio_and_the_lags_decide_when_a_pass_runs() {
    let policy = CompactionPolicy {
        min_dirty_ratio: 0.6,
        min_lag_ms: 5_000,
        max_lag_ms: 60_000,
        tombstone_ms: i64::MAX,
        ..EAGER
    };
    let node = filled(0, policy, 1 << 20);
    let passes_after = |seconds| {
        node.wait(seconds);
        compact(&node);
        passes(&node)
    };
    assert_eq!([passes_after(0), passes_after(5)], [0, 1]);
    fill(&node, 5);
    assert_eq!([passes_after(10), passes_after(50)], [1, 2]);
    assert!(has_each_key_once(&compact(&node)));
}

#[test]
fn a_fault_at_any_call_of_a_pass_changes_no_latest_value() {
    for_seeds(4, |seed| {
        let policy = CompactionPolicy {
            tombstone_ms: 0,
            segment_bytes: 20 << 10,
            max_lag_ms: [500, i64::MAX][seed as usize % 2],
            ..EAGER
        };
        for calls in 0.. {
            let mut node = filled(seed << 16 | calls, policy, 1 << 20);
            let fault = [Fault::Crash, Fault::Error][seed as usize / 2 % 2];
            node.fs.plan(fault, calls);
            let client = node.clients[0].clone();
            let _ = node.run(async move { client.compact().await.and(client.compact().await) });
            let struck = node.fs.struck();
            if node.rng.bool() {
                node.kill();
                node.start();
            }
            node.lose_power();
            node.start();
            node.assert_tidy();
            compact(&node);
            if struck.is_none() {
                assert!(calls > 40);
                break;
            }
        }
    });
}

#[test]
fn a_pass_without_space_is_given_up_and_tried_later() {
    let node = filled(0, EAGER, 1 << 20);
    node.fs.set_capacity(32 << 20);
    assert!(!has_each_key_once(&compact(&node)));
    assert_eq!(node.metrics.compaction_failures.get(), 1);
    node.assert_tidy();
    fill(&node, 1);
    node.fs.set_capacity(u64::MAX);
    node.wait(300);
    assert!(has_each_key_once(&compact(&node)));
}

#[test]
fn a_damaged_batch_ends_the_pass_and_is_left_as_it_is() {
    // In the base offset, which has no checksum, and in the records.
    for byte in [3, 70] {
        let node = filled(0, EAGER, 1 << 20);
        node.fs.damage(&first_log(), |bytes| bytes[byte] ^= 1);
        let damaged = node.fs.bytes(&first_log());
        node.first(async |client| client.compact().await).unwrap();
        assert_eq!(node.metrics.compaction_failures.get(), 1);
        assert!(node.fs.bytes(&first_log()) == damaged);
        node.assert_tidy();
        node.produce(0, 100).unwrap();
    }
}

#[test]
fn indexes_are_rebuilt_and_a_log_is_salvaged_over_gaps() {
    let mut node = filled(0, EAGER, 1 << 20);
    let left = compact(&node);
    let index = first_log().with_extension("index");
    let entries = node.fs.bytes(&index);
    node.close();
    node.fs.remove_file(&index).unwrap();
    node.start();
    assert!(!entries.is_empty() && node.fs.bytes(&index) == entries);

    node.close();
    node.fs.remove_file(&path("t-0/partition.state")).unwrap();
    node.fs.open(&path("t-0/salvage"), Access::Write).unwrap();
    node.recover().unwrap();
    let client = node.open(0).unwrap();
    assert_eq!(client.log.start_offset(), Offset(0));
    let salvaged = node.run(async move { client.dump().await });
    assert_eq!(salvaged.unwrap().unwrap(), left);
}
