//! Start-up of one data directory: replay every journal, and give each core an empty one. A journal
//! is retired only when its logs are settled. These calls block.

use std::io::ErrorKind::{InvalidInput, Unsupported};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::error::{Context, Result, StorageError};
use super::format::Format;
use super::journal::{JournalFile, Reader};
use super::replay::{self, Replay, Replays};
use super::{roster, salvage};
use crate::model::{CoreIndex, PartitionId, Timestamp};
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
    pub deferral: Option<Deferral<'a>>,
}

/// Lets the cores start before the logs of a journal are settled.
#[derive(Clone, Copy)]
pub struct Deferral<'a> {
    /// Gets those logs.
    pub backlog: &'a Backlog,
    /// A journal with fewer is done at once.
    pub least_logs: usize,
    /// The most of a journal's records that waits in memory. More is written at once.
    pub bytes: usize,
}

pub(super) const JOURNAL_COUNT: &str = "journals";

/// Says how many journals there are, so that one cannot go missing unnoticed.
#[derive(Serialize, Deserialize)]
struct JournalCount(u16);

impl Format for JournalCount {
    const MAGIC: [u8; 4] = *b"BOBC";
    const VERSION: u16 = 1;
}

/// A core's journal whose logs are yet to be settled.
struct Deferred {
    core: CoreIndex,
    journal: JournalFile,
    logs: Vec<Replay>,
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
    let old_count = noted.map_or_else(|| end_of_files(fs, root, 0), Ok)?;
    let cores = salts.len() as u16;
    let (mut retired, mut deferred) = (Vec::new(), Vec::new());
    for core in (0..old_count).map(CoreIndex) {
        let journal = JournalFile::open(fs, &JournalFile::path(root, core));
        retired.push(match recovery.tolerate(journal)? {
            Some(journal) => recovery.replay(core, journal, &mut deferred)?,
            None => None,
        });
    }

    let capacity = JournalFile::capacity_of(recovery.journal_bytes);
    let (mut retired, mut journals) = (retired.into_iter(), Vec::new());
    for core in (0..cores).map(CoreIndex) {
        // A deferred journal keeps its name until its successor is counted.
        let place = deferred.iter().position(|old| old.core == core);
        let number = place.map_or(core, |place| CoreIndex(cores + place as u16));
        journals.push(match retired.next().flatten() {
            Some(journal) if journal.superblock.capacity == capacity => journal,
            _ => JournalFile::create(fs, &JournalFile::path(root, number), capacity)?,
        });
    }
    // Also when nothing changed: the last process may have died before it flushed these names.
    fs.flush_dir(root).to("flush", root)?;
    let count = cores + deferred.len() as u16;
    if noted != Some(count) {
        JournalCount(count).save(fs, &count_path)?;
    }
    remove_files(fs, root, count)?;
    if let Some(deferral) = recovery.deferral.filter(|_| !deferred.is_empty()) {
        for old in &mut deferred {
            let successor = &mut journals[usize::from(old.core.0)];
            match fs.exchange(&old.journal.path, &successor.path) {
                // The file system cannot do that, so the journal is done now, and serves again.
                Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => {
                    replay::settle(fs, root, &mut std::mem::take(&mut old.logs), recovery.now)?;
                    old.journal.restart(None)?;
                    std::mem::swap(&mut old.journal, successor);
                }
                outcome => {
                    outcome.to("rename", &old.journal.path)?;
                    std::mem::swap(&mut old.journal.path, &mut successor.path);
                }
            }
        }
        fs.flush_dir(root).to("flush", root)?;
        let parts = deferred.into_iter().map(|old| (old.journal, old.logs));
        deferral.backlog.fill(parts, cores, recovery.now);
    }
    for (journal, &salt) in journals.iter_mut().zip(salts) {
        journal.restart(Some(salt))?;
    }
    Ok(journals)
}

/// Leaves `count` journals. The others are retired.
pub(super) fn keep_journals(fs: &dyn FileSystem, root: &Path, count: u16) -> Result<()> {
    JournalCount(count).save(fs, &root.join(JOURNAL_COUNT))?;
    remove_files(fs, root, count)
}

/// For a reader, which does not mend a count that is missing.
pub(super) fn count_journals(fs: &dyn FileSystem, root: &Path) -> Result<u16> {
    let noted = JournalCount::load(fs, &root.join(JOURNAL_COUNT))?;
    noted.map_or_else(|| end_of_files(fs, root, 0), |count| Ok(count.0))
}

/// The first number from `number` on that no journal has.
fn end_of_files(fs: &dyn FileSystem, root: &Path, mut number: u16) -> Result<u16> {
    loop {
        let path = JournalFile::path(root, CoreIndex(number));
        match fs.open(&path, Access::Read).if_present("open", &path)? {
            Some(_) => number += 1,
            None => return Ok(number),
        }
    }
}

fn remove_files(fs: &dyn FileSystem, root: &Path, first: u16) -> Result<()> {
    for core in (first..end_of_files(fs, root, first)?).rev().map(CoreIndex) {
        let path = JournalFile::path(root, core);
        fs.remove_file(&path).to("remove", &path)?;
    }
    Ok(())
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

    /// Returns the journal retired, or else adds it to `deferred`.
    fn replay(
        &self,
        core: CoreIndex,
        mut journal: JournalFile,
        deferred: &mut Vec<Deferred>,
    ) -> Result<Option<JournalFile>> {
        let Some(mut reader) = Reader::new(&journal) else {
            return Ok(Some(journal));
        };
        let mut replays = Replays::default();
        let end = reader.replay(|entry, bytes| replays.survey(self, entry, bytes))?;
        self.tolerate(reader.check_end(end))?;
        let (count, path) = (replays.count(), journal.path.display());
        let deferral = self.deferral.filter(|deferral| {
            count >= deferral.least_logs
                && usize::from(core.0) < self.salts.len()
                && !self.accept_loss
        });
        let most = deferral.map_or(GATHER_BYTES, |deferral| deferral.bytes);
        let mut logs = replays.gather(self.fs, &mut reader, most)?;
        if deferral.is_some() && self.can_defer(&logs, deferred)? {
            tracing::info!("The {count} partitions in {path} are replayed while the node serves");
            deferred.push(Deferred {
                core,
                journal,
                logs,
            });
            return Ok(None);
        }
        replay::settle(self.fs, self.root, &mut logs, self.now)?;
        if count > 0 {
            tracing::info!("Replayed {path} into {count} partitions");
        }
        journal.restart(None)?;
        Ok(Some(journal))
    }

    /// It takes space for the journals' successors and for the logs, with as much to spare.
    fn can_defer(&self, logs: &[Replay], deferred: &[Deferred]) -> Result<bool> {
        let logs = deferred.iter().flat_map(|old| &old.logs).chain(logs);
        let journals = (deferred.len() as u64 + 1) * self.journal_bytes;
        let needed = journals + logs.map(Replay::space).sum::<u64>();
        Ok(self.fs.space().to("measure", self.root)?.free / 2 > needed)
    }
}
