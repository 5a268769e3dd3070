//! Gaps between a follower's batches, and rule 4's cuts.

use std::time::Duration;

use futures_util::FutureExt;

use super::for_seeds;
use super::load::{Client, Load, bytes_of};
use super::node::{Node, POLICY, path, wall_clock};
use super::replica::Cut;
use crate::batch::{Builder, Codec, HEADER_BYTES, Header, Producer};
use crate::model::{LeaderEpoch, Offset, ProducerId};
use crate::runtime::{Access, FileSystem};
use crate::storage::format::Format;
use crate::storage::layout::{LOG, OFFSET_INDEX, TIME_INDEX, segment_path};
use crate::storage::rest::StateFile;
use crate::storage::sim::Fault;
use crate::storage::{AppendPolicy, Piece, RollPolicy, Unavailable, Want};

const ONE_SEGMENT: AppendPolicy = AppendPolicy {
    roll: RollPolicy {
        bytes: 1 << 30,
        ..POLICY.roll
    },
    ..POLICY
};

fn filled(seed: u64, batches: usize, policy: AppendPolicy) -> Node {
    let mut node = Node::with(seed, 1, policy).with_peers();
    node.start();
    (0..batches).for_each(|_| node.produce(0, 2000).unwrap());
    node
}

fn base_of(node: &Node, batch: usize) -> Offset {
    node.clients[0].ledger().batches[batch].header.base_offset()
}

fn cut(node: &Node, cut: Cut) {
    node.first(async move |client| client.cut(cut).await)
        .unwrap();
}

fn first_file(extension: &str) -> std::path::PathBuf {
    segment_path(&path("t-0"), Offset(0), extension)
}

/// Salvages the log without its state, and checks that it has all of its batches and no others.
fn salvage(node: &mut Node) {
    node.close();
    node.fs.remove_file(&path("t-0/partition.state")).unwrap();
    node.fs.open(&path("t-0/salvage"), Access::Write).unwrap();
    node.start();
}

#[test]
fn batches_with_gaps_survive_replay_rebuilt_indexes_and_salvage() {
    for size in [2000, 30_000] {
        let mut node = filled(0, 0, POLICY);
        node.first(async move |client| {
            for gap in [5, 0, 1, 1 << 31, 0, 1 << 40, 1 << 33, 7, 7, 0] {
                let (ticket, count) = client.append(size, gap).await.unwrap();
                client.log.commit(ticket).await.unwrap();
                client.ledger().show(count, POLICY.durability);
            }
        });
        node.lose_power();
        node.start();
        node.close();
        node.fs.remove_file(&first_file(OFFSET_INDEX)).unwrap();
        node.start();
        salvage(&mut node);
        for batch in 1..10 {
            let next = base_of(&node, batch);
            let read = node.first(async move |client| {
                let before = client.ledger().batches[batch - 1].header.last_offset();
                client.store.read_bytes(&client.log, before.next(), 0).await
            });
            assert_eq!(Header::parse(&read.unwrap().0).unwrap().base_offset(), next);
        }
    }
}

#[test]
fn salvage_does_not_take_a_damaged_offset_for_a_gap() {
    for damaged in [3, 5] {
        let mut node = filled(0, 6, POLICY);
        let sizes = node.clients[0].ledger().batches[..damaged]
            .iter()
            .map(|b| b.bytes.len())
            .sum::<usize>();
        node.close();
        node.fs.damage(&first_file(LOG), |log| log[sizes + 6] ^= 1);
        node.partitions[0].ledger.borrow_mut().accept_loss();
        salvage(&mut node);
        assert_eq!(node.clients[0].ledger().batches.len(), damaged);
    }
}

/// Does for sure what a power loss may do while a segment is being shortened.
fn tear_the_last_block_of_a_cut(node: &Node) {
    let file = StateFile::load(&node.fs, &StateFile::path(&path("t-0"))).unwrap();
    if let Some(Ok(state)) = file.map(|file| file.state)
        && let (Some(block), [.., kept, _]) = (&state.cutting, &state.segments[..])
    {
        let torn = kept.size as usize - block.len()..kept.size as usize;
        let file = segment_path(&path("t-0"), kept.base, LOG);
        node.fs.damage(&file, |log| log[torn].fill(0));
    }
}

