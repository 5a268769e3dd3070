//! Blocking file calls, behind traits so that storage also runs on a fake disk.
//!
//! These are for start-up and helper threads, never for a core.

use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::{
    Advice, CWD, FallocateFlags, RenameFlags, fadvise, fallocate, major, minor, renameat_with,
};

use super::sharing::{cached_bytes, is_only_opener};

/// Checking the page cache pays for a range of this size.
const MIN_CHECKED_BYTES: u64 = 512 << 10;

/// Pages are evicted in the order of their reading, and read ahead by less than this. So a range
/// with this much cached on both sides is neither about to go, nor still on its way in.
const CACHED_MARGIN: u64 = 16 << 20;

/// Linux's default. Even with a lower setting, it reads ahead by as much as one call asks for.
const MIN_READ_AHEAD: u64 = 128 << 10;

/// For a file system that is not on one block device.
const ASSUMED_READ_AHEAD: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reads with twice the usual read-ahead.
    ReadOnwards,
    /// Reads only the pages that are asked for into the page cache.
    ReadExactly,
    /// Reads whole blocks, past the page cache.
    ReadDirect,
    /// Reads and writes; creates a missing file.
    Write,
    /// Reads and writes whole blocks, past the page cache; creates a missing file.
    WriteDirect,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total: u64,
    pub free: u64,
}

/// Nothing is durable before a flush: content and size by [`File::flush`], names by
/// [`FileSystem::flush_dir`].
pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>>;
    /// Succeeds if the name exists. The parent must.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives two files each other's name, both or neither.
    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, path: &Path) -> io::Result<()>;
    fn flush_dir(&self, path: &Path) -> io::Result<()>;
    /// Flushes every file and directory of the file system.
    fn flush_all(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
    /// The device's read-ahead, in bytes.
    fn read_ahead(&self) -> u64;
}

pub trait File: std::any::Any + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// One read, which may be short.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Grows the file to `size`, which is greater, and reserves the new blocks.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn flush(&self) -> io::Result<()>;
    /// Starts to read `range` into the page cache.
    fn prefetch(&self, range: Range<u64>);
    /// Returns once all of `range` is in the page cache, without copying it.
    fn load(&self, range: Range<u64>) -> io::Result<()>;
    /// Drops the file's clean pages from the page cache.
    fn forget_cached(&self);
    /// Drops those in `range`.
    fn forget_range(&self, range: Range<u64>);
    /// Whether nobody else can see the bytes: the file has no name, no other opener, and no cached
    /// page. A socket may still be sending such a page, and shortening the file can zero it.
    fn is_abandoned(&self) -> bool;
}

/// The file system that holds one data directory.
pub struct RealFileSystem {
    /// Open from the start, because `syncfs` reports the errors since its descriptor was opened.
    anchor: fs::File,
    /// `syncfs` reports an error once, and the data that was lost may be another caller's.
    flush_failed: Mutex<bool>,
    /// Its device's `read_ahead_kb`, which an operator may change at any time.
    read_ahead: Option<fs::File>,
}

impl RealFileSystem {
    /// `anchor` is a regular file of that file system.
    pub fn new(anchor: &Path) -> io::Result<Self> {
        let anchor = fs::File::open(anchor)?;
        let number = anchor.metadata()?.dev();
        let device = format!("/sys/dev/block/{}:{}", major(number), minor(number));
        // A partition has its disk's.
        let read_ahead = ["bdi", "../bdi"]
            .iter()
            .find_map(|dir| fs::File::open(format!("{device}/{dir}/read_ahead_kb")).ok());
        Ok(Self {
            anchor,
            read_ahead,
            flush_failed: Mutex::new(false),
        })
    }
}

