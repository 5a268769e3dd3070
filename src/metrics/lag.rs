//! Consumer lag, the one metric whose labels come from clients.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LagLabels {
    pub group: String,
    pub topic: String,
}

type Parts = Arc<[(Arc<LagLabels>, u64)]>;

/// The lag of the groups that one core coordinates. The lock is held only to swap or copy a pointer.
#[derive(Debug, Default)]
pub struct Lag(Mutex<Parts>);

impl Lag {
    pub fn set(&self, parts: Vec<(Arc<LagLabels>, u64)>) {
        let parts = parts.into();
        let _old = std::mem::replace(&mut *self.0.lock().expect("a panic aborts"), parts);
    }

    /// A group that has just moved between cores is on both.
    pub(super) fn add_to(&self, all: &mut BTreeMap<Arc<LagLabels>, u64>) {
        let parts = self.0.lock().expect("a panic aborts").clone();
        all.extend(parts.iter().cloned());
    }
}
