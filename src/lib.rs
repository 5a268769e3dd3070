//! Bobbin: a Kafka-compatible broker that flushes before every acknowledgement.
//!
//! Applications use [`client`]. Without the default feature `broker`, only it and what it needs
//! are built.
//!
//! The modules are listed from the bottom up; each imports only from the groups before it.

#[cfg(feature = "broker")]
pub mod loggers;
#[cfg(feature = "broker")]
pub mod metrics;
pub mod model;
mod properties;

pub mod batch;
#[cfg(feature = "broker")]
pub mod config;
pub mod protocol;

#[allow(unsafe_code)]
#[cfg(feature = "broker")]
pub mod runtime;

#[cfg(feature = "broker")]
pub mod metadata;
#[cfg(feature = "broker")]
pub mod storage;

pub mod security;

#[cfg(feature = "broker")]
pub mod peer;
#[cfg(feature = "broker")]
pub mod quota;

#[cfg(feature = "broker")]
pub mod controller;
#[cfg(feature = "broker")]
pub mod partition;

#[cfg(feature = "broker")]
pub mod group;

#[cfg(feature = "broker")]
pub mod transaction;

#[cfg(feature = "broker")]
pub mod shard;

#[cfg(feature = "broker")]
pub mod api;

#[cfg(feature = "broker")]
pub mod server;

#[cfg(feature = "broker")]
pub mod tuning;

pub mod client;

#[cfg(feature = "broker")]
pub mod cli;

#[cfg(all(test, feature = "broker"))]
pub mod sim;
