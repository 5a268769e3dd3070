//! Random runs: a seed chooses the cluster, its clients, and which faults strike when.

use std::cell::Cell;
use std::ops::Range;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use super::audit::{PATIENCE, heal_and_audit};
use super::chores::{Chore, Operator};
use super::clients::operator::shrink_offsets_segments;
use super::clients::{committer, consumer, producer, transactions};
use super::cluster::{Cluster, quorum_of, until};
use super::faults::{Fault, Faults};
use super::history::{Breach, Kind};
use super::observer::Counts;
use super::world::net::{self, Weather};
use super::world::{Host, Process, sleep, spawn};
use super::{Outcome, simulate};
use crate::storage::tests::{for_seeds, seeds};
use crate::transaction::Protocol;

/// How many seeds run without `BOBBIN_SEEDS`: each kind of [`Event`] comes first in one.
const SEEDS: u64 = 25;

/// A longer range is divided among processes. The parts of a killed node refer to each other, so
/// their memory is never freed.
const SEEDS_PER_PROCESS: u64 = 4 * SEEDS;

/// One seed in this many has transactions, which make a run dearer.
const TRANSACTIONAL: u64 = 3;

/// The first host of the clients.
const CLIENTS: u8 = 100;

/// What any [`SEEDS`] runs reach.
const REACHED: [&str; 15] = [
    "abandoned transactions",
    "aborted transactions",
    "blackouts",
    "changes of core",
    "committed transactions",
    "compactions",
    "elections from the eligible set",
    "failed directories",
    "installed snapshots",
    "other elections",
    "reassignments",
    "rebuilt replicas",
    "truncations",
    "wiped disks",
    "zombies",
];

fn pick<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).expect("some")
}

fn start_nodes(cluster: &Cluster) {
    let count = pick([3, 3, 3, 4, 4, 5]);
    let voters = if count == 5 { pick([3, 5]) } else { 3 };
    let numbers = [
        ("replica.lag.time.max.ms", pick([500, 1500, 4000, 30_000])),
        ("leader.imbalance.check.interval.seconds", pick([1, 5])),
        ("log.retention.check.interval.ms", 1000),
        ("log.cleaner.backoff.ms", 500),
        ("log.cleaner.dedupe.buffer.size", 0),
        ("offsets.topic.num.partitions", 2),
        ("transaction.state.log.num.partitions", 2),
        (
            "replica.balance.throttled.rate",
            pick([20_000, 100_000_000]),
        ),
        (
            "replica.alter.log.dirs.io.max.bytes.per.second",
            pick([20_000, 100_000_000]),
        ),
    ];
    let mut settings = Vec::from_iter(numbers.map(|(key, number)| (key, number.to_string())));
    settings.push(quorum_of(voters, fastrand::bool()));
    let selector = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
    settings.push(("replica.selector.class", pick(["", selector]).into()));
    for id in 1..=count {
        let roles = if id <= voters {
            "broker,controller"
        } else {
            "broker"
        };
        let settings = [&settings[..], &[("process.roles", roles.into())]].concat();
        (cluster.add_node(pick([1, 1, 2]), pick([1, 1, 2]), settings)).start();
    }
}

/// Each has a host of its own, so that a split network has clients on both sides.
fn start_clients(cluster: &Rc<Cluster>, has_transactions: bool) -> Vec<Process> {
    let mut processes = Vec::new();
    macro_rules! start {
        ($run:path, $($argument:expr),*) => {
            let process = Process::start(Host(CLIENTS + processes.len() as u8));
            let cluster = cluster.clone();
            process.spawn(async move { $run(&cluster, $($argument),*).await });
            processes.push(process);
        };
    }
    for target in cluster.targets() {
        let (kind, index) = (target.kind, target.id.index as usize);
        start!(producer::run_idempotent, kind, index);
        if index == 0 {
            start!(consumer::run, kind, index);
        }
        if index == 0 && kind != Kind::Compacted {
            start!(producer::run_careless, kind, index);
        }
    }
    start!(committer::run, "group");
    if has_transactions {
        start!(transactions::run, Protocol::V1);
        start!(transactions::run, Protocol::V2);
    }
    processes
}

#[derive(Clone, Copy)]
enum Event {
    Fault(Fault),
    Chore(Chore),
}

impl Event {
    fn all() -> Vec<Self> {
        let faults = Fault::DESTRUCTIVE.into_iter().chain(Fault::PASSING);
        Vec::from_iter(faults.map(Self::Fault).chain(Chore::ALL.map(Self::Chore)))
    }

    fn is_destructive(self) -> bool {
        matches!(self, Self::Fault(fault) if Fault::DESTRUCTIVE.contains(&fault))
    }
}

