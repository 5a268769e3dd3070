//! The quorum: who may found it, vote in it and speak in it.

use super::prove;
use super::stage::{CONTROLLER, Stage, become_whole, pass, sever};
use crate::model::{BrokerId, Guard};
use crate::sim::clients::operator;
use crate::sim::cluster::{Cluster, quorum_of};
use crate::sim::history::Breach;
use crate::sim::node::{CONTROLLER_PORT, Node};
use crate::sim::observer;
use crate::sim::world::{Host, net};

fn add_voters(cluster: &Cluster, count: u8) {
    for _ in 0..count {
        cluster.add_node(1, 1, vec![quorum_of(count, true)]).start();
    }
}

/// Returns the voters, with the one that leads first.
async fn form(cluster: &Cluster, count: u8) -> Vec<u8> {
    add_voters(cluster, count);
    become_whole(cluster).await;
    pass(500).await;
    let mut voters = Vec::from_iter(1..=count);
    voters.sort_by_key(|&voter| Host(voter) != observer::first_to_apply());
    voters
}

#[test]
fn founders_that_cannot_all_reach_each_other_form_no_cluster() {
    prove(
        &[Guard::AllFounders],
        Breach::SplitMetadata,
        |cluster| async move {
            sever(1, 2);
            sever(1, 3);
            add_voters(&cluster, 3);
            pass(5000).await;
        },
    );
}

#[test]
fn a_voter_with_a_wiped_disk_does_not_help_to_undo_what_it_had_agreed_to() {
    prove(
        &[Guard::FreshRaftId],
        Breach::SplitMetadata,
        |cluster| async move {
            let [leader, wiped, behind] = form(&cluster, 3).await[..] else {
                unreachable!("three voters");
            };
            cluster.node(behind.into()).kill();
            operator::drain(BrokerId(leader.into()), true)
                .await
                .unwrap();
            cluster.node(leader.into()).kill();
            cluster.node(wiped.into()).wipe_all();
            [wiped, behind]
                .into_iter()
                .for_each(|node| cluster.node(node.into()).start());
            pass(5000).await;
        },
    );
}

#[test]
fn a_voter_that_answers_at_the_address_of_another_counts_once() {
    prove(
        &[Guard::MemberCheck],
        Breach::SplitMetadata,
        |cluster| async move {
            let voters = form(&cluster, 5).await;
            let (minority, majority) = voters.split_at(2);
            majority
                .iter()
                .for_each(|&node| cluster.node(node.into()).kill());
            net::redirect(Host(majority[0]), Some(Host(minority[1])));
            operator::drain(BrokerId(minority[0].into()), true).await;
            pass(1000).await;
            net::redirect(Host(majority[0]), None);
            minority
                .iter()
                .for_each(|&node| cluster.node(node.into()).kill());
            majority
                .iter()
                .for_each(|&node| cluster.node(node.into()).start());
            pass(5000).await;
        },
    );
}

#[test]
fn the_controller_of_another_cluster_has_no_say() {
    prove(&[Guard::ClusterCheck], Breach::Exited, |cluster| async {
        let stage = Stage::new(cluster).await;
        let (host, controller) = (observer::STRANGER, Host(CONTROLLER));
        let voters = format!("{}@{host}:{CONTROLLER_PORT}", host.0);
        let stranger = Node::new(host, 1, 1, vec![("controller.quorum.voters", voters)]);
        stranger.start();
        pass(500).await;
        net::redirect(controller, Some(host));
        stage.node(CONTROLLER).kill();
        pass(2000).await;
        net::redirect(controller, None);
    });
}
