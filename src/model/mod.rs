//! The kinds of number that the broker handles, each with a type of its own.

pub mod acl;
mod guard;
mod hashing;
mod ids;
mod log_limit;
mod positions;

pub use guard::Guard;
pub use hashing::{HashMap, HashSet};
pub use ids::{
    BrokerId, ClusterId, CoreIndex, DirectoryId, Incarnation, NodeId, PartitionId, ProducerId,
    TopicId, random_uuid,
};
pub use log_limit::LogLimit;
pub use positions::{LeaderEpoch, Offset, PartitionVersion, Timestamp};

/// Defines a transparent wrapper around an integer.
macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize,
        )]
        pub struct $name(pub $inner);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}
use number;
