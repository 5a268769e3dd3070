//! What handlers are given, and what they give back.

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::cluster::Cluster;
use super::{OffCore, Sessions};
use crate::model::BrokerId;
use crate::protocol::{NodeEndpoint, encode_response};
use crate::runtime::{Charge, Reservation};
use crate::shard::Shard;
use crate::storage::Piece;

/// One for each core and listener.
pub struct Context {
    pub shard: Rc<Shard>,
    pub cluster: Arc<Cluster>,
    pub off_core: OffCore,
    pub sessions: Rc<Sessions>,
}

impl Context {
    /// The addresses that go with a reply's hints at these leaders.
    pub(super) fn endpoints(&self, leaders: impl Iterator<Item = BrokerId>) -> Vec<NodeEndpoint> {
        let leaders: std::collections::BTreeSet<BrokerId> = leaders.collect();
        if leaders.is_empty() {
            return Vec::new();
        }
        let image = self.shard.image();
        let brokers = self
            .cluster
            .brokers(&image)
            .filter(|broker| leaders.contains(&broker.id));
        let endpoint = |broker: super::cluster::Broker| NodeEndpoint {
            id: broker.id,
            host: broker.host().to_string(),
            port: broker.port() as u16,
            rack: Some(broker.rack().to_string()),
        };
        brokers.map(endpoint).collect()
    }
}

/// A whole frame, to be sent.
pub enum Reply {
    Bytes(Vec<u8>),
    /// A Fetch reply with records, and what they count against until it is sent.
    Pieces(Vec<Piece>, (Reservation, Charge)),
}

impl Reply {
    pub(super) fn encode<R: Encodable + HeaderVersion>(
        correlation_id: i32,
        version: i16,
        response: &R,
    ) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        encode_response(&mut bytes, correlation_id, version, response)?;
        Ok(Self::Bytes(bytes))
    }
}
