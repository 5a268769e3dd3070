//! The client library against real brokers, and against a scripted one.
//!
//! | Variable | Effect |
//! |---|---|
//! | `BOBBIN_BINARY` | The broker to start, which `--no-default-features` does not build |
//! | `CLIENT_BOOTSTRAP` | Uses this running cluster of three nodes instead, Bobbin's or Kafka's |
//! | `CLIENT_CONTROL` | With it, the address that takes the lines `kill N` and `start N` |

#[allow(dead_code)]
#[path = "../common/certificates.rs"]
mod certificates;
mod consumer;
mod failover;
mod mock;
mod nodes;
mod producer;
mod rig;

use std::{
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