#[test]
fn rule_4_a_cut_happens_wholly_or_not_at_all_wherever_it_is_interrupted() {
    let cuts: [fn(&Node) -> Cut; 5] = [
        |node| Cut::Truncate(base_of(node, 38)),
        |node| Cut::Truncate(base_of(node, 10).next()),
        |node| Cut::Truncate(node.clients[0].log.inner.borrow().state.active().base),
        |_| Cut::Restart(Offset(0)),
        |_| Cut::Restart(Offset(1000)),
    ];
    for_seeds(1, |seed| {
        for choose in cuts {
            for calls in 0.. {
                let mut node = filled(seed << 16 | calls, 40, POLICY);
                let (cut, client) = (choose(&node), node.clients[0].clone());
                node.fs.plan(Fault::Crash, calls);
                let done = node.run(async move {
                    client.cut(cut).await?;
                    client.produce(3000).await
                });
                if calls % 2 == 0 {
                    // Then the next process finishes the cut, and may not get through either.
                    node.kill();
                    node.fs.plan(Fault::Crash, node.rng.u64(..120));
                    drop(node.try_start());
                }
                node.lose_power();
                tear_the_last_block_of_a_cut(&node);
                node.start();
                node.assert_tidy();
                if let Ok(Ok(())) = done {
                    break;
                }
            }
        }
    });
}

#[test]
fn rule_4_cuts_among_appends_and_reads_survive_power_cuts() {
    let load = Load {
        consumers: 2,
        replicator: true,
        batches: 20,
        ..Load::MIXED
    };
    for_seeds(20, |seed| {
        Node::with(seed, 2, POLICY)
            .with_peers()
            .survive_power_cuts(&load, 1500)
    });
}

#[test]
fn an_append_that_was_cut_is_never_acknowledged_by_later_ones() {
    let node = filled(0, 2, POLICY);
    node.first(async |client| {
        let end = client.log.end_offset();
        let (ticket, _) = client.append(100, 0).await.unwrap();
        client.cut(Cut::Truncate(end)).await.unwrap();
        for _ in 0..3 {
            client.produce(100).await.unwrap();
        }
        assert_eq!(client.log.commit(ticket).await, Err(Unavailable::Truncated));
    });
}

#[test]
fn a_cut_goes_on_without_its_caller_and_appends_wait_for_it() {
    let node = filled(0, 10, POLICY);
    let offset = base_of(&node, 4);
    node.first(async move |client| {
        assert!(client.cut(Cut::Truncate(offset)).now_or_never().is_none());
        assert_eq!(client.append(100, 0).await.unwrap().1, 5);
    });
    assert_eq!(base_of(&node, 4), offset);
}

#[test]
fn a_cut_segment_s_files_are_as_if_it_had_ended_there() {
    let mut short = filled(0, 20, ONE_SEGMENT);
    short.close();
    let node = filled(0, 30, ONE_SEGMENT);
    cut(&node, Cut::Truncate(base_of(&node, 20)));
    for extension in [LOG, OFFSET_INDEX, TIME_INDEX] {
        let file = first_file(extension);
        assert!(node.fs.bytes(&file) == short.fs.bytes(&file), "{extension}");
    }
}

#[test]
fn a_cut_lowers_the_high_watermark_and_the_old_bound_does_not_raise_it_again() {
    let node = filled(0, 10, POLICY);
    let (client, offset) = (&node.clients[0], base_of(&node, 4));
    client.bound(client.log.end_offset());
    cut(&node, Cut::Truncate(offset));
    node.produce(0, 100).unwrap();
    assert_eq!(client.log.high_watermark(), offset);
}

#[test]
fn a_reply_under_way_keeps_its_bytes_and_later_reads_and_salvage_never_see_them() {
    for changes_core in [false, true] {
        let mut node = filled(0, 80, ONE_SEGMENT);
        node.close();
        node.start();
        let pieces = node.first(async |client| {
            let want = Want {
                offset: Offset(0),
                before: Offset::MAX,
                max_bytes: 1 << 20,
                at_least_one: true,
                files: true,
            };
            let mut pieces = Vec::new();
            client
                .store
                .read(&client.log, want, &mut pieces)
                .await
                .unwrap();
            pieces
        });
        assert!(matches!(pieces[0], Piece::File(_)));
        let reply = bytes_of(&pieces).unwrap();
        if changes_core {
            let old = node.clients.remove(0);
            node.run(async move { old.store.release(&old.log).await })
                .unwrap()
                .unwrap();
            let client = node.open(0).unwrap();
            node.clients.push(client);
        }
        for batch in [50, 20] {
            cut(&node, Cut::Truncate(base_of(&node, batch)));
            (0..40).for_each(|_| node.produce(0, 2000).unwrap());
        }
        assert!(bytes_of(&pieces).unwrap() == reply);
        node.first(async |client| client.read_all().await).unwrap();
        node.lose_power();
        node.start();
        salvage(&mut node);
    }
}

