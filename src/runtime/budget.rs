//! Counting what is held, so that its holders can wait at a limit.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Budgets count in these, because a semaphore takes at most `u32::MAX` at once.
const UNIT: usize = 1024;

/// Bytes that tasks reserve in turn.
pub struct Budget {
    units: Arc<Semaphore>,
    total: u32,
}

/// Gives its bytes back when dropped.
pub struct Reservation(OwnedSemaphorePermit);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let total = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX);
        let units = Arc::new(Semaphore::new(total as usize));
        Self { units, total }
    }

    /// Waits for `bytes`. More than the whole budget is granted when nothing else is reserved.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        let units = bytes.div_ceil(UNIT).min(self.total as usize) as u32;
        let permit = self.units.clone().acquire_many_owned(units).await;
        Reservation(permit.expect("never closed"))
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let units = u32::try_from(bytes.div_ceil(UNIT)).ok()?;
        let permit = self.units.clone().try_acquire_many_owned(units);
        permit.ok().map(Reservation)
    }

    pub fn available(&self) -> usize {
        self.units.available_permits() * UNIT
    }
}

impl Reservation {
    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let excess = self.0.num_permits().saturating_sub(bytes.div_ceil(UNIT));
        drop(self.0.split(excess));
    }
}

/// A sum of [`Charge`]s.
#[derive(Clone, Default)]
pub struct Meter(Rc<Cell<usize>>);

/// Counts towards its meter until dropped.
pub struct Charge {
    meter: Meter,
    amount: usize,
}

impl Meter {
    pub fn get(&self) -> usize {
        self.0.get()
    }

    pub fn charge(&self, amount: usize) -> Charge {
        self.0.set(self.get() + amount);
        let meter = self.clone();
        Charge { meter, amount }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.0.set(self.meter.get() - self.amount);
    }
}
