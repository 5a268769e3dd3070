//! Who is at the other end of a connection, and what they may do.

#[cfg(feature = "broker")]
pub mod acl;
mod identity;
pub mod sasl;
mod secret;
pub mod tls;

pub use identity::{Identity, Principal};
pub use secret::Secret;
