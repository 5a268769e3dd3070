//! A running node: start-up, the cores' threads, connections, HTTP and shutdown.

mod accept;
mod admission;
mod answers;
mod connection;
mod core;
mod directories;
pub mod handshake;
mod http;
mod life;
mod listen;
mod login;
mod node;
mod patience;
mod readiness;
#[cfg(test)]
mod simulated;
mod throttle;
mod timeline;

pub use node::{check, serve};
#[cfg(test)]
pub use simulated::simulate;
