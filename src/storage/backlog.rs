//! Logs that a start has read from the journals, and not settled yet. Settling takes several files
//! for each, so with thousands the cores start first. A data directory's helper threads share this.
//!
//! Nothing may look at such a log's files before [`Backlog::settle`]. The old journals count until
//! the last log is settled, so no log may begin its generations anew before they are retired.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::error::{Context, Result};
use super::journal::JournalFile;
use super::recovery::keep_journals;
use super::replay::{self, Replay};
use crate::model::Timestamp;
use crate::runtime::FileSystem;

/// This many logs share their flushes, and a request may wait for as many. On the fake disk a crash
/// must be able to come between two steps of a few logs.
const LOGS_PER_STEP: usize = if cfg!(test) { 2 } else { 256 };

#[derive(Clone, Default)]
pub struct Backlog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    step_ended: Condvar,
    /// For the cores, which must not wait for the lock.
    is_unfinished: AtomicBool,
    space_per_core: AtomicU64,
}

#[derive(Default)]
struct State {
    waiting: BTreeMap<Arc<Path>, Replay>,
    under_way: BTreeSet<Arc<Path>>,
    space: u64,
    journals: Vec<JournalFile>,
    cores: u16,
    began: Timestamp,
    /// What a step had taken is in memory no more, and a failed flush is never retried.
    has_failed: bool,
}

impl Backlog {
    pub(super) fn fill(
        &self,
        journals: impl Iterator<Item = (JournalFile, Vec<Replay>)>,
        cores: u16,
        now: Timestamp,
    ) {
        let state = &mut *self.0.state.lock();
        (state.cores, state.began) = (cores, now);
        for (journal, logs) in journals {
            state.journals.push(journal);
            for log in logs {
                // The journals of an earlier backlog may have generations that are settled.
                let other = state.waiting.get(&log.dir);
                if other.is_none_or(|other| other.generation() < log.generation()) {
                    state.waiting.insert(log.dir.clone(), log);
                }
            }
        }
        state.space = state.waiting.values().map(Replay::space).sum();
        self.publish(state);
    }

    fn publish(&self, state: &State) {
        let share = state.space / u64::from(state.cores);
        self.0.space_per_core.store(share, Ordering::Relaxed);
        (self.0.is_unfinished).store(!state.journals.is_empty(), Ordering::Release);
    }

    /// This one does not block.
    pub(super) fn is_unfinished(&self) -> bool {
        self.0.is_unfinished.load(Ordering::Acquire)
    }

    /// A core's part of what the logs will take on the disk. It does not block either.
    pub(super) fn space_per_core(&self) -> u64 {
        self.0.space_per_core.load(Ordering::Relaxed)
    }

    /// Returns once the directory `dir` holds all of its log.
    pub(super) fn settle(&self, fs: &dyn FileSystem, root: &Path, dir: &Path) -> Result<()> {
        let mut state = self.0.state.lock();
        (self.0.step_ended).wait_while(&mut state, |state| state.under_way.contains(dir));
        state.check(root)?;
        match state.waiting.contains_key(dir) {
            true => self.settle_from(fs, root, &mut state, dir),
            false => Ok(()),
        }
    }

    /// Settles some logs or, when none is left, retires the journals.
    pub(super) fn step(&self, fs: &dyn FileSystem, root: &Path) -> Result<()> {
        let mut state = self.0.state.lock();
        let must_wait = |state: &mut State| state.waiting.is_empty() && !state.under_way.is_empty();
        self.0.step_ended.wait_while(&mut state, must_wait);
        state.check(root)?;
        if !state.waiting.is_empty() {
            return self.settle_from(fs, root, &mut state, root);
        }
        if !state.journals.is_empty() {
            state.has_failed = true;
            (state.journals.iter_mut()).try_for_each(|journal| journal.restart(None))?;
            keep_journals(fs, root, state.cores)?;
            (state.journals, state.has_failed) = (Vec::new(), false);
            self.publish(&state);
            tracing::info!("The journals of {} are replayed", root.display());
        }
        Ok(())
    }

    /// Settles the first logs whose directories are not before `first`.
    fn settle_from(
        &self,
        fs: &dyn FileSystem,
        root: &Path,
        state: &mut MutexGuard<State>,
        first: &Path,
    ) -> Result<()> {
        let taken = state.waiting.extract_if(Arc::from(first).., |_, _| true);
        let (dirs, mut logs): (Vec<_>, Vec<_>) = taken.take(LOGS_PER_STEP).unzip();
        state.under_way.extend(dirs.iter().cloned());
        let (space, now) = (logs.iter().map(Replay::space).sum::<u64>(), state.began);
        let outcome = MutexGuard::unlocked(state, || replay::settle(fs, root, &mut logs, now));
        for dir in &dirs {
            state.under_way.remove(dir);
        }
        state.has_failed |= outcome.is_err();
        state.space -= space;
        self.publish(state);
        self.0.step_ended.notify_all();
        outcome
    }
}

impl State {
    fn check(&self, root: &Path) -> Result<()> {
        match self.has_failed {
            true => Err(io::Error::other("an earlier step has failed")).to("replay into", root),
            false => Ok(()),
        }
    }
}
