//! The requests of a transactional producer.

use bobbin::batch::{Builder, Codec, Identity};
use bobbin::model::Timestamp;
use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, EndTxnRequest, GroupId, InitProducerIdRequest, TopicName,
    TransactionalId, TxnOffsetCommitRequest,
};

#[derive(Clone, Debug)]
pub struct Writer {
    pub id: TransactionalId,
    pub producer: Identity,
}

impl Writer {
    /// One that has no producer id yet.
    pub fn named(id: &str) -> Self {
        let (id, producer) = (TransactionalId(id.to_owned().into()), Identity::NONE);
        Self { id, producer }
    }

    pub fn at(&self, id: i64, epoch: i16) -> Self {
        let producer = Identity::new(id, epoch);
        let id = self.id.clone();
        Self { id, producer }
    }

    /// The same producer, that many epochs later.
    pub fn plus(&self, epochs: i16) -> Self {
        self.at(self.producer.id.0, self.producer.epoch + epochs)
    }

    pub fn init(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_transaction_timeout_ms(600_000)
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
    }

    pub fn add(
        &self,
        version: i16,
        topic: &TopicName,
        indexes: &[i32],
    ) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default().with_name(topic.clone());
        let topics = vec![topic.with_partitions(indexes.into())];
        let (request, Identity { id, epoch }) =
            (AddPartitionsToTxnRequest::default(), self.producer);
        if version < 4 {
            return request
                .with_v3_and_below_transactional_id(self.id.clone())
                .with_v3_and_below_producer_id(id.0.into())
                .with_v3_and_below_producer_epoch(epoch)
                .with_v3_and_below_topics(topics);
        }
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(id.0.into())
            .with_producer_epoch(epoch);
        request.with_transactions(vec![transaction.with_topics(topics)])
    }

    pub fn batch(&self, sequence: i32, time: Timestamp, value: &str) -> Vec<u8> {
        Builder::new(Codec::None)
            .transactional(self.producer, sequence)
            .record(time, Some(b"key"), Some(value.as_bytes()))
            .finish()
    }

    /// For partition 0 of the topic.
    pub fn commit_offset(
        &self,
        group: &GroupId,
        topic: &TopicName,
        offset: i64,
    ) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(topic.clone());
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id.clone())
            .with_group_id(group.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_topics(vec![topic.with_partitions(vec![partition])])
    }

    pub fn end(&self, committed: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(self.producer.id.0.into())
            .with_producer_epoch(self.producer.epoch)
            .with_committed(committed)
    }
}
