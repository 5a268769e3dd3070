//! The seeded simulator, which runs whole nodes and their clients on one thread in virtual time.
//!
//! `world/` stands in for machines, `node` and `cluster` put the broker on them, and `clients/`
//! tell the `history` what they were promised. `random` and `scenarios/` are the tests, and each of
//! their runs ends with the `audit`. `docs/testing.md` says how to use them.

mod audit;
mod chores;
mod clients;
mod cluster;
mod fates;
mod faults;
mod history;
mod node;
pub mod observer;
mod random;
mod scenarios;
pub mod world;

use std::fmt;
use std::rc::Rc;

use cluster::Cluster;
use history::Violation;
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::model::Guard;
use crate::storage::Limits;

/// Unoptimised futures are built on the stack, several copies at once.
const STACK_BYTES: usize = 32 << 20;

/// Small, so that runs take snapshots of the metadata and send them.
pub const MAX_METADATA_LOG_BYTES: u64 = 80 << 10;

/// Gives some simulated cores so little room that small runs read from disk, and write past the
/// journal.
pub fn squeeze(limits: Limits) -> Limits {
    if !world::is_running() || fastrand::bool() {
        return limits;
    }
    Limits {
        cache_bytes: fastrand::usize(..32 << 10),
        direct_bytes: fastrand::usize(5 << 10..12 << 10),
        write_bytes: 8 << 10,
        open_files: 3,
        ..limits
    }
}

struct Outcome {
    seed: u64,
    violations: Vec<Violation>,
    counts: observer::Counts,
    digest: u64,
}

impl Outcome {
    fn assert_clean(&self) {
        if let Some(Violation { breach, details }) = self.violations.first() {
            panic!("{}: {breach:?}: {details}", how_to_trace(self.seed));
        }
    }
}

fn how_to_trace(seed: u64) -> String {
    format!("BOBBIN_SEEDS={seed} BOBBIN_TRACE=bobbin=info")
}

/// Runs `story` on a thread of its own, in a broker that lacks the guards in `removed`.
fn simulate<F: Future<Output = ()> + 'static>(
    seed: u64,
    removed: &'static [Guard],
    story: impl FnOnce(Rc<Cluster>) -> F + Send + 'static,
) -> Outcome {
    // Clearing a huge page for each start of a core would take as long as all the rest.
    rustix::thread::disable_transparent_huge_pages(true).expect("any process may");
    on_own_thread(seed, move || {
        Guard::remove(removed);
        let cluster = Rc::new(Cluster::default());
        world::run(seed, story(cluster.clone()));
        let (mut history, mut counts) = (cluster.history(), observer::counts());
        counts.insert("settled records", history.settled_records() as u64);
        counts.insert("seconds", world::elapsed().as_secs());
        Outcome {
            seed,
            violations: std::mem::take(&mut history.violations),
            counts,
            digest: world::digest(),
        }
    })
}

/// A thread can run only one world.
pub fn on_own_thread<T: Send + 'static>(seed: u64, run: impl FnOnce() -> T + Send + 'static) -> T {
    let run = || tracing::dispatcher::with_default(&log(), run);
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let outcome = thread.spawn(run).expect("a thread").join();
    outcome.unwrap_or_else(|_| panic!("{}: the panic above", how_to_trace(seed)))
}

/// With `BOBBIN_TRACE`, which is a filter like `RUST_LOG`, the log of all nodes as one.
fn log() -> tracing::Dispatch {
    let Ok(filter) = std::env::var("BOBBIN_TRACE") else {
        return NoSubscriber::new().into();
    };
    let filter: Targets = filter.parse().expect("BOBBIN_TRACE is a filter");
    let stamp: fn(&mut Writer) -> fmt::Result = |line| {
        let (seconds, host) = (world::elapsed().as_secs_f64(), world::Host::current());
        write!(line, "{seconds:10.6} @{:<3}", host.0)
    };
    let lines = tracing_subscriber::fmt::layer().with_ansi(false);
    let lines = lines.with_timer(stamp).with_test_writer();
    tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .into()
}
