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

pub(super) struct Memory {
    /// The addresses of the free regions of `BLOCK << order` bytes.
    free: [IndexSet<usize, foldhash::fast::RandomState>; TOP_ORDER + 1],
    /// Free huge pages beyond this many go back to the kernel.
    spare_pages: usize,
}

impl Memory {
    pub(super) fn new(spare_bytes: usize) -> Self {
        Self {
            free: Default::default(),
            spare_pages: spare_bytes / HUGE_PAGE,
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
            return address;
        }
        if order == TOP_ORDER {
            return map(HUGE_PAGE);
        }
        let address = self.split(order + 1);
        self.free[order].insert(address + (BLOCK << order));
        address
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
