//! Rule 7: failed calls, and files that are damaged or gone.

use std::path::PathBuf;

use super::for_seeds;
use super::load::Load;
use super::node::{NoStart, Node, POLICY, path, write_behind};
use crate::model::Offset;
use crate::runtime::{Access, BLOCK, FileSystem};
use crate::storage::format::Format;
use crate::storage::journal::RING_START;
use crate::storage::layout::{LOG, OFFSET_INDEX, TIME_INDEX, segment_path};
use crate::storage::rest::{StateFile, list_segments};
use crate::storage::sim::Fault;
use crate::storage::state::LogState;
use crate::storage::{StorageError, Unavailable};

#[test]
fn rule_7_after_a_failed_write_or_flush_nothing_is_acknowledged() {
    for_seeds(60, |seed| {
        let policy = [POLICY, write_behind(1000, 8)][seed as usize % 2];
        let mut node = Node::with(seed, 3, policy);
        node.journal_bytes = 128 << 10;
        node.start();
        node.fs.plan(Fault::FlushError, node.rng.u64(..150));
        let endless = Load {
            batches: 1000,
            ..Load::SMALL
        };
        let refusals = node.run(node.traffic(&endless)).unwrap();
        assert_eq!(refusals, [Unavailable::Offline; 9]);
        assert_eq!(node.produce(0, 1), Err(Unavailable::Offline));
        node.lose_power();
        node.start();
    });
}

#[test]
fn rule_7_a_flush_that_fails_for_lack_of_space_is_final_too() {
    for_seeds(40, |seed| {
        let mut node = Node::with(seed, 3, POLICY);
        node.limits.direct_bytes = 16 << 10;
        node.start();
        node.fs.plan(Fault::FlushFull, node.rng.u64(..150));
        let long = Load {
            batches: 100,
            ..Load::LARGE
        };
        let refusals = node.run(node.traffic(&long)).unwrap();
        assert_eq!(refusals, [Unavailable::Offline; 9]);
        node.lose_power();
        node.start();
    });
}

/// Two partitions with six batches each, which only the journal has, one to a block.
fn with_full_journal() -> Node {
    let mut node = Node::with(0, 2, POLICY);
    node.start();
    (0..12).for_each(|batch| node.produce(batch % 2, 100).unwrap());
    node.wait(2);
    node.lose_power();
    node
}

/// Two settled partitions, the first with three segments.
fn settled() -> Node {
    let mut node = Node::with(0, 2, POLICY);
    node.start();
    (0..80).for_each(|_| node.produce(0, 2000).unwrap());
    node.produce(1, 100).unwrap();
    node.close();
    node
}

fn segment(node: &Node, place: usize, extension: &str) -> PathBuf {
    let base = list_segments(&node.fs, &path("t-0")).unwrap()[place];
    segment_path(&path("t-0"), base, extension)
}

#[test]
fn a_state_that_contradicts_itself_is_damage_although_its_checksum_matches() {
    fn state(file: &mut StateFile) -> &mut LogState {
        file.state.as_mut().unwrap()
    }
    let changes: [fn(&mut StateFile); 8] = [
        |file| file.generation.0 = u32::MAX,
        |file| state(file).segments.clear(),
        |file| state(file).segments.swap(0, 1),
        |file| state(file).segments[0].cleanings = u32::MAX,
        |file| state(file).segments[0].offset_of_max = Offset::MAX,
        |file| state(file).segments[1].offset_of_max = Offset(i64::MIN),
        |file| state(file).start = Offset(1 << 40),
        |file| state(file).next_offset = Offset::MAX,
    ];
    for change in changes {
        let (mut node, place) = (settled(), StateFile::path(&path("t-0")));
        let mut file = StateFile::load(&node.fs, &place).unwrap().unwrap();
        change(&mut file);
        file.save(&node.fs, &place).unwrap();
        node.recover().unwrap();
        assert!(matches!(node.open(0), Err(NoStart::Log(Unavailable::Lost))));
    }
}

fn assert_start_reports(node: &mut Node, file: &str) {
    // A second start finds what the first did.
    for _ in 0..2 {
        match node.recover() {
            Err(NoStart::Recovery(StorageError::Damaged { path: named, .. })) => {
                assert_eq!(named, path(file));
            }
            other => panic!("{other:?}"),
        }
    }
}

fn assert_only_first_is_offline(node: &mut Node) {
    for _ in 0..2 {
        node.recover().unwrap();
        let refusal = node.open(0).err();
        assert!(matches!(refusal, Some(NoStart::Log(Unavailable::Lost))));
        node.serve(1).unwrap();
        node.kill();
    }
}

/// Starts, and returns how many batches the first partition has kept. They are unaltered.
fn start_with_loss(node: &mut Node) -> usize {
    for partition in &node.partitions {
        partition.ledger.borrow_mut().accept_loss();
    }
    node.start();
    let kept = node.partitions[0].ledger.borrow().batches.len();
    node.produce(0, 100).unwrap();
    node.lose_power();
    node.accept_loss = false;
    node.start();
    kept
}

