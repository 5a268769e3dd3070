//! Making what was written to logs' directories durable, for many logs at once. `run` blocks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::aborts::Aborts;
use super::error::{Context, Result};
use super::format::{Format, publish_draft, write_draft};
use super::index::Index;
use super::layout::{Cursor, LOG, segment_path};
use super::pace::Pace;
use super::rest::{Generation, StateFile};
use super::roster;
use super::state::LogState;
use crate::model::{Offset, PartitionId};
use crate::runtime::{Access, File, FileSystem};

/// With more logs than this, one flush of the whole file system serves them all.
const MAX_LOGS_FLUSHED_SINGLY: usize = 24;

/// What is to be done for one log.
pub(super) struct Plan {
    dir: Arc<Path>,
    /// Files, and perhaps the directory, were created.
    new_names: bool,
    segments: Vec<SegmentPlan>,
    /// With pending ones that go to their files.
    aborts: Option<Aborts>,
    state_file: Option<Vec<u8>>,
}

/// A log's next bytes, for a plan to write through the page cache. The file system then takes many
/// logs' to the device together, which costs a third of a direct write for each.
pub(super) struct Scrap {
    pub at: Cursor,
    pub bytes: Vec<u8>,
}

impl Scrap {
    /// Where the log's whole blocks end with it.
    pub fn written(&self) -> Cursor {
        self.at.plus(self.bytes.len()).block_start()
    }
}

struct SegmentPlan {
    base: Offset,
    scrap: Option<Scrap>,
    flush: bool,
    /// Cuts off the padding of the last block.
    size: Option<u64>,
    index: Option<Index>,
    finishes: bool,
}

impl Plan {
    /// Makes the bytes before `written` durable, given that those before `flushed` are. An active
    /// segment's index entries go to their files once they take `index_bytes`.
    pub fn flush(
        dir: &Arc<Path>,
        state: &LogState,
        (flushed, written): (Cursor, Cursor),
        new_names: bool,
        index_bytes: usize,
    ) -> Self {
        let mut plan = Self::nothing(dir, new_names);
        for segment in state
            .unfinished()
            .iter()
            .take_while(|s| s.base <= written.segment)
        {
            let finishes = segment.base < written.segment;
            let flush = finishes || (written > flushed && written.position > 0);
            let index = finishes || segment.index.pending_bytes() >= index_bytes;
            plan.new_names |= index && !segment.index.has_files();
            if flush || index {
                plan.segments.push(SegmentPlan {
                    base: segment.base,
                    scrap: None,
                    flush,
                    size: finishes.then_some(segment.size),
                    index: index.then(|| segment.index.clone()),
                    finishes,
                });
            }
        }
        if state.transactions.aborts.is_due() {
            (plan.aborts, plan.new_names) = (Some(state.transactions.aborts.clone()), true);
        }
        plan
    }

    /// Makes the directory hold the whole log, given that all of its bytes are written.
    pub fn settle(
        dir: &Arc<Path>,
        id: PartitionId,
        generation: Generation,
        state: &LogState,
    ) -> Self {
        let mut plan = Self::nothing(dir, true);
        plan.segments
            .extend(state.unfinished().iter().map(|segment| SegmentPlan {
                base: segment.base,
                scrap: None,
                flush: true,
                size: Some(segment.size),
                index: Some(segment.index.clone()),
                finishes: segment.base < state.active().base,
            }));
        plan.aborts = Some(state.transactions.aborts.clone());
        let mut settled = state.clone();
        plan.note_done(&mut settled);
        let state = Ok(settled);
        plan.state_file = Some(
            StateFile {
                id,
                generation,
                state,
            }
            .encode(),
        );
        plan
    }

    pub fn nothing(dir: &Arc<Path>, new_names: bool) -> Self {
        Self {
            dir: dir.clone(),
            new_names,
            segments: Vec::new(),
            aborts: None,
            state_file: None,
        }
    }

    /// `scrap` is what the plan's last segment lacks.
    pub fn with(mut self, scrap: Option<Scrap>) -> Self {
        if let Some(scrap) = scrap {
            let last = self.segments.last_mut().expect("it has bytes to flush");
            assert!(last.flush && last.base == scrap.at.segment);
            self.new_names |= scrap.at.position == 0;
            last.scrap = Some(scrap);
        }
        self
    }

    pub fn scrap(&self) -> Option<&Scrap> {
        self.segments.last()?.scrap.as_ref()
    }

