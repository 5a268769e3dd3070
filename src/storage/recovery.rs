//! Start-up of one data directory: replay every journal into the segments, settle those logs, and
//! only then retire the journal. A crash at any point leaves work that the next start repeats.
//! These calls block.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::{Context, Result, StorageError};
use super::format::Format;
use super::journal::{Entry, JournalFile, Reader};
use super::layout::{Cursor, LOG, parse_segment_name, segment_path};
use super::persist::{self, Plan};
use super::rest::{self, Generation, StateFile};
use super::segment_file::Scan;
use super::state::LogState;
use super::{roster, salvage};
use crate::model::{CoreIndex, Offset, PartitionId, Timestamp};
use crate::runtime::{Access, FileSystem};

/// Replayed bytes gather in memory up to this size, so that small batches make large writes.
const GATHER_BYTES: usize = 8 << 20;

pub struct Recovery<'a> {
    pub fs: &'a dyn FileSystem,
    pub root: &'a Path,
    /// The directory of a partition that this data directory should hold.
    pub dir_name: &'a dyn Fn(PartitionId) -> Option<String>,
    /// For each core from now on, a number that no earlier start has used and no client can guess.
    pub salts: &'a [u64],
    pub journal_bytes: u64,
    /// Go on without the acknowledged records of a journal that is damaged or missing.
    pub accept_loss: bool,
    pub now: Timestamp,
}

pub(super) const JOURNAL_COUNT: &str = "journals";

/// Says how many journals there are, so that one cannot go missing unnoticed.
#[derive(Serialize, Deserialize)]
struct JournalCount(u16);

impl Format for JournalCount {
    const MAGIC: [u8; 4] = *b"BOBC";
    const VERSION: u16 = 1;
}

/// Returns an empty journal for each core.
pub fn recover(recovery: &Recovery) -> Result<Vec<JournalFile>> {
    let Recovery {
        fs, root, salts, ..
    } = *recovery;
    roster::prepare(fs, root)?;
    let count_path = root.join(JOURNAL_COUNT);
    let noted = recovery.tolerate(JournalCount::load(fs, &count_path))?;
    let noted = noted.flatten().map(|count| count.0);
    // The first start may have crashed before it wrote the count, or someone removed it.
    let old_count = noted.map_or_else(|| count_files(fs, root), Ok)?;
    let mut retired = Vec::new();
    for core in (0..old_count).map(CoreIndex) {
        let journal = JournalFile::open(fs, &JournalFile::path(root, core));
        let mut journal = recovery.tolerate(journal)?;
        if let Some(journal) = &mut journal {
            recovery.replay(journal)?;
        }
        retired.push(journal);
    }

    let mut retired = retired.into_iter();
    let mut journals = Vec::new();
    for core in (0..salts.len() as u16).map(CoreIndex) {
        let capacity = JournalFile::capacity_of(recovery.journal_bytes);
        journals.push(match retired.next().flatten() {
            Some(journal) if journal.superblock.capacity == capacity => journal,
            _ => JournalFile::create(fs, &JournalFile::path(root, core), capacity)?,
        });
    }
    // Also when nothing changed: the last process may have died before it flushed these names.
    fs.flush_dir(root).to("flush", root)?;
    if noted != Some(salts.len() as u16) {
        JournalCount(salts.len() as u16).save(fs, &count_path)?;
    }
    for core in (salts.len() as u16..old_count).rev().map(CoreIndex) {
        let path = JournalFile::path(root, core);
        fs.remove_file(&path).if_present("remove", &path)?;
    }
    for (journal, &salt) in journals.iter_mut().zip(salts) {
        journal.restart(Some(salt))?;
    }
    Ok(journals)
}

/// For a reader, which does not mend a count that is missing.
pub(super) fn count_journals(fs: &dyn FileSystem, root: &Path) -> Result<u16> {
    let noted = JournalCount::load(fs, &root.join(JOURNAL_COUNT))?;
    noted.map_or_else(|| count_files(fs, root), |count| Ok(count.0))
}

fn count_files(fs: &dyn FileSystem, root: &Path) -> Result<u16> {
    let mut count = 0;
    loop {
        let path = JournalFile::path(root, CoreIndex(count));
        match fs.open(&path, Access::Read).if_present("open", &path)? {
            Some(_) => count += 1,
            None => return Ok(count),
        }
    }
}

/// How many entries are yet to come that void a log's earlier ones.
type Voids = BTreeMap<PartitionId, usize>;

