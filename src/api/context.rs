//! What handlers are given, and what they give back.

use std::rc::Rc;
use std::sync::Arc;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::cluster::Cluster;
use super::first_error::FirstError;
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

/// A reply's frame, and its first error.
pub(super) struct Encoded(Vec<u8>, Option<i16>);

impl Encoded {
    /// Takes the response, since freeing a large one takes as long as encoding it.
    pub fn new<R: Encodable + HeaderVersion + FirstError>(
        correlation_id: i32,
        version: i16,
        response: R,
    ) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        encode_response(&mut bytes, correlation_id, version, &response)?;
        Ok(Self(bytes, response.first_error()))
    }

    /// On the core.
    pub fn into_reply(self, context: &Context, key: ApiKey) -> Reply {
        context.shard.metrics.errors.count(key, self.1);
        Reply::Bytes(self.0)
    }
}
