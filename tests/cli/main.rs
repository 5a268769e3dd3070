//! The commands as processes, against real nodes.

mod access;
mod acls;
#[allow(dead_code)]
#[path = "../broker/client.rs"]
mod client;
mod configs;
#[allow(dead_code)]
#[path = "../common/connection.rs"]
mod connection;
mod consume;
mod groups;
mod log;
#[allow(dead_code)]
#[path = "../broker/node.rs"]
mod node;
mod produce;
mod shell;
mod topics;
mod users;

use std::time::{Duration, Instant};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
