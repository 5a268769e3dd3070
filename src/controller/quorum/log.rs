//! Raft's log and vote: one file, and a copy in memory that serves every read.
//!
//! Lives on the controller's thread; writes run on its blocking pool, one at a time. An append
//! does not wait for its write, so a slow disk holds up commits but not heartbeats.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::{Range, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::file::{FileError, FrameFile, Place};
use super::{Types, off_thread};
use crate::metadata::Change;
use crate::model::NodeId;
use crate::runtime::unpinned;

/// Whose log this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub node: NodeId,
    /// Random, so that a node with a wiped disk is not taken for the member that voted before.
    pub raft_id: u64,
}

/// One frame of the file. Variants are numbered by position: add at the end.
#[derive(Clone, Serialize, Deserialize)]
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

    pub fn vote(&self) -> Option<VoteOf<Types>> {
        self.contents().vote
    }

    /// Whether it never held an entry.
    pub fn is_empty(&self) -> bool {
        let contents = self.contents();
        contents.purged.is_none() && contents.entries.is_empty()
    }

    /// The changes at these indexes, unless some are only in the snapshot.
    pub fn changes(&self, indexes: Range<u64>) -> Option<Vec<Change>> {
        let contents = self.contents();
        let is_held = contents.purged.next_index() <= indexes.start;
        let changes =
            (contents.entries.range(indexes)).filter_map(|(_, entry)| match &entry.payload {
                EntryPayload::Normal(change) => Some(change.clone()),
                _ => None,
            });
        is_held.then(|| changes.collect())
    }
}

struct Write {
    items: Vec<Item>,
    /// The items are the whole new file.
    replaces: bool,
    done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

pub struct Log {
    /// Closed for good once a write has failed. What waits here is also in the reader's memory.
    writes: mpsc::UnboundedSender<Write>,
    reader: LogReader,
}

/// A log that was read, and cannot be written yet.
pub struct OpenedLog {
    place: Place,
    file: FrameFile,
    pub reader: LogReader,
}

impl OpenedLog {
    /// Reads the log, or begins one for `owner` if there is none. Blocks.
    pub fn read(place: Place, owner: Owner) -> Result<Self, FileError> {
        let (file, items) = match FrameFile::open(&place)? {
            Some(found) => found,
            None => {
                let items = vec![Item::Owner(owner)];
                (FrameFile::replace(&place, &items)?, items)
            }
        };
        let mut contents = Contents::default();
        items.into_iter().for_each(|item| contents.apply(item));
        contents.file_bytes = file.length();
        let reader = LogReader(Arc::new(Mutex::new(contents)));
        Ok(Self {
            place,
            file,
            reader,
        })
    }

    pub fn start(self) -> Log {
        let (writes, queue) = mpsc::unbounded_channel();
        let reader = self.reader.clone();
        unpinned::spawn(self.write(queue));
        Log { writes, reader }
    }

    async fn write(mut self, mut queue: mpsc::UnboundedReceiver<Write>) {
        while let Some(Write {
            items,
            replaces,
            done,
        }) = queue.recv().await
        {
            let (place, file) = (self.place.clone(), self.file);
            let written = off_thread(move || match replaces {
                true => FrameFile::replace(&place, &items),
                false => file.append(&items).map_err(FileError::io(&place.path)),
            });
            self.file = match written.await {
                Ok(file) => file,
                Err(error) => return done(Err(error)),
            };
            self.reader.contents().file_bytes = self.file.length();
            done(Ok(()));
        }
    }
}

fn failed_earlier() -> io::Error {
    io::Error::other("an earlier write to the metadata log failed")
}

impl Log {
    async fn write(&self, items: Vec<Item>, replaces: bool) -> io::Result<()> {
        let (report, outcome) = oneshot::channel();
        let done = Box::new(|outcome| drop(report.send(outcome)));
        drop(self.writes.send(Write {
            items,
            replaces,
            done,
        }));
        outcome.await.map_err(|_| failed_earlier())?
    }

    /// Replaces the file with what is in memory.
    async fn rewrite(&self) -> io::Result<()> {
        let items = self.reader.contents().to_items();
        self.write(items, true).await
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
        self.write(vec![Item::Vote(*vote)], false).await?;
        self.reader.contents().apply(Item::Vote(*vote));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        let items: Vec<_> = entries.into_iter().map(Item::Entry).collect();
        let mut contents = self.reader.contents();
        items.iter().for_each(|item| contents.apply(item.clone()));
        let write = Write {
            items,
            replaces: false,
            done: Box::new(|outcome| flushed.io_completed(outcome)),
        };
        self.writes.send(write).map_err(|_| failed_earlier())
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
