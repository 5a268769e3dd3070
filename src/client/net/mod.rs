//! Connections to a cluster. Everything here lives on a client's own thread.
//!
//! [`Cluster`] finds brokers and shares connections to them. A [`Link`] is one connection, over
//! which requests are pipelined.

mod backoff;
mod cluster;
mod dial;
mod inbox;
mod link;
mod outbox;
mod security;
mod settings;
mod wire;

pub use backoff::Backoff;
pub use cluster::{Cluster, Role, Target, find_coordinator};
pub use link::{Link, Reply};
pub use outbox::Outbox;
pub use settings::{Settings, request_timeout};
