//! Finding what a journal has for each log, and making the log's directory hold it. A crash at any
//! point leaves work that the next start repeats. These calls block.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::error::{Context, Result, StorageError};
use super::format::Format;
use super::journal::{Entry, Reader};
use super::layout::{Cursor, LOG, parse_segment_name, segment_path};
use super::pace::Pace;
use super::persist::{self, Plan};
use super::recovery::Recovery;
use super::rest::{self, Generation, StateFile};
use super::roster;
use super::segment_file::Scan;
use super::state::LogState;
use crate::model::{Offset, PartitionId, Timestamp};
use crate::runtime::{Access, FileSystem};

/// What a journal has for one log.
pub(super) struct Replay {
    id: PartitionId,
    pub dir: Arc<Path>,
    /// The generation in the state file.
    settled: Generation,
    /// The latest entry with a state: its generation, and that state.
    latest: Option<(Generation, Vec<u8>)>,
    /// Bytes before this are in the segments, or in `gathered`.
    done: Cursor,
    /// The bytes just before `done` that are still to be written.
    gathered: Vec<u8>,
    end: Cursor,
    /// An entry with a state was seen in this pass. Entries before that are obsolete.
    started: bool,
    /// Its batches may skip offsets.
    gaps: bool,
    damage: Option<String>,
}

/// The logs that a journal has entries of.
#[derive(Default)]
pub(super) struct Replays {
    /// `None` for a partition that was deleted.
    logs: BTreeMap<PartitionId, Option<Replay>>,
    /// How many entries are yet to come that void a log's earlier ones.
    voids: BTreeMap<PartitionId, usize>,
}

impl Replays {
    /// The first pass finds each log's last state, its end, and what is durable already.
    pub fn survey(&mut self, recovery: &Recovery, entry: Entry, bytes: &[u8]) -> Result<()> {
        if entry.generation == Generation::VOID {
            self.logs.remove(&entry.partition);
            *self.voids.entry(entry.partition).or_default() += 1;
            return Ok(());
        }
        let log = match self.logs.entry(entry.partition) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(new) => {
                new.insert(Replay::meet(recovery, entry.partition)?)
            }
        };
        if let Some(log) = log
            && log.counts(&entry)
        {
            if !entry.state.is_empty() {
                log.latest = Some((entry.generation, entry.state.to_vec()));
            }
            if entry.flushed {
                log.done = entry.at;
            }
            log.gaps |= entry.gaps;
            log.end = entry.at.plus(bytes.len());
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.logs.values().flatten().count()
    }

    /// The second pass gathers the bytes, and writes them whenever they come to `most`.
    pub fn gather(
        self,
        fs: &dyn FileSystem,
        reader: &mut Reader,
        most: usize,
    ) -> Result<Vec<Replay>> {
        let Self {
            mut logs,
            mut voids,
        } = self;
        logs.values_mut().flatten().for_each(Replay::rewind);
        let mut gathered = 0;
        reader.replay(|entry, bytes| {
            if let Some(left @ 1..) = voids.get_mut(&entry.partition) {
                *left -= usize::from(entry.generation == Generation::VOID);
            } else if let Some(Some(log)) = logs.get_mut(&entry.partition)
                && log.counts(&entry)
            {
                log.gather(fs, entry.at, bytes)?;
                gathered += bytes.len();
            }
            if gathered > most {
                gathered = 0;
                (logs.values_mut().flatten()).try_for_each(|log| log.write_gathered(fs))?;
            }
            Ok(())
        })?;
        Ok(logs.into_values().flatten().collect())
    }
}

/// After this, the logs need their journal no more.
pub(super) fn settle(
    fs: &dyn FileSystem,
    root: &Path,
    logs: &mut [Replay],
    now: Timestamp,
) -> Result<()> {
    let (mut plans, mut pace) = (Vec::new(), Pace::new());
    for log in &mut *logs {
        log.write_gathered(fs)?;
        plans.push(log.plan(fs, now)?);
        pace.step();
    }
    persist::run(fs, root, &plans)?;
    roster::enrol(fs, root, logs.iter().map(|log| &*log.dir))
}

