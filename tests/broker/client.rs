//! The few requests that these tests need, made with the protocol crate's own types.

use bobbin::batch::{self, Builder, Codec, Producer};
use bobbin::model::{ProducerId, Timestamp};
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, DeleteTopicsRequest, FetchRequest, MetadataRequest, MetadataResponse,
    ProduceRequest, TopicName,
};
use kafka_protocol::protocol::Request;

use crate::connection::{Connection, frame};

/// The newest version of Produce and Fetch that names topics.
pub const BY_NAME: i16 = 12;

pub struct Client(pub Connection);

pub fn name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

pub fn batch_of(value: &[u8]) -> Vec<u8> {
    Builder::new(Codec::None)
        .record(Timestamp::now(), None, Some(value))
        .finish()
}

pub fn idempotent_batch(base_sequence: i32, value: &[u8]) -> Vec<u8> {
    let producer = Producer {
        id: ProducerId(7),
        epoch: 0,
        base_sequence,
    };
    let mut batch = batch_of(value);
    batch::restamp(&mut batch, producer, Timestamp::now());
    batch
}

pub fn produce_request(topic: &str, partition: i32, batch: Vec<u8>) -> ProduceRequest {
    let partition = PartitionProduceData::default()
        .with_index(partition)
        .with_records(Some(batch.into()));
    let topic = TopicProduceData::default()
        .with_name(name(topic))
        .with_partition_data(vec![partition]);
    ProduceRequest::default()
        .with_acks(-1)
        .with_topic_data(vec![topic])
}

pub fn fetch_request(topic: &str, partition: i32, offset: i64) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default()
        .with_topic(name(topic))
        .with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

impl Client {
    pub fn open(address: &str) -> Self {
        Self(Connection::open(address))
    }

    /// `None` if nobody listens there.
    pub fn try_open(address: &str) -> Option<Self> {
        Connection::try_open(address).ok().map(Self)
    }

    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        (self.try_call(request, version)).expect("the connection stays open")
    }

    /// `None` if the broker closes the connection.
    pub fn try_call<R: Request>(&mut self, request: &R, version: i16) -> Option<R::Response> {
        self.0.write(&frame(request, version, 1));
        self.0.read(version, 1)
    }

    pub fn create(
        &mut self,
        topic: &str,
        partitions: i32,
        settings: &[(&'static str, &'static str)],
    ) {
        let setting = |&(key, value): &(&'static str, &'static str)| {
            CreatableTopicConfig::default()
                .with_name(key.into())
                .with_value(Some(value.into()))
        };
        let topic = CreatableTopic::default()
            .with_name(name(topic))
            .with_num_partitions(partitions)
            .with_replication_factor(-1)
            .with_configs(settings.iter().map(setting).collect());
        let reply = self.call(&CreateTopicsRequest::default().with_topics(vec![topic]), 7);
        assert_eq!(reply.topics[0].error_code, 0);
    }

    pub fn delete(&mut self, topic: &str) {
        let reply = self.call(
            &DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]),
            5,
        );
        assert_eq!(reply.responses[0].error_code, 0);
    }

    pub fn metadata(&mut self, topic: &str) -> MetadataResponse {
        let topic = MetadataRequestTopic::default().with_name(Some(name(topic)));
        let request = MetadataRequest::default().with_topics(Some(vec![topic]));
        self.call(&request.with_allow_auto_topic_creation(false), 12)
    }

    pub fn leaders(&mut self, topic: &str) -> Vec<i32> {
        self.metadata(topic).topics[0]
            .partitions
            .iter()
            .map(|p| p.leader_id.0)
            .collect()
    }

    /// The batch's offset, or the error code.
    pub fn produce(&mut self, topic: &str, partition: i32, batch: Vec<u8>) -> Result<i64, i16> {
        let reply = self.call(&produce_request(topic, partition, batch), BY_NAME);
        match &reply.responses[0].partition_responses[0] {
            result if result.error_code == 0 => Ok(result.base_offset),
            result => Err(result.error_code),
        }
    }

    pub fn fetch(&mut self, request: &FetchRequest) -> PartitionData {
        self.call(request, BY_NAME)
            .responses
            .remove(0)
            .partitions
            .remove(0)
    }

    /// Every value, or the error code.
    pub fn read_all(&mut self, topic: &str, partition: i32) -> Result<Vec<Vec<u8>>, i16> {
        let mut values = Vec::new();
        loop {
            let fetched = self.fetch(&fetch_request(topic, partition, values.len() as i64));
            if fetched.error_code != 0 {
                return Err(fetched.error_code);
            }
            for stored in batch::split(&fetched.records.unwrap()) {
                let (_, bytes) = stored.unwrap();
                batch::verify(bytes).unwrap();
                batch::for_each_record(bytes, |record| {
                    assert_eq!(record.offset.0, values.len() as i64);
                    values.push(record.value.unwrap().to_vec());
                })
                .unwrap();
            }
            if values.len() as i64 == fetched.high_watermark {
                return Ok(values);
            }
        }
    }
}
