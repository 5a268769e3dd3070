//! Numbers that one thread writes and any thread reads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number that only rises.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        // With one writer no update can be lost, so the locked instruction of `fetch_add` is spared.
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    /// For a count that is kept elsewhere.
    pub fn raise_to(&self, count: u64) {
        self.0.store(count, Relaxed);
    }

    /// For a counter that several threads write, all of them with this.
    pub fn add_from_any_thread(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A number that rises and falls.
#[derive(Debug, Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