#[test]
fn rule_7_damage_to_any_acknowledged_frame_stops_the_start_until_the_loss_is_accepted() {
    for frame in 0..12 {
        let mut node = with_full_journal();
        let byte = RING_START as usize + frame * BLOCK + 100;
        node.fs
            .damage(&path("core0.journal"), |bytes| bytes[byte] ^= 1);
        assert_start_reports(&mut node, "core0.journal");
        node.accept_loss = true;
        assert_eq!(start_with_loss(&mut node), frame.div_ceil(2));
    }
}

#[test]
fn rule_7_a_missing_journal_stops_the_start_and_accepting_that_keeps_what_segments_have() {
    let mut node = settled();
    node.start();
    (0..60).for_each(|_| node.produce(0, 2000).unwrap());
    node.kill();
    node.fs.remove_file(&path("core0.journal")).unwrap();
    assert_start_reports(&mut node, "core0.journal");
    node.accept_loss = true;
    assert!((120..140).contains(&start_with_loss(&mut node)));
}

#[test]
fn rule_7_one_copy_of_the_superblock_is_enough_and_none_is_damage() {
    for copies in [&[0][..], &[1], &[0, 1]] {
        let mut node = with_full_journal();
        node.fs.damage(&path("core0.journal"), |bytes| {
            copies.iter().for_each(|copy| bytes[copy * BLOCK + 15] ^= 1);
        });
        match copies.len() {
            1 => node.start(),
            _ => assert_start_reports(&mut node, "core0.journal"),
        }
    }
}

#[test]
fn rule_7_journals_replay_even_if_their_count_is_missing() {
    let mut node = with_full_journal();
    node.fs.remove_file(&path("journals")).unwrap();
    node.start();
    assert!(node.fs.open(&path("journals"), Access::Read).is_ok());
}

#[test]
fn rule_7_a_settled_partition_with_a_missing_or_altered_file_stays_offline() {
    let harms: [fn(&Node); 7] = [
        |node| node.fs.remove_file(&segment(node, 1, LOG)).unwrap(),
        |node| node.fs.remove_file(&segment(node, 2, LOG)).unwrap(),
        |node| {
            node.fs
                .damage(&segment(node, 2, LOG), |log| log.truncate(100))
        },
        |node| node.fs.damage(&segment(node, 2, LOG), |log| log.push(0)),
        |node| node.fs.remove_file(&path("t-0/partition.state")).unwrap(),
        |node| node.fs.damage(&path("t-0/partition.state"), |s| s[20] ^= 1),
        |node| {
            let unknown = segment_path(&path("t-0"), Offset(9999), LOG);
            node.fs.open(&unknown, Access::Write).unwrap();
        },
    ];
    let kept = harms.map(|harm| {
        let mut node = settled();
        harm(&node);
        assert_only_first_is_offline(&mut node);
        node.fs.open(&path("t-0/salvage"), Access::Write).unwrap();
        start_with_loss(&mut node)
    });
    assert_eq!(kept, [31, 62, 62, 80, 80, 80, 80]);
}

#[test]
fn rule_7_damage_that_replay_finds_in_a_segment_is_reported_and_not_cut_off() {
    let harms: [fn(&mut Vec<u8>); 2] = [|log| log[5000] ^= 1, |log| log.truncate(BLOCK)];
    for harm in harms {
        let mut node = Node::with(0, 2, POLICY);
        node.limits.direct_bytes = BLOCK;
        node.start();
        // Too little for the journal to get another state, so that replay reads it.
        node.produce(0, 9000).unwrap();
        node.lose_power();
        let file = segment(&node, 0, LOG);
        node.fs.damage(&file, harm);
        let before = node.fs.bytes(&file);
        assert_only_first_is_offline(&mut node);
        assert!(node.fs.bytes(&file).starts_with(&before));
    }
}

#[test]
fn deleted_and_short_indexes_are_rebuilt_as_they_were() {
    for (place, extension) in [(0, OFFSET_INDEX), (1, TIME_INDEX), (2, OFFSET_INDEX)] {
        for delete in [true, false] {
            let mut node = settled();
            let file = segment(&node, place, extension);
            let before = node.fs.bytes(&file);
            match delete {
                true => node.fs.remove_file(&file).unwrap(),
                false => node.fs.damage(&file, |index| index.truncate(10)),
            }
            node.start();
            assert_eq!(node.fs.bytes(&file), before);
        }
    }
}

#[test]
fn indexes_full_of_garbage_give_no_wrong_answers() {
    for_seeds(3, |seed| {
        let mut node = settled();
        let mut rng = fastrand::Rng::with_seed(seed);
        for place in 0..3 {
            for extension in [OFFSET_INDEX, TIME_INDEX] {
                let file = segment(&node, place, extension);
                node.fs.damage(&file, |index| rng.fill(index));
            }
        }
        node.start();
        node.apply(&Load {
            producers: 0,
            consumers: 10,
            ..Load::SMALL
        });
    });
}
