//! The high watermark, and what stops at it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;

use super::load::{Client, bytes_of};
use super::node::{Node, POLICY, wall_clock};
use super::removals::Cleaning;
use crate::batch;
use crate::model::Offset;
use crate::runtime::Disk;
use crate::storage::sim::FakeDisk;
use crate::storage::{CompactionPolicy, RetentionPolicy, Want};

fn with_batches(count: usize, cleaning: Cleaning) -> (Node, Client) {
    let mut node = Node::with(0, 1, POLICY).with_peers();
    node.partitions[0].ledger.borrow_mut().cleaning = cleaning;
    node.start();
    (0..count).for_each(|_| node.produce(0, 2000).unwrap());
    let client = node.clients[0].clone();
    (node, client)
}

fn base_of(client: &Client, batch: usize) -> Offset {
    client.ledger().batches[batch].header.base_offset()
}

fn all_from(offset: Offset, before: Offset) -> Want {
    Want {
        offset,
        before,
        max_bytes: 1 << 20,
        at_least_one: true,
        files: true,
    }
}

#[test]
fn an_append_is_replicated_once_both_the_commit_and_the_bound_have_passed_it() {
    let (node, client) = with_batches(0, Cleaning::default());
    let poll = |ticket| (client.log).poll_replicated(ticket, &Context::from_waker(Waker::noop()));
    let (first, _) = node.first(async |client| client.append(100, 0).await.unwrap());
    client.bound(first.end());
    assert!(poll(first).is_pending());
    node.wait(1);
    assert_eq!(poll(first), Poll::Ready(Ok(())));

    let (second, _) = node.first(async |client| client.append(100, 0).await.unwrap());
    node.wait(1);
    assert!(poll(second).is_pending());
    client.bound(Offset(0));
    assert_eq!(client.log.high_watermark(), first.end());
    client.bound(second.end());
    assert_eq!(poll(second), Poll::Ready(Ok(())));
}

#[test]
fn a_log_opens_with_its_stored_high_watermark_and_stays_there() {
    let (mut node, client) = with_batches(10, Cleaning::default());
    let mark = base_of(&client, 6);
    client.bound(mark);
    node.close();
    node.start();
    node.produce(0, 100).unwrap();
    assert_eq!(node.clients[0].log.high_watermark(), mark);
    node.lose_power();
    node.start();
    assert_eq!(node.clients[0].log.high_watermark(), mark);
}

#[test]
fn a_read_returns_exactly_the_batches_that_end_before_its_bound() {
    let (mut node, _) = with_batches(25, Cleaning::default());
    // From memory, and then from the file.
    for _ in 0..2 {
        node.first(async |client| {
            for before in (0..client.log.end_offset().0 + 2).map(Offset) {
                let (mut offset, mut count) = (Offset(0), 0);
                loop {
                    let mut pieces = Vec::new();
                    let read =
                        client
                            .store
                            .read(&client.log, all_from(offset, before), &mut pieces);
                    offset = read.await.unwrap().next;
                    match batch::split(&bytes_of(&pieces).unwrap()).count() {
                        0 => break,
                        read => count += read,
                    }
                }
                assert_eq!(count, client.ledger().count_before(before));
            }
        });
        node.close();
        node.start();
    }
}

#[test]
fn a_recent_read_has_what_is_not_committed_and_never_goes_to_the_files() {
    let (mut node, _) = with_batches(3, Cleaning::default());
    node.close();
    node.start();
    node.first(async |client| {
        let (store, log, end) = (&client.store, &client.log, client.log.end_offset());
        let (ticket, _) = client.append(100, 0).await.unwrap();
        let (want, mut pieces) = (all_from(end, Offset::MAX), Vec::new());
        let committed = store.read(log, want, &mut pieces).now_or_never();
        assert_eq!(committed.unwrap().unwrap().bytes, 0);
        assert_eq!(
            store.read_recent(log, want, &mut pieces).unwrap().next,
            ticket.end()
        );
        assert_eq!(bytes_of(&pieces).unwrap(), client.ledger().batches[3].bytes);
        assert!(
            store
                .read_recent(log, all_from(Offset(0), Offset::MAX), &mut pieces)
                .is_none()
        );
    });
}

