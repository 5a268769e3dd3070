//! Rules 1 to 4: what an acknowledgement rests on, and which frames and entries replay.

use std::time::Duration;

use super::for_seeds;
use super::load::Load;
use super::node::{Node, POLICY, path, write_behind};
use crate::model::CoreIndex;
use crate::runtime::{BLOCK, Pool};
use crate::storage::journal::{Entry, Journal, RING_START, Reader};
use crate::storage::layout::Cursor;
use crate::storage::rest::Generation;
use crate::storage::sim::Fault;
use crate::storage::{JournalFile, Unavailable};

#[test]
fn rule_1_an_acknowledgement_waits_for_every_earlier_frame() {
    for_seeds(20, |seed| {
        Node::with(seed, 2, POLICY).survive_power_cuts(&Load::SMALL, 80);
    });
}

#[test]
fn rule_1_a_flush_covers_only_the_frames_written_before_it() {
    for_seeds(40, |seed| {
        let mut node = Node::with(seed, 3, write_behind(1000, 8));
        node.survive_power_cuts(&Load::SMALL, 100);
    });
}

#[test]
fn rule_1_a_small_batch_is_not_acknowledged_before_a_direct_one_ahead_of_it() {
    for_seeds(20, |seed| {
        Node::with(seed, 1, POLICY).survive_power_cuts(&Load::MIXED, 100);
    });
}

#[test]
fn write_behind_survives_a_killed_process_without_a_flush_for_each_batch() {
    for_seeds(10, |seed| {
        let mut node = Node::with(seed, 1, write_behind(1000, u64::MAX));
        node.start();
        let flushes = node.fs.flushes();
        (0..10).for_each(|_| node.produce(0, 100).unwrap());
        // The one that prepares the ring.
        assert_eq!(node.fs.flushes() - flushes, 1);
        node.fs.plan(Fault::Crash, node.rng.u64(..80));
        node.apply(&Load::SMALL);
        node.kill();
        node.start();
    });
}

#[test]
fn write_behind_loses_nothing_older_than_flush_ms_or_a_second() {
    for_seeds(10, |seed| {
        for (flush_ms, wait_ms) in [(20, 100), (u64::MAX, 1100)] {
            let mut node = Node::with(seed, 1, write_behind(flush_ms, u64::MAX));
            node.start();
            (0..5).for_each(|_| node.produce(0, 100).unwrap());
            let wait = node.executor.sleep(Duration::from_millis(wait_ms));
            node.run(wait).unwrap();
            node.lose_power();
            node.start();
            assert_eq!(node.partitions[0].ledger.borrow().batches.len(), 5);
        }
    });
}

/// A block-sized frame for each of `payloads`.
fn frames(node: &Node, salt: u64, payloads: &[u8]) -> Vec<Vec<u8>> {
    let mut journal = Journal::new(1 << 20, salt, Pool::new(2 << 20));
    let entry = Entry {
        partition: node.partitions[0].id,
        generation: Generation(1),
        at: Cursor::default(),
        flushed: false,
        gaps: false,
        state: &[],
    };
    let frame = |&payload| {
        journal.append(&entry, 1, [&[payload][..]]);
        journal.begin_commit().parts[0].1.to_vec()
    };
    payloads.iter().map(frame).collect()
}

