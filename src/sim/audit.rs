//! The end of every run: all faults stop, the cluster must heal, and every replica is read.

use std::time::Duration;

use super::clients::producer::{self, Acks, Change};
use super::clients::transactor::Transactor;
use super::clients::{committer, consumer};
use super::cluster::{Cluster, until};
use super::history::{Breach, Copy, Target, Witness};
use super::observer;
use super::world::{net, sleep};
use crate::transaction::Protocol;

/// A cluster that takes longer for any step of its recovery counts as stuck.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Longer than anything stays on a network without faults.
const QUIET: Duration = Duration::from_millis(1100);

/// Longer than the transactions of a random run may last.
const TIMEOUTS: Duration = Duration::from_secs(8);

/// No wall clock has been this far ahead.
const FUTURE_MS: i64 = 3_600_000;

/// No client uses it.
const PROBE_KEY: u8 = u8::MAX;

/// The clients have been killed.
pub async fn heal_and_audit(cluster: &Cluster) {
    tracing::info!("The faults end");
    net::set_weather(net::Weather::default());
    net::mend_all();
    for node in cluster.nodes() {
        node.host.stall_disks(Duration::ZERO);
        node.process().inspect(|process| process.resume());
        node.start();
    }
    sleep(QUIET).await;
    if let Err(details) = audit(cluster).await {
        let ailment = cluster
            .ailment()
            .unwrap_or("the metadata shows no cause".into());
        (cluster.history()).report(Breach::Unhealed, format!("{details}: {ailment}"));
    }
    for node in cluster.nodes() {
        if let Some(exit) = node.reap() {
            let details = format!("node {}: {exit:?}", node.id);
            cluster.history().report(Breach::Exited, details);
        }
    }
    if let Some(details) = observer::disagreement() {
        cluster.history().report(Breach::SplitMetadata, details);
    }
}

async fn audit(cluster: &Cluster) -> Result<(), String> {
    if !until(PATIENCE, async || cluster.ailment().is_none()).await {
        return Err("the cluster does not become whole".into());
    }
    if cluster.history().has_transactions()
        && let Err(details) = end_transactions(cluster).await
    {
        cluster.history().report(Breach::Stuck, details);
        return Ok(());
    }
    for target in cluster.targets() {
        let audited = async || {
            let copies = copies(cluster, target).await;
            (copies.map(|copies| cluster.history().audit(target, &copies))).is_some()
        };
        if !until(PATIENCE, audited).await {
            return Err(format!(
                "a write to {target} does not reach all its replicas"
            ));
        }
    }
    let groups: Vec<_> = cluster.history().groups.keys().cloned().collect();
    for group in groups {
        if !until(PATIENCE, async || {
            committer::check(cluster, &group).await.is_some()
        })
        .await
        {
            return Err(format!("the offset of group {group} cannot be fetched"));
        }
    }
    Ok(())
}

/// Every transaction must end without its producer, and every id must be of use again.
async fn end_transactions(cluster: &Cluster) -> Result<(), String> {
    for target in cluster.targets() {
        let is_stable = async || consumer::is_stable(cluster, target).await == Some(true);
        if !after_timeouts(cluster, is_stable).await {
            return Err(format!("the last stable offset of {target} stays behind"));
        }
    }
    let groups = cluster.history().transactional_groups();
    for group in groups {
        let is_stable = async || committer::check_stable(cluster, &group).await.is_some();
        if !after_timeouts(cluster, is_stable).await {
            return Err(format!("the offset of group {group} stays unstable"));
        }
    }
    let ids = cluster.history().transactional_ids();
    for id in ids {
        let mut producer = Transactor::new(cluster, &id, Protocol::V2);
        if !until(PATIENCE, async || producer.init().await.is_some()).await {
            return Err(format!("no producer can have the id {id}"));
        }
    }
    Ok(())
}

/// As in Kafka, a transaction's timeout goes by wall clocks, so one that began on a clock that was
/// ahead lasts until the others get there.
async fn after_timeouts(cluster: &Cluster, mut condition: impl AsyncFnMut() -> bool) -> bool {
    if until(TIMEOUTS, &mut condition).await {
        return true;
    }
    for node in cluster.nodes() {
        node.host.set_clock_error(FUTURE_MS);
    }
    until(PATIENCE, condition).await
}

/// Writes a last record, and reads each replica up to it.
async fn copies(cluster: &Cluster, target: Target) -> Option<Vec<Copy>> {
    let (leader, probe) = (cluster.leader(target)?, Change::Set(PROBE_KEY));
    let (last, _) = producer::write(cluster, target, leader, probe, Acks::All).await?;
    let partition = observer::newest().partition(target.id)?.clone();
    let mut copies = Vec::new();
    for replica in &partition.replicas {
        let witness = Witness::Audit(replica.broker());
        let read = async || {
            let copy = consumer::read_all(cluster, target, witness, last + 1).await;
            copy.map(|copy| copies.push(copy)).is_some()
        };
        until(QUIET, read).await.then_some(())?;
    }
    // An earlier probe may have come late.
    let ends_there = |copy: &Copy| copy.records.keys().next_back() <= Some(&last);
    copies.iter().all(ends_there).then_some(copies)
}
