//! Space that a data directory holds back in a file, so that nobody else can take it. These calls
//! block.
//!
//! [`Reserve`] is the directory's file system. A call that is refused for lack of space gets a part
//! of that file, and is made anew. A flush never is: its failure says that accepted bytes were lost.

#![allow(unexpected_cfgs, reason = "cargo fuzz sets `fuzzing`")]

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use super::layout::BLOCK_BYTES;
use crate::runtime::{Access, File, FileSystem, Space};

/// The file grows by multiples of this. The fake disk keeps its files in memory.
pub(super) const UNIT: u64 = if cfg!(any(test, fuzzing)) {
    16 << 10
} else {
    1 << 20
};

/// No append gets this part. It is for the metadata log, and for states that retention rewrites.
const METADATA_BYTES: u64 = 16 * UNIT;

/// Coordinators have at least this much to go on with once producers are refused.
const COORDINATOR_BYTES: u64 = 16 * UNIT;

/// With less of that left, commits of offsets are refused, so that groups can still change.
const LAST_COORDINATOR_BYTES: u64 = 4 * UNIT;

/// Neither producers nor the file take the last free bytes, which file systems need themselves.
const SLACK_BYTES: u64 = 4 * UNIT;

/// The least that a refused call gets. Whoever has filled the disk may take what is left of it.
const LEAST_GIFT: u64 = UNIT / 16;

#[derive(Clone)]
pub struct Reserve(Arc<Shared>);

struct Shared {
    fs: Arc<dyn FileSystem>,
    file: Arc<dyn File>,
    books: Mutex<Books>,
    is_short: AtomicBool,
}

#[derive(Default)]
struct Books {
    held: u64,
    claims: BTreeMap<u64, Claim>,
}

/// What one journal may yet turn into.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    /// When it is full.
    pub most: u64,
    pub now: u64,
}

/// What all of a file system's stores together may append.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub for_producers: u64,
    /// This includes a part of the reserve.
    pub for_coordinators: u64,
    pub free: u64,
    pub held: u64,
}

impl Room {
    pub fn takes_commits(&self) -> bool {
        self.for_coordinators >= LAST_COORDINATOR_BYTES
    }
}

