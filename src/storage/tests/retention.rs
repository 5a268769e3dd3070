//! Retention and DeleteRecords.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use super::for_seeds;
use super::load::{Client, Load};
use super::node::{Node, POLICY, path, wall_clock};
use super::removals::Cleaning;
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};
use crate::runtime::{Access, FileSystem};
use crate::storage::layout::{LOG, segment_path};
use crate::storage::sim::Fault;
use crate::storage::{RetentionPolicy, Unavailable};

/// A started node whose one log has three batches in each of three segments, and one in a fourth.
fn filled(seed: u64, age_ms: Option<i64>, bytes: Option<u64>) -> Node {
    let mut node = Node::with(seed, 1, POLICY);
    node.partitions[0].ledger.borrow_mut().cleaning = Cleaning {
        retention: RetentionPolicy { age_ms, bytes },
        ..Cleaning::default()
    };
    node.start();
    for _ in 0..10 {
        node.produce(0, 20_000).unwrap();
        node.wait(1);
    }
    node
}

fn offset_of(node: &Node, batch: usize) -> Offset {
    let ledger = node.partitions[0].ledger.borrow();
    ledger.batches[batch].header.base_offset()
}

fn retain(node: &Node) -> Offset {
    node.first(async |client| client.retain().await).unwrap();
    node.clients[0].log.start_offset()
}

#[test]
fn a_segment_goes_once_its_newest_record_is_too_old() {
    let node = filled(0, Some(8_500), None);
    assert_eq!(retain(&node), Offset(0));
    node.wait(1);
    assert_eq!(retain(&node), offset_of(&node, 3));
    assert_eq!(node.metrics.retention_segments.get(), 1);
    let read = node.first(async |client| client.read(Offset(0), 1).await);
    assert_eq!(read, Err(Unavailable::Deleted));
}

#[test]
fn retention_by_size_leaves_at_least_that_size() {
    let mut node = filled(0, None, Some(80_000));
    assert_eq!(retain(&node), offset_of(&node, 6));
    node.lose_power();
    node.start();
    node.assert_tidy();
    assert_eq!(node.clients[0].log.start_offset(), offset_of(&node, 6));
}

#[test]
fn a_deleted_segment_is_cut_down_only_beside_producers_and_without_readers() {
    for (producing, reading) in [(true, false), (true, true), (false, false)] {
        let node = filled(0, None, Some(80_000));
        let first = segment_path(&node.clients[0].log.dir, Offset(0), LOG);
        let size = node.fs.watch_size(&first);
        let _reader = reading.then(|| node.fs.open(&first, Access::Read).unwrap());
        node.wait(60);
        if producing {
            node.produce(0, 100).unwrap();
        }
        assert!(retain(&node) > Offset(0));
        assert_eq!(size() == 0, producing && !reading, "{producing} {reading}");
    }
}

#[test]
fn a_quiet_log_loses_its_active_segment_and_goes_on_at_its_offset() {
    for idle in [3, 60] {
        let mut node = filled(idle, Some(2_000), None);
        node.wait(idle);
        let end = node.clients[0].log.end_offset();
        assert_eq!(retain(&node), end);
        assert_eq!(node.clients[0].log.size(), 0);
        node.assert_tidy();
        node.produce(0, 100).unwrap();
        node.lose_power();
        node.start();
        assert_eq!(offset_of(&node, 10), end);
        assert_eq!(node.clients[0].log.start_offset(), end);
    }
}

#[test]
fn a_crash_at_any_call_of_a_deletion_leaves_a_whole_log() {
    for_seeds(4, |seed| {
        for calls in 0.. {
            let mut node = filled(seed << 16 | calls, Some(5_000), None);
            node.wait([0, 60][seed as usize % 2]);
            node.fs.plan(Fault::Crash, calls);
            let (client, offset) = (node.clients[0].clone(), offset_of(&node, 4).next());
            let done = node.run(async move {
                client.delete_before(offset).await?;
                client.retain().await
            });
            if node.rng.bool() {
                // The next process finishes the work, on names that are not durable yet.
                node.kill();
                node.start();
            }
            node.lose_power();
            node.start();
            node.assert_tidy();
            node.produce(0, 100).unwrap();
            if done.is_ok() {
                assert!(calls > 5);
                break;
            }
        }
    });
}

