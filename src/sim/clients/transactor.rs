//! A transactional producer of either protocol, step by step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId,
    InitProducerIdRequest, ProduceRequest, TransactionalId, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Request;

use super::committer::{COMMITTED, GROUP, TRANSACTION, coordinator_of};
use super::{Link, back_off, name_of, text};
use crate::batch::{Builder, Codec, Identity, Outcome};
use crate::model::{BrokerId, PartitionId, Timestamp};
use crate::sim::cluster::Cluster;
use crate::sim::history::{Breach, Kind, Target, Value};
use crate::sim::observer;
use crate::sim::world::{sleep, spawn};
use crate::transaction::Protocol;

/// After this many, a request counts as failed.
const TRIES: usize = 12;

/// No other client uses the keys from here on.
const FIRST_KEY: u8 = 100;

/// Transactions whose numbers differ by less may share a group.
const NUMBERS_PER_GROUP: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Peer {
    Coordinator,
    Group(String),
    Leader(PartitionId),
}

/// A batch that has its sequence numbers.
pub struct Prepared {
    target: Target,
    values: Vec<Value>,
    request: ProduceRequest,
}

pub struct Transactor<'a> {
    cluster: &'a Cluster,
    id: TransactionalId,
    protocol: Protocol,
    pub timeout_ms: i32,
    /// Of a hundred requests, this many arrive once more, later.
    pub echoes: u8,
    /// A request of this epoch may still be on its way.
    pub has_strays: bool,
    /// It has a successor, and does not know.
    pub is_zombie: bool,
    producer: Identity,
    sequences: BTreeMap<PartitionId, i32>,
    links: BTreeMap<Peer, (BrokerId, Link)>,
    /// The present transaction, and the partitions that it has asked for.
    number: u32,
    added: BTreeSet<PartitionId>,
}

impl<'a> Transactor<'a> {
    pub fn new(cluster: &'a Cluster, id: &str, protocol: Protocol) -> Self {
        Self {
            cluster,
            id: TransactionalId(text(id)),
            protocol,
            timeout_ms: 3000,
            echoes: 0,
            has_strays: false,
            is_zombie: false,
            producer: Identity::NONE,
            sequences: BTreeMap::new(),
            links: BTreeMap::new(),
            number: 0,
            added: BTreeSet::new(),
        }
    }

    /// Asks for the next epoch. One that is refused starts afresh the next time.
    pub async fn init(&mut self) -> Option<()> {
        let claimed = std::mem::replace(&mut self.producer, Identity::NONE);
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(self.timeout_ms)
            .with_producer_id(claimed.id.0.into())
            .with_producer_epoch(claimed.epoch);
        let reply = self.ask(Peer::Coordinator, &request, |reply| reply.error_code);
        let reply = reply.await.ok()?;
        self.producer = Identity::new(reply.producer_id.0, reply.producer_epoch);
        self.sequences.clear();
        self.has_strays = false;
        Some(())
    }

    pub fn begin(&mut self) {
        self.number = self.cluster.history().begin(&self.id);
        self.added.clear();
    }

    pub async fn write(&mut self, target: Target) -> Option<()> {
        self.add(target).await?;
        let batch = self.prepare(target);
        self.send(&batch).await
    }

