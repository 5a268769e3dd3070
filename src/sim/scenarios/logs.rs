//! Epochs, high watermarks and truncation: replicas that differ must end up alike.

use futures_lite::future::zip;

use super::prove;
use super::stage::{A, B, C, CONTROLLER, Stage, join, pass, path, sever};
use crate::model::{BrokerId, Guard};
use crate::sim::audit::PATIENCE;
use crate::sim::clients::operator;
use crate::sim::clients::producer::{Acks, Change};
use crate::sim::history::{Breach, Kind};
use crate::sim::observer;
use crate::sim::world::net;

#[test]
fn a_leader_that_lost_its_tail_comes_back_in_a_new_epoch() {
    prove(
        &[Guard::NewEpochAtRestart],
        Breach::Diverged,
        |cluster| async {
            let stage = Stage::new(cluster).await;
            stage.kill(C).await;
            stage.node(A).host.stall_disks(PATIENCE);
            stage.write(A, Acks::Leader).await;
            stage.kill(B).await;
            stage.node(A).lose_power();
            stage.node(A).host.stall_disks(Default::default());
            stage.start(A).await;
            stage.write(A, Acks::Leader).await;
        },
    );
}

#[test]
fn an_acknowledged_record_is_flushed_on_every_replica_in_sync() {
    prove(&[Guard::DurableReports], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        stage.node(B).host.stall_disks(PATIENCE);
        stage.write(A, Acks::All).await;
        [A, B]
            .into_iter()
            .for_each(|node| stage.node(node).lose_power());
        stage.node(B).host.stall_disks(Default::default());
        stage.start(B).await;
        stage.until_leads(B).await;
    });
}

#[test]
fn consumers_see_nothing_that_an_eligible_replica_lacks() {
    prove(
        &[Guard::StillWatermark],
        Breach::Vanished,
        |cluster| async {
            let stage = Stage::new(cluster).await;
            stage.kill(C).await;
            stage.kill(B).await;
            pass(50).await;
            stage.write(A, Acks::Leader).await;
            stage.read(A).await;
            stage.kill(A).await;
            stage.start(B).await;
        },
    );
}

#[test]
fn a_deposed_leader_gives_up_what_its_successor_lacks() {
    prove(&[Guard::DivergenceCheck], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        sever(A, B);
        sever(A, C);
        stage.write(A, Acks::Leader).await;
        stage.kill(A).await;
        stage.commit(B, Change::Set(0)).await;
    });
}

#[test]
fn a_leader_without_its_lease_acknowledges_nothing_by_itself() {
    prove(&[Guard::Lease], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        [B, C, CONTROLLER]
            .into_iter()
            .for_each(|other| sever(A, other));
        stage.until_leads(B).await;
        // Leadership has moved already, so even acks=1 promises to keep this.
        if let Some((offset, entry)) = stage.write(A, Acks::Leader).await {
            (stage.cluster.history()).acknowledged(stage.target, offset, &[entry]);
        }
    });
}

/// KIP-101.
#[test]
fn a_follower_does_not_cut_back_to_its_stale_high_watermark() {
    prove(&[Guard::CutByEpoch], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        net::cut(path(B, A));
        let meanwhile = async {
            pass(100).await;
            net::cut(path(A, B));
            stage.write(A, Acks::Leader).await;
            // C has both records, and never hears that the first is committed.
            net::cut(path(A, C));
            net::mend(path(B, A));
        };
        assert!(zip(stage.write(A, Acks::All), meanwhile).await.0.is_some());
        stage.node(A).kill();
        while !observer::counts().contains_key("truncations") {
            pass(1).await;
        }
        sever(B, C);
        stage.kill(B).await;
        stage.until_leads(C).await;
    });
}

/// KIP-279.
#[test]
fn logs_agree_after_leaders_that_never_heard_of_each_other() {
    prove(&[Guard::MissingEpochs], Breach::Diverged, |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        sever(A, B);
        stage.write(A, Acks::Leader).await;
        stage.kill(A).await;
        stage.until_leads(B).await;
        stage.write(B, Acks::Leader).await;
        stage.kill(B).await;
        stage.start(A).await;
        stage.write(A, Acks::Leader).await;
    });
}

/// KIP-320.
#[test]
fn a_follower_that_missed_two_elections_is_fenced() {
    prove(&[Guard::FencedFetchers], Breach::Lost, |cluster| async {
        let stage = Stage::new(cluster).await;
        sever(C, CONTROLLER);
        stage.until_in_sync(C, false).await;
        sever(A, B);
        stage.write(A, Acks::Leader).await;
        sever(A, C);
        stage.kill(A).await;
        stage.until_leads(B).await;
        join(A, B);
        stage.start(A).await;
        stage.commit(B, Change::Set(0)).await;
        operator::elect_preferred(BrokerId(A.into())).await;
        stage.commit(A, Change::Set(0)).await;
        join(A, C);
        pass(4000).await;
    });
}

async fn delete_while_away(stage: &Stage) {
    stage.commit(A, Change::Delete(0)).await;
    for _ in 0..10 {
        pass(250).await;
        stage.commit(A, Change::Set(1)).await;
    }
}

pub const COMPACTED: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.ms", "200"),
    ("delete.retention.ms", "300"),
    ("min.cleanable.dirty.ratio", "0.01"),
];

#[test]
fn a_tombstone_waits_for_a_replica_that_has_fallen_behind() {
    prove(
        &[Guard::TombstonesWait],
        Breach::Resurrected,
        |cluster| async {
            let stage = Stage::with(cluster, Kind::Compacted, &[], &COMPACTED).await;
            sever(A, C);
            pass(4000).await;
            delete_while_away(&stage).await;
        },
    );
}

/// The compaction race.
#[test]
fn a_deleted_key_does_not_return_with_a_node_that_was_down() {
    prove(
        &[Guard::TombstonesWait],
        Breach::Resurrected,
        |cluster| async {
            let stage = Stage::with(cluster, Kind::Compacted, &[], &COMPACTED).await;
            stage.kill(C).await;
            delete_while_away(&stage).await;
        },
    );
}
