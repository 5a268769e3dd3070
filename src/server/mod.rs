//! A running node: start-up, the cores' threads, connections, HTTP and shutdown.

mod connection;
mod core;
mod directories;
pub mod http;
mod input;
mod listen;
mod node;
mod permits;

pub use node::serve;
