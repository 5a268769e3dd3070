//! A client for any Kafka-protocol broker. It uses none of the broker's parts.
//!
//! [`Session`] and the [`produce`], [`fetch`] and [`transaction`] formats do no I/O, so they serve
//! under any runtime. [`Connection`] and [`Cluster`] drive them over blocking sockets.

mod aborted;
mod address;
mod admin;
mod cluster;
mod config;
mod connection;
#[doc(hidden)]
pub mod driver;
mod error;
pub mod fetch;
#[doc(hidden)]
pub mod metadata;
#[doc(hidden)]
pub mod net;
mod offsets;
mod one_topic;
pub mod produce;
mod session;
pub mod transaction;

pub use aborted::Aborted;
pub use address::{Address, AddressError};
pub use admin::{Broker, Owner, PartitionName, Placement, Quorum, Voter};
pub use cluster::{Cluster, Leader, LogEdge, Topic};
pub use config::{Config, ConfigError};
pub use connection::Connection;
pub use driver::Pending;
pub use error::{BoxError, Error, MalformedReply, Refusal};
pub use offsets::Committer;
pub use session::{Session, frame_len};

#[cfg(test)]
mod tests;
