//! Replicas that lose what they had, or cannot store what they are sent.

use super::prove;
use super::stage::{A, B, C, CONTROLLER, Stage, join, pass, path, sever};
use crate::model::{BrokerId, Guard};
use crate::sim::clients::producer::{self, Acks, Change};
use crate::sim::history::{Breach, Kind};
use crate::sim::node::CLIENT_PORT;
use crate::sim::world::net;
use crate::storage::sim::Fault;

const PARTITION: &str = "plain-0";

#[test]
fn a_replica_on_a_wiped_disk_is_not_elected() {
    prove(&[Guard::DirectoryIds], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        stage.kill(B).await;
        stage.node(A).wipe_all();
        stage.start(A).await;
    });
}

#[test]
fn a_replica_whose_log_is_missing_does_not_lead_with_an_empty_one() {
    prove(&[Guard::MissingLogs], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        stage.kill(B).await;
        // A start moves the record from the journal to the partition's directory.
        stage.node(A).kill();
        stage.start(A).await;
        stage.node(A).remove_directory(PARTITION);
        stage.start(A).await;
    });
}

/// KIP-903. Two guards overlap: the report of a missing log ends the proposal's epoch too.
#[test]
fn a_late_proposal_does_not_admit_a_replica_that_came_back_empty() {
    prove(
        &[Guard::Incarnations, Guard::MissingLogs],
        Breach::Lost,
        |cluster| async {
            let patient = [("broker.session.timeout.ms", "5000")];
            let stage = Stage::with(cluster, Kind::Plain, &patient, &[]).await;
            stage.kill(B).await;
            sever(A, B);
            stage.start(B).await;
            net::cut(path(A, CONTROLLER));
            join(A, B);
            pass(1200).await;
            sever(A, B);
            stage.node(B).remove_directory(PARTITION);
            stage.start(B).await;
            net::mend(path(A, CONTROLLER));
            pass(100).await;
            stage.kill(A).await;
        },
    );
}

/// KIP-966.
#[test]
fn the_last_replica_standing_does_not_lead_again_after_losing_writes() {
    prove(&[Guard::EligibleFirst], Breach::Lost, |cluster| async {
        let stage = Stage::with(cluster, Kind::Plain, &[], &[("write.behind", "true")]).await;
        stage.kill(C).await;
        for _ in 0..3 {
            stage.commit(A, Change::Set(0)).await;
        }
        stage.node(B).ask_to_stop();
        stage.until_in_sync(B, false).await;
        stage.node(A).lose_power();
        stage.start(A).await;
        stage.node(B).reap().expect("it has stopped").unwrap();
    });
}

/// The failed flush.
#[test]
fn a_follower_whose_flush_has_failed_vouches_for_nothing_more() {
    prove(&[Guard::FinalFailure], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        pass(2000).await;
        stage.node(B).disks()[0].plan(Fault::FlushError, 0);
        stage.write(A, Acks::All).await;
        [A, B]
            .into_iter()
            .for_each(|node| stage.node(node).lose_power());
        stage.start(B).await;
        stage.until_leads(B).await;
    });
}

#[test]
fn a_follower_whose_clients_hold_all_their_memory_still_replicates() {
    prove(&[Guard::OwnMemory], Breach::Unhealed, |cluster| async {
        let stage = Stage::new(cluster).await;
        let client = net::connect(&stage.node(B).host.to_string(), CLIENT_PORT).await;
        let client = client.unwrap();
        client.write(&(5_i32 << 20).to_be_bytes()).await.unwrap();
        pass(50).await;
        let (cluster, leader) = (&stage.cluster, BrokerId(A.into()));
        let written = producer::write(
            cluster,
            stage.target,
            leader,
            Change::SetLarge(0),
            Acks::All,
        );
        // After this, the client loses its memory anyway.
        let in_time = crate::runtime::timeout(std::time::Duration::from_secs(1), written);
        if in_time.await.flatten().is_none() {
            let details = "replication waits for another node's client".into();
            cluster.history().report(Breach::Unhealed, details);
        }
    });
}
