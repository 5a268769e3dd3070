//! The journal: a ring of frames in one preallocated file, to which a core commits all appends of
//! a turn with one write.

mod file;
mod frame;
mod reader;
mod writer;

pub use file::{JournalFile, journal_bytes_for};
pub(super) use file::{RING_START, SUPERBLOCKS, Superblock};
pub(super) use frame::{Entry, Seq};
pub(super) use reader::Reader;
pub(super) use writer::Journal;
