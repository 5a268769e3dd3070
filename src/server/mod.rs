//! Start-up, connections and shutdown.

pub mod http;