/// What the journal has for one log.
struct Replay {
    dir: Arc<Path>,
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

impl Recovery<'_> {
    fn tolerate<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error @ StorageError::Damaged { .. }) if self.accept_loss => {
                tracing::error!("Going on without acknowledged records: {error}");
                salvage::mark_all(self.fs, self.root)?;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn replay(&self, journal: &mut JournalFile) -> Result<()> {
        let Some(mut reader) = Reader::new(journal) else {
            return Ok(());
        };
        let (mut logs, mut voids) = (BTreeMap::new(), Voids::new());
        let end = reader.replay(|entry, bytes| {
            if entry.generation != Generation::VOID {
                return self.survey(&mut logs, entry, bytes);
            }
            logs.remove(&entry.partition);
            *voids.entry(entry.partition).or_default() += 1;
            Ok(())
        })?;
        self.tolerate(reader.check_end(end))?;
        let mut logs: BTreeMap<PartitionId, Replay> = logs
            .into_iter()
            .filter_map(|(id, log)| Some((id, log?)))
            .collect();
        self.write_bytes(&mut reader, &mut logs, voids)?;

        let mut plans = Vec::new();
        for (&id, log) in &mut logs {
            plans.push(self.plan(id, log)?);
        }
        persist::run(self.fs, self.root, &plans)?;
        roster::enrol(self.fs, self.root, logs.values().map(|log| &*log.dir))?;
        if !plans.is_empty() {
            tracing::info!(
                "Replayed {} into {} partitions",
                journal.path.display(),
                plans.len()
            );
        }
        journal.restart(None)
    }

    /// The first pass finds each log's last state, its end, and what is durable already.
    fn survey(
        &self,
        logs: &mut BTreeMap<PartitionId, Option<Replay>>,
        entry: Entry,
        bytes: &[u8],
    ) -> Result<()> {
        let log = match logs.entry(entry.partition) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(new) => {
                new.insert(self.meet(entry.partition)?)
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

    /// `None` for a partition that was deleted.
    fn meet(&self, id: PartitionId) -> Result<Option<Replay>> {
        let Some(name) = (self.dir_name)(id) else {
            return Ok(None);
        };
        let dir: Arc<Path> = self.root.join(name).into();
        let (settled, damage) = match StateFile::read(self.fs, &dir, id) {
            Ok(file) => (file.map(|file| file.generation).unwrap_or_default(), None),
            Err(error @ StorageError::Damaged { .. }) => (Generation(0), Some(error.to_string())),
            Err(error) => return Err(error),
        };
        Ok(Some(Replay {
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

    /// The second pass puts the bytes in their places.
    fn write_bytes(
        &self,
        reader: &mut Reader,
        logs: &mut BTreeMap<PartitionId, Replay>,
        mut voids: Voids,
    ) -> Result<()> {
        logs.values_mut().for_each(Replay::rewind);
        let mut gathered = 0;
        reader.replay(|entry, bytes| {
            if let Some(left @ 1..) = voids.get_mut(&entry.partition) {
                *left -= usize::from(entry.generation == Generation::VOID);
            } else if let Some(log) = logs.get_mut(&entry.partition)
                && log.counts(&entry)
            {
                log.gather(self.fs, entry.at, bytes)?;
                gathered += bytes.len();
            }
            if gathered > GATHER_BYTES {
                gathered = 0;
                logs.values_mut()
                    .try_for_each(|log| log.write_gathered(self.fs))?;
            }
            Ok(())
        })?;
        logs.values_mut()
            .try_for_each(|log| log.write_gathered(self.fs))
    }

    fn plan(&self, id: PartitionId, log: &mut Replay) -> Result<Plan> {
        let Some((generation, state)) = log.latest.take() else {
            // It was settled, but perhaps by a process that died before it flushed the new name.
            return Ok(Plan::nothing(&log.dir, true));
        };
        let rebuilt =
            LogState::decode(&state, &log.dir).and_then(|state| self.catch_up(log, state));
        let damage = match (log.damage.take(), rebuilt) {
            (None, Ok(state)) => return Ok(Plan::settle(&log.dir, id, generation, &state)),
            (Some(damage), _) => damage,
            (_, Err(error @ StorageError::Damaged { .. })) => error.to_string(),
            (_, Err(error)) => return Err(error),
        };
        // The other partitions go on. This one keeps all its bytes, and says why it is offline.
        tracing::error!(
            "The partition in {} stays offline: {damage}",
            log.dir.display()
        );
        self.fs.create_dir(&log.dir).to("create", &log.dir)?;
        self.fs.flush_all().to("flush", self.root)?;
        let state = Err(damage);
        StateFile {
            id,
            generation,
            state,
        }
        .save(self.fs, &StateFile::path(&log.dir))?;
        Ok(Plan::nothing(&log.dir, true))
    }

    /// Applies the batches after `state`, and removes the segments after the log's end.
    fn catch_up(&self, log: &Replay, mut state: LogState) -> Result<LogState> {
        let (fs, dir) = (self.fs, &*log.dir);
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
        while state.end().cursor < log.end {
            let next = state.next_offset;
            if state.active().base < next
                && next <= log.end.segment
                && bases.binary_search(&next).is_ok()
            {
                state.roll(self.now);
                scan = None;
            }
            let scan = match &mut scan {
                Some(scan) => scan,
                None => scan.insert(Scan::open(fs, dir, state.end())?),
            };
            if log.gaps {
                scan.allow_gaps();
            }
            let header = scan.next_batch()?;
            state.apply(&header, scan.body(), self.now);
        }
        if state.end().cursor != log.end {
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
            if parse_segment_name(&name).is_some_and(|(base, _)| base > log.end.segment) {
                let path = dir.join(name);
                fs.remove_file(&path).to("remove", &path)?;
            }
        }
        Ok(state)
    }
}

impl Replay {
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
}
