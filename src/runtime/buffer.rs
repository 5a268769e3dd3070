//! Pooled, block-aligned buffers that can be read while they are still being filled.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

use super::memory::Memory;
use super::{BLOCK, next_turn, sleep};

/// Spare memory goes back after this long, or twice that.
const SPARE_KEPT_FOR: Duration = Duration::from_secs(10);

/// One core's buffers. The pool only counts: its users wait at their own limits before they take.
#[derive(Clone)]
pub struct Pool(Rc<Shared>);

struct Shared {
    memory: RefCell<Memory>,
    used: Cell<usize>,
}

impl Pool {
    /// A pool that keeps up to `spare_bytes` of unused memory from the kernel.
    pub fn new(spare_bytes: usize) -> Self {
        Self(Rc::new(Shared {
            memory: RefCell::new(Memory::new(spare_bytes)),
            used: Cell::new(0),
        }))
    }

    /// The capacity of the buffer that [`Self::take`] gives for `bytes`.
    pub fn capacity_for(bytes: usize) -> usize {
        Memory::size_for(bytes)
    }

    /// An empty buffer with room for at least `bytes`.
    pub fn take(&self, bytes: usize) -> Buffer {
        let capacity = Memory::size_for(bytes);
        self.0.used.set(self.used() + capacity);
        Buffer {
            start: self.0.memory.borrow_mut().take(capacity),
            capacity,
            len: Cell::new(0),
            pool: self.clone(),
        }
    }

    /// For good, gives the kernel the spare memory that nobody has needed for a while.
    pub async fn shed_spare(self) {
        loop {
            self.0.memory.borrow_mut().age();
            sleep(SPARE_KEPT_FOR).await;
            while self.0.memory.borrow_mut().shed() {
                next_turn().await;
            }
        }
    }

    /// The capacity of all buffers that are out.
    pub fn used(&self) -> usize {
        self.0.used.get()
    }
}

/// Dereferences to its filled part. While it is shared it can only grow, so the bytes that a reader
/// or the kernel was given never change.
pub struct Buffer {
    start: NonNull<u8>,
    capacity: usize,
    len: Cell<usize>,
    pool: Pool,
}

impl Buffer {
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn room(&self) -> usize {
        self.capacity - self.len.get()
    }

    pub fn append(&self, bytes: &[u8]) {
        assert!(bytes.len() <= self.room());
        // SAFETY: the target is inside the region and past the filled part, which is all that any
        // reference covers, `bytes` included.
        unsafe {
            self.end()
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        self.len.set(self.len.get() + bytes.len());
    }

    pub fn append_zeroes(&self, count: usize) {
        assert!(count <= self.room());
        // SAFETY: as in `append`.
        unsafe { self.end().write_bytes(0, count) };
        self.len.set(self.len.get() + count);
    }

    pub fn pad_to_block(&self) {
        self.append_zeroes(self.len().next_multiple_of(BLOCK) - self.len());
    }

    /// Removes the first `count` bytes, and moves the rest to the front.
    pub fn discard(&mut self, count: usize) {
        self.copy_within(count.., 0);
        *self.len.get_mut() -= count;
    }

    /// Keeps the first `count` bytes.
    pub(super) fn truncate(&mut self, count: usize) {
        assert!(count <= self.len());
        self.len.set(count);
    }

    /// The room, with whatever it held last. [`Self::grow`] counts what was put there.
    pub(super) fn unfilled(&mut self) -> &mut [u8] {
        // SAFETY: the region is ours and initialised, and `&mut self` excludes other references.
        unsafe { std::slice::from_raw_parts_mut(self.end(), self.room()) }
    }

    /// Where the unfilled part begins.
    pub(super) fn end(&self) -> *mut u8 {
        self.start.as_ptr().wrapping_add(self.len.get())
    }

    /// Counts bytes that were put at [`Self::end`] as filled.
    pub(super) fn grow(&mut self, count: usize) {
        assert!(count <= self.room());
        *self.len.get_mut() += count;
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the region is ours and initialised, and its filled part changes only through
        // `&mut self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len.get()) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the region is ours and initialised, and `&mut self` excludes other references.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len.get()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let pool = &self.pool.0;
        pool.used.set(pool.used.get() - self.capacity);
        // SAFETY: it came from this pool, and operations own the buffers that the kernel uses.
        unsafe {
            pool.memory
                .borrow_mut()
                .give_back(self.start, self.capacity)
        };
    }
}

/// A shared view of filled bytes. They stay at their address while the slice lives.
#[derive(Clone)]
pub struct Slice {
    buffer: Rc<Buffer>,
    range: Range<usize>,
}

impl Slice {
    pub fn new(buffer: Rc<Buffer>, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= buffer.len());
        Self { buffer, range }
    }

    /// Returns the first `count` bytes, and keeps the rest.
    pub fn split_to(&mut self, count: usize) -> Self {
        assert!(count <= self.len());
        let start = self.range.start;
        self.range.start += count;
        Self::new(self.buffer.clone(), start..start + count)
    }

    /// Drops the first `count` bytes of a list of slices.
    pub(super) fn advance(slices: &mut Vec<Self>, mut count: usize) {
        slices.retain_mut(|slice| {
            let taken = count.min(slice.len());
            slice.range.start += taken;
            count -= taken;
            !slice.range.is_empty()
        });
    }

    /// Describes as many of `slices` as one system call takes.
    pub(super) fn vectors(slices: &[Self]) -> Vec<libc::iovec> {
        let vector = |slice: &Self| libc::iovec {
            iov_base: slice.as_ptr().cast_mut().cast(),
            iov_len: slice.len(),
        };
        let most = libc::UIO_MAXIOV as usize;
        slices.iter().take(most).map(vector).collect()
    }
}

impl From<Buffer> for Slice {
    fn from(buffer: Buffer) -> Self {
        let range = 0..buffer.len();
        Self::new(Rc::new(buffer), range)
    }
}

impl Deref for Slice {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_never_overlap() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pool = Pool::new(4 << 20);
        let mut held: Vec<(u8, Buffer)> = Vec::new();
        for round in 0..2000 {
            let buffer = pool.take(1 << rng.u32(8..23));
            assert_eq!(buffer.as_ptr().addr() % BLOCK, 0);
            for (_, other) in &held {
                let (a, b) = (buffer.as_ptr().addr(), other.as_ptr().addr());
                assert!(a + buffer.capacity() <= b || b + other.capacity() <= a);
            }
            buffer.append(&[round as u8; 64]);
            held.push((round as u8, buffer));
            if held.len() > 20 {
                let (mark, buffer) = held.swap_remove(rng.usize(..held.len()));
                assert_eq!(*buffer, [mark; 64]);
            }
        }
        held.clear();
        assert_eq!(pool.used(), 0);
    }

    #[test]
    fn a_slice_is_unchanged_by_later_appends() {
        let buffer = Rc::new(Pool::new(0).take(1));
        buffer.append(b"abc");
        let mut slices = vec![
            Slice::new(buffer.clone(), 0..1),
            Slice::new(buffer.clone(), 1..3),
        ];
        buffer.append(b"def");
        Slice::advance(&mut slices, 2);
        assert_eq!(slices.len(), 1);
        assert_eq!(*slices[0], *b"c");
    }
}
