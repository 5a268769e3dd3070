//! Rule 5: what a checkpoint makes durable before it frees the journal, and what it costs.

use std::cell::Cell;
use std::rc::Rc;

use futures_lite::future::{poll_once, zip};

use super::for_seeds;
use super::load::Load;
use super::node::{Node, POLICY, path};
use crate::runtime::FileSystem;
use crate::storage::log::Inner;
use crate::storage::sim::Fault;
use crate::storage::{AppendPolicy, RollPolicy};

#[test]
fn rule_5_the_journal_is_freed_only_of_what_is_durable_elsewhere() {
    let mut checkpoints = 0;
    for_seeds(30, |seed| {
        let mut node = Node::with(seed, 3, POLICY);
        node.journal_bytes = 128 << 10;
        node.survive_power_cuts(&Load::SMALL, 400);
        checkpoints += node.metrics.checkpoints.get();
    });
    assert!(checkpoints > 0);
}

#[test]
fn rule_5_a_log_is_settled_wholly_or_not_at_all() {
    // With many logs, one flush of the file system stands in for theirs.
    for (logs, seeds) in [(2, 60), (30, 8)] {
        for_seeds(seeds, |seed| {
            let mut node = Node::with(seed, logs, POLICY);
            node.start();
            for _ in 0..2 {
                (0..logs).for_each(|client| node.produce(client, 5000).unwrap());
                node.fs.plan(Fault::Crash, node.rng.u64(..logs as u64 * 35));
                node.wait(40);
                node.lose_power();
                node.start();
            }
        });
    }
}

#[test]
fn rule_5_the_head_never_passes_a_frame_that_a_log_joins_during_a_checkpoint() {
    let mut node = Node::with(0, 2, POLICY);
    node.start();
    node.produce(0, 100).unwrap();
    let (gone, joining) = (node.clients[0].clone(), node.clients[1].clone());
    let turn = async move {
        // A frame is staged that no log pins.
        poll_once(gone.produce(100)).await;
        gone.store.discard(&gone.log).await.unwrap();
        zip(gone.store.advance_head(), joining.produce(100)).await.1
    };
    node.run(turn).unwrap().unwrap();
    node.partitions.remove(0);
    node.lose_power();
    node.start();
}

#[test]
fn rule_5_index_entries_move_from_the_journal_to_their_files_without_loss() {
    let dense = AppendPolicy {
        index_interval: 0,
        roll: RollPolicy {
            bytes: 1 << 30,
            ..POLICY.roll
        },
        ..POLICY
    };
    let tiny = Load {
        producers: 20,
        batches: 80,
        sizes: &[1..10, 10..50],
        consumers: 1,
        ..Load::SMALL
    };
    for_seeds(4, |seed| {
        Node::with(seed, 1, dense).survive_power_cuts(&tiny, 3000);
    });
}

#[test]
fn rule_5_direct_rounds_that_find_the_journal_full_settle_their_logs() {
    let paused = Rc::new(Cell::new(false));
    for_seeds(6, |seed| {
        let mut node = Node::with(seed, 16, POLICY);
        node.journal_bytes = 64 << 10;
        let seen = paused.clone();
        node.monitor = Box::new(move |node| {
            let mut logs = node.clients.iter().map(|client| &client.log);
            seen.set(seen.get() || logs.any(|log| log.inner.borrow().paused));
        });
        node.survive_power_cuts(&Load::LARGE, 1500);
    });
    assert!(paused.get());
}

#[test]
fn rule_5_many_busy_logs_are_carried_and_not_settled() {
    const LOGS: usize = 64;
    let mut node = Node::with(0, LOGS, POLICY);
    (node.journal_bytes, node.limits.dirty_bytes) = (1 << 20, 16 << 20);
    node.start();
    for round in 0..12 {
        (0..LOGS).for_each(|client| node.produce(client, 500 + 50 * client + round).unwrap());
    }
    assert!(node.metrics.journal_bytes.get() > 3 * node.journal_bytes);
    let generations = node
        .clients
        .iter()
        .map(|c| c.log.inner.borrow().generation.0);
    assert_eq!(generations.max(), Some(1));
    node.lose_power();
    node.start();
}

#[test]
fn rule_5_quiet_logs_are_carried_without_flushes_and_settled_with_few() {
    const QUIET: usize = 500;
    let mut node = Node::with(0, 1 + QUIET, POLICY);
    (node.journal_bytes, node.limits.dirty_bytes) = (2 << 20, 16 << 20);
    node.start();
    node.apply(&Load {
        producers: 1,
        batches: 1,
        sizes: &[10..20, 20..30],
        ..Load::SMALL
    });
    (1..10).for_each(|client| node.produce(client, 9000).unwrap());
    let others = |node: &Node| node.fs.flushes() as i64 - node.metrics.journal_commits.get() as i64;

    let before = others(&node);
    (0..1000).for_each(|_| node.produce(0, 10).unwrap());
    assert!(node.metrics.journal_bytes.get() > 2 * node.journal_bytes);
    let carried = |log: &Inner| log.pin > Some(log.began);
    assert!(node.clients.iter().all(|c| carried(&c.log.inner.borrow())));
    let names = node.fs.list(&path("")).unwrap();
    assert_eq!(
        names.iter().filter(|name| name.starts_with("t-")).count(),
        1
    );
    assert!(others(&node) - before < 60, "{}", others(&node) - before);

    let before = others(&node);
    node.wait(40);
    assert_eq!(node.stores[0].memory().dirty.get(), 0);
    assert!(others(&node) - before < 20, "{}", others(&node) - before);
    node.lose_power();
    node.start();
}
