//! Bobbin: a Kafka-compatible broker that flushes before every acknowledgement.
//!
//! The modules are listed from the bottom up; each imports only from the groups before it.

pub mod loggers;
pub mod metrics;
pub mod model;

pub mod batch;
pub mod config;
pub mod protocol;

#[allow(unsafe_code)]
pub mod runtime;

pub mod metadata;
pub mod storage;

pub mod security;

pub mod peer;

pub mod controller;
pub mod partition;

pub mod group;

pub mod transaction;

pub mod shard;

pub mod api;

pub mod server;

pub mod client;

pub mod cli;

#[cfg(test)]
pub mod sim;
