//! Who is fenced, and how soon. The times are virtual, so they do not depend on the machine.

use std::time::Duration;

use super::rig::{Rig, SECOND, isolate, tell, until, voters};
use crate::controller::{NewTopic, Unanswered};
use crate::model::CoreIndex;
use crate::runtime::now;
use crate::sim::world::{Host, net, sleep};

/// Three voters and, on host 4, a broker. They are at some point between two heartbeats.
async fn running() -> (Rig, [u8; 3]) {
    let mut rig = Rig::of_three(voters(&[1, 2, 3])).await;
    rig.add_broker(4, voters(&[1, 2, 3])).start(4);
    rig.await_ready().await;
    sleep(SECOND.mul_f64(1.0 + fastrand::f64())).await;
    let ranked = rig.by_rank().await;
    (rig, ranked)
}

fn sessions_lost(rig: &Rig) -> u64 {
    let lost = |host| rig.run(host).metrics.sessions_lost.get();
    rig.running().into_iter().map(lost).sum()
}

#[test]
fn a_killed_follower_or_broker_is_fenced_at_once() {
    tell(|| async {
        let (mut rig, [leader, follower, _]) = running().await;
        for dead in [follower, 4] {
            rig.kill(dead);
            let took = until("it is fenced", || !rig.is_active(leader, dead)).await;
            assert!(took < SECOND / 4, "{took:?}");
        }
    });
}

#[test]
fn a_killed_controller_is_fenced_within_a_second_and_nobody_else_is() {
    tell(|| async {
        let (mut rig, [leader, ..]) = running().await;
        rig.kill(leader);
        let took = until("it is fenced", || !rig.is_active(4, leader)).await;
        assert!(took < SECOND, "{took:?}");
        sleep(10 * SECOND).await;
        assert_eq!(sessions_lost(&rig), 1);
    });
}

#[test]
fn a_node_that_is_cut_off_loses_its_lease_before_it_is_fenced_and_returns() {
    tell(|| async {
        let (rig, _) = running().await;
        for rank in [0, 1, 3] {
            let ranked = rig.by_rank().await;
            let cut = ranked.get(rank).copied().unwrap_or(4);
            let others = Vec::from_iter((1..=4).filter(|&host| host != cut));
            isolate(cut);
            let fenced = || {
                assert!(others.iter().all(|&other| rig.holds_lease(other)));
                others.iter().any(|&other| !rig.is_active(other, cut))
            };
            let took = until("it is fenced", fenced).await;
            assert!(took < 3 * SECOND && !rig.holds_lease(cut), "{took:?}");

            sleep(5 * SECOND).await;
            let term = rig.view(others[0]).await.term;
            net::mend_all();
            rig.await_ready().await;
            until("it has a lease", || rig.holds_lease(cut)).await;
            sleep(5 * SECOND).await;
            assert_eq!(rig.view(cut).await.term, term, "its return deposes nobody");
        }
    });
}

#[test]
fn a_pause_of_every_node_at_once_fences_nobody_and_elects_nobody() {
    tell(|| async {
        let (rig, [leader, ..]) = running().await;
        let term = rig.view(leader).await.term;
        (1..=4).for_each(|host| rig.run(host).process.pause());
        sleep(20 * SECOND).await;
        for host in 1..=4 {
            rig.run(host).process.resume();
            sleep(Duration::from_millis(50)).await;
        }
        sleep(10 * SECOND).await;
        assert_eq!(
            (sessions_lost(&rig), rig.view(leader).await.term),
            (0, term)
        );
    });
}

#[test]
fn a_sole_voter_waits_out_no_timeout_at_any_start() {
    tell(|| async {
        let mut rig = Rig::default();
        rig.add(1, &[]);
        for _ in 0..3 {
            let began = now();
            rig.start(1);
            rig.await_ready().await;
            assert!(now() - began < SECOND / 4, "{:?}", now() - began);
            rig.kill(1);
        }
    });
}

#[test]
fn a_paused_sole_voter_does_not_fence_its_brokers() {
    tell(|| async {
        let mut rig = Rig::default();
        rig.add(1, &[voters(&[1])]).start(1);
        rig.add_broker(2, voters(&[1])).start(2);
        rig.await_ready().await;
        rig.run(1).process.pause();
        sleep(20 * SECOND).await;
        assert!(rig.holds_lease(1) && !rig.holds_lease(2));
        rig.run(1).process.resume();
        sleep(10 * SECOND).await;
        assert!(sessions_lost(&rig) == 0 && rig.holds_lease(2));
    });
}

#[test]
fn stalled_disks_hold_up_commits_but_not_leases() {
    tell(|| async {
        let (rig, [leader, follower, _]) = running().await;
        let (term, began) = (rig.view(leader).await.term, now());
        (1..=3).for_each(|host| Host(host).stall_disks(6 * SECOND));
        rig.create(follower, NewTopic::named("slow")).await;
        assert!(now() - began >= 6 * SECOND && (1..=4).all(|host| rig.holds_lease(host)));
        assert_eq!(
            (sessions_lost(&rig), rig.view(leader).await.term),
            (0, term)
        );
    });
}

#[test]
fn a_core_that_ceases_to_pulse_fences_its_node_until_it_pulses_again() {
    tell(|| async {
        let (rig, [leader, ..]) = running().await;
        let pulse = || rig.run(4).handle.pulse(CoreIndex(0), now());
        pulse();
        let took = until("it is fenced", || !rig.is_active(leader, 4)).await;
        assert!(took > 5 * SECOND && !rig.holds_lease(4), "{took:?}");
        pulse();
        until("it is back", || {
            rig.is_active(leader, 4) && rig.holds_lease(4)
        })
        .await;
    });
}

#[test]
fn a_controller_that_stops_hands_over_and_no_request_fails() {
    tell(|| async {
        let (mut rig, [leader, ..]) = running().await;
        let (handle, began) = (rig.run(4).handle.clone(), now());
        let ask = async {
            for _ in 0..50 {
                handle.allocate_producer_ids().await.unwrap();
            }
        };
        futures_lite::future::zip(rig.stop(leader), ask).await;
        assert!(now() - began < 3 * SECOND);
    });
}

#[test]
fn without_a_quorum_a_request_is_unanswered_within_seconds() {
    tell(|| async {
        let (mut rig, [leader, second, third]) = running().await;
        rig.kill(second);
        rig.kill(third);
        sleep(3 * SECOND).await;
        for host in [leader, 4] {
            let (began, handle) = (now(), &rig.run(host).handle);
            assert_eq!(handle.allocate_producer_ids().await, Err(Unanswered));
            assert!(now() - began < 5 * SECOND && !rig.holds_lease(host));
        }
        rig.start(second);
        rig.await_ready().await;
        rig.create(4, NewTopic::named("again")).await;
    });
}