#[test]
fn rule_2_a_frame_replays_only_with_its_salt_and_after_its_own_predecessor() {
    let node = Node::with(0, 1, POLICY);
    let file = JournalFile::path(&path(""), CoreIndex(0));
    let mut journal = JournalFile::create(&node.fs, &file, 64 << 10).unwrap();
    journal.restart(Some(7)).unwrap();
    let replay = |ring: &[&[u8]]| {
        node.fs.damage(&file, |bytes| {
            let ring = ring.concat();
            bytes[RING_START as usize..].fill(0);
            bytes[RING_START as usize..][..ring.len()].copy_from_slice(&ring);
        });
        let mut payloads = Vec::new();
        let visit = |_: Entry, bytes: &[u8]| {
            payloads.extend_from_slice(bytes);
            Ok(())
        };
        Reader::new(&journal).unwrap().replay(visit).unwrap();
        payloads
    };
    let ours = frames(&node, 7, b"abc");
    assert!(ours.iter().all(|frame| frame.len() == BLOCK));
    assert_eq!(replay(&[&ours[0], &ours[1], &ours[2]]), b"abc");
    assert_eq!(replay(&[&ours[0], &ours[2]]), b"a");
    assert_eq!(replay(&[&ours[0], &frames(&node, 7, b"xy")[1]]), b"a");
    assert_eq!(replay(&[&frames(&node, 8, b"a")[0]]), b"");
    // The salt, the number of durable frames, and the payload.
    for byte in [8, 24, 81] {
        let mut altered = ours[1].clone();
        altered[byte] ^= 1;
        assert_eq!(replay(&[&ours[0], &altered]), b"a");
    }
}

#[test]
fn rule_2_frames_of_earlier_laps_and_starts_are_neither_replayed_nor_taken_for_damage() {
    for_seeds(5, |seed| {
        let mut node = Node::with(seed, 1, POLICY);
        node.journal_bytes = 64 << 10;
        for batches in [40, 0, 3, 1] {
            node.start();
            (0..batches).for_each(|_| node.produce(0, 100).unwrap());
            node.lose_power();
        }
        node.start();
        assert_eq!(node.partitions[0].ledger.borrow().batches.len(), 44);
    });
}

#[test]
fn rule_3_a_settled_block_is_rewritten_only_once_the_journal_holds_it() {
    for_seeds(60, |seed| {
        let mut node = Node::with(seed, 2, POLICY);
        node.start();
        (0..2).for_each(|client| node.produce(client, 1000).unwrap());
        node.close();
        node.survive_power_cuts(&Load::LARGE, 24);
    });
}

/// The fake disk panics at a second write to a block, and at a part of one.
#[test]
fn rule_3_writers_of_one_segment_take_turns_and_write_whole_blocks() {
    for_seeds(10, |seed| {
        let mut node = Node::with(seed, 2, POLICY);
        (node.limits.dirty_bytes, node.limits.write_bytes) = (48 << 10, BLOCK);
        node.start();
        node.apply(&Load::MIXED);
        node.apply(&Load::SMALL);
        node.lose_power();
        node.start();
    });
}

#[test]
fn rule_4_entries_of_a_deleted_topic_never_reach_one_with_its_name() {
    for_seeds(5, |seed| {
        let mut node = Node::with(seed, 1, POLICY);
        node.start();
        node.produce(0, 40_000).unwrap();
        let old = node.clients[0].clone();
        let name = node.delete(0).unwrap();
        let refusal = node.run(async move { old.produce(1).await });
        assert_eq!(refusal.unwrap(), Err(Unavailable::Removed));
        node.create(name, POLICY);
        node.serve(0).unwrap();
        node.produce(0, 100).unwrap();
        node.lose_power();
        node.start();
        assert_eq!(node.partitions[0].ledger.borrow().batches.len(), 1);
    });
}

#[test]
fn rule_4_entries_of_a_settled_generation_never_replay() {
    let mut node = Node::with(0, 1, POLICY);
    node.cores = 2;
    node.start();
    // The log moves to the first core, whose journal replays before the one with its old entries.
    for store in [1, 0] {
        node.clients[0].store = node.stores[store].clone();
        let (client, file) = (node.clients[0].clone(), path("core1.journal"));
        node.produce(0, 100).unwrap();
        let before = node.fs.bytes(&file);
        node.wait(40);
        assert!(client.log.inner.borrow().pin.is_none());
        // As if the head had not moved yet.
        node.fs.damage(&file, |bytes| *bytes = before);
    }
    node.lose_power();
    node.start();
    assert_eq!(node.partitions[0].ledger.borrow().batches.len(), 2);
}
