//! Everything at once: random settings, loads and faults, over several lives of one directory.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;

use super::for_seeds;
use super::load::Load;
use super::node::{NoStart, Node, POLICY, write_behind};
use super::removals::Cleaning;
use crate::model::Offset;
use crate::runtime::BLOCK;
use crate::storage::sim::Fault;
use crate::storage::{
    AppendPolicy, CompactionPolicy, Limits, RetentionPolicy, RollPolicy, Unavailable,
};

const LIVES: usize = 5;

/// A limit is checked before an append, so tails may pass it by a batch and a chunk.
const MEMORY_SLACK: usize = 320 << 10;

/// What the test is worthless without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Direct,
    Rolled,
    Carried,
    Wrapped,
    SettledIdle,
    SettledBusy,
    SettledForFullJournal,
    AppendedWhileSettling,
    MemoryFull,
    CachedForReaders,
    FaultInRecovery,
    Expired,
    Emptied,
    StartInsideSegment,
    Compacted,
    CleanedUnderDirect,
    TombstoneDated,
    SkippedOffsets,
    SkippedMoreThanAnIndexHolds,
    HeldUnderDirect,
    CutCompacted,
    Moved,
    AddedAgain,
    Recreated,
}

type Sightings = Rc<RefCell<BTreeSet<Seen>>>;

fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    *rng.choice(values).unwrap()
}

fn random_policy(rng: &mut Rng) -> AppendPolicy {
    let relaxed = write_behind(pick(rng, &[0, 2, 100, 1 << 40]), pick(rng, &[7, u64::MAX]));
    AppendPolicy {
        roll: RollPolicy {
            bytes: pick(rng, &[20 << 10, 100 << 10, 1 << 30]),
            index_bytes: pick(rng, &[200, 1 << 20, 1 << 20]),
            age_ms: pick(rng, &[40, i64::MAX, i64::MAX]),
        },
        index_interval: pick(rng, &[0, 4096]),
        ..pick(rng, &[POLICY, POLICY, relaxed])
    }
}

fn random_cleaning(rng: &mut Rng) -> Cleaning {
    let compaction = CompactionPolicy {
        min_dirty_ratio: pick(rng, &[0.0, 0.0, 0.5]),
        min_lag_ms: pick(rng, &[0, 0, 30]),
        max_lag_ms: pick(rng, &[30, 1000, i64::MAX]),
        tombstone_ms: pick(rng, &[0, 50, 10_000]),
        tombstones_before: Offset::MAX,
        segment_bytes: pick(rng, &[30 << 10, 1 << 30]),
    };
    let compaction = pick(rng, &[None, Some(compaction), Some(compaction)]);
    let bytes = pick(rng, &[None, Some(0), Some(100 << 10)]);
    Cleaning {
        retention: RetentionPolicy {
            age_ms: pick(rng, &[None, None, Some(50), Some(10_000)]),
            // The ledger does not know how small compaction makes a log.
            bytes: bytes.filter(|_| compaction.is_none()),
        },
        compaction,
        keys: pick(rng, &[3, 30, 300]),
        key_bytes: pick(rng, &[500, 1 << 20]),
        ..Cleaning::default()
    }
}

fn create(node: &mut Node, name: String) {
    let policy = random_policy(&mut node.rng);
    node.create(name, policy);
    let mut ledger = node.partitions.last().unwrap().ledger.borrow_mut();
    if node.rng.u8(..3) > 0 {
        ledger.cleaning = random_cleaning(&mut node.rng);
    }
    ledger.replica.has_peers = node.rng.bool();
    ledger.replica.gaps = ledger.replica.has_peers && node.rng.bool();
}

fn reconfigure(node: &mut Node) {
    let rng = &mut node.rng;
    node.cores = pick(rng, &[1, 1, 2, 3]);
    if rng.bool() {
        node.journal_bytes = pick(rng, &[64 << 10, 64 << 10, 128 << 10, 512 << 10]);
    }
    node.deferred_bytes = pick(rng, &[None, Some(10 << 10), Some(1 << 20)]);
    node.limits = Limits {
        dirty_bytes: pick(rng, &[24 << 10, 128 << 10, 1 << 20]),
        cache_bytes: pick(rng, &[0, 64 << 10, 1 << 20]),
        open_files: pick(rng, &[1, 100]),
        direct_bytes: pick(rng, &[6 << 10, 128 << 10]),
        write_bytes: pick(rng, &[4 << 10, 32 << 10, 512 << 10]),
        ..node.limits
    };
}

