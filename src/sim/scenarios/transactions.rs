//! Messages of a transaction that come late, and coordinators that die.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::{or, zip};

use super::logs::COMPACTED;
use super::prove;
use super::stage::{A, B, C, Stage, become_whole, pass, path, sever};
use crate::batch::Outcome::{Abort, Commit};
use crate::group::place_of;
use crate::model::{BrokerId, Guard};
use crate::sim::clients::operator::{self, Layout};
use crate::sim::clients::producer::Change;
use crate::sim::clients::transactor::Transactor;
use crate::sim::cluster::{Cluster, until};
use crate::sim::history::{Breach, Kind, Target};
use crate::sim::observer;
use crate::sim::world::net;
use crate::transaction::Protocol::{self, V1, V2};
use crate::transaction::STATE_TOPIC;

/// Each node is a coordinator, without followers.
const UNREPLICATED: [(&str, &str); 3] = [
    ("transaction.state.log.num.partitions", "4"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
];

const REPLICATED: [(&str, &str); 2] = [
    ("transaction.state.log.num.partitions", "1"),
    ("offsets.topic.num.partitions", "1"),
];

/// What the broker counts as a commit goes on. The last is not durable yet.
const STEPS: [&str; 4] = [
    "decisions",
    "durable decisions",
    "committed markers",
    "ended transactions",
];

async fn stage(cluster: Rc<Cluster>) -> Stage {
    Stage::with(cluster, Kind::Plain, &REPLICATED, &[]).await
}

/// A producer whose first transaction has begun.
async fn begin<'a>(stage: &'a Stage, id: &str, protocol: Protocol) -> Transactor<'a> {
    let mut producer = Transactor::new(&stage.cluster, id, protocol);
    producer.init().await.expect("a coordinator");
    producer.begin();
    producer
}

fn coordinator(id: &str) -> Option<u8> {
    let image = observer::newest();
    let partitions = &image.topic(STATE_TOPIC)?.partitions;
    Some(partitions[place_of(id, partitions.len())?].leader?.0 as u8)
}

async fn begin_on(stage: &Stage, node: u8, protocol: Protocol) -> Transactor<'_> {
    begin(stage, "creator", protocol).await;
    let mut ids = (0..10).map(|serial| serial.to_string());
    let id = ids.find(|id| coordinator(id) == Some(node));
    begin(stage, &id.expect("each node is a coordinator"), protocol).await
}

/// Another topic's partition, which [`B`] leads.
async fn second_target(stage: &Stage) -> Target {
    let brokers = [B, A, C].map(|node| BrokerId(node.into()));
    operator::create(&stage.cluster, Kind::Trimmed, &Layout::On(&brokers), &[]).await;
    become_whole(&stage.cluster).await;
    stage.cluster.targets()[1]
}

/// KAFKA-17754.
#[test]
fn a_delayed_end_does_not_commit_the_next_transaction() {
    let guards = &[Guard::EpochPerTransaction];
    prove(guards, Breach::AbortedRead, |cluster| async {
        let stage = stage(cluster).await;
        let mut producer = begin(&stage, "id", V2).await;
        producer.write(stage.target).await.unwrap();
        let delayed = producer.end_request(Commit);
        producer.end(Commit).await.unwrap();
        producer.begin();
        producer.write(stage.target).await.unwrap();
        producer.send_end(&delayed).await;
        producer.end(Abort).await;
    });
}

/// KIP-890.
#[test]
fn a_late_write_does_not_join_the_next_transaction() {
    let guards = &[Guard::EpochPerTransaction];
    prove(guards, Breach::AbortedRead, |cluster| async {
        let stage = stage(cluster).await;
        let mut producer = begin(&stage, "id", V2).await;
        producer.write(stage.target).await.unwrap();
        let late = producer.prepare(stage.target);
        producer.end(Abort).await.unwrap();
        pass(200).await;
        producer.begin();
        producer.send(&late).await;
        producer.write(stage.target).await.unwrap();
        producer.end(Commit).await.unwrap();
    });
}

/// KIP-890.
#[test]
fn a_late_write_of_the_older_protocol_does_not_hang() {
    prove(&[Guard::VerifiedWrites], Breach::Stuck, |cluster| async {
        let stage = stage(cluster).await;
        let mut producer = begin(&stage, "id", V1).await;
        producer.write(stage.target).await.unwrap();
        let late = producer.prepare(stage.target);
        producer.end(Abort).await.unwrap();
        pass(200).await;
        producer.send(&late).await;
    });
}

