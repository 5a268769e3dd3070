//! Places in a log and in time.

use std::time::{SystemTime, UNIX_EPOCH};

use super::number;
#[cfg(all(test, feature = "broker"))]
use crate::sim::world;

number! {
    /// A record's number within its partition.
    Offset(i64)
}

impl Offset {
    /// What the wire carries where there is no offset.
    pub const NONE: Self = Self(-1);
    /// Past every record.
    pub const MAX: Self = Self(i64::MAX);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

number! {
    /// Rises each time a partition gets a leader, also the same one again.
    LeaderEpoch(i32)
}

impl LeaderEpoch {
    /// What the wire carries where there is no epoch.
    pub const NONE: Self = Self(-1);
}

number! {
    /// Rises with every change to a partition's metadata.
    PartitionVersion(u32)
}

number! {
    /// Milliseconds since 1970, as records carry them.
    Timestamp(i64)
}

impl Timestamp {
    /// What the wire carries where there is no timestamp.
    pub const NONE: Self = Self(-1);

    pub fn now() -> Self {
        #[cfg(all(test, feature = "broker"))]
        if world::is_running() {
            return world::wall_clock();
        }
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
        Self(elapsed.unwrap_or_default().as_millis() as i64)
    }
}
