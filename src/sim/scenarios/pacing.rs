//! When a follower reports its progress and returns its credit.

use std::time::Duration;

use futures_lite::future::zip;

use super::stage::{A, C, Stage, pass};
use super::{SEEDS, heal_and_audit, simulate};
use crate::sim::audit::PATIENCE;
use crate::sim::clients::producer::{Acks, Change};
use crate::sim::history::Kind;
use crate::sim::observer;
use crate::sim::world::{now, sleep};
use crate::storage::tests::for_seeds;

#[test]
fn a_replica_that_catches_up_takes_only_half_its_credit_before_it_has_flushed() {
    let story = |cluster| async {
        let stage = Stage::new(cluster).await;
        stage.kill(C).await;
        for _ in 0..12 {
            stage.commit(A, Change::SetLarge(0)).await;
        }
        // Then the leader has them only on its disk.
        pass(5000).await;
        let copied = || observer::counts()["copied frames"];
        let (before, deadline) = (copied(), now() + Duration::from_secs(5));
        stage.node(C).start();
        while copied() == before && now() < deadline {
            sleep(Duration::from_micros(10)).await;
        }
        stage.node(C).host.stall_disks(PATIENCE);
        pass(5000).await;
        // Each has 300 KiB, of a credit of 1 MiB.
        assert_eq!(copied() - before, 2);
        heal_and_audit(&stage.cluster).await;
    };
    for_seeds(SEEDS, |seed| simulate(seed, &[], story).assert_clean());
}

#[test]
fn a_flush_that_a_later_append_has_overtaken_is_reported() {
    let story = |cluster| async {
        let settings = [("write.behind", "true"), ("flush.messages", "2")];
        let stage = Stage::with(cluster, Kind::Plain, &[], &settings).await;
        for _ in 0..20 {
            let write = || stage.write(A, Acks::All);
            let (first, second) = zip(write(), write()).await;
            assert!(first.is_some() && second.is_some());
        }
    };
    for_seeds(SEEDS, |seed| simulate(seed, &[], story).assert_clean());
}
