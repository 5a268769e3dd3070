//! Running the cleaner's passes over a log, and swapping their segments in.
//!
//! A copy's files are durable under their own names first. The swap happens when the state that has
//! the new segment is durable; then the files get their usual names, and the old ones go.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use super::Store;
use crate::model::{Offset, Timestamp};
use crate::runtime::{Access, File, FileSystem};
use crate::storage::cleaner::{KeyMemory, Pass, Rules, STEP_BYTES, Source};
use crate::storage::error::{Context, Result, StorageError, Unavailable};
use crate::storage::layout::{EXTENSIONS, LOG, cleaned_path, segment_path};
use crate::storage::leftovers::hold_segment;
use crate::storage::log::Log;
use crate::storage::outline::CompactionPolicy;
use crate::storage::readers::Readers;
use crate::storage::segment::Segment;

/// A log whose pass was given up is left alone for this long.
const REST_MS: i64 = 300_000;

/// A pass ends early once it has about this many aborts to remember, and another follows.
const MAX_ABORTS: usize = if cfg!(test) { 16 } else { 100_000 };

type Shared = Arc<Mutex<Pass>>;

/// Why a pass ended early.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("the log is wanted for something else")]
    Held,
    /// Only the pass's own files were being written, so nothing is at risk.
    #[error(transparent)]
    GivenUp(#[from] StorageError),
}

impl Store {
    /// Compacts the log as far as is due, in as many passes as `memory` needs.
    pub async fn compact(
        &self,
        log: &Rc<Log>,
        policy: &CompactionPolicy,
        memory: KeyMemory,
        now: Timestamp,
    ) -> Result<(), Unavailable> {
        let _cleaning = log.cleaning.lock().await;
        self.check()?;
        log.check()?;
        if now < log.inner.borrow().cleaner_rests_until {
            return Ok(());
        }
        let overdue = || log.outline().holds_back_compaction(policy, now);
        self.seal_if(log, overdue, now).await?;
        let goal = log.outline().compaction_goal(policy, now);
        if goal.is_none()
            && log
                .outline()
                .with_expired_tombstones(policy, now)
                .is_empty()
        {
            return Ok(());
        }
        loop {
            let pass = Arc::new(Mutex::new(Self::new_pass(log, policy, memory, now)));
            let outcome = self.run_pass(log, &pass, goal, policy, now).await;
            self.offload(move |_, _| drop(pass)).await;
            self.env.metrics.cleaner_memory_bytes.set(0);
            match outcome {
                Ok(()) => self.env.metrics.compaction_passes.add(1),
                Err(Stop::Held) => return Ok(()),
                Err(Stop::Unavailable(cause)) => return Err(cause),
                Err(Stop::GivenUp(error)) => {
                    tracing::error!("Compaction of {} must wait: {error}", log.dir.display());
                    self.env.metrics.compaction_failures.add(1);
                    let inner = &mut *log.inner.borrow_mut();
                    inner.cleaner_rests_until = Timestamp(now.0 + REST_MS);
                    inner.suspect = error.segment();
                    return Ok(());
                }
            }
            if goal.is_none_or(|goal| log.inner.borrow().state.first_dirty >= goal) {
                return self.trim_aborts(log).await;
            }
        }
    }

    fn new_pass(log: &Log, policy: &CompactionPolicy, memory: KeyMemory, now: Timestamp) -> Pass {
        let state = &log.inner.borrow().state;
        let rules = Rules {
            now,
            horizon: Timestamp(now.0.saturating_add(policy.tombstone_ms)),
            tombstones_before: policy.tombstones_before,
            markers_may_go: policy.tombstones_before >= state.first_dirty,
            last_batches: state.producers.last_batches(),
            index_interval: state.index_interval,
        };
        Pass::new(log.dir.clone(), rules, state.first_dirty, memory)
    }

    /// Without a goal, the pass only removes the tombstones whose time has come.
    async fn run_pass(
        &self,
        log: &Rc<Log>,
        pass: &Shared,
        goal: Option<Offset>,
        policy: &CompactionPolicy,
        now: Timestamp,
    ) -> Result<(), Stop> {
        let mapped = || pass.lock().expect("no step is running").end();
        let runs = if let Some(goal) = goal {
            let dirty = sources(log, mapped()..goal);
            let aborts = self.aborts(log, mapped()..goal, MAX_ABORTS).await?;
            (pass.lock().expect("no step is running")).begin_map(dirty, aborts);
            let mut complete = false;
            while !complete {
                complete = self.step(log, pass, Pass::map_some).await?;
                let bytes = pass.lock().expect("no step is running").key_bytes();
                self.env.metrics.cleaner_memory_bytes.set(bytes as u64);
            }
            log.outline().runs_before(mapped(), policy.segment_bytes)
        } else {
            log.outline().with_expired_tombstones(policy, now)
        };
        for run in runs {
            let empty = log.inner.borrow().state.successor_of(&run);
            let (base, cleanings) = (empty.base, empty.cleanings);
            match self.copy(log, pass, run.clone(), empty).await {
                Ok(segment) => self.swap(log, run, segment, mapped()).await?,
                Err(stop) => {
                    let pass = pass.clone();
                    self.offload(move |fs, _| {
                        let pass = pass.lock().expect("no step is running");
                        pass.remove_copy(fs, base, cleanings);
                    })
                    .await;
                    return Err(stop);
                }
            }
        }
        Ok(())
    }

