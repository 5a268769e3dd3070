//! The answering end: accepts connections and hands each call to whom it is for.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_lite::future::yield_now;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;

use super::guests::{Guests, Seat};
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

/// Of those that have greeted. Further ones are closed. A node needs at most eight.
const MAX_CONNECTIONS: usize = 4096;
/// A connection that has not greeted by then is closed.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// TLS handshakes run on the quorum's thread, so they begin in turn and at least this far apart.
const HANDSHAKE_PAUSE: Duration = Duration::from_millis(1);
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
    let (mut guests, turn) = (Guests::default(), Mutex::new(()));
    let (mut greeting, mut open) = (FuturesUnordered::new(), FuturesUnordered::new());
    let warnings = LogLimit::new(WARNING_PAUSE);
    let report = |peer: SocketAddr, end: LinkError| {
        if is_notable(&end) && warnings.admit(now()).is_some() {
            tracing::warn!("Refused {peer} on the controller listener: {end}");
        }
    };
    loop {
        tokio::select! {
            biased;
            Some((peer, end)) = open.next() => report(peer, end),
            Some((peer, greeted)) = greeting.next() => match greeted {
                Ok((wire, hello)) if open.len() < MAX_CONNECTIONS => {
                    open.push(connection(hub, wire, hello, peer));
                }
                Ok(_) => {}
                Err(end) => report(peer, end),
            },
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => {
                    let seat = guests.seat(peer.ip());
                    greeting.push(guest(hub, name, &turn, stream, peer, seat));
                    // The quorum shares this task, and a crowd always has one more to accept.
                    yield_now().await;
                }
                Err(_) => unpinned::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

/// Whether an operator should hear of it.
fn is_notable(end: &LinkError) -> bool {
    end.is_of_tls()
        || !matches!(
            end,
            LinkError::Io(_) | LinkError::Silent | LinkError::Closed
        )
}

/// A connection until it has greeted, run out of time or lost its seat.
async fn guest(
    hub: &Hub,
    listener: &str,
    turn: &Mutex<()>,
    stream: Stream,
    peer: SocketAddr,
    seat: Seat,
) -> (SocketAddr, Result<(Wire, Hello), LinkError>) {
    let admitted = admit(hub, listener, turn, stream, peer.ip());
    let greeted = tokio::select! {
        biased;
        _ = seat => None,
        greeted = unpinned::timeout(GREETING_PATIENCE, admitted) => greeted,
    };
    (peer, greeted.unwrap_or(Err(LinkError::Silent)))
}

/// A connection from its greeting on. Returns why it has ended.
async fn connection(
    hub: &Hub,
    wire: Wire,
    hello: Hello,
    peer: SocketAddr,
) -> (SocketAddr, LinkError) {
    if !(0..BrokerId::CORE_STRIDE).contains(&hello.node.0) {
        return (peer, LinkError::Garbled);
    }
    let connection = fastrand::u64(..);
    let origin = Origin { hello, connection };
    let Err(end) = converse(hub, wire, origin).await;
    if let Some(office) = hub.office() {
        office.closed(origin);
    }
    (peer, end)
}

/// A caller learns who this node is only once it has proved to be a node.
async fn admit(
    hub: &Hub,
    listener: &str,
    turn: &Mutex<()>,
    stream: Stream,
    host: IpAddr,
) -> Result<(Wire, Hello), LinkError> {
    let (logins, patience) = (&hub.greeter.logins, GREETING_PATIENCE);
    let (stream, mut principal) = shake_hands(hub, listener, turn, stream).await?;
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
    turn: &Mutex<()>,
    stream: Stream,
) -> Result<(Stream, Principal), LinkError> {
    let Some(tls) = hub.greeter.tls.listener(listener) else {
        return Ok((stream, Principal::anonymous()));
    };
    let held = turn.lock().await;
    unpinned::sleep(HANDSHAKE_PAUSE).await;
    drop(held);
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
