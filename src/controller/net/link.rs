//! The calling end of a connection, and the greeting with which both ends begin.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::login;
use super::message::{Answer, Call, Hello};
use super::wire::{LinkError, MAX_MESSAGE_BYTES, Wire};
use crate::config::Config;
use crate::metadata::{Address, Image};
use crate::model::{ClusterId, Guard, NodeId};
use crate::peer::version::PROTOCOL;
use crate::runtime::now;
use crate::runtime::unpinned;
use crate::security::sasl::server::Logins;
use crate::security::tls::NodeTls;

/// The answering end closes a connection that is idle for this long.
pub const MAX_IDLE: Duration = Duration::from_secs(60);
/// A longer greeting closes its connection.
const MAX_HELLO_BYTES: usize = 256;

/// Says who this node is, and checks who the other is.
#[derive(Clone)]
pub struct Greeter {
    node: NodeId,
    process: u64,
    pub(super) tls: Arc<NodeTls>,
    pub(super) logins: Arc<Logins>,
    /// The listener that controllers are dialled on.
    listener: Arc<str>,
    /// What the node's directories say, for as long as the image does not.
    cluster: Option<ClusterId>,
    images: watch::Receiver<Arc<Image>>,
}

impl Greeter {
    pub fn new(
        config: &Config,
        tls: Arc<NodeTls>,
        logins: Arc<Logins>,
        cluster: Option<ClusterId>,
        images: watch::Receiver<Arc<Image>>,
    ) -> Self {
        Self {
            node: config.node_id,
            tls,
            logins,
            listener: config.quorum.listener_name.as_str().into(),
            process: fastrand::u64(..),
            cluster,
            images,
        }
    }

    pub fn hello(&self) -> Hello {
        let image = self.images.borrow();
        Hello {
            cluster: (image.is_formed().then(|| image.cluster_id())).or(self.cluster),
            node: self.node,
            process: self.process,
        }
    }

    pub async fn greet(
        &self,
        mut wire: Wire,
        patience: Duration,
    ) -> Result<(Wire, Hello), LinkError> {
        let ours = self.hello();
        wire.send(&ours, patience).await?;
        let other: Hello = wire.receive(MAX_HELLO_BYTES, patience).await?;
        match (other.cluster, ours.cluster, other.node) {
            (Some(theirs), Some(ours), node) if theirs != ours && Guard::ClusterCheck.holds() => {
                Err(LinkError::Cluster { node, theirs, ours })
            }
            _ => Ok((wire, other)),
        }
    }
}

/// Connects when it has to. A call may be dropped at any point.
pub struct Link {
    greeter: Greeter,
    pub address: Address,
    /// With the time of its last answer. Absent during a call.
    idle: Option<(Wire, Instant)>,
}

impl Link {
    pub fn new(greeter: &Greeter, address: Address) -> Self {
        Self {
            greeter: greeter.clone(),
            address,
            idle: None,
        }
    }

    /// Before a call that must not be made twice: if this fails, nothing was sent.
    pub async fn connect(&mut self, patience: Duration) -> Result<(), LinkError> {
        self.idle = Some((self.take_wire(patience).await?, now()));
        Ok(())
    }

    /// Fails once the other end has made no progress for `patience`.
    pub async fn call(&mut self, call: &Call, patience: Duration) -> Result<Answer, LinkError> {
        let mut wire = self.take_wire(patience).await?;
        wire.send(call, patience).await?;
        let answer = wire.receive(MAX_MESSAGE_BYTES, patience).await?;
        self.idle = Some((wire, now()));
        Ok(answer)
    }

    async fn take_wire(&mut self, patience: Duration) -> Result<Wire, LinkError> {
        if let Some((mut wire, used)) = self.idle.take()
            && now() < used + MAX_IDLE / 2
            && wire.is_quiet()
        {
            return Ok(wire);
        }
        let connecting = unpinned::connect(&self.address.host, self.address.port);
        let stream = unpinned::timeout(patience, connecting).await;
        let mut stream = stream.ok_or(LinkError::Silent)??;
        if let Some(tls) = self.greeter.tls.listener(&self.greeter.listener) {
            let securing = stream.connect_tls(tls.client(), &self.address.host);
            stream = (unpinned::timeout(patience, securing).await).ok_or(LinkError::Silent)??;
        }
        let credentials = self.greeter.logins.quorum.credentials();
        let credentials = credentials.map_err(LinkError::Login)?;
        let mut wire = Wire::open(stream, PROTOCOL, credentials.is_some(), patience).await?;
        if let Some(credentials) = credentials {
            login::log_in(&mut wire, credentials.clone(), patience).await?;
        }
        Ok(self.greeter.greet(wire, patience).await?.0)
    }
}

/// Whether the machine answers that nothing listens there: evidence of death, which silence is not.
pub async fn is_refused(address: &Address, patience: Duration) -> bool {
    let outcome = unpinned::timeout(patience, unpinned::connect(&address.host, address.port)).await;
    matches!(outcome, Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused)
}