#[test]
fn a_cut_reads_nothing_that_lies_far_from_it() {
    let mut node = filled(0, 300, ONE_SEGMENT);
    node.close();
    node.start();
    let offset = base_of(&node, 290);
    node.fs.damage(&first_file(LOG), |log| {
        let size = log.len();
        log[..size / 10 * 9].fill(0);
        log[size - 4000..].fill(0);
    });
    cut(&node, Cut::Truncate(offset));
    assert_eq!(node.clients[0].log.end_offset(), offset);
}

#[test]
fn a_cut_passes_over_a_garbled_index_and_reports_a_damaged_batch() {
    let mut node = filled(0, 30, POLICY);
    node.close();
    let mut rng = node.rng.fork();
    node.fs
        .damage(&first_file(TIME_INDEX), |index| rng.fill(index));
    node.fs.damage(&first_file(OFFSET_INDEX), |index| {
        index.chunks_mut(8).for_each(|entry| entry[7] ^= 1)
    });
    node.start();
    cut(&node, Cut::Truncate(base_of(&node, 20)));
    node.first(async |client| client.read_all().await).unwrap();

    node.fs.damage(&first_file(LOG), |log| log[100] ^= 1);
    let (offset, end) = (base_of(&node, 1), node.clients[0].log.end_offset());
    let refusal = node.first(async move |client| client.cut(Cut::Truncate(offset)).await);
    assert_eq!(refusal, Err(Unavailable::Lost));
    assert_eq!(node.clients[0].log.end_offset(), end);
}

/// Appends one record, without the ledger.
async fn send(client: &Client, sequence: i32) {
    let (id, now) = (ProducerId(7), wall_clock(&client.executor));
    let producer = Producer {
        id,
        epoch: 0,
        base_sequence: sequence,
    };
    let batch = Builder::new(Codec::None)
        .producer(producer)
        .record(now, None, Some(&[0; 3000]))
        .finish();
    let mut header = Header::parse(&batch).unwrap();
    client
        .store
        .admit(&client.log, batch.len(), &POLICY)
        .await
        .unwrap();
    header.stamp(client.log.end_offset(), LeaderEpoch(sequence));
    (client.store).append(&client.log, (&header, &batch[HEADER_BYTES..]), &POLICY, now);
}

#[test]
fn a_producer_keeps_its_batches_before_a_cut_and_its_sequence_without_any() {
    let mut node = filled(0, 0, POLICY);
    node.first(async |client| {
        for sequence in 0..8 {
            send(&client, sequence).await;
        }
    });
    for (end, remembered) in [(5, &[3, 4][..]), (3, &[])] {
        node.first(async move |client| {
            let now = wall_clock(&client.executor);
            client
                .store
                .truncate(&client.log, Offset(end.into()), now)
                .await
                .unwrap();
        });
        node.lose_power();
        node.recover().unwrap();
        let client = node.open(0).unwrap();
        node.clients.push(client.clone());
        let producers = client.log.producers();
        let producer = producers.get(ProducerId(7)).unwrap();
        let sequences: Vec<i32> = producer
            .batches()
            .map(|batch| batch.first_sequence)
            .collect();
        assert_eq!(
            (&sequences[..], producer.latest().last_sequence),
            (remembered, end - 1)
        );
        assert_eq!(client.log.epochs().latest(), Some(LeaderEpoch(end - 1)));
    }
}

#[test]
fn a_reader_s_window_does_not_outlast_a_cut() {
    let mut node = Node::with(0, 1, POLICY);
    node.limits.cache_bytes = 0;
    node.start();
    node.first(async |client| {
        let (store, log) = (&client.store, &client.log);
        let fill = async |sequences: std::ops::Range<i32>| {
            for sequence in sequences {
                send(&client, sequence).await;
            }
            log.commit(log.ticket_for(Offset(log.end_offset().0 - 1)))
                .await
                .unwrap();
        };
        let sequence_at = async |offset| {
            let (batch, _) = store.read_bytes(log, Offset(offset), 5000).await.unwrap();
            Header::parse(&batch).unwrap().base_sequence()
        };
        // This reader leaves a window on the old file, and the next stops at the same position.
        fill(0..20).await;
        client.executor.sleep(Duration::from_secs(40)).await;
        assert_eq!([sequence_at(0).await, sequence_at(1).await], [0, 1]);
        store
            .restart_at(log, Offset(0), wall_clock(&client.executor))
            .await
            .unwrap();
        fill(100..102).await;
        assert_eq!([sequence_at(0).await, sequence_at(1).await], [100, 101]);
        fill(102..120).await;
        client.executor.sleep(Duration::from_millis(15)).await;
        assert_eq!(sequence_at(2).await, 102);
    });
}
