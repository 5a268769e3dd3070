//! The classic protocol's deadlines, limits and restarts.

use kafka_protocol::ResponseError::{GroupMaxSizeReached, RebalanceInProgress, UnknownMemberId};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;

use super::rig::{REBALANCE_MS, Rig, SESSION_MS, join, name, sync};
use crate::group::Answer;

#[test]
fn an_empty_group_waits_for_as_long_as_members_keep_coming() {
    let mut rig = Rig::new(1, &[("group.initial.rebalance.delay.ms", "3000")]);
    let first = rig.send_join(join("", &[]), 3);
    rig.pass(2_000);
    rig.send_join(join("", &[]), 3);
    rig.pass(3_999);
    assert!(rig.joined(first).is_none());
    rig.pass(1);
    assert_eq!(rig.joined(first).unwrap().members.len(), 2);
}

#[test]
fn the_initial_delay_ends_with_the_rebalance_timeout() {
    let mut rig = Rig::new(1, &[("group.initial.rebalance.delay.ms", "3000")]);
    let first = rig.send_join(join("", &[]), 3);
    for _ in 0..REBALANCE_MS / 1_000 {
        assert!(rig.joined(first).is_none());
        rig.send_join(join("", &[]), 3);
        rig.pass(1_000);
    }
    assert!(rig.joined(first).is_some());
}

#[test]
fn a_member_that_heartbeats_but_does_not_rejoin_is_left_behind() {
    let mut rig = Rig::new(1, &[]);
    let slow = rig.sole_member(join("", &[]));
    let second = rig.send_join(join("", &[]), 3);
    for _ in 0..REBALANCE_MS / 1_000 {
        assert_eq!(
            rig.heartbeat(&slow.member_id, 1),
            RebalanceInProgress.code()
        );
        rig.pass(1_000);
    }
    let second = rig.joined(second).unwrap();
    assert_eq!(
        (second.generation_id, &second.leader),
        (2, &second.member_id)
    );
    assert_eq!(rig.heartbeat(&slow.member_id, 1), UnknownMemberId.code());
}

#[test]
fn an_id_that_is_never_used_holds_up_a_rebalance_for_one_session() {
    let mut rig = Rig::new(1, &[]);
    rig.send_join(join("", &[]), 9);
    let member = rig.send_join(join("", &[]), 3);
    rig.pass(SESSION_MS - 1);
    assert!(rig.joined(member).is_none());
    rig.pass(1);
    assert_eq!(rig.joined(member).unwrap().error_code, 0);
}

#[test]
fn a_static_member_that_restarts_within_its_session_causes_no_rebalance() {
    let mut rig = Rig::new(1, &[]);
    let request = || join("", &[]).with_group_instance_id(Some(name("i")));
    let old = rig.join(request());
    let share = SyncGroupRequestAssignment::default().with_member_id(old.member_id.clone());
    rig.send_sync(sync(&old).with_assignments(vec![share.with_assignment("kept".into())]));
    rig.pass(SESSION_MS - 1);
    let new = rig.join(request());
    // Its new id outlasts the coordinator too.
    rig.restart();
    let waiter = rig.send_sync(sync(&new));
    let Some(Answer::Sync(synced)) = rig.answer(waiter) else {
        panic!("no answer")
    };
    assert_eq!(
        (new.generation_id, &synced.assignment[..]),
        (1, &b"kept"[..])
    );
    assert_eq!(rig.heartbeat(&old.member_id, 1), UnknownMemberId.code());
}

#[test]
fn after_a_load_a_member_has_one_session_to_get_in_touch() {
    let mut rig = Rig::new(1, &[]);
    rig.sole_member(join("", &[]));
    rig.pass(SESSION_MS - 1);
    rig.restart();
    rig.pass(SESSION_MS - 1);
    assert_eq!(rig.state(), "Stable");
    rig.pass(1);
    rig.restart();
    assert_eq!(rig.state(), "Empty");
}

#[test]
fn a_full_group_refuses_newcomers_and_stays_as_it_is() {
    let mut rig = Rig::new(1, &[("group.max.size", "1")]);
    let member = rig.sole_member(join("", &[]));
    assert_eq!(
        rig.join(join("", &[])).error_code,
        GroupMaxSizeReached.code()
    );
    assert_eq!(rig.heartbeat(&member.member_id, 1), 0);
    assert_eq!(rig.join(join(&member.member_id, &[0])).generation_id, 2);
}

#[test]
fn subscriptions_and_assignments_stay_within_the_memory() {
    let mut rig = Rig::new(1, &[("group.coordinator.memory.bytes", "20000")]);
    let mut heavy = join("", &[]);
    heavy.protocols[0].metadata = vec![0; 20_000].into();
    assert_eq!(rig.join(heavy).error_code, GroupMaxSizeReached.code());
    assert_eq!((rig.state().as_str(), rig.memory.used()), ("Dead", 0));

    let member = rig.join(join("", &[]));
    let share = SyncGroupRequestAssignment::default().with_assignment(vec![0; 20_000].into());
    let waiter = rig.send_sync(sync(&member).with_assignments(vec![share]));
    let Some(Answer::Sync(synced)) = rig.answer(waiter) else {
        panic!("no answer")
    };
    assert_eq!(synced.error_code, GroupMaxSizeReached.code());

    (0..100).for_each(|_| _ = rig.send_join(join("", &[]), 9));
    assert!(rig.memory.used() <= 20_000);
}
