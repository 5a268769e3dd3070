//! What this build can speak and store, so that a cluster can be upgraded node by node.
//!
//! A protocol version covers the messages of one connection, and its two ends choose it. A feature
//! level covers what all nodes must understand, such as a metadata record, and it can
//! rise only once every node supports it.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::metadata::FEATURES;

/// The versions of the peer protocol that a build speaks, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub oldest: u16,
    pub newest: u16,
}

/// Of the quorum's messages and of replication's.
pub const PROTOCOL: Versions = Versions {
    oldest: 1,
    newest: 1,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the other node speaks peer protocol {theirs} and this one {ours}; upgrade the older of the \
     two, one release at a time"
)]
pub struct NoCommonVersion {
    pub ours: Versions,
    pub theirs: Versions,
}

impl Versions {
    /// The newest version that both speak. Each end works it out, with the same result.
    pub fn common(self, theirs: Self) -> Result<u16, NoCommonVersion> {
        let newest = self.newest.min(theirs.newest);
        (newest >= self.oldest.max(theirs.oldest))
            .then_some(newest)
            .ok_or(NoCommonVersion { ours: self, theirs })
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "versions {} to {}", self.oldest, self.newest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_choose_the_newest_version_that_they_share() {
        let range = |oldest, newest| Versions { oldest, newest };
        assert_eq!(range(1, 3).common(range(2, 5)), Ok(3));
        assert_eq!(range(2, 5).common(range(1, 3)), Ok(3));
        assert!(range(1, 2).common(range(3, 4)).is_err());
        assert!(range(3, 4).common(range(1, 2)).is_err());
    }
}
