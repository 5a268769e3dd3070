//! A running node: start-up, the cores' threads, connections, HTTP and shutdown.

mod connection;
mod core;
mod directories;
pub mod handshake;
mod http;
mod life;
mod listen;
mod node;
mod permits;
mod readiness;
#[cfg(test)]
mod simulated;

pub use node::serve;
#[cfg(test)]
pub use simulated::simulate;
