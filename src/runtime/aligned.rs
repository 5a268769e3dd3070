//! Buffers for direct I/O on threads other than a core.

use std::ops::Range;

use rustix::mm::{Advice, madvise};

use super::BLOCK;
use super::memory::HUGE_PAGE;

/// Zeroed memory that direct I/O accepts, and that is on huge pages if it is large.
pub struct Aligned {
    memory: Vec<u8>,
    range: Range<usize>,
}

impl Aligned {
    pub fn new(bytes: usize) -> Self {
        let huge = bytes >= HUGE_PAGE / 2;
        let alignment = if huge { HUGE_PAGE } else { BLOCK };
        let size = bytes.next_multiple_of(alignment);
        let mut memory = vec![0; size + alignment];
        let start = memory.as_ptr().addr().next_multiple_of(alignment) - memory.as_ptr().addr();
        if huge {
            let pages = memory[start..].as_mut_ptr().cast();
            // SAFETY: the pages lie inside `memory`, and the advice changes no content. Without huge
            // pages it fails, and small ones serve as well.
            let _ = unsafe { madvise(pages, size, Advice::LinuxHugepage) };
        }
        let range = start..start + bytes;
        Self { memory, range }
    }
}

impl std::ops::Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.range.clone()]
    }
}

impl std::ops::DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.range.clone()]
    }
}