pub(super) fn is_for_space(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

impl Reserve {
    /// Takes over what the last process held in `root`. It succeeds also if there is no more.
    pub fn open(fs: Arc<dyn FileSystem>, root: &Path) -> io::Result<Self> {
        let file = fs.open(&root.join("reserve"), Access::Write)?;
        let mut held = file.size()?;
        // It may be larger than this start needs, or a copy that has no blocks.
        if held > 0 && fs.space()?.free > 2 * held {
            file.set_size(0)?;
            held = 0;
        }
        let claims = BTreeMap::new();
        let reserve = Self(Arc::new(Shared {
            fs,
            file,
            books: Mutex::new(Books { held, claims }),
            is_short: AtomicBool::new(false),
        }));
        reserve.refill(&mut reserve.books())?;
        Ok(reserve)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.books.lock().expect("no panic holds it")
    }

    /// This one does not block.
    pub(super) fn is_short(&self) -> bool {
        self.0.is_short.load(Ordering::Relaxed)
    }

    /// Renews the claim of the journal that has this salt.
    pub(super) fn measure(&self, salt: u64, claim: Claim) -> io::Result<Room> {
        let books = &mut *self.books();
        books.claims.insert(salt, claim);
        let free = self.refill(books)?;
        let owed: u64 = books.claims.values().map(|claim| claim.now).sum();
        Ok(Room {
            for_producers: match self.is_short() {
                true => 0,
                false => free.saturating_sub(owed + SLACK_BYTES),
            },
            for_coordinators: (free.saturating_add(books.held))
                .saturating_sub(owed + METADATA_BYTES),
            free,
            held: books.held,
        })
    }

    /// Takes what the file lacks, as far as there is any. Returns what is free then.
    fn refill(&self, books: &mut Books) -> io::Result<u64> {
        let Shared { fs, file, .. } = &*self.0;
        let claimed: u64 = books.claims.values().map(|claim| claim.most).sum();
        let wanted = (METADATA_BYTES + COORDINATOR_BYTES + claimed).next_multiple_of(UNIT);
        let mut free = fs.space()?.free;
        let spare = free.saturating_sub(SLACK_BYTES) / UNIT * UNIT;
        let more = wanted.saturating_sub(books.held).min(spare);
        if more > 0 {
            match file.allocate(books.held + more) {
                Ok(()) => (books.held, free) = (books.held + more, free - more),
                Err(error) if is_for_space(&error) => {
                    file.set_size(books.held)?;
                    free = 0;
                }
                Err(error) => return Err(error),
            }
        }
        (self.0.is_short).store(books.held < wanted, Ordering::Relaxed);
        Ok(free)
    }

    /// Frees space for a call that needs about `bytes`, and more for each of its earlier
    /// `refusals`. Returns whether there was any.
    pub(super) fn give_way(&self, bytes: u64, refusals: u32) -> io::Result<bool> {
        let books = &mut *self.books();
        if books.held == 0 {
            return Ok(false);
        }
        let gift = (bytes + (LEAST_GIFT << refusals.min(32))).next_multiple_of(BLOCK_BYTES);
        books.held = books.held.saturating_sub(gift);
        self.0.is_short.store(true, Ordering::Relaxed);
        self.0.file.set_size(books.held)?;
        // ext4 hands freed blocks out only after its own journal has committed.
        self.0.file.flush()?;
        Ok(true)
    }

    fn insist<T>(&self, bytes: usize, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
        let mut refusals = 0;
        loop {
            match call() {
                Err(error) if is_for_space(&error) && self.give_way(bytes as u64, refusals)? => {
                    refusals += 1;
                }
                outcome => return outcome,
            }
        }
    }
}

impl FileSystem for Reserve {
    /// Whoever writes past the page cache decides whether that is worth a part of the reserve.
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let file = self.insist(0, || self.0.fs.open(path, access))?;
        let reserve = self.clone();
        Ok(match access {
            Access::Write => Arc::new(Backed { file, reserve }),
            _ => file,
        })
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.insist(0, || self.0.fs.create_dir(path))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.fs.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.insist(0, || self.0.fs.rename(from, to))
    }

    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> {
        self.insist(0, || self.0.fs.exchange(one, other))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.insist(0, || self.0.fs.remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.insist(0, || self.0.fs.remove_dir_all(path))
    }

    fn flush_dir(&self, path: &Path) -> io::Result<()> {
        self.0.fs.flush_dir(path)
    }

    fn flush_all(&self) -> io::Result<()> {
        self.0.fs.flush_all()
    }

    fn space(&self) -> io::Result<Space> {
        self.0.fs.space()
    }

    fn read_ahead(&self) -> u64 {
        self.0.fs.read_ahead()
    }
}

/// A file whose writes may draw on the reserve.
struct Backed {
    file: Arc<dyn File>,
    reserve: Reserve,
}

impl File for Backed {
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        (self.reserve).insist(bytes.len(), || self.file.write_all_at(bytes, position))
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.reserve.insist(0, || self.file.set_size(size))
    }

    fn flush(&self) -> io::Result<()> {
        self.file.flush()?;
        // A directory that has only the metadata log has no store that would see to this.
        if self.reserve.is_short() {
            self.reserve.refill(&mut self.reserve.books())?;
        }
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.file.allocate(size)
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        self.file.read_at(buffer, position)
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    fn prefetch(&self, range: Range<u64>) {
        self.file.prefetch(range);
    }

    fn load(&self, range: Range<u64>) -> io::Result<()> {
        self.file.load(range)
    }

    fn forget_cached(&self) {
        self.file.forget_cached();
    }

    fn forget_range(&self, range: Range<u64>) {
        self.file.forget_range(range);
    }

    fn is_abandoned(&self) -> bool {
        self.file.is_abandoned()
    }
}
