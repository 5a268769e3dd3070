//! Founding, joining, changing the voters, and who is refused.

use super::rig::{PORT, Rig, SECOND, State, bootstrap, isolate, tell, until, voters};
use crate::controller::{NewTopic, VoterChange, VoterError};
use crate::model::NodeId;
use crate::runtime::unpinned::Listener;
use crate::sim::world::net::{self, Port};
use crate::sim::world::{Host, Process, sleep};

async fn voting(rig: &Rig, asked: u8) -> Vec<i32> {
    let replicas = rig.view(asked).await.replicas.into_iter();
    (replicas
        .filter(|replica| replica.is_voter)
        .map(|voter| voter.node.0))
    .collect()
}

async fn change(rig: &Rig, asked: u8, node: u8, add: bool) -> Result<(), VoterError> {
    let (node, replicas) = (NodeId(node.into()), rig.view(asked).await.replicas);
    let named = replicas.iter().find(|replica| replica.node == node);
    let directory = named
        .and_then(|it| it.directory)
        .or(replicas[0].directory)
        .unwrap();
    let change = VoterChange {
        node,
        directory,
        add,
    };
    rig.run(asked).handle.change_voters(change).await.unwrap()
}

#[test]
fn two_empty_voters_never_found_a_second_cluster() {
    tell(|| async {
        let list = voters(&[1, 2, 3]);
        let mut rig = Rig::of_three(list.clone()).await;
        (1..=3).for_each(|host| rig.kill(host));
        (1..=2).for_each(|host| rig.add(host, std::slice::from_ref(&list)).start(host));
        sleep(10 * SECOND).await;
        rig.start(3);
        sleep(10 * SECOND).await;
        for host in 1..=2 {
            assert!(!rig.run(host).handle.image().is_formed());
            assert!(matches!(rig.state(host), State::Waiting(why) if why.contains("a leader")));
        }
    });
}

#[test]
fn a_wiped_voter_and_a_new_broker_get_a_snapshot_and_the_voter_its_vote() {
    tell(|| async {
        let list = bootstrap(&[1, 2, 3]);
        let mut rig = Rig::of_three(list.clone()).await;
        for n in 0..36 {
            let configs = vec![("segment.ms".into(), Some(format!("{:0>32000}", 5)))];
            rig.create(
                1,
                NewTopic {
                    configs,
                    ..NewTopic::named(format!("large-{n}"))
                },
            )
            .await;
        }
        let [leader, second, third] = rig.by_rank().await;
        rig.kill(leader);
        rig.add(leader, std::slice::from_ref(&list)).start(leader);
        rig.add_broker(4, list).start(4);
        rig.await_ready().await;
        assert_eq!(rig.run(4).handle.image().topics().len(), 36);

        rig.kill(second);
        until("it is fenced", || !rig.is_active(third, second)).await;
        assert_eq!(rig.run(leader).handle.image().topics().len(), 36);
        assert_eq!(voting(&rig, leader).await, [1, 2, 3]);
    });
}

#[test]
fn one_founder_grows_into_three_voters_and_can_then_be_removed() {
    tell(|| async {
        let mut rig = Rig::default();
        (1..=3).for_each(|host| rig.add(host, &[bootstrap(&[1])]).start(host));
        rig.await_ready().await;
        assert_eq!(voting(&rig, 3).await, [1]);
        for host in [2, 3] {
            change(&rig, 3, host, true).await.unwrap();
        }
        change(&rig, 1, 1, false).await.unwrap();
        assert_eq!(voting(&rig, 1).await, [2, 3]);
        // Their only bootstrap server is gone, but their logs name each other.
        (1..=3).for_each(|host| rig.kill(host));
        (2..=3).for_each(|host| rig.start(host));
        rig.await_ready().await;
    });
}