fn observe(node: &Node, seen: &mut BTreeSet<Seen>) {
    let mut note = |what, happens: bool| happens && seen.insert(what);
    for store in &node.stores {
        let (dirty, cached) = (store.memory().dirty.get(), store.memory().cached.get());
        let last_blocks = node.clients.len() * BLOCK;
        assert!(dirty <= node.limits.dirty_bytes + MEMORY_SLACK + last_blocks);
        assert!(cached <= node.limits.cache_bytes);
        note(Seen::MemoryFull, dirty >= node.limits.dirty_bytes);
        note(Seen::CachedForReaders, cached > 64 << 10);
    }
    // One log a step is enough to see each of these, and keeps the test quick.
    let Some(client) = node.executor.rng().choice(&node.clients) else {
        return;
    };
    let log = client.log.inner.borrow();
    note(Seen::Direct, log.direct.is_some());
    note(Seen::Rolled, log.state.segments.len() > 1);
    let cleaning = client.log.cleaning.try_lock().is_err();
    note(Seen::SettledForFullJournal, log.paused && !cleaning);
    let first = &log.state.segments[0];
    note(Seen::Expired, first.base.0 > 0);
    note(Seen::Emptied, first.base.0 > 0 && first.size == 0);
    note(Seen::StartInsideSegment, first.base < log.state.start);
    note(Seen::Compacted, first.cleanings > 1);
    note(Seen::CleanedUnderDirect, cleaning && log.direct.is_some());
    note(Seen::TombstoneDated, first.horizon.is_some());
    note(Seen::SkippedOffsets, log.gaps);
    let span = log.state.next_offset.0 - log.state.active().base.0;
    note(Seen::SkippedMoreThanAnIndexHolds, span > 1 << 32);
    note(
        Seen::HeldUnderDirect,
        client.log.is_held() && log.direct.is_some(),
    );
    let excused = !client.partition.ledger.borrow().replica.excused.is_empty();
    note(Seen::CutCompacted, excused && first.is_cleaned());
    if let Some(pin) = log.pin {
        assert!(pin >= client.store.head(), "a needed frame was freed");
        note(Seen::Carried, pin > log.began);
        note(Seen::AppendedWhileSettling, pin < log.began);
        let waiting = client.log.committed_offset() < log.state.next_offset;
        note(Seen::SettledBusy, !log.open && waiting);
    }
}

fn plan_fault(node: &mut Node, within_calls: u64) {
    let faults = [Fault::Crash, Fault::Crash, Fault::Error, Fault::FlushError];
    let fault = pick(&mut node.rng, &faults);
    node.fs.plan(fault, node.rng.u64(..within_calls));
}

fn crash(node: &mut Node) {
    match node.rng.u8(..5) {
        0 | 1 => node.kill(),
        2 | 3 => node.lose_power(),
        _ => {
            node.kill();
            node.lose_power();
        }
    }
}

fn start_through_faults(node: &mut Node, seen: &Sightings) {
    loop {
        reconfigure(node);
        if node.rng.bool() {
            let within_calls = pick(&mut node.rng, &[30, 300]);
            plan_fault(node, within_calls);
        }
        let started = node.try_start();
        if node.fs.struck().is_none() {
            return started.unwrap();
        }
        if let Err(NoStart::Recovery(_)) = started {
            seen.borrow_mut().insert(Seen::FaultInRecovery);
        }
        crash(node);
    }
}

/// Under load, moves a partition, adds it again, or creates another with its name.
fn replace(node: &mut Node) -> Result<Seen, NoStart> {
    let pause = Duration::from_micros(node.rng.u64(..5000));
    node.run(node.executor.sleep(pause))?;
    let client = node.rng.usize(..node.clients.len());
    match node.rng.u8(..4) {
        0 | 1 => node.move_to_any_core(client).and(Ok(Seen::Moved)),
        2 => node.remove_and_add(client).and(Ok(Seen::AddedAgain)),
        _ => {
            let name = node.delete(client)?;
            create(node, name);
            node.serve(node.partitions.len() - 1)
                .and(Ok(Seen::Recreated))
        }
    }
}

