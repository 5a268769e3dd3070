//! The memory that batches are written in: `buffer.memory`, and never more.

use std::{mem, sync::Arc};

use parking_lot::Mutex;

/// A smaller batch is charged this much, for what keeping track of it takes.
const MIN_CHARGE: usize = 512;

#[derive(Debug)]
pub(super) struct Pool {
    total: usize,
    /// Buffers of this size are kept for the next batch. Larger ones hold one large record.
    usual: usize,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// Includes what `spare` holds.
    free: usize,
    /// The last is the warmest.
    spare: Vec<Vec<u8>>,
    /// While records wait for memory, no later one overtakes them.
    is_reserved: bool,
}

/// A share of the pool, which it gets back when this is dropped.
#[derive(Debug)]
pub(super) struct Lease {
    pool: Arc<Pool>,
    charge: usize,
    /// How large the batch may grow.
    pub size: usize,
    /// Whoever takes it should put it back, so that it is used again.
    pub buffer: Vec<u8>,
}

impl Pool {
    pub fn new(total: usize, batch_size: usize) -> Arc<Self> {
        Arc::new(Self {
            total,
            usual: batch_size,
            state: Mutex::new(State {
                free: total,
                spare: Vec::new(),
                is_reserved: false,
            }),
        })
    }

    pub fn free(&self) -> usize {
        self.state.lock().free
    }

    pub fn set_reserved(&self, is_reserved: bool) {
        self.state.lock().is_reserved = is_reserved;
    }

    /// Room for a batch of at least `size`, if there is any. `has_waited` gives access to memory
    /// that is reserved.
    pub fn lease(self: &Arc<Self>, size: usize, has_waited: bool) -> Option<Lease> {
        let size = size.max(self.usual);
        let charge = self.charge(size);
        let mut state = self.state.lock();
        if state.is_reserved && !has_waited {
            return None;
        }
        state.free = state.free.checked_sub(charge)?;
        let spare = state.spare.pop_if(|_| size == self.usual);
        let affordable = state.free / self.charge(self.usual);
        state.spare.truncate(affordable);
        drop(state);
        Some(Lease {
            pool: self.clone(),
            charge,
            size,
            buffer: spare.unwrap_or_else(|| Vec::with_capacity(size)),
        })
    }

    fn charge(&self, size: usize) -> usize {
        size.max(MIN_CHARGE).min(self.total)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.free += self.charge;
        if self.size == self.pool.usual && self.buffer.capacity() == self.size {
            state.spare.push(mem::take(&mut self.buffer));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_buffers_give_way_to_a_large_record() {
        let pool = Pool::new(4_000, 1_000);
        let leases: Vec<_> = std::iter::from_fn(|| pool.lease(1, false)).collect();
        assert_eq!(leases.len(), 4);
        drop(leases);
        assert_eq!(pool.state.lock().spare.len(), 4);

        let _large = pool.lease(2_500, false).unwrap();
        assert_eq!(pool.state.lock().spare.len(), 1);
        assert!(pool.lease(1_501, false).is_none());
    }
}
