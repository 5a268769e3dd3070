//! Rival producers of one id under version 2. Requests are delayed and repeated, transactions time
//! out, and the coordinator crashes. What a producer was told must be what the partitions saw.

use std::collections::{BTreeMap, BTreeSet};

use super::rig::{Rig, TIMEOUT_MS};
use crate::batch::{Identity, Outcome};
use crate::transaction::Protocol::V2;

#[derive(Clone, Copy)]
enum Request {
    Init(Option<Identity>),
    Write(Identity, i32),
    End(Identity, Outcome),
}

/// A transaction goes by its epoch.
#[derive(Default)]
struct History {
    written: BTreeSet<(i16, i32)>,
    marked: BTreeMap<(i16, i32), Outcome>,
    told: BTreeMap<i16, Outcome>,
}

impl History {
    /// Some markers are written. Returns whether all were.
    fn mark(&mut self, rig: &mut Rig, mut goes_on: impl FnMut() -> bool) -> bool {
        rig.flush();
        for ending in &rig.coordinator.endings {
            for (_, index) in &ending.partitions {
                if !goes_on() {
                    return false;
                }
                let key = (ending.producer.epoch - 1, *index);
                let earlier = self.marked.insert(key, ending.outcome);
                assert!(earlier.is_none_or(|earlier| earlier == ending.outcome));
            }
        }
        rig.deliver();
        true
    }
}

/// Returns how many commits were acknowledged.
fn run(seed: u64) -> usize {
    let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new());
    let mut history = History::default();
    let mut producers = [rig.init().unwrap(); 2];
    rig.flush();
    let mut sent: Vec<(usize, Request)> = Vec::new();
    for _ in 0..300 {
        let who = usize::from(random.u8(..8) == 0);
        let (who, request) = match random.u8(..20) {
            0 => (who, Request::Init(None)),
            1 => (who, Request::Init(Some(producers[who]))),
            2..9 => (who, Request::Write(producers[who], random.i32(0..4))),
            9..12 => {
                let outcome = Outcome::commit_if(random.u8(..3) > 0);
                (who, Request::End(producers[who], outcome))
            }
            12..15 if !sent.is_empty() => sent[sent.len() - 1 - random.usize(..sent.len().min(20))],
            15 => {
                rig.pass(TIMEOUT_MS / 2);
                continue;
            }
            _ => {
                if !history.mark(&mut rig, || random.u8(..8) > 0) {
                    rig.crash();
                }
                continue;
            }
        };
        sent.push((who, request));
        let answer = match request {
            Request::Init(claimed) => rig.init_as("a", claimed),
            Request::Write(producer, index) => rig.add(producer, &[index]).map(|()| producer),
            Request::End(producer, outcome) => rig.end(producer, outcome, V2),
        };
        if random.u8(..10) == 0 {
            rig.crash();
            continue;
        }
        rig.flush();
        let Ok(next) = answer else { continue };
        producers[who].epoch = producers[who].epoch.max(next.epoch);
        match request {
            Request::Init(_) => {}
            Request::Write(producer, index) => {
                let key = (producer.epoch, index);
                assert!(!history.marked.contains_key(&key), "seed {seed}: late");
                history.written.insert(key);
            }
            Request::End(producer, outcome) => {
                let earlier = history.told.insert(producer.epoch, outcome);
                assert!(earlier.is_none_or(|it| it == outcome), "seed {seed}");
            }
        }
    }
    rig.pass(TIMEOUT_MS);
    history.mark(&mut rig, || true);
    rig.restart();
    let mut outcomes = history.told.clone();
    for key in &history.written {
        let marked = history.marked.get(key);
        let marked = *marked.unwrap_or_else(|| panic!("seed {seed}: {key:?} hangs"));
        let outcome = *outcomes.entry(key.0).or_insert(marked);
        assert_eq!(marked, outcome, "seed {seed}: {key:?} is torn or lost");
    }
    let told = history.told.values();
    told.filter(|&&outcome| outcome == Outcome::Commit).count()
}

#[test]
fn no_transaction_hangs_tears_or_ends_otherwise_than_its_producer_was_told() {
    let commits: usize = (0..200).map(run).sum();
    assert!(commits > 500, "only {commits} commits");
}