#[test]
fn a_controller_joins_the_voters_by_itself_only_if_told_to() {
    tell(|| async {
        let mut rig = Rig::of_three(bootstrap(&[1, 2, 3])).await;
        let joins = ("controller.quorum.auto.join.enable", "true".into());
        rig.add(4, &[bootstrap(&[2])]).start(4);
        rig.add(5, &[bootstrap(&[3]), joins]).start(5);
        rig.await_ready().await;
        assert_eq!(voting(&rig, 4).await, [1, 2, 3, 5]);
        let refused = change(&rig, 4, 5, false).await;
        assert_eq!(refused, Err(VoterError::WouldReturn(NodeId(5))));
    });
}

#[test]
fn a_change_that_would_lose_the_quorum_is_refused() {
    tell(|| async {
        let mut rig = Rig::of_three(bootstrap(&[1, 2, 3])).await;
        let [leader, second, dead] = rig.by_rank().await;
        rig.kill(dead);
        until("it is fenced", || !rig.is_active(leader, dead)).await;
        let no_majority = |alive, voters| Err(VoterError::NoMajority { alive, voters });
        assert_eq!(change(&rig, leader, second, false).await, no_majority(1, 2));
        assert_eq!(
            change(&rig, leader, 7, true).await,
            Err(VoterError::NotReady(NodeId(7)))
        );
        for gone in [dead, second] {
            change(&rig, leader, gone, false).await.unwrap();
        }
        assert_eq!(change(&rig, second, leader, false).await, no_majority(0, 0));
    });
}

#[test]
fn a_second_node_with_a_voters_id_gets_neither_its_vote_nor_its_session() {
    tell(|| async {
        let mut rig = Rig::of_three(bootstrap(&[1, 2, 3])).await;
        for id in 1..=3 {
            let before = rig.run(1).handle.applied();
            rig.add(4, &[bootstrap(&[1, 2, 3]), ("node.id", id.to_string())])
                .start(4);
            let reason = rig.refusal(4).await;
            assert!(
                reason.contains(&format!("node.id={id} is alive")),
                "{reason}"
            );
            assert_eq!(rig.run(1).handle.applied(), before);
        }
    });
}

#[test]
fn a_node_that_was_replaced_while_cut_off_ends_when_it_returns() {
    tell(|| async {
        let mut rig = Rig::of_three(voters(&[1, 2, 3])).await;
        rig.add_broker(4, voters(&[1, 2, 3])).start(4);
        rig.await_ready().await;
        isolate(4);
        rig.add_broker(5, voters(&[1, 2, 3]));
        rig.0
            .get_mut(&5)
            .unwrap()
            .settings
            .push(("node.id", "4".into()));
        rig.start(5);
        until("the new one is ready", || rig.state(5) == State::Ready).await;
        assert!(!rig.holds_lease(4));
        net::mend_all();
        assert!(
            rig.refusal(4)
                .await
                .contains("has registered with node.id=4")
        );
    });
}

#[test]
fn a_broker_of_another_cluster_is_refused_with_both_ids() {
    tell(|| async {
        let mut rig = Rig::default();
        (1..=2).for_each(|host| rig.add(host, &[voters(&[host])]).start(host));
        rig.add_broker(3, voters(&[1])).start(3);
        until("it is ready", || rig.state(3) == State::Ready).await;
        rig.kill(3);
        rig.0.get_mut(&3).unwrap().settings.push(voters(&[2]));
        rig.start(3);
        let reason = rig.refusal(3).await;
        let id = |host| rig.run(host).handle.image().cluster_id().to_string();
        assert!(
            reason.contains(&id(1)) && reason.contains(&id(2)),
            "{reason}"
        );
    });
}

#[test]
fn a_quorum_that_shares_no_protocol_version_is_named_with_both_ranges() {
    tell(|| async {
        Process::start(Host(1)).spawn(async {
            let (listener, mut open) = (Listener::Simulated(Port::bind(PORT)), Vec::new());
            while let Ok((mut stream, _)) = listener.accept().await {
                drop(stream.writer.write_all(b"BOBQ\0\x08\0\x09").await);
                open.push(stream);
            }
        });
        let mut rig = Rig::default();
        rig.add_broker(2, voters(&[1])).start(2);
        let reason = rig.refusal(2).await;
        assert!(
            reason.contains("versions 8 to 9 and this one versions 1"),
            "{reason}"
        );
    });
}