/// It begins with `first`. A run has only some kinds of event, so that each of those happens often.
async fn disturb(cluster: &Rc<Cluster>, faults: Faults, first: Event, is_careful: bool) {
    let mut menu = Event::all();
    menu.retain(|event| match event.is_destructive() {
        true => is_careful && fastrand::bool(),
        false => fastrand::u8(..3) == 0,
    });
    menu.push(first);
    let (faults, under_way) = (Rc::new(faults), Rc::new(Cell::new(0)));
    let further = (0..fastrand::u8(6..20)).filter_map(|_| fastrand::choice(&menu).copied());
    for event in [first].into_iter().chain(further) {
        let pause = fastrand::u64(..pick([10, 300, 1000, 3000]));
        sleep(Duration::from_millis(pause)).await;
        cluster.rush.notify_waiters();
        sleep(Duration::from_micros(fastrand::u64(..6000))).await;
        cluster.nodes().iter().for_each(|node| faults.reap(node));
        let (cluster, faults, under_way) = (cluster.clone(), faults.clone(), under_way.clone());
        under_way.update(|count| count + 1);
        spawn(async move {
            let cluster = &*cluster;
            let operator = Operator {
                cluster,
                is_careful,
            };
            match event {
                Event::Chore(chore) => drop(operator.perform(chore).await),
                Event::Fault(fault) => faults.strike(fault).await,
            }
            under_way.update(|count| count - 1);
        });
    }
    let over = until(3 * PATIENCE, async || under_way.get() == 0).await;
    assert!(over, "every fault and chore has an end");
    cluster.nodes().iter().for_each(|node| faults.reap(node));
}

async fn story(cluster: Rc<Cluster>, first: Event, has_transactions: bool) {
    net::set_weather(Weather {
        stalls: pick([0, 0, 1, 5]),
        splits: pick([0, 50]),
        window: pick([None, None, Some(2000)]),
    });
    start_nodes(&cluster);
    let operator = Operator {
        cluster: &cluster,
        is_careful: first.is_destructive() || fastrand::bool(),
    };
    let mut is_ready = until(PATIENCE, async || cluster.ailment().is_none()).await;
    for kind in Kind::ALL {
        is_ready = is_ready && operator.create(kind).await;
    }
    if !is_ready {
        let details = format!("the cluster does not form: {:?}", cluster.ailment());
        return cluster.history().report(Breach::Unhealed, details);
    }
    let clients = start_clients(&cluster, has_transactions);
    until(PATIENCE, async || {
        shrink_offsets_segments(&cluster).await.is_some()
    })
    .await;
    let hosts = clients.iter().map(|client| client.host()).collect();
    disturb(
        &cluster,
        Faults::new(cluster.clone(), hosts),
        first,
        operator.is_careful,
    )
    .await;
    cluster.rush.notify_waiters();
    sleep(Duration::from_millis(fastrand::u64(..1000))).await;
    clients.into_iter().for_each(Process::kill);
    if fastrand::u8(..3) == 0 {
        // The audit then sees only what was durable.
        cluster.nodes().iter().for_each(|node| node.lose_power());
    }
    heal_and_audit(&cluster).await;
}

fn run(seed: u64) -> Outcome {
    let events = Event::all();
    let first = events[seed as usize % events.len()];
    let has_transactions = seed.is_multiple_of(TRANSACTIONAL);
    simulate(seed, &[], move |cluster| {
        story(cluster, first, has_transactions)
    })
}

/// Runs the calling test again for each part of `all`.
fn in_processes(all: Range<u64>) {
    let test = std::thread::current().name().expect("a test's").to_owned();
    let fails = |part: &Range<u64>| {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args([&test, "--exact", "--nocapture", "--quiet"]);
        !again
            .env("BOBBIN_SEEDS", format!("{part:?}"))
            .status()
            .unwrap()
            .success()
    };
    let starts = all.clone().step_by(SEEDS_PER_PROCESS as usize);
    let parts = starts.map(|start| start..all.end.min(start + SEEDS_PER_PROCESS));
    let failed = Vec::from_iter(parts.filter(fails));
    assert!(failed.is_empty(), "seeds in {failed:?} fail; see above");
}

#[test]
fn no_fault_breaks_a_promise_and_the_cluster_heals() {
    let all = seeds(SEEDS);
    if all.end - all.start > SEEDS_PER_PROCESS {
        return in_processes(all);
    }
    let mut total = Counts::new();
    for_seeds(SEEDS, |seed| {
        let outcome = run(seed);
        for (&event, count) in &outcome.counts {
            *total.entry(event).or_default() += count;
        }
        outcome.assert_clean();
    });
    println!("The seeds {all:?} reached {total:?}");
    let missed = Vec::from_iter(REACHED.iter().filter(|event| !total.contains_key(*event)));
    assert!(
        all.end - all.start < SEEDS || missed.is_empty(),
        "no run had {missed:?}"
    );
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for_seeds(4, |seed| {
        let digest = run(seed).digest;
        assert_eq!(run(seed).digest, digest);
    });
}
