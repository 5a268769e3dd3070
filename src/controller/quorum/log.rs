//! Raft's log and vote: one file, and a copy in memory that serves every read.
//!
//! Lives on the controller's thread; writes run on its blocking pool, one at a time.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use serde::{Deserialize, Serialize};

use super::file::{FileError, FrameFile};
use super::{Types, off_thread};
use crate::model::NodeId;

/// Whose log this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub node: NodeId,
    /// Random, so that a node with a wiped disk is not taken for the member that voted before.
    pub raft_id: u64,
}

/// One frame of the file. Variants are numbered by position: add at the end.
#[derive(Serialize, Deserialize)]
pub enum Item {
    Owner(Owner),
    Vote(VoteOf<Types>),
    /// The snapshot holds everything up to here.
    Purged(LogIdOf<Types>),
    Entry(EntryOf<Types>),
}

#[derive(Default)]
struct Contents {
    owner: Owner,
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: BTreeMap<u64, EntryOf<Types>>,
    file_bytes: u64,
}

impl Contents {
    fn apply(&mut self, item: Item) {
        match item {
            Item::Owner(owner) => self.owner = owner,
            Item::Vote(vote) => self.vote = Some(vote),
            Item::Purged(id) => {
                self.entries = self.entries.split_off(&(id.index + 1));
                self.purged = Some(id);
            }
            Item::Entry(entry) => {
                self.entries.insert(entry.log_id.index, entry);
            }
        }
    }

    fn to_items(&self) -> Vec<Item> {
        std::iter::once(Item::Owner(self.owner))
            .chain(self.vote.map(Item::Vote))
            .chain(self.purged.map(Item::Purged))
            .chain(self.entries.values().cloned().map(Item::Entry))
            .collect()
    }
}

#[derive(Clone, Default)]
pub struct LogReader(Arc<Mutex<Contents>>);

impl LogReader {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("nothing panics with the log locked")
    }

    pub fn owner(&self) -> Owner {
        self.contents().owner
    }

    pub fn purged(&self) -> Option<LogIdOf<Types>> {
        self.contents().purged
    }

    pub fn file_bytes(&self) -> u64 {
        self.contents().file_bytes
    }
}

pub struct Log {
    /// Gone for good once a write has failed.
    file: Option<FrameFile>,
    reader: LogReader,
}

impl Log {
    /// Opens the log, or starts one for `owner` if there is none.
    pub fn open(path: &Path, owner: Owner) -> Result<Self, FileError> {
        let (file, items) = match FrameFile::open(path)? {
            Some(found) => found,
            None => {
                let items = vec![Item::Owner(owner)];
                (FrameFile::replace(path, &items)?, items)
            }
        };
        let mut log = Self {
            file: None,
            reader: LogReader::default(),
        };
        log.written(file, items);
        Ok(log)
    }

    pub fn reader(&self) -> &LogReader {
        &self.reader
    }

    fn take_file(&mut self) -> io::Result<FrameFile> {
        let failed = || io::Error::other("an earlier write to the metadata log failed");
        self.file.take().ok_or_else(failed)
    }

    fn written(&mut self, file: FrameFile, items: Vec<Item>) {
        let mut contents = self.reader.contents();
        items.into_iter().for_each(|item| contents.apply(item));
        contents.file_bytes = file.length();
        self.file = Some(file);
    }

    async fn append_items(&mut self, items: Vec<Item>) -> io::Result<()> {
        let file = self.take_file()?;
        let (file, items) = off_thread(move || Ok((file.append(&items)?, items))).await?;
        self.written(file, items);
        Ok(())
    }

    /// Replaces the file with what is in memory.
    async fn rewrite(&mut self) -> io::Result<()> {
        let old = self.take_file()?;
        let items = self.reader.contents().to_items();
        let file = off_thread(move || FrameFile::replace(old.path(), &items)).await?;
        self.written(file, Vec::new());
        Ok(())
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let contents = self.contents();
        let entries = contents.entries.range(range);
        Ok(entries.map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.contents().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.reader.contents();
        let last = contents.entries.values().next_back();
        Ok(LogState {
            last_purged_log_id: contents.purged,
            last_log_id: last.map(|entry| entry.log_id).or(contents.purged),
        })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.append_items(vec![Item::Vote(*vote)]).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        let items = entries.into_iter().map(Item::Entry).collect();
        self.append_items(items).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.reader.contents().entries.split_off(&last.next_index());
        self.rewrite().await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.reader.contents().apply(Item::Purged(last));
        self.rewrite().await
    }
}