    async fn step<T: Send + 'static>(
        &self,
        log: &Log,
        pass: &Shared,
        step: impl FnOnce(&mut Pass, &dyn FileSystem) -> Result<T> + Send + 'static,
    ) -> Result<T, Stop> {
        self.check()?;
        log.check()?;
        if log.is_held() {
            return Err(Stop::Held);
        }
        // A pass leaves appends the room that they were promised.
        let (pass, needed) = (pass.clone(), self.promised_bytes() + 2 * STEP_BYTES);
        let polite = self.producers_at_work();
        pass.lock().expect("no step is running").be_polite(polite);
        let done = self.offload(move |fs, root| {
            if fs.space().to("measure", root)?.free < needed {
                return Err(io::ErrorKind::StorageFull.into()).to("make a copy in", root);
            }
            step(&mut pass.lock().expect("no step is running"), fs)
        });
        Ok(done.await?)
    }

    async fn copy(
        &self,
        log: &Log,
        pass: &Shared,
        run: Range<Offset>,
        empty: Segment,
    ) -> Result<Segment, Stop> {
        let run = sources(log, run);
        self.step(log, pass, |pass, fs| pass.begin_copy(fs, run, empty))
            .await?;
        loop {
            if let Some(segment) = self.step(log, pass, Pass::copy_some).await? {
                return Ok(segment);
            }
        }
    }

    /// Puts `segment` in the place of `run`, whose keys were mapped up to `mapped`.
    async fn swap(
        &self,
        log: &Rc<Log>,
        run: Range<Offset>,
        segment: Segment,
        mapped: Offset,
    ) -> Result<(), Unavailable> {
        let (dir, next) = (log.dir.clone(), run.end);
        let named = self.offload(move |fs, _| {
            // Salvage believes a gap before the last batch only if another segment follows.
            let path = segment_path(&dir, next, LOG);
            fs.open(&path, Access::Write).to("create", &path)?;
            fs.flush_dir(&dir).to("flush", &dir)
        });
        self.survive(named.await)?;

        let (base, cleanings, size) = (segment.base, segment.cleanings, segment.size);
        let layout = log.layout.write().await;
        log.check()?;
        let replaced = {
            let inner = &mut *log.inner.borrow_mut();
            // Both know positions in the old files, and the tail keeps those only for readers.
            inner.readers = Readers::default();
            self.trim_tail(inner);
            inner.close_finished_file();
            inner.state.first_dirty = inner.state.first_dirty.max(mapped.min(run.end));
            inner.state.replace(&run, segment)
        };
        self.record_state(log).await?;
        let dir = log.dir.clone();
        let renamed = self.offload(move |fs, _| take_names(fs, &dir, base, cleanings));
        let old = self.survive(renamed.await)?;
        drop(layout);

        let metrics = &self.env.metrics;
        let bytes = replaced.iter().map(|segment| segment.size).sum();
        metrics.compaction_bytes_in.add(bytes);
        metrics.compaction_bytes_out.add(size);
        self.free(log, old).await?;
        for merged in &replaced[1..] {
            self.remove_segment(log, merged.base).await?;
        }
        Ok(())
    }
}

/// The segments that hold any of `offsets`.
fn sources(log: &Log, offsets: Range<Offset>) -> Vec<Source> {
    let state = &log.inner.borrow().state;
    let source = |place: usize| Source {
        offsets: state.segments[place].base..state.end_of(place).offset,
        size: state.segments[place].size,
    };
    state.places_of(&offsets).map(source).collect()
}

/// Returns the file that was replaced, so that readers need not wait while it is freed.
fn take_names(
    fs: &dyn FileSystem,
    dir: &Path,
    base: Offset,
    cleanings: u32,
) -> Result<Option<Arc<dyn File>>> {
    let old = hold_segment(fs, dir, base);
    for extension in EXTENSIONS {
        let path = segment_path(dir, base, extension);
        fs.rename(&cleaned_path(dir, base, extension, cleanings), &path)
            .to("replace", &path)?;
    }
    Ok(old)
}
