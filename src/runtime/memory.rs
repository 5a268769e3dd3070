//! Where buffers live: a buddy allocator over huge pages.
//!
//! Direct I/O pins and maps physically contiguous memory far faster, and the region that was freed
//! last is handed out first, while the CPU's cache still has it.

use std::ptr::{self, NonNull};

use indexmap::IndexSet;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

use super::BLOCK;

pub(super) const HUGE_PAGE: usize = 2 << 20;
const TOP_ORDER: usize = (HUGE_PAGE / BLOCK).ilog2() as usize;

/// Enough for a burst after a pause, since the first touch of a page is slow.
const PAGES_ALWAYS_KEPT: usize = 32;

pub(super) struct Memory {
    /// The addresses of the free regions of `BLOCK << order` bytes.
    free: [IndexSet<usize, foldhash::fast::RandomState>; TOP_ORDER + 1],
    /// Free huge pages beyond this many go back to the kernel.
    spare_pages: usize,
    /// So many huge pages have been free ever since [`Self::age`].
    unneeded: usize,
}

impl Memory {
    pub(super) fn new(spare_bytes: usize) -> Self {
        Self {
            free: Default::default(),
            spare_pages: spare_bytes / HUGE_PAGE,
            unneeded: 0,
        }
    }

    /// The size of the region that serves a request for `bytes`.
    pub(super) fn size_for(bytes: usize) -> usize {
        if bytes <= HUGE_PAGE {
            bytes.max(BLOCK).next_power_of_two()
        } else {
            bytes.next_multiple_of(HUGE_PAGE)
        }
    }

    /// Returns initialised, block-aligned memory. `size` comes from [`Self::size_for`].
    pub(super) fn take(&mut self, size: usize) -> NonNull<u8> {
        let address = if size > HUGE_PAGE {
            map(size)
        } else {
            self.split((size / BLOCK).ilog2() as usize)
        };
        NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("mapped memory")
    }

    fn split(&mut self, order: usize) -> usize {
        if let Some(address) = self.free[order].pop() {
            self.unneeded = self.unneeded.min(self.free[TOP_ORDER].len());
            return address;
        }
        if order == TOP_ORDER {
            return map(HUGE_PAGE);
        }
        let address = self.split(order + 1);
        self.free[order].insert(address + (BLOCK << order));
        address
    }

    /// Gives the kernel a huge page that nobody has needed since [`Self::age`], if there is one.
    pub(super) fn shed(&mut self) -> bool {
        if self.unneeded <= PAGES_ALWAYS_KEPT {
            return false;
        }
        self.unneeded -= 1;
        let coldest = self.free[TOP_ORDER].shift_remove_index(0);
        // SAFETY: every part of this page is free.
        unsafe { unmap(coldest.expect("it was counted"), HUGE_PAGE) };
        true
    }

    pub(super) fn age(&mut self) {
        self.unneeded = self.free[TOP_ORDER].len();
    }

    /// # Safety
    /// The region came from [`Self::take`] with this size, and nothing uses it any more.
    pub(super) unsafe fn give_back(&mut self, region: NonNull<u8>, size: usize) {
        let mut address = region.addr().get();
        if size > HUGE_PAGE {
            // SAFETY: it was mapped on its own, and the caller is done with it.
            return unsafe { unmap(address, size) };
        }
        let mut order = (size / BLOCK).ilog2() as usize;
        while order < TOP_ORDER && self.free[order].swap_remove(&(address ^ (BLOCK << order))) {
            address &= !(BLOCK << order);
            order += 1;
        }
        if order == TOP_ORDER && self.free[order].len() >= self.spare_pages {
            // SAFETY: every part of this page is free.
            return unsafe { unmap(address, HUGE_PAGE) };
        }
        self.free[order].insert(address);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for address in self.free[TOP_ORDER].drain(..) {
            // SAFETY: every part of this page is free.
            unsafe { unmap(address, HUGE_PAGE) };
        }
    }
}

/// Maps `size` bytes at a multiple of the huge page size.
fn map(size: usize) -> usize {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks an unused place.
    let mapped =
        unsafe { mmap_anonymous(ptr::null_mut(), size + HUGE_PAGE, access, MapFlags::PRIVATE) };
    let start = mapped.expect("out of memory").expose_provenance();
    let aligned = start.next_multiple_of(HUGE_PAGE);
    // SAFETY: both ends are parts of the new mapping that are never handed out, and the advice
    // changes no content. It fails on kernels without huge pages, where small ones serve as well.
    unsafe {
        unmap(start, aligned - start);
        unmap(aligned + size, start + HUGE_PAGE - aligned);
        let region = ptr::with_exposed_provenance_mut(aligned);
        let _ = madvise(region, size, Advice::LinuxHugepage);
    }
    aligned
}

/// # Safety
/// The range came from [`map`], and nothing uses it.
unsafe fn unmap(address: usize, size: usize) {
    if size > 0 {
        // SAFETY: passed on to the caller.
        unsafe { munmap(ptr::with_exposed_provenance_mut(address), size) }.expect("a mapped range");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_stayed_free_for_a_whole_period_are_shed() {
        let mut memory = Memory::new(usize::MAX);
        let use_pages = |memory: &mut Memory, count| {
            for page in Vec::from_iter((0..count).map(|_| memory.take(HUGE_PAGE))) {
                // SAFETY: it was just taken, and nothing has used it.
                unsafe { memory.give_back(page, HUGE_PAGE) };
            }
        };
        use_pages(&mut memory, PAGES_ALWAYS_KEPT + 10);
        assert!(!memory.shed());
        memory.age();
        use_pages(&mut memory, 3);
        while memory.shed() {}
        assert_eq!(memory.free[TOP_ORDER].len(), PAGES_ALWAYS_KEPT + 3);
    }
}