impl FileSystem for RealFileSystem {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let write = matches!(access, Access::Write | Access::WriteDirect);
        let direct = matches!(access, Access::ReadDirect | Access::WriteDirect);
        let file = OpenOptions::new()
            .read(true)
            .write(write)
            .create(write)
            .truncate(false)
            .custom_flags(if direct { libc::O_DIRECT } else { 0 })
            .open(path)?;
        match access {
            Access::ReadOnwards => fadvise(&file, 0, None, Advice::Sequential)?,
            Access::ReadExactly => fadvise(&file, 0, None, Advice::Random)?,
            _ => {}
        }
        Ok(Arc::new(file))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        // `create_dir_all` also examines what exists, and calls a failure of that "File exists".
        match fs::create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> {
        Ok(renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn flush_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn flush_all(&self) -> io::Result<()> {
        let mut failed = self.flush_failed.lock().expect("no panic holds it");
        if std::mem::replace(&mut *failed, true) {
            return Err(io::Error::other(
                "an earlier flush of the file system failed",
            ));
        }
        rustix::fs::syncfs(&self.anchor)?;
        // XFS empties the device's cache in `syncfs` only when its own log has something to write.
        self.anchor.sync_data()?;
        *failed = false;
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::fstatvfs(&self.anchor)?;
        Ok(Space {
            total: stats.f_blocks * stats.f_frsize,
            free: stats.f_bavail * stats.f_frsize,
        })
    }

    fn read_ahead(&self) -> u64 {
        let kibibytes = self.read_ahead.as_ref().and_then(|setting| {
            let mut text = [0; 16];
            let length = FileExt::read_at(setting, &mut text, 0).ok()?;
            let text = str::from_utf8(&text[..length]).ok()?;
            text.trim().parse::<u64>().ok()
        });
        kibibytes.map_or(ASSUMED_READ_AHEAD, |each| MIN_READ_AHEAD.max(each << 10))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, position)
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, position)
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, position)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        // XFS wants free space for the whole range, also for what it has allocated before.
        let old = File::size(self)?;
        Ok(fallocate(self, FallocateFlags::empty(), old, size - old)?)
    }

    fn flush(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn load(&self, Range { mut start, end }: Range<u64>) -> io::Result<()> {
        if is_long_cached(self, start..end) {
            // Read-ahead may have only just reached the file's end. This waits for it.
            return File::read_exact_at(self, &mut [0], end - 1);
        }
        let sink = OpenOptions::new().write(true).open("/dev/null")?;
        while start < end {
            let count = (end - start) as usize;
            if rustix::fs::sendfile(&sink, self, Some(&mut start), count)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    fn prefetch(&self, range: Range<u64>) {
        // One call reads no more than the device's read-ahead.
        const STEP: u64 = MIN_READ_AHEAD;
        if is_long_cached(self, range.clone()) {
            return;
        }
        for start in range.clone().step_by(STEP as usize) {
            let length = std::num::NonZero::new(STEP.min(range.end - start));
            // Only a hint: the read that follows reports any error.
            let _ = fadvise(self, start, length, Advice::WillNeed);
        }
    }

    fn forget_cached(&self) {
        // Only a hint: a direct write drops the pages that it covers anyway.
        let _ = fadvise(self, 0, None, Advice::DontNeed);
    }

    fn forget_range(&self, range: Range<u64>) {
        let length = std::num::NonZero::new(range.end - range.start);
        // Only a hint, like the above.
        let _ = fadvise(self, range.start, length, Advice::DontNeed);
    }

    fn is_abandoned(&self) -> bool {
        let nameless = self.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
        nameless && is_only_opener(self) && cached_bytes(self, 0..i64::MAX as u64) == Some(0)
    }
}

/// Whether the page cache has a large `range`, and [`CACHED_MARGIN`] of the file on both sides.
fn is_long_cached(file: &fs::File, Range { start, end }: Range<u64>) -> bool {
    let from = start.saturating_sub(CACHED_MARGIN);
    let from = from - from % rustix::param::page_size() as u64;
    end - start >= MIN_CHECKED_BYTES
        && File::size(file).is_ok_and(|size| {
            let to = size.clamp(end, end + CACHED_MARGIN);
            cached_bytes(file, from..to) >= Some(to - from)
        })
}

pub(super) fn descriptor(file: &dyn File) -> BorrowedFd<'_> {
    let file: &dyn std::any::Any = file;
    let file = file.downcast_ref::<fs::File>();
    file.expect("a real core has real files").as_fd()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_a_name_a_reader_or_a_page_in_a_socket_is_not_abandoned() {
        // The system's temporary directory may be in memory, where pages never leave the cache.
        let beside_tests = std::env::current_exe().unwrap();
        let named = tempfile::NamedTempFile::new_in(beside_tests.parent().unwrap()).unwrap();
        let (file, path) = named.into_parts();
        File::write_all_at(&file, &[1; 4096], 0).unwrap();
        file.sync_data().unwrap();
        let abandoned = || {
            file.forget_cached();
            file.is_abandoned()
        };
        assert!(!abandoned());

        let reader = fs::File::open(&path).unwrap();
        path.close().unwrap();
        assert!(!abandoned());

        let (socket, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        rustix::fs::sendfile(&socket, &reader, None, 4096).unwrap();
        drop(reader);
        assert!(!abandoned());
    }

    #[test]
    fn a_range_with_a_hole_in_the_cache_is_loaded_although_all_around_it_is_cached() {
        let beside_tests = std::env::current_exe().unwrap();
        let file = tempfile::tempfile_in(beside_tests.parent().unwrap()).unwrap();
        File::write_all_at(&file, &vec![1; 48 << 20], 0).unwrap();
        file.sync_data().unwrap();
        let range = 20 << 20..28 << 20;
        file.forget_range(24 << 20..26 << 20);
        // Linux before 6.5 does not tell, and there every range is read.
        let is_whole = || cached_bytes(&file, range.clone()).map(|bytes| bytes == 8 << 20);
        assert_ne!(is_whole(), Some(true));
        file.load(range.clone()).unwrap();
        assert_ne!(is_whole(), Some(false));
    }

    /// Of sixteen times the device's read-ahead.
    fn sparse_file() -> (tempfile::NamedTempFile, RealFileSystem) {
        let beside_tests = std::env::current_exe().unwrap();
        let named = tempfile::NamedTempFile::new_in(beside_tests.parent().unwrap()).unwrap();
        let files = RealFileSystem::new(named.path()).unwrap();
        named.as_file().set_len(16 * files.read_ahead()).unwrap();
        (named, files)
    }

    #[test]
    fn the_kernel_reads_ahead_by_at_most_four_times_the_setting() {
        let (named, files) = sparse_file();
        let setting = files.read_ahead();
        let file = files.open(named.path(), Access::ReadOnwards).unwrap();
        for start in (0..8 * setting).step_by(100_000) {
            let end = start + 100_000;
            file.load(start..end).unwrap();
            let beyond = (end + 4 * setting).next_multiple_of(64 << 10)..16 * setting;
            assert_eq!(cached_bytes(named.as_file(), beyond).unwrap_or(0), 0);
        }
    }

    #[test]
    fn read_ahead_does_not_go_on_from_exact_reads_that_are_prefetched_by_the_setting() {
        let (named, files) = sparse_file();
        let (setting, step) = (files.read_ahead(), 16 << 10);
        let onwards = files.open(named.path(), Access::ReadOnwards).unwrap();
        onwards.load(0..step).unwrap();
        let exact = files.open(named.path(), Access::ReadExactly).unwrap();
        for end in (2 * step..=8 * setting).step_by(step as usize) {
            exact.prefetch(end - step..end + setting);
            exact.load(end - step..end).unwrap();
            let beyond = end + setting..16 * setting;
            assert_eq!(cached_bytes(named.as_file(), beyond).unwrap_or(0), 0);
        }
    }

    #[test]
    fn a_directory_that_cannot_be_examined_gives_the_real_cause() {
        let anchor = tempfile::NamedTempFile::new().unwrap();
        let files = RealFileSystem::new(anchor.path()).unwrap();
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("loop");
        std::os::unix::fs::symlink(&dir, &dir).unwrap();
        let created = files.create_dir(&dir);
        let opened = created.and_then(|()| files.open(&dir.join("file"), Access::Write));
        assert_eq!(opened.err().unwrap().raw_os_error(), Some(libc::ELOOP));
    }
}