#[test]
fn the_latest_time_is_the_latest_below_the_high_watermark() {
    let (node, _) = with_batches(70, Cleaning::default());
    node.first(async |client| {
        for count in 0..70 {
            client.bound(base_of(&client, count));
            let found = client.store.find_latest_time(&client.log).await.unwrap();
            let ledger = client.ledger();
            let records = ledger.batches[..count]
                .iter()
                .flat_map(|batch| &batch.records);
            let latest = records.rev().max_by_key(|record| record.time);
            assert_eq!(found, latest.map(|record| (record.offset, record.time)));
        }
    });
}

#[test]
fn retention_stops_at_the_high_watermark_and_reports_no_work_beyond_it() {
    let retention = RetentionPolicy {
        age_ms: Some(100),
        bytes: None,
    };
    let (node, client) = with_batches(
        80,
        Cleaning {
            retention,
            ..Cleaning::default()
        },
    );
    node.wait(1);
    let second = client.log.inner.borrow().state.segments[1].base;
    let end = client.log.end_offset();
    for (mark, start) in [
        (Offset(second.0 - 1), Offset(0)),
        (second.next(), second),
        (end, end),
    ] {
        client.bound(mark);
        node.first(async |client| client.retain().await).unwrap();
        assert_eq!(client.log.start_offset(), start);
        assert!(
            !client
                .log
                .outline()
                .needs_retention(&retention, wall_clock(&node.executor))
        );
    }
}

#[test]
fn tombstones_stay_until_every_replica_has_passed_them_and_cause_no_work_meanwhile() {
    let mut policy = CompactionPolicy {
        min_dirty_ratio: 0.0,
        min_lag_ms: 0,
        max_lag_ms: 500,
        tombstone_ms: 0,
        tombstones_before: Offset(0),
        segment_bytes: 1 << 20,
    };
    let cleaning = Cleaning {
        keys: 100,
        key_bytes: 1 << 20,
        ..Cleaning::default()
    };
    let (node, client) = with_batches(60, cleaning);
    let compact = |policy| {
        client.ledger().cleaning.compaction = Some(policy);
        for _ in 0..2 {
            node.wait(1);
            node.first(async |client| client.compact().await).unwrap();
        }
        assert!(
            !client
                .log
                .outline()
                .needs_compaction(&policy, wall_clock(&node.executor))
        );
        let left = node.first(async |client| client.dump().await).unwrap();
        let records = left.into_iter().flat_map(|(_, records)| records);
        records.filter(|record| record.value.is_none()).count()
    };
    compact(policy);
    assert_eq!(client.log.cleaned_offset(), Offset(0));
    client.bound(client.log.end_offset());
    let kept = compact(policy);
    assert_eq!(client.log.cleaned_offset(), client.log.end_offset());
    // A pass that new records cause keeps them too.
    node.produce(0, 100).unwrap();
    client.bound(client.log.end_offset());
    assert!(kept > 5 && compact(policy) >= kept - 3);
    policy.tombstones_before = client.log.end_offset();
    assert_eq!(compact(policy), 0);
}

#[test]
fn a_store_is_stalled_only_while_a_commit_has_taken_too_long() {
    let (node, client) = with_batches(1, Cleaning::default());
    let disk = FakeDisk(node.executor.clone());
    let stalled_after = |seconds| {
        client
            .store
            .is_stalled(disk.now() + Duration::from_secs(seconds))
    };
    node.wait(3);
    assert!(!stalled_after(11));
    let mut produce = pin!(client.produce(100));
    let mut seen = false;
    while produce.as_mut().now_or_never().is_none() {
        node.executor.step();
        assert!(!stalled_after(9));
        seen |= stalled_after(11);
    }
    assert!(seen);
}
