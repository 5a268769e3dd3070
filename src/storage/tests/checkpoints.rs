//! Rule 5: what a checkpoint makes durable before it frees the journal, and what it costs.

use std::time::Duration;

use super::for_seeds;
use super::load::Load;
use super::node::{Node, POLICY};
use crate::storage::sim::Fault;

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
    for_seeds(40, |seed| {
        let mut node = Node::with(seed, 12, POLICY);
        node.journal_bytes = 64 << 10;
        node.monitor = Box::new(|node| {
            for client in &node.clients {
                let pin = client.log.inner.borrow().pin;
                assert!(pin.is_none_or(|pin| pin >= client.store.head()));
            }
        });
        node.start();
        node.apply(&Load {
            producers: 1,
            batches: 12,
            longest_pause: Duration::from_millis(8),
            ..Load::SMALL
        });
        node.lose_power();
        node.start();
    });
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
    let others = |node: &Node| node.fs.flushes() as i64 - node.metrics.journal_commits.get() as i64;

    let before = others(&node);
    (0..1000).for_each(|_| node.produce(0, 10).unwrap());
    assert!(node.metrics.journal_bytes.get() > 2 * node.journal_bytes);
    let carried = |log: &crate::storage::log::Inner| log.pin > Some(log.began);
    assert!(node.clients.iter().all(|c| carried(&c.log.inner.borrow())));
    assert!(others(&node) - before < 60, "{}", others(&node) - before);

    let before = others(&node);
    node.wait(40);
    assert_eq!(node.stores[0].memory().dirty.get(), 0);
    assert!(others(&node) - before < 20, "{}", others(&node) - before);
    node.lose_power();
    node.start();
}
