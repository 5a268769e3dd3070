//! How a connection between two nodes' cores begins, for streams and for calls alike.

use super::Broken;
use super::login::log_in;
use crate::model::BrokerId;
use crate::peer::version::{PROTOCOL, Versions};
use crate::peer::{self, Caller, ToFollower};
use crate::runtime::{Frames, Socket};
use crate::security::Identity;
use crate::shard::Shard;

impl Shard {
    /// Connects, and says who calls. `key` says what for. The first frame back is the answer.
    pub(in crate::shard) async fn greet(
        &self,
        leader: BrokerId,
        key: [u8; 2],
    ) -> Result<Socket, Broken> {
        let image = self.image().clone();
        let address = (image.broker(leader))
            .and_then(|(node, core)| node.address(&node.replication_listener, core).cloned())
            .ok_or_else(|| Broken::Refused("it has no inter-broker listener".into()))?;
        let caller = Caller {
            cluster: image.cluster_id(),
            node: self.config.node_id,
            incarnation: self.incarnation,
            leader,
        };
        drop(image);
        let socket = Socket::connect(&address.host, address.port).await?;
        if let Some(tls) = self.tls().listener(&self.config.replication_listener) {
            (socket.connect_tls(tls.client(), &address.host, &self.memory.tls)).await?;
        }
        if let Some(own) = (self.logins().replication.credentials()).map_err(Broken::Refused)? {
            log_in(&socket, &self.memory.replication, own).await?;
        }
        let mut greeting = Vec::new();
        let message = (key, PROTOCOL, caller);
        peer::encode(&mut greeting, &message, 0);
        socket.send(greeting).await?;
        Ok(socket)
    }

    /// Answers the greeting that is the next frame.
    pub(in crate::shard) async fn admit_peer(
        &self,
        socket: &Socket,
        frames: &mut Frames<'_>,
        listener: &str,
        identity: &Identity,
    ) -> Result<Caller, Broken> {
        let greeting = frames.frame()?.expect("the caller has seen it");
        let welcome = self.welcome(greeting, listener, identity);
        frames.advance(greeting.len());
        let answer = welcome.clone().map(|(version, _)| version);
        let mut out = Vec::new();
        peer::encode(&mut out, &ToFollower::Answer(answer), 0);
        socket.send(out).await?;
        Ok(welcome.map_err(Broken::Refused)?.1)
    }

    /// The version to speak, and who is calling.
    fn welcome(
        &self,
        greeting: &[u8],
        listener: &str,
        identity: &Identity,
    ) -> Result<(u16, Caller), String> {
        (self.logins().replication).check(&self.config, &self.image(), identity)?;
        let text = |error: peer::Garbled| error.to_string();
        let ((_, versions), rest): (([u8; 2], Versions), _) =
            peer::decode(greeting).map_err(text)?;
        let version = PROTOCOL
            .common(versions)
            .map_err(|error| error.to_string())?;
        let (caller, _): (Caller, _) = peer::decode(rest).map_err(text)?;
        let (cluster, broker) = (self.image().cluster_id(), self.broker_id());
        let Caller { node, leader, .. } = caller;
        if listener != self.config.replication_listener {
            Err(format!(
                "{listener} is not the inter-broker listener of broker {broker}"
            ))
        } else if caller.cluster != cluster {
            Err(format!(
                "node {node} is of cluster {}, and broker {broker} of cluster {cluster}",
                caller.cluster
            ))
        } else if leader != broker {
            Err(format!(
                "the address of broker {leader} leads to broker {broker}. Check advertised.listeners"
            ))
        } else {
            Ok((version, caller))
        }
    }
}
