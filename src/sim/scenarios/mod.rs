//! Scripted runs. Those for the known ways to lose data run twice: the broker as it is must pass the
//! audit, and without the [`Guard`] in question the audit must find the harm.

mod logs;
mod losses;
mod pacing;
mod peers;
mod quorum;
mod retries;
mod stage;
mod transactions;

use std::rc::Rc;

use super::audit::heal_and_audit;
use super::cluster::Cluster;
use super::history::Breach;
use super::simulate;
use crate::model::Guard;
use crate::storage::tests::for_seeds;

/// How many seeds must pass with the guards.
const SEEDS: u64 = 2;

/// How many are tried without, since a torn write may do no harm.
const TRIES: u64 = 12;

/// Where several `guards` overlap, each must be enough alone, and they are removed together.
fn prove<F>(guards: &'static [Guard], harm: Breach, script: fn(Rc<Cluster>) -> F)
where
    F: Future<Output = ()> + 'static,
{
    let story = move |cluster: Rc<Cluster>| async move {
        script(cluster.clone()).await;
        heal_and_audit(&cluster).await;
    };
    for_seeds(SEEDS, |seed| simulate(seed, &[], story).assert_clean());
    for one in guards.chunks(1).filter(|_| guards.len() > 1) {
        simulate(0, one, story).assert_clean();
    }
    let mut found = Vec::new();
    let is_harmed = (0..TRIES).any(|seed| {
        found = simulate(seed, guards, story).violations;
        found.iter().any(|violation| violation.breach == harm)
    });
    assert!(is_harmed, "without {guards:?}, the last try had {found:?}");
}
