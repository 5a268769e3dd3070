//! What nodes say to each other.

pub mod version;
