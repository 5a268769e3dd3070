//! A client's connection to one broker.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;

use crate::client::{Session, frame_len};
use crate::model::BrokerId;
use crate::runtime::timeout;
use crate::sim::node::address_of;
use crate::sim::world::{Stream, net};
use crate::transaction::Protocol;

/// Calls give `None` after any failure, and the link is then of no more use.
pub struct Link {
    stream: Stream,
    session: Session,
    input: Vec<u8>,
    /// How long it waits to send, and for each reply.
    pub patience: Duration,
    /// That of transactions, which decides some versions.
    pub protocol: Protocol,
}

/// Topics go by their ids where they can, so that a deleted one is not taken for its successor.
fn version<R: Request>(protocol: Protocol) -> i16 {
    match ApiKey::try_from(R::KEY).expect("a request of Kafka's") {
        ApiKey::Produce if protocol == Protocol::V1 => 11,
        ApiKey::EndTxn | ApiKey::TxnOffsetCommit if protocol == Protocol::V1 => 4,
        ApiKey::EndTxn | ApiKey::TxnOffsetCommit => 5,
        ApiKey::Produce | ApiKey::Fetch | ApiKey::Metadata => 13,
        ApiKey::OffsetCommit | ApiKey::OffsetFetch | ApiKey::ListOffsets => 7,
        ApiKey::FindCoordinator | ApiKey::InitProducerId | ApiKey::AddPartitionsToTxn => 3,
        _ => R::VERSIONS.max,
    }
}

impl Link {
    pub async fn open(broker: BrokerId) -> Option<Self> {
        let (host, port) = address_of(broker);
        let patience = Duration::from_millis(fastrand::u64(500..2500));
        let stream = timeout(patience, net::connect(&host.to_string(), port)).await?;
        Some(Self {
            stream: stream.ok()?,
            session: Session::new(format!("{host}:{port}").parse().expect("an address")),
            input: Vec::new(),
            patience,
            protocol: Protocol::V2,
        })
    }

    pub async fn call_once<R: Request>(broker: BrokerId, request: &R) -> Option<R::Response> {
        Self::open(broker).await?.call(request).await
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Option<R::Response> {
        self.send(request).await?;
        self.receive::<R>().await
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Option<()> {
        let mut frame = Vec::new();
        let written = self
            .session
            .write(request, version::<R>(self.protocol), &mut frame);
        written.expect("a request that its version can carry");
        timeout(self.patience, self.stream.write(&frame))
            .await?
            .ok()
    }

    pub async fn receive<R: Request>(&mut self) -> Option<R::Response> {
        let length = timeout(self.patience, self.fill()).await??;
        let reply = self
            .session
            .read::<R>(version::<R>(self.protocol), &self.input[..length]);
        self.input.drain(..length);
        Some(reply.expect("a well-formed reply"))
    }

    /// Returns the length of the first frame, once all of it is here.
    async fn fill(&mut self) -> Option<usize> {
        loop {
            let length = self.input.first_chunk().map(|&prefix| frame_len(prefix));
            let length = length.transpose().expect("a reply's length");
            if length.is_some_and(|length| length <= self.input.len()) {
                return length;
            }
            let keep = |bytes: &[u8]| self.input.extend_from_slice(bytes);
            let count = self.stream.read(usize::MAX, keep).await;
            count.ok().filter(|&count| count > 0)?;
        }
    }
}