    pub fn is_empty(&self) -> bool {
        !self.new_names && self.segments.is_empty() && self.state_file.is_none()
    }

    /// Updates the log's state, which may have grown since, after [`run`].
    pub fn note_done(&self, state: &mut LogState) {
        let stored = self.aborts.as_ref().map_or(0, Aborts::writable);
        state.transactions.aborts.mark_stored(stored);
        for done in &self.segments {
            let place = state.segment_of(done.base);
            let segment = &mut state.segments[place];
            segment.finished = done.finishes;
            if let Some(index) = &done.index {
                segment.index.mark_stored(index);
            }
        }
    }
}

pub(super) fn run(fs: &dyn FileSystem, root: &Path, plans: &[Plan]) -> Result<()> {
    let mut flushes = Flushes {
        fs,
        root,
        all_at_once: plans.len() > MAX_LOGS_FLUSHED_SINGLY,
        dirs: BTreeSet::new(),
    };
    let mut pace = Pace::new();
    for plan in plans {
        pace.step();
        if plan.new_names {
            fs.create_dir(&plan.dir).to("create", &plan.dir)?;
            flushes.dirs.extend([&*plan.dir, root]);
        }
        for segment in &plan.segments {
            let has_changes = segment.scrap.is_some() || segment.size.is_some();
            if segment.flush && (has_changes || !flushes.all_at_once) {
                let path = segment_path(&plan.dir, segment.base, LOG);
                let file = fs.open(&path, Access::Write).to("open", &path)?;
                if let Some(Scrap { at, bytes }) = &segment.scrap {
                    file.write_all_at(bytes, at.position).to("write", &path)?;
                }
                if let Some(size) = segment.size {
                    file.set_size(size).to("truncate", &path)?;
                }
                flushes.file(&*file, &path)?;
            }
            if let Some(index) = &segment.index {
                index.write(fs, &plan.dir, segment.base, |file, path| {
                    flushes.file(file, path)
                })?;
            }
        }
        if let Some(aborts) = &plan.aborts {
            aborts.write(fs, &plan.dir, |file, path| flushes.file(file, path))?;
        }
        if let Some(bytes) = &plan.state_file {
            let path = StateFile::path(&plan.dir);
            flushes.file(&*write_draft(fs, &path, bytes)?, &path)?;
        }
    }
    flushes.finish()?;
    // The next scraps get these pages, and the cache is left to readers.
    for plan in plans.iter().filter(|plan| plan.state_file.is_none()) {
        if let Some(Scrap { at, bytes }) = plan.scrap() {
            pace.step();
            let path = segment_path(&plan.dir, at.segment, LOG);
            let file = fs.open(&path, Access::Read).to("open", &path)?;
            file.forget_range(at.position..at.plus(bytes.len()).position);
        }
    }

    // A state file may appear only when all that it describes is durable.
    let mut settling = plans
        .iter()
        .filter(|plan| plan.state_file.is_some())
        .peekable();
    if settling.peek().is_none() {
        return Ok(());
    }
    for plan in settling.clone() {
        pace.step();
        publish_draft(fs, &StateFile::path(&plan.dir))?;
        flushes.dirs.insert(&plan.dir);
        // The last block is in the page cache by now, and the next append will change it.
        let active = plan.segments.last().expect("the active segment").base;
        let path = segment_path(&plan.dir, active, LOG);
        fs.open(&path, Access::Read)
            .to("open", &path)?
            .forget_cached();
    }
    flushes.finish()?;
    roster::enrol(fs, root, settling.map(|plan| &*plan.dir))
}

struct Flushes<'a> {
    fs: &'a dyn FileSystem,
    root: &'a Path,
    all_at_once: bool,
    dirs: BTreeSet<&'a Path>,
}

impl Flushes<'_> {
    /// The file is durable by the end of the next `finish`.
    fn file(&self, file: &dyn File, path: &Path) -> Result<()> {
        if self.all_at_once {
            return Ok(());
        }
        file.flush().to("flush", path)
    }

    fn finish(&mut self) -> Result<()> {
        let dirs = std::mem::take(&mut self.dirs);
        if self.all_at_once {
            return self.fs.flush_all().to("flush", self.root);
        }
        dirs.iter()
            .try_for_each(|dir| self.fs.flush_dir(dir).to("flush", dir))
    }
}
