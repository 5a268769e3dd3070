//! `bobbin serve` as a process, over real sockets.

mod admin;
mod cleaning;
mod client;
#[path = "../common/connection.rs"]
mod connection;
mod cores;
mod groups;
mod limits;
mod node;
mod restart;
mod start;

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
