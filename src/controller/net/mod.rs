//! Connections on the controller listener. Each carries one call at a time, so nothing large
//! stands in a heartbeat's way, and a call that is given up takes its connection with it.

mod guests;
mod link;
mod login;
pub mod message;
pub mod service;
mod wire;

pub use link::{Greeter, Link, is_refused};
pub use wire::LinkError;
