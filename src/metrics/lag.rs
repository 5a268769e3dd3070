//! Consumer lag, the one metric whose labels come from clients.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LagLabels {
    pub group: String,
    pub topic: String,
}

type Parts = Arc<[(Arc<LagLabels>, u64)]>;

/// The lag on one core's partitions, by the core that coordinates the groups. The lock is held
/// only to swap or copy pointers.
#[derive(Debug, Default)]
pub struct Lag(Mutex<BTreeMap<usize, Parts>>);

impl Lag {
    pub fn set(&self, coordinator: usize, parts: Vec<(Arc<LagLabels>, u64)>) {
        let parts = parts.into();
        let _old = (self.0.lock().expect("a panic aborts")).insert(coordinator, parts);
    }

    pub(super) fn add_to(&self, sums: &mut BTreeMap<Arc<LagLabels>, u64>) {
        let all = self.0.lock().expect("a panic aborts").clone();
        for (labels, lag) in all.values().flat_map(|parts| &**parts) {
            *sums.entry(labels.clone()).or_default() += lag;
        }
    }
}
