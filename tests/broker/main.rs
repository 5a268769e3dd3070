//! `bobbin serve` as a process, over real sockets.

mod acls;
mod admin;
#[path = "../common/certificates.rs"]
mod certificates;
mod cleaning;
mod client;
mod cluster;
#[path = "../common/connection.rs"]
mod connection;
mod cores;
mod directories;
mod groups;
mod limits;
mod node;
mod overload;
mod quorum;
mod quotas;
mod restart;
mod rig;
mod start;
mod tls;
mod transactions;
#[path = "../common/writer.rs"]
mod writer;

use std::time::{Duration, Instant};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()))
}

/// Repeats `attempt` until it gives a value.
#[track_caller]
fn until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