#[test]
fn a_verified_write_that_its_marker_overtakes_does_not_hang() {
    prove(&[Guard::OvertakenWrites], Breach::Stuck, |cluster| async {
        let stage = Stage::with(cluster, Kind::Plain, &UNREPLICATED, &[]).await;
        let mut producer = begin_on(&stage, C, V1).await;
        let batch = producer.prepare(stage.target);
        // The refusal leaves a connection for the next answer. The marker will need a new one.
        assert!(producer.send(&batch).await.is_none());
        producer.add(stage.target).await.unwrap();
        net::hold(path(C, A));
        let abort = producer.end_request(Abort);
        let overtake = async {
            pass(50).await;
            let mut other = Transactor::new(&stage.cluster, &abort.transactional_id, V1);
            other.send_end(&abort).await.unwrap();
            pass(100).await;
            net::release_held();
        };
        zip(producer.send(&batch), overtake).await;
    });
}

#[test]
fn a_marker_stays_until_every_replica_has_compacted_past_it() {
    let guards = &[Guard::TombstonesWait];
    prove(guards, Breach::AbortedRead, |cluster| async {
        let stage = Stage::with(cluster, Kind::Compacted, &UNREPLICATED, &COMPACTED).await;
        let mut producer = begin_on(&stage, B, V2).await;
        producer.write(stage.target).await.unwrap();
        stage.node(C).kill();
        producer.end(Abort).await.unwrap();
        stage.until_in_sync(C, false).await;
        // Without the first marker, this one would seem to end both.
        producer.begin();
        producer.write(stage.target).await.unwrap();
        producer.end(Commit).await.unwrap();
        for _ in 0..16 {
            pass(250).await;
            stage.commit(A, Change::Set(1)).await;
        }
    });
}

#[test]
fn no_marker_is_sent_for_a_decision_that_can_be_lost() {
    prove(&[Guard::DecisionFirst], Breach::Torn, |cluster| async {
        let stage = Stage::with(cluster, Kind::Plain, &UNREPLICATED, &[]).await;
        let second = second_target(&stage).await;
        let mut producer = begin_on(&stage, C, V2).await;
        producer.write(stage.target).await.unwrap();
        producer.write(second).await.unwrap();
        sever(B, C);
        stage.node(C).host.stall_disks(Duration::from_secs(5));
        or(async { _ = producer.end(Commit).await }, pass(200)).await;
        stage.node(C).lose_power();
    });
}

/// The coordinator loses power after `step`, or without one before it hears of the commit.
async fn die_in_commit(stage: &Stage, second: Target, step: Option<&'static str>, with: Protocol) {
    let id = format!("after {step:?}");
    let mut producer = begin(stage, &id, with).await;
    producer.timeout_ms = 30_000;
    producer.init().await.unwrap();
    producer.write(stage.target).await.unwrap();
    producer.write(second).await.unwrap();
    producer.send_offset().await.unwrap();
    let victim = coordinator(&id).expect("it has answered");
    let (node, count) = (stage.node(victim), |step| {
        observer::counts().get(step).copied()
    });
    let before = step.map(count);
    let is_due = move || step.is_none() || step.map(count) != before;
    node.process().expect("it runs").halt_when(is_due);
    let die = async {
        assert!(until(Duration::from_secs(5), async || is_due()).await);
        node.lose_power();
        let has_moved = async || coordinator(&id) != Some(victim);
        until(Duration::from_secs(5), has_moved).await;
        node.start();
    };
    zip(producer.end(Commit), die).await;
    become_whole(&stage.cluster).await;
    // The next commit's steps are told by counts, to which this one must add no more.
    pass(1000).await;
}

async fn die_after_each_step(cluster: Rc<Cluster>, protocol: Protocol) {
    let stage = stage(cluster).await;
    let second = second_target(&stage).await;
    for step in [None].into_iter().chain(STEPS.map(Some)) {
        die_in_commit(&stage, second, step, protocol).await;
    }
}

#[test]
fn a_commit_outlasts_its_coordinator_at_each_step() {
    prove(&[Guard::MarkersResume], Breach::Stuck, |cluster| {
        die_after_each_step(cluster, V2)
    });
}

#[test]
fn a_commit_of_the_older_protocol_outlasts_its_coordinator_at_each_step() {
    prove(&[Guard::MarkersResume], Breach::Stuck, |cluster| {
        die_after_each_step(cluster, V1)
    });
}
