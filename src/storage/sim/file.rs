//! An open file of the fake file system. It panics at calls that its access does not allow.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use super::content::Stamp;
use super::fs::FakeFs;
use crate::runtime::{Access, BLOCK, File};

/// Small, like the segments of tests.
pub const READ_AHEAD: usize = BLOCK / 2;

pub struct FakeFile {
    pub fs: FakeFs,
    pub file: usize,
    pub access: Access,
    /// Shared by the file system and all who have the file open.
    pub openers: Arc<()>,
}

pub fn assert_aligned(bytes: &[u8], position: u64) {
    let numbers = [bytes.as_ptr().addr(), bytes.len(), position as usize];
    assert!(
        numbers.iter().all(|number| number.is_multiple_of(BLOCK)),
        "direct I/O with address, length and position {numbers:?}"
    );
}

impl FakeFile {
    pub fn begin_direct(&self, bytes: &[u8], position: u64) -> io::Result<Range<usize>> {
        assert_eq!(self.access, Access::WriteDirect);
        let range = position as usize..position as usize + bytes.len();
        let mut state = self.fs.call()?;
        state.make_room(self.file, range.end)?;
        state.files[self.file].begin_direct(range.start, bytes);
        Ok(range)
    }

    /// A write that fails here stays in flight, so any part of it may be stored.
    pub fn finish_direct(&self, range: Range<usize>, flush: bool) -> io::Result<()> {
        let mut state = self.fs.state();
        if let Err(error) = state.count(flush) {
            // Its blocks were allocated and accepted before its flush began.
            if error.kind() == ErrorKind::StorageFull {
                state.files[self.file].finish_direct(range, false);
                state.files[self.file].fail_flush();
            }
            return Err(error);
        }
        state.files[self.file].finish_direct(range, flush);
        Ok(())
    }
}

impl File for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.fs.call()?.files[self.file].visible.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let mut state = self.fs.call()?;
        let content = &mut state.files[self.file];
        let start = content.visible.len().min(position as usize);
        let end = content.visible.len().min(start + buffer.len());
        match self.access {
            Access::ReadDirect | Access::WriteDirect => assert_aligned(buffer, position),
            Access::ReadExactly => content.cache(start..end),
            // A read at the start of one doubled stretch of read-ahead brings in the next.
            Access::ReadOnwards => content.cache(start..end + 4 * READ_AHEAD),
            // Nothing may count on how far the kernel reads here.
            Access::Read | Access::Write => content.cache(start..usize::MAX),
        }
        buffer[..end - start].copy_from_slice(&content.visible[start..end]);
        Ok(end - start)
    }

    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        if !buffer.is_empty() && self.read_at(buffer, position)? < buffer.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        if self.access != Access::Write {
            assert_aligned(bytes, position);
            return self.finish_direct(self.begin_direct(bytes, position)?, false);
        }
        let mut state = self.fs.call()?;
        state.make_room(self.file, position as usize + bytes.len())?;
        state.files[self.file].write_buffered(position as usize, bytes);
        Ok(())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        assert!(matches!(self.access, Access::Write | Access::WriteDirect));
        let mut state = self.fs.call()?;
        state.make_room(self.file, size as usize)?;
        state.files[self.file].set_size(size as usize);
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.set_size(size.max(self.size()?))
    }

    fn flush(&self) -> io::Result<()> {
        self.fs.state().flush_file(self.file, Stamp::MAX)
    }

    fn prefetch(&self, range: Range<u64>) {
        self.fs.state().files[self.file].cache(range.start as usize..range.end as usize);
    }

    fn load(&self, range: Range<u64>) -> io::Result<()> {
        self.read_exact_at(
            &mut vec![0; (range.end - range.start) as usize],
            range.start,
        )
    }

    fn forget_cached(&self) {
        self.fs.state().files[self.file].forget_cached();
    }

    /// Nothing may rest on this hint.
    fn forget_range(&self, _: Range<u64>) {}

    fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.openers) == 2 && !self.fs.state().has_name(self.file)
    }
}