fn live(node: &mut Node, seen: &Sightings) {
    let journal_bytes = node.metrics.journal_bytes.get();
    let failures = node.metrics.compaction_failures.get();
    for _ in 0..node.rng.usize(1..4) {
        let load = Load {
            producers: pick(&mut node.rng, &[0, 1, 1, 2, 2, 3, 3]),
            janitors: node.rng.usize(..3),
            replicator: true,
            consumers: node.rng.usize(..3),
            longest_pause: Duration::from_micros(pick(&mut node.rng, &[10, 1000, 30_000])),
            ..(node.rng.choice([Load::SMALL, Load::MIXED, Load::LARGE])).unwrap()
        };
        let traffic = node.traffic(&load);
        while !node.clients.is_empty() && node.rng.u8(..3) == 0 {
            let replaced = replace(node);
            if node.fs.struck().is_some() {
                return;
            }
            seen.borrow_mut().insert(replaced.unwrap());
        }
        let refusals = node.run(traffic);
        if node.fs.struck().is_some() {
            return;
        }
        let mut refusals = refusals.unwrap();
        refusals.retain(|why| {
            ![
                Unavailable::Removed,
                Unavailable::Released,
                Unavailable::StateTooLarge,
            ]
            .contains(why)
        });
        assert_eq!(refusals, []);
        assert_eq!(node.metrics.compaction_failures.get(), failures);
        let laps = (node.metrics.journal_bytes.get() - journal_bytes) / node.journal_bytes;
        if laps > node.cores as u64 {
            seen.borrow_mut().insert(Seen::Wrapped);
        }
        let idle = pick(&mut node.rng, &[0, 0, 0, 2, 40]);
        node.wait(idle);
        if idle == 40 && node.fs.struck().is_none() {
            for store in &node.stores {
                let held = store.memory().dirty.get() + store.memory().cached.get();
                assert!(held <= BLOCK, "idle logs hold {held} bytes");
            }
            seen.borrow_mut().insert(Seen::SettledIdle);
        }
    }
}

#[test]
fn batches_larger_than_a_chunk_or_a_frame_survive_with_the_real_limits() {
    let huge = Load {
        batches: 4,
        sizes: &[1..3000, 60_000..140_000, 250_000..1_200_000],
        consumers: 1,
        ..Load::SMALL
    };
    for_seeds(6, |seed| {
        let mut policy = [POLICY, write_behind(1000, u64::MAX)][seed as usize % 2];
        policy.roll.bytes = 2 << 20;
        let mut node = Node::with(seed, 2, policy);
        (node.journal_bytes, node.limits) = (8 << 20, Limits::new(8 << 20, 100, 1));
        node.survive_power_cuts(&huge, 300);
    });
}

#[test]
fn acknowledged_batches_survive_any_load_and_any_fault() {
    let (seen, mut runs) = (Sightings::default(), 0);
    for_seeds(60, |seed| {
        let mut node = Node::new(seed);
        for index in 0..pick(&mut node.rng, &[1, 2, 3, 5, 12]) {
            create(&mut node, format!("t-{index}"));
        }
        let sightings = seen.clone();
        node.monitor = Box::new(move |node| observe(node, &mut sightings.borrow_mut()));
        for _ in 0..LIVES {
            start_through_faults(&mut node, &seen);
            let within_calls = pick(&mut node.rng, &[100, 1000, 5000]);
            plan_fault(&mut node, within_calls);
            live(&mut node, &seen);
            if node.rng.u8(..4) == 0 {
                node.close();
            }
            crash(&mut node);
        }
        node.start();
        node.assert_tidy();
        for client in node.clients.clone() {
            let found = node.run(async move { client.scrub().await }).unwrap();
            assert!(matches!(found, Ok(None)), "{found:?}");
        }
        runs += 1;
    });
    let all = Seen::Recreated as usize + 1;
    assert!(runs < 60 || seen.borrow().len() == all, "only {seen:?}");
}
