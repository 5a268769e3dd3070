//! TLS beneath a core's sockets.
//!
//! Records are received into the caller's buffer and decrypted there. What a connection holds
//! besides is at most one record in each direction, and nothing while it is idle.

mod failure;
mod layer;
mod send;
mod session;

pub use failure::TlsFailure;
pub(super) use layer::Layer;
pub use layer::TlsMemory;
pub(super) use session::{Session, server_name};

/// The types of the records that a connection can begin with.
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;

/// Whether these first bytes of a connection begin a TLS handshake. As the length of a Kafka
/// request they would be 352 MiB.
pub fn begins_tls(first: &[u8]) -> bool {
    matches!(first, [HANDSHAKE, 3, ..])
}
