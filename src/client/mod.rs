//! A client for any Kafka-protocol broker. It uses none of the broker's parts.
//!
//! A [`Producer`] sends records, a [`Consumer`] reads them, and an [`Admin`] manages a cluster.
//! Each is made from a [`Config`] and has one thread of its own for its I/O, so that it serves
//! plain threads and any executor alike: an operation returns a [`Pending`] result, to wait for or
//! to `.await`.

// What is hidden serves `bobbin bench`, which sends prebuilt batches, and the simulator.
mod aborted;
mod address;
pub mod admin;
mod config;
pub mod consumer;
#[doc(hidden)]
pub mod driver;
mod error;
#[doc(hidden)]
pub mod fetch;
mod hook;
#[doc(hidden)]
pub mod metadata;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod offsets;
mod one_topic;
#[doc(hidden)]
pub mod produce;
pub mod producer;
mod progress;
mod serde;
mod session;
#[doc(hidden)]
pub mod transaction;

#[doc(hidden)]
pub use aborted::Aborted;
pub use address::{Address, AddressError};
pub use admin::Admin;
pub use config::{Config, ConfigError};
pub use consumer::Consumer;
pub use driver::Pending;
pub use error::{BoxError, Error, LoginFailure, MalformedReply, Refusal};
#[doc(hidden)]
pub use one_topic::{Leader, Topic};
pub use producer::Producer;
pub use progress::{GroupMetadata, OffsetAndMetadata, TopicPartition};
pub use serde::{Serializer, Verbatim};
#[doc(hidden)]
pub use session::{Session, frame_len};

#[cfg(test)]
mod tests;
