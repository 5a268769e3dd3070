//! An idempotent producer's retries, at leaders that know less than the one that took the original.

use kafka_protocol::ResponseError::{
    DuplicateSequenceNumber, NotLeaderOrFollower, OutOfOrderSequenceNumber,
};

use super::prove;
use super::stage::{A, B, CONTROLLER, Stage, pass};
use crate::model::Guard;
use crate::sim::clients::operator;
use crate::sim::clients::producer::Sequenced;
use crate::sim::history::{Breach, Kind};
use crate::sim::simulate;

#[test]
fn a_replica_that_started_over_knows_the_retry_of_a_deleted_batch() {
    prove(
        &[Guard::HandedProducers],
        Breach::Doubled,
        |cluster| async {
            let stage = Stage::with(cluster, Kind::Trimmed, &[], &[]).await;
            let (cluster, target) = (&stage.cluster, stage.target);
            stage.kill(B).await;
            let batch = Sequenced::new(cluster, target, 0);
            batch.send(cluster, A).await.unwrap();
            operator::delete_records(cluster, target, 0).await.unwrap();
            stage.start(B).await;
            stage.until_in_sync(B, true).await;
            // What it was handed is on its disk.
            stage.node(B).lose_power();
            stage.start(B).await;
            stage.until_in_sync(B, true).await;
            stage.kill(A).await;
            stage.until_leads(B).await;
            batch.send(cluster, B).await.unwrap();
        },
    );
}

#[test]
fn a_retry_from_before_the_last_five_is_a_duplicate_only_if_it_was_stored() {
    let story = |cluster| async {
        let stage = Stage::new(cluster).await;
        let cluster = &stage.cluster;
        let batches = Vec::from_iter((0..9).map(|n| Sequenced::new(cluster, stage.target, n)));
        batches[1].send(cluster, A).await.unwrap();
        stage.kill(A).await;
        stage.until_leads(B).await;
        for batch in &batches[2..] {
            batch.send(cluster, B).await.unwrap();
        }
        for stored in &batches[1..4] {
            assert_eq!(stored.send(cluster, B).await, Err(DuplicateSequenceNumber));
        }
        let never_stored = batches[0].send(cluster, B).await;
        assert_eq!(never_stored, Err(OutOfOrderSequenceNumber));
    };
    simulate(0, &[], story).assert_clean();
}

/// Followers that still answer show that it led a moment ago, and no more than that.
#[test]
fn a_leader_without_its_lease_calls_no_batch_out_of_order() {
    let story = |cluster| async {
        let stage = Stage::new(cluster).await;
        let cluster = &stage.cluster;
        let batches = Vec::from_iter((0..4).map(|n| Sequenced::new(cluster, stage.target, n)));
        batches[0].send(cluster, A).await.unwrap();
        let early = &batches[3];
        assert_eq!(early.send(cluster, A).await, Err(OutOfOrderSequenceNumber));
        stage.node(CONTROLLER).kill();
        pass(10_000).await;
        batches[1].send(cluster, A).await.unwrap();
        assert_eq!(early.send(cluster, A).await, Err(NotLeaderOrFollower));
    };
    simulate(0, &[], story).assert_clean();
}
