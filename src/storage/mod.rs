//! Partitions on disk. `docs/storage.md` describes the files and the rules that keep them whole.
//!
//! Each core has one [`Store`] per data directory. An append goes to its [`Log`]'s tail in memory
//! and to the store's journal, whose commit acknowledges it; segments are written behind it. A log
//! that has had no append for a while is *settled*: its directory then holds all of it, and the
//! journal nothing. [`recover`] settles every log before it is opened.

mod aborts;
mod backlog;
mod cleaner;
mod cold;
mod cut;
mod directory;
mod epochs;
mod error;
mod format;
mod index;
mod journal;
mod layout;
mod leftovers;
mod log;
mod outline;
mod pace;
mod patch;
mod persist;
mod producers;
mod readers;
mod recovery;
mod replay;
mod reserve;
mod rest;
mod retrace;
mod roster;
mod salvage;
mod scrub;
mod segment;
mod segment_file;
mod select;
#[cfg(test)]
pub(crate) mod sim;
mod state;
mod store;
mod survey;
mod tail;
#[cfg(test)]
pub(crate) mod tests;
mod transactions;
mod usage;
mod watermark;

pub use aborts::Abort;
pub use backlog::Backlog;
pub use cleaner::KeyMemory;
pub use directory::{DataDirectory, DirectoryError, Identity};
pub use error::{StorageError, Unavailable};
pub use journal::{JournalFile, journal_bytes_for};
pub use layout::partition_dir_name;
pub use log::{Log, Ticket, Watch};
pub use outline::{CompactionPolicy, Outline, RetentionPolicy};
pub use patch::Fit;
pub use producers::{ProducerState, Producers, StoredBatch};
pub use recovery::{Deferral, Recovery, recover};
pub use reserve::Reserve;
pub use salvage::may_be_salvaged;
pub use scrub::Scrub;
pub use segment::RollPolicy;
pub use segment_file::{CheckedBatch, SegmentReader};
pub use select::Want;
pub use store::{AppendPolicy, Durability, Environment, Found, Hold, Limits, Store};
pub use survey::{StoredLog, StoredSegment, Survey, SurveyError};
pub use transactions::{LastMarker, OpenTransaction, Transactions};

pub use crate::runtime::Piece;
