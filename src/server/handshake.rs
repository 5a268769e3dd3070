//! The TLS handshake with which a connection to a core begins, where its listener has TLS.

use std::io;
use std::net::IpAddr;

use crate::api::Context;
use crate::runtime::{Socket, TlsFailure};
use crate::security::Principal;

/// Who the client's certificate says that it is. A refusal is counted and logged here.
pub async fn shake_hands(
    context: &Context,
    socket: &Socket,
    peer: IpAddr,
) -> io::Result<Principal> {
    let shard = &context.shard;
    let Some(tls) = shard.tls().listener(context.cluster.listener()) else {
        return Ok(Principal::anonymous());
    };
    // Boxed, so that connections without TLS do not carry its state.
    let shown = Box::pin(socket.accept_tls(tls.server(), &shard.memory.tls)).await;
    let principal = shown.and_then(|shown| Ok(tls.principal(shown.as_deref())?));
    match principal.as_ref().map_err(TlsFailure::behind) {
        Ok(_) => shard.metrics.tls_handshakes.add(1),
        Err(Some(failure)) => {
            shard.metrics.tls_handshake_failures.add(1);
            tls.log_failure(peer, failure);
        }
        Err(None) => {}
    }
    principal
}
