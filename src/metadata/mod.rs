//! Metadata records and the image they build.
//!
//! Plain data without I/O. The controller's thread applies records; the cores read the
//! published images.

mod image;
mod node;
mod record;
mod topic;

pub use image::{Image, Misfit};
pub use node::{Address, Node};
pub use record::{Change, Record, Resource};
pub use topic::{Partition, Removal, RemovedReplica, Replica, Topic, is_internal_topic};
