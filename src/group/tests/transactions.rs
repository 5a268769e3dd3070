//! Offsets that are part of a transaction.

use kafka_protocol::ResponseError::{IllegalGeneration, UnknownMemberId, UnstableOffsetCommit};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest};

use super::rig::{G, Rig, commit, join, name};
use crate::batch::Outcome::{self, Abort, Commit};
use crate::batch::{Identity, Marker};

const UNSTABLE: i16 = 88;

impl Rig {
    fn commit_in(&mut self, producer: i64, mut request: OffsetCommitRequest) -> i16 {
        let producer = Some(Identity::new(producer, 0));
        let reply = self.act(|all, world| all.commit(world, &mut request, 9, producer));
        reply.topics[0].partitions[0].error_code
    }

    fn mark(&mut self, producer: i64, outcome: Outcome) {
        let marker = Marker {
            producer: Identity::new(producer, 1),
            outcome,
            coordinator_epoch: 0,
        };
        self.act(|all, world| all.mark(world, marker));
    }

    /// The offset of `t-0`, and the error for one who wants it stable. A load changes neither.
    fn offset(&mut self) -> (i64, i16) {
        let topic = OffsetFetchRequestTopics::default().with_name(name("t").into());
        let request = OffsetFetchRequestGroup::default()
            .with_group_id(GroupId(G))
            .with_topics(Some(vec![topic.with_partition_indexes(vec![0])]));
        let look = |rig: &mut Self| {
            let [any, stable] = [false, true].map(|stable| {
                let topics = rig.act(|all, world| all.fetch(world, &request, 9, stable));
                topics.unwrap().remove(0).partitions.remove(0)
            });
            (any.committed_offset, stable.error_code)
        };
        let before = look(self);
        self.restart();
        assert_eq!(look(self), before);
        before
    }
}

#[test]
fn an_offset_counts_from_its_commit_marker_on_and_is_unstable_before() {
    assert_eq!(UnstableOffsetCommit.code(), UNSTABLE);
    let mut rig = Rig::new(1, &[]);
    assert_eq!(rig.commit_in(7, commit("t", 0, 5, "")), 0);
    assert_eq!(rig.offset(), (-1, UNSTABLE));
    rig.mark(7, Abort);
    assert_eq!(rig.offset(), (-1, 0));
    assert_eq!((rig.state().as_str(), rig.memory.used()), ("Dead", 0));
    rig.commit_in(7, commit("t", 0, 6, ""));
    rig.mark(8, Commit);
    assert_eq!(rig.offset(), (-1, UNSTABLE));
    rig.mark(7, Commit);
    assert_eq!(rig.offset(), (6, 0));
}

#[test]
fn the_later_offset_in_the_log_wins_whichever_marker_comes_first() {
    let mut rig = Rig::new(1, &[]);
    rig.commit_in(7, commit("t", 0, 1, ""));
    rig.commit_in(8, commit("t", 0, 2, ""));
    rig.mark(8, Commit);
    rig.mark(7, Commit);
    assert_eq!(rig.offset(), (2, 0));
    rig.commit_in(7, commit("t", 0, 3, ""));
    rig.commit(commit("t", 0, 4, ""));
    rig.mark(7, Commit);
    assert_eq!(rig.offset(), (4, 0));
}

#[test]
fn a_pending_offset_outlasts_expiry_and_not_its_group() {
    let mut rig = Rig::new(1, &[("offsets.retention.minutes", "1")]);
    rig.commit(commit("t", 0, 1, ""));
    rig.pass(60_000);
    rig.commit_in(7, commit("t", 0, 2, ""));
    rig.act(|all, world| all.expire_offsets(world, &G));
    rig.mark(7, Commit);
    assert_eq!(rig.offset(), (2, 0));
    rig.commit_in(7, commit("t", 0, 3, ""));
    rig.act(|all, world| all.delete(world, &G)).unwrap();
    rig.mark(7, Commit);
    assert_eq!(rig.offset(), (-1, 0));
}

#[test]
fn a_producer_that_names_a_member_is_fenced_with_it() {
    let mut rig = Rig::new(1, &[]);
    let member = rig.sole_member(join("", &[]));
    let by = |id, generation| {
        let request = commit("t", 0, 1, "").with_member_id(name(id));
        request.with_generation_id_or_member_epoch(generation)
    };
    let (id, generation) = (member.member_id.as_str(), member.generation_id);
    assert_eq!(
        rig.commit_in(7, by("gone", generation)),
        UnknownMemberId.code()
    );
    assert_eq!(
        rig.commit_in(7, by(id, generation - 1)),
        IllegalGeneration.code()
    );
    assert_eq!(rig.offset(), (-1, 0));
    assert_eq!(rig.commit_in(7, by(id, generation)), 0);
    assert_eq!(rig.commit_in(7, by("", -1)), 0);
}