#[test]
fn a_start_that_was_acknowledged_survives_under_large_appends_and_a_full_journal() {
    let journal_was_full = Rc::new(Cell::new(false));
    let is_paused = |client: &Client| client.log.inner.borrow().paused;
    for_seeds(20, |seed| {
        let mut node = Node::with(seed, 12, POLICY);
        (node.journal_bytes, node.limits.direct_bytes) = (64 << 10, 6 << 10);
        node.start();
        let full = journal_was_full.clone();
        node.monitor = Box::new(move |node| {
            full.set(full.get() || node.clients.iter().any(is_paused));
        });
        let _traffic = node.traffic(&Load::MIXED);
        let deletions = node.clients.iter().cloned().map(|client| {
            Box::pin(async move {
                for _ in 0..20 {
                    client.pause(Load::MIXED.longest_pause * 10).await;
                    let (before, offset) =
                        (client.log.start_offset(), client.log.committed_offset());
                    client.delete_before(offset).await.unwrap();
                    // The worst moment for the power to go.
                    if offset > before && is_paused(&client) {
                        break;
                    }
                }
            })
        });
        node.run(futures_util::future::select_all(deletions))
            .unwrap();
        node.lose_power();
        node.start();
    });
    assert!(journal_was_full.get());
}

/// Polls `work` this many times, and then drops it.
async fn give_up(work: impl Future, polls: usize) {
    let (mut work, mut polls) = (pin!(work), 0..polls);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending if polls.next().is_some() => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
}

#[test]
fn a_deletion_whose_client_leaves_does_not_disturb_the_log() {
    for_seeds(20, |seed| {
        let mut node = Node::with(seed, 12, POLICY);
        (node.journal_bytes, node.limits.direct_bytes) = (64 << 10, 6 << 10);
        node.start();
        let _traffic = node.traffic(&Load::MIXED);
        let deletions = node.clients.iter().cloned().map(|client| async move {
            for round in 0..20 {
                client.pause(Load::MIXED.longest_pause * 10).await;
                give_up(
                    client.delete_before(client.log.committed_offset()),
                    round % 4,
                )
                .await;
            }
        });
        node.run(futures_util::future::join_all(deletions)).unwrap();
        node.lose_power();
        node.start();
    });
}

#[test]
fn searches_and_epochs_begin_at_the_start() {
    let mut node = filled(0, None, None);
    node.close();
    node.start();
    (0..2).for_each(|_| node.produce(0, 100).unwrap());
    let start = offset_of(&node, 10).next();
    let found = node.first(async move |client| {
        client.delete_before(start).await.unwrap();
        client.store.find_by_time(&client.log, Timestamp(0)).await
    });
    assert_eq!(found.unwrap().unwrap().0, start);
    let epochs = node.clients[0].log.epochs();
    assert_eq!(epochs.around(LeaderEpoch(1)), (None, Some(start)));
}

#[test]
fn retention_frees_a_disk_that_refuses_records() {
    let node = filled(0, None, Some(0));
    let used = u64::MAX - 1 - {
        node.fs.set_capacity(u64::MAX - 1);
        node.fs.space().unwrap().free
    };
    node.fs.set_capacity(used + (64 << 10));
    node.wait(2);
    assert_eq!(node.produce(0, 100), Err(Unavailable::LowSpace));
    assert_eq!(retain(&node), node.clients[0].log.end_offset());
    assert!(node.fs.space().unwrap().free > 200_000);
}

#[test]
fn the_outline_of_a_closed_log_says_when_to_open_it() {
    let mut node = filled(0, None, None);
    node.close();
    node.recover().unwrap();
    let outline = |node: &Node| {
        let (store, id) = (node.stores[0].clone(), node.partitions[0].id);
        (node.run(async move { store.outline(id, "t-0").await })).unwrap()
    };
    let now = wall_clock(&node.executor);
    let due = |age_ms| {
        let policy = RetentionPolicy {
            age_ms: Some(age_ms),
            bytes: None,
        };
        outline(&node).unwrap().needs_retention(&policy, now)
    };
    assert!(due(7_000) && !due(9_000));
    let draft = path(&format!("t-0/{:020}.log.cleaned1", 0));
    node.fs.open(&draft, crate::runtime::Access::Write).unwrap();
    assert!(outline(&node).is_none());
}

#[test]
fn a_missing_first_segment_is_damage_and_not_a_deletion() {
    let mut node = filled(0, None, Some(130_000));
    let start = retain(&node);
    node.close();
    let first = path(&format!("t-0/{:020}.log", start.0));
    node.fs.remove_file(&first).unwrap();
    node.recover().unwrap();
    assert!(node.open(0).is_err());
}

#[test]
fn producers_expire_in_a_log_that_stays_in_the_journal() {
    let node = filled(0, None, None);
    let log = &node.clients[0].log;
    let seen = |id| Some(log.producers().get(ProducerId(id))?.last_seen);
    let mut times: Vec<Timestamp> = (0..3).filter_map(seen).collect();
    times.sort();
    log.expire_producers(times[0]);
    assert!(log.inner.borrow().open && times.len() > 1);
    assert_eq!((0..3).filter_map(seen).count(), times.len() - 1);
}