impl Replay {
    fn meet(recovery: &Recovery, id: PartitionId) -> Result<Option<Self>> {
        let Some(name) = (recovery.dir_name)(id) else {
            return Ok(None);
        };
        let dir: Arc<Path> = recovery.root.join(name).into();
        let (settled, damage) = match StateFile::read(recovery.fs, &dir, id) {
            Ok(file) => (file.map(|file| file.generation).unwrap_or_default(), None),
            Err(error @ StorageError::Damaged { .. }) => (Generation(0), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        Ok(Some(Self {
            id,
            dir,
            settled,
            latest: None,
            done: Cursor::default(),
            gathered: Vec::new(),
            end: Cursor::default(),
            started: false,
            gaps: false,
            damage,
        }))
    }

    /// The last one, unless that is settled.
    pub fn generation(&self) -> Option<Generation> {
        self.latest.as_ref().map(|&(generation, _)| generation)
    }

    /// About what settling it takes on the disk.
    pub fn space(&self) -> u64 {
        self.gathered.len() as u64 + rest::LOG_OVERHEAD_BYTES
    }

    /// Prepares the second pass. It leaves finished segments alone: nothing would flush them again.
    fn rewind(&mut self) {
        self.started = false;
        if let Some((_, state)) = &self.latest
            && let Ok(state) = LogState::decode(state, &self.dir)
        {
            self.done = self.done.max(Cursor::new(state.unfinished()[0].base, 0));
        }
    }

    fn counts(&mut self, entry: &Entry) -> bool {
        let unsettled = entry.generation > self.settled;
        self.started |= unsettled && !entry.state.is_empty();
        unsettled && self.started
    }

    fn gather(&mut self, fs: &dyn FileSystem, at: Cursor, bytes: &[u8]) -> Result<()> {
        let end = at.plus(bytes.len());
        if end <= self.done {
            return Ok(());
        }
        if at > self.done {
            self.write_gathered(fs)?;
            self.done = at;
        }
        // A carried tail repeats bytes of earlier entries.
        let known = self.done.since(at).expect("inside this entry");
        self.gathered.extend_from_slice(&bytes[known..]);
        self.done = end;
        Ok(())
    }

    fn write_gathered(&mut self, fs: &dyn FileSystem) -> Result<()> {
        let bytes = std::mem::take(&mut self.gathered);
        if bytes.is_empty() {
            return Ok(());
        }
        let path = segment_path(&self.dir, self.done.segment, LOG);
        let position = self.done.position - bytes.len() as u64;
        if position == 0 {
            fs.create_dir(&self.dir).to("create", &self.dir)?;
        }
        let file = match fs.open(&path, Access::Read).if_present("open", &path)? {
            Some(file) if file.size().to("read", &path)? >= position => {
                fs.open(&path, Access::Write)
            }
            None if position == 0 => fs.open(&path, Access::Write),
            // Writing here would hide the gap behind zeroes.
            _ => {
                self.damage = Some(format!("{} is missing or ends too early", path.display()));
                return Ok(());
            }
        };
        file.and_then(|file| file.write_all_at(&bytes, position))
            .to("write", &path)
    }

    fn plan(&mut self, fs: &dyn FileSystem, now: Timestamp) -> Result<Plan> {
        let Some((generation, state)) = self.latest.take() else {
            // It was settled, but perhaps by a process that died before it flushed the new name.
            return Ok(Plan::nothing(&self.dir, true));
        };
        let rebuilt =
            LogState::decode(&state, &self.dir).and_then(|state| self.catch_up(fs, state, now));
        let damage = match (self.damage.take(), rebuilt) {
            (None, Ok(state)) => return Ok(Plan::settle(&self.dir, self.id, generation, &state)),
            (Some(damage), _) => damage,
            (_, Err(error @ StorageError::Damaged { .. })) => error.to_string(),
            (_, Err(error)) => return Err(error),
        };
        // The other partitions go on. This one keeps all its bytes, and says why it is offline.
        tracing::error!(
            "The partition in {} stays offline: {damage}",
            self.dir.display()
        );
        fs.create_dir(&self.dir).to("create", &self.dir)?;
        fs.flush_all().to("flush", &self.dir)?;
        let state = Err(damage);
        StateFile {
            id: self.id,
            generation,
            state,
        }
        .save(fs, &StateFile::path(&self.dir))?;
        Ok(Plan::nothing(&self.dir, true))
    }

    /// Applies the batches after `state`, and removes the segments after the log's end.
    fn catch_up(
        &self,
        fs: &dyn FileSystem,
        mut state: LogState,
        now: Timestamp,
    ) -> Result<LogState> {
        let dir = &*self.dir;
        // The replies ended with the process.
        state.sent = Offset(0);
        for segment in state
            .segments
            .iter_mut()
            .filter(|segment| !segment.finished)
        {
            if !segment.index.is_whole(fs, dir, segment.base, false)? {
                rest::rebuild_index(fs, dir, segment, state.index_interval)?;
            }
        }
        let bases = rest::list_segments(fs, dir)?;
        let mut scan = None;
        while state.end().cursor < self.end {
            let next = state.next_offset;
            if state.active().base < next
                && next <= self.end.segment
                && bases.binary_search(&next).is_ok()
            {
                state.roll(now);
                scan = None;
            }
            let scan = match &mut scan {
                Some(scan) => scan,
                None => scan.insert(Scan::open(fs, dir, state.end())?),
            };
            if self.gaps {
                scan.allow_gaps();
            }
            let header = scan.next_batch()?;
            state.apply(&header, scan.body(), now);
        }
        if state.end().cursor != self.end {
            return Err(StorageError::damaged(
                dir,
                "its batches do not end where the journal says",
            ));
        }
        for segment in state.unfinished().iter().filter(|segment| segment.size > 0) {
            let path = segment_path(dir, segment.base, LOG);
            let size = fs
                .open(&path, Access::Read)
                .and_then(|file| file.size())
                .to("open", &path)?;
            if size < segment.size {
                return Err(StorageError::damaged(&path, "it ends too early"));
            }
        }
        // These were never acknowledged, or the journal would know of them.
        for name in fs.list(dir).if_present("list", dir)?.unwrap_or_default() {
            if parse_segment_name(&name).is_some_and(|(base, _)| base > self.end.segment) {
                let path = dir.join(name);
                fs.remove_file(&path).to("remove", &path)?;
            }
        }
        Ok(state)
    }
}