    /// Does nothing where the write itself adds the partition.
    pub async fn add(&mut self, target: Target) -> Option<()> {
        if self.protocol == Protocol::V2 || !self.added.insert(target.id) {
            return Some(());
        }
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(name_of(target.kind))
            .with_partitions(vec![target.id.index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(self.producer.id.0.into())
            .with_v3_and_below_producer_epoch(self.producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let added = self.ask(Peer::Coordinator, &request, |reply| {
            reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
        added.await.ok().map(drop)
    }

    pub fn prepare(&mut self, target: Target) -> Prepared {
        let (mut builder, mut values) = (Builder::new(Codec::None), Vec::new());
        for _ in 0..fastrand::u8(1..4) {
            // Some keys are rare, so that their last record grows old.
            let key = FIRST_KEY + fastrand::u8(..=fastrand::u8(..20));
            let value = self.cluster.history().new_write(self.number, target, key);
            let mut bytes = [value.writer, value.serial].map(u32::to_be_bytes).concat();
            bytes.resize(fastrand::usize(8..300), 0);
            builder.record(Timestamp::now(), Some(&[key]), Some(&bytes[..]));
            values.push(value);
        }
        let sequence = self.sequences.entry(target.id).or_default();
        let records = builder.transactional(self.producer, *sequence).finish();
        *sequence += values.len() as i32;
        let partition = PartitionProduceData::default()
            .with_index(target.id.index)
            .with_records(Some(records.into()));
        let topic = match self.protocol {
            Protocol::V1 => TopicProduceData::default().with_name(name_of(target.kind)),
            Protocol::V2 => TopicProduceData::default().with_topic_id(target.id.topic.0),
        };
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_acks(-1)
            .with_timeout_ms(fastrand::i32(1000..5000))
            .with_topic_data(vec![topic.with_partition_data(vec![partition])]);
        Prepared {
            target,
            values,
            request,
        }
    }

    pub async fn send(&mut self, batch: &Prepared) -> Option<()> {
        let target = batch.target;
        let reply = self.ask(Peer::Leader(target.id), &batch.request, |reply| {
            reply.responses[0].partition_responses[0].error_code
        });
        let reply = reply.await;
        let mut history = self.cluster.history();
        if target.kind == Kind::Plain
            && matches!(reply, Err(ResponseError::OutOfOrderSequenceNumber))
        {
            let details = format!("{target} has forgotten a batch of {:?}", self.producer);
            history.report(Breach::Lost, details);
        }
        let base = reply.ok()?.responses[0].partition_responses[0].base_offset;
        for (offset, &value) in (base..).zip(&batch.values) {
            history.stored(target, offset, value);
        }
        Some(())
    }

    /// Sets a group's offset to the transaction's number.
    pub async fn send_offset(&mut self) -> Option<()> {
        let group = format!("{}-{}", self.id.as_str(), self.number / NUMBERS_PER_GROUP);
        if self.protocol == Protocol::V1 {
            let request = AddOffsetsToTxnRequest::default()
                .with_transactional_id(self.id.clone())
                .with_producer_id(self.producer.id.0.into())
                .with_producer_epoch(self.producer.epoch)
                .with_group_id(GroupId(text(&group)));
            let added = self.ask(Peer::Coordinator, &request, |reply| reply.error_code);
            added.await.ok()?;
        }
        let partition =
            TxnOffsetCommitRequestPartition::default().with_committed_offset(self.number.into());
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(name_of(COMMITTED))
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_group_id(GroupId(text(&group)))
            .with_topics(vec![topic]);
        let sent = self.ask(Peer::Group(group.clone()), &request, |reply| {
            reply.topics[0].partitions[0].error_code
        });
        sent.await.ok()?;
        self.cluster.history().transaction(self.number).group = Some(group);
        Some(())
    }

    pub fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(outcome == Outcome::Commit)
    }

    /// A commit is only for a transaction whose every step has succeeded.
    pub async fn end(&mut self, outcome: Outcome) -> Option<()> {
        let may_commit = outcome == Outcome::Commit && !self.is_zombie;
        self.cluster.history().transaction(self.number).may_commit = may_commit;
        let next = self.send_end(&self.end_request(outcome)).await?;
        self.cluster.history().ended(self.number, outcome);
        observer::count(match outcome {
            Outcome::Commit => "committed transactions",
            Outcome::Abort => "aborted transactions",
        });
        if self.protocol == Protocol::V2 && next != self.producer {
            self.producer = next;
            self.sequences.clear();
        }
        Some(())
    }

    /// The history is not told.
    pub async fn send_end(&mut self, request: &EndTxnRequest) -> Option<Identity> {
        let reply = self.ask(Peer::Coordinator, request, |reply| reply.error_code);
        let reply = reply.await.ok()?;
        Some(Identity::new(reply.producer_id.0, reply.producer_epoch))
    }

    /// Sends the request until it succeeds, is refused for good, or has had its tries.
    async fn ask<R: Request + Clone + 'static>(
        &mut self,
        peer: Peer,
        request: &R,
        code: fn(&R::Response) -> i16,
    ) -> Result<R::Response, ResponseError> {
        for _ in 0..TRIES {
            if let Some(reply) = self.call(&peer, request).await {
                let error = ResponseError::try_from_code(code(&reply));
                let (number, producer, key) = (self.number, self.producer, R::KEY);
                tracing::debug!(
                    "Transaction {number}, {producer:?}, API {key}, {peer:?}: {error:?}"
                );
                match error {
                    None => return Ok(reply),
                    Some(ResponseError::ConcurrentTransactions) => {}
                    Some(error) if error.is_retriable() => {}
                    Some(error) => return Err(error),
                }
            }
            self.links.remove(&peer);
            back_off().await;
        }
        Err(ResponseError::RequestTimedOut)
    }

    async fn call<R: Request + Clone + 'static>(
        &mut self,
        peer: &Peer,
        request: &R,
    ) -> Option<R::Response> {
        let (broker, mut link) = match self.links.remove(peer) {
            Some(known) => known,
            None => self.find(peer).await?,
        };
        link.protocol = self.protocol;
        if fastrand::u8(..100) < self.echoes {
            self.has_strays = true;
            spawn(echo(broker, self.protocol, request.clone()));
        }
        let reply = link.call(request).await;
        self.has_strays |= reply.is_none();
        self.links.insert(peer.clone(), (broker, link));
        reply
    }

    async fn find(&self, peer: &Peer) -> Option<(BrokerId, Link)> {
        match peer {
            Peer::Coordinator => coordinator_of(self.cluster, TRANSACTION, &self.id).await,
            Peer::Group(group) => coordinator_of(self.cluster, GROUP, group).await,
            Peer::Leader(id) => {
                let leader = observer::newest().partition(*id)?.leader_broker()?;
                Some((leader, Link::open(leader).await?))
            }
        }
    }
}

/// Stands for a try that the network has held up.
async fn echo<R: Request>(broker: BrokerId, protocol: Protocol, request: R) {
    let micros = fastrand::u64(..1 << fastrand::u8(12..21));
    sleep(Duration::from_micros(micros)).await;
    if let Some(mut link) = Link::open(broker).await {
        link.protocol = protocol;
        link.call(&request).await;
    }
}
