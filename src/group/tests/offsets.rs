//! Storing and expiring offsets.

use kafka_protocol::ResponseError::InvalidCommitOffsetSize;

use super::rig::{G, Rig, SESSION_MS, T, beat, commit, join};
use crate::metadata::Record;

const RETENTION: (&str, &str) = ("offsets.retention.minutes", "1");

/// The topics that still have offsets after a round of expiry.
fn survivors(rig: &mut Rig) -> Vec<String> {
    rig.act(|all, world| all.expire_offsets(world, &G));
    rig.restart();
    rig.offsets().into_iter().map(|offset| offset.0).collect()
}

#[test]
fn an_offset_and_its_metadata_survive_compaction_and_a_load() {
    let mut rig = Rig::new(2, &[]);
    for (index, offset) in [(0, 1), (1, 2), (0, 3)] {
        assert_eq!(rig.commit(commit("t", index, offset, "naïve")), 0);
        rig.flush();
    }
    rig.compact(3);
    rig.crash();
    let stored =
        [(0, 3), (1, 2)].map(|(index, offset)| ("t".into(), index, offset, "naïve".into()));
    assert_eq!(rig.offsets(), stored);
}

#[test]
fn without_members_each_offset_expires_by_itself_and_the_group_with_the_last() {
    let mut rig = Rig::new(1, &[RETENTION]);
    rig.create_topic("u", 1);
    rig.create_topic("v", 1);
    rig.commit(commit("t", 0, 1, ""));
    rig.commit(commit("v", 0, 1, "").with_retention_time_ms(70_000));
    rig.pass(1_000);
    rig.commit(commit("u", 0, 1, ""));
    rig.pass(58_999);
    for (ms, left) in [
        (0, &["t", "u", "v"][..]),
        (1, &["u", "v"]),
        (1_000, &["v"]),
        (9_000, &[]),
    ] {
        rig.pass(ms);
        assert_eq!(survivors(&mut rig), left);
    }
    assert_eq!((rig.state().as_str(), rig.memory.used()), ("Dead", 0));
}

#[test]
fn a_classic_group_keeps_subscribed_offsets_until_it_has_been_empty_for_long() {
    let mut rig = Rig::new(1, &[RETENTION]);
    rig.create_topic("u", 1);
    rig.commit(commit("t", 0, 1, ""));
    rig.commit(commit("u", 0, 1, ""));
    rig.pass(60_000);
    rig.sole_member(join("", &[]));
    assert_eq!(survivors(&mut rig), ["t"]);
    rig.pass(SESSION_MS + 59_999);
    assert_eq!(survivors(&mut rig), ["t"]);
    rig.pass(1);
    assert_eq!(survivors(&mut rig), [""; 0]);
    assert_eq!(rig.state(), "Dead");
}

#[test]
fn a_consumer_group_keeps_what_its_pattern_matches_even_just_after_a_load() {
    let mut rig = Rig::new(1, &[RETENTION]);
    for topic in ["u", "v"] {
        rig.create_topic(topic, 1);
        rig.commit(commit(topic, 0, 1, ""));
    }
    rig.pass(60_000);
    rig.beat(beat("a", 0, &[]).with_subscribed_topic_regex(Some("u+".into())))
        .unwrap();
    rig.restart();
    assert_eq!(survivors(&mut rig), ["u"]);
    rig.pass(SESSION_MS);
    assert_eq!(survivors(&mut rig), [""; 0]);
    rig.compact(rig.log.len());
    assert_eq!(crate::batch::verify(&rig.log[0]).unwrap().record_count(), 0);
}

#[test]
fn offsets_of_a_deleted_topic_are_hidden_at_once_and_removed_by_a_load() {
    let mut rig = Rig::new(1, &[]);
    rig.commit(commit("t", 0, 9, ""));
    rig.apply(Record::TopicDeleted(T));
    rig.create_topic("t", 1);
    assert_eq!(rig.offsets(), []);
    rig.restart();
    assert_eq!(
        (rig.state().as_str(), rig.coordinator.outbox.spool.written()),
        ("Dead", 1)
    );
}

#[test]
fn at_the_memory_limit_only_existing_offsets_move() {
    let mut rig = Rig::new(100, &[("group.coordinator.memory.bytes", "5000")]);
    let codes: Vec<_> = (0..100)
        .map(|index| rig.commit(commit("t", index, 1, "x")))
        .collect();
    assert_eq!((codes[0], codes[99]), (0, InvalidCommitOffsetSize.code()));
    assert!(rig.memory.used() <= 5_000);
    assert_eq!(rig.commit(commit("t", 0, 2, "y")), 0);
    assert_eq!(rig.commit(commit("t", 0, 3, &"z".repeat(300))), codes[99]);
    assert_eq!(rig.offsets()[0].2, 2);
    rig.act(|all, world| all.delete(world, &G)).unwrap();
    assert_eq!(rig.commit(commit("t", 99, 1, "x")), 0);
}

#[test]
fn a_commit_is_one_batch_or_refused() {
    let mut rig = Rig::new(5_000, &[]);
    let many = |count| {
        let mut request = commit("t", 0, 1, &"m".repeat(4_096));
        let first = request.topics[0].partitions.remove(0);
        let all = (0..count).map(|index| first.clone().with_partition_index(index));
        request.topics[0].partitions.extend(all);
        request
    };
    assert_eq!(rig.commit(many(5_000)), InvalidCommitOffsetSize.code());
    assert_eq!(rig.commit(many(500)), 0);
    rig.restart();
    assert_eq!((rig.log.len(), rig.offsets().len()), (1, 500));
}
