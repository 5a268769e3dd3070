//! The answering end: accepts connections and hands each call to whom it is for.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::link::MAX_IDLE;
use super::login;
use super::message::{Answer, Call, Hello};
use super::wire::{LinkError, MAX_MESSAGE_BYTES, Wire};
use crate::controller::hub::Hub;
use crate::model::{BrokerId, LogLimit};
use crate::peer::version::PROTOCOL;
use crate::runtime::now;
use crate::runtime::unpinned::{self, Listener, Stream};
use crate::security::{Identity, Principal};

/// Further connections are closed at once. A node needs at most eight.
const MAX_CONNECTIONS: usize = 4096;
/// A connection that has not greeted by then is closed.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// `accept` fails at once for as long as the machine is out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Whoever is refused tries again and again. The log says so at most this often.
const WARNING_PAUSE: Duration = Duration::from_secs(10);

/// Who calls, and on what.
#[derive(Clone, Copy)]
pub struct Origin {
    pub hello: Hello,
    pub connection: u64,
}

/// Never returns.
pub async fn serve(hub: &Hub, listener: &Listener, name: &str) {
    let mut open = FuturesUnordered::new();
    let warnings = LogLimit::new(WARNING_PAUSE);
    loop {
        tokio::select! {
            biased;
            Some(ended) = open.next() => {
                if let Err((peer, error)) = ended
                    && warnings.admit(now()).is_some()
                {
                    tracing::warn!("Refused {peer} on the controller listener: {error}");
                }
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) if open.len() < MAX_CONNECTIONS => {
                    open.push(connection(hub, name, stream, peer));
                }
                Ok(_) => {}
                Err(_) => unpinned::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

/// Fails only for what an operator should hear of.
async fn connection(
    hub: &Hub,
    listener: &str,
    stream: Stream,
    peer: SocketAddr,
) -> Result<(), (SocketAddr, LinkError)> {
    let greeted = unpinned::timeout(GREETING_PATIENCE, admit(hub, listener, stream, peer.ip()));
    let end = match greeted.await.unwrap_or(Err(LinkError::Silent)) {
        Ok((_, hello)) if !(0..BrokerId::CORE_STRIDE).contains(&hello.node.0) => LinkError::Garbled,
        Ok((wire, hello)) => {
            let connection = fastrand::u64(..);
            let origin = Origin { hello, connection };
            let Err(end) = converse(hub, wire, origin).await;
            if let Some(office) = hub.office() {
                office.closed(origin);
            }
            end
        }
        Err(end) => end,
    };
    match end {
        end if end.is_of_tls() => Err((peer, end)),
        LinkError::Io(_) | LinkError::Silent | LinkError::Closed => Ok(()),
        end => Err((peer, end)),
    }
}

/// A caller learns who this node is only once it has proved to be a node.
async fn admit(
    hub: &Hub,
    listener: &str,
    stream: Stream,
    host: IpAddr,
) -> Result<(Wire, Hello), LinkError> {
    let (logins, patience) = (&hub.greeter.logins, GREETING_PATIENCE);
    let (stream, mut principal) = shake_hands(hub, listener, stream).await?;
    let realm = logins.realm(listener);
    let mut wire = Wire::open(stream, PROTOCOL, realm.is_some(), patience).await?;
    if let Some(realm) = realm {
        let proved = login::check(&mut wire, (realm, &hub.metrics), host, patience).await?;
        principal = proved.ok_or(LinkError::Closed)?;
    }
    let caller = Identity { principal, host };
    (logins.quorum.check(&hub.config, &hub.feed.image(), &caller)).map_err(LinkError::Login)?;
    hub.greeter.greet(wire, patience).await
}

/// Where the listener has TLS. Also returns who the caller's certificate says that it is.
async fn shake_hands(
    hub: &Hub,
    listener: &str,
    stream: Stream,
) -> Result<(Stream, Principal), LinkError> {
    let Some(tls) = hub.greeter.tls.listener(listener) else {
        return Ok((stream, Principal::anonymous()));
    };
    let (stream, shown) = stream.accept_tls(tls.server()).await?;
    let principal = tls.principal(shown.as_deref());
    Ok((stream, principal.map_err(std::io::Error::from)?))
}

async fn converse(
    hub: &Hub,
    mut wire: Wire,
    origin: Origin,
) -> Result<std::convert::Infallible, LinkError> {
    loop {
        let call = wire.receive(MAX_MESSAGE_BYTES, MAX_IDLE).await?;
        wire.send(&answer(hub, origin, call).await, MAX_IDLE)
            .await?;
    }
}

/// A node that leads the quorum makes its own calls here too.
pub async fn answer(hub: &Hub, origin: Origin, call: Call) -> Answer {
    let Some(quorum) = &hub.quorum else {
        return Answer::NotLeader;
    };
    match (call, hub.office()) {
        (Call::Status, _) => Answer::Status(hub.status(quorum)),
        (Call::Raft(to, call), _) => {
            let answer = quorum.answer(to, call).await;
            answer.map_or(Answer::Unknown, Answer::Raft)
        }
        (_, None) => Answer::NotLeader,
        (Call::Beat(beat), Some(office)) => office.beat(origin, beat),
        (Call::Decide(serial, requests), Some(office)) => {
            office.decide(origin, serial, requests).await
        }
        (Call::Follow(applied), Some(office)) => office.follow(applied).await,
        (Call::DescribeQuorum, Some(office)) => office.describe(),
        (Call::ChangeVoters(change), Some(office)) => office.change_voters(change).await,
    }
}
