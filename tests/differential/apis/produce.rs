//! Produce: versions, acks, codecs and addressing. Bad batches and idempotence have their own files.

use bobbin::batch::{Builder, Codec};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiVersionsResponse, ProduceRequest, ProduceResponse,
    produce_request::{PartitionProduceData, TopicProduceData},
};

use super::transactions::normalise_unverified;
use super::{api_versions, fetch};
use crate::rig::{Aliases, Normalise, Session, Topic, compare, frame, text, time, versions};

/// With these errors Kafka gives the log's start or -1, depending on which of its layers found the
/// fault. Bobbin always gives the start.
const LOG_START_VARIES: [ResponseError; 4] = [
    ResponseError::UnknownServerError,
    ResponseError::TransactionalIdAuthorizationFailed,
    ResponseError::UnsupportedCompressionType,
    ResponseError::InvalidRecord,
];

impl Normalise for ProduceResponse {
    fn normalise(&mut self, aliases: &mut Aliases) {
        for topic in &mut self.responses {
            aliases.topic_id(&mut topic.topic_id);
            topic.partition_responses.sort_by_key(|p| p.index);
            for partition in &mut topic.partition_responses {
                aliases.clock(&mut partition.log_append_time_ms);
                partition.error_message = None;
                normalise_unverified(&mut partition.error_code);
                if LOG_START_VARIES
                    .map(|error| error.code())
                    .contains(&partition.error_code)
                {
                    partition.log_start_offset = -1;
                }
                for error in &mut partition.record_errors {
                    error.batch_index_error_message = None;
                }
            }
        }
        (self.responses).sort_by_key(|topic| (topic.name.clone(), topic.topic_id));
        for endpoint in &mut self.node_endpoints {
            aliases.port(&mut endpoint.port);
        }
    }
}

/// A keyed record for each of `times`.
pub fn builder(codec: Codec, times: &[i64]) -> Builder {
    let mut builder = Builder::new(codec);
    for &ms in times {
        builder.record(
            time(ms),
            Some(b"key"),
            Some(format!("value {ms}").as_bytes()),
        );
    }
    builder
}

pub fn batch(times: &[i64]) -> Vec<u8> {
    builder(Codec::None, times).finish()
}

pub fn partition(index: i32, records: Vec<u8>) -> PartitionProduceData {
    PartitionProduceData::default()
        .with_index(index)
        .with_records(Some(records.into()))
}

pub fn request(topic: &Topic, index: i32, records: Vec<u8>) -> ProduceRequest {
    let topic = TopicProduceData::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.id)
        .with_partition_data(vec![partition(index, records)]);
    ProduceRequest::default()
        .with_acks(-1)
        .with_timeout_ms(30_000)
        .with_topic_data(vec![topic])
}

impl Session {
    pub fn append(&mut self, topic: &Topic, index: i32, records: Vec<u8>) {
        let reply = self.call(9, &request(topic, index, records));
        assert_eq!(
            reply.responses[0].partition_responses[0].error_code, 0,
            "{reply:?}"
        );
    }
}

#[test]
fn every_codec_is_stored_as_it_was_sent() {
    compare("produce", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for v in versions::<ProduceRequest>() {
            for codec in Codec::ALL {
                let batch = builder(codec, &[1, 3, 2]).finish();
                s.step(codec.name(), v, &request(&topic, 0, batch));
            }
            s.step("acks=1", v, &request(&topic, 0, batch(&[4])).with_acks(1));
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn log_append_time_is_stamped_and_reported() {
    compare("produce-append-time", |s| {
        let topic = s.create_topic("t", 1, &[("message.timestamp.type", "LogAppendTime")]);
        for v in versions::<ProduceRequest>() {
            for codec in [Codec::None, Codec::Lz4] {
                let batch = builder(codec, &[1, 1 << 40]).finish();
                s.step(codec.name(), v, &request(&topic, 0, batch));
            }
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn each_partition_of_a_request_has_its_own_result() {
    compare("produce-mixed", |s| {
        let (a, b) = (s.create_topic("a", 3, &[]), s.create_topic("b", 1, &[]));
        let mut mixed = request(&a, 2, batch(&[1]));
        let more = [
            (0, batch(&[1, 2])),
            (1, vec![]),
            (3, batch(&[1])),
            (-1, batch(&[1])),
        ];
        (mixed.topic_data[0].partition_data).extend(more.map(|(i, bytes)| partition(i, bytes)));
        for topic in [&s.unknown_topic(), &b] {
            mixed
                .topic_data
                .extend(request(topic, 0, batch(&[1])).topic_data);
        }
        for v in versions::<ProduceRequest>() {
            s.step("good beside bad", v, &mixed);
        }
        s.step(
            "the logs",
            12,
            &fetch::request(&a, &[(0, 0), (1, 0), (2, 0)]),
        );
    });
}

#[test]
fn a_bad_request_appends_nothing() {
    compare("produce-bad", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let good = || request(&topic, 0, batch(&[1]));
        // Null records are not among the cases: Kafka neither answers them nor hangs up.
        let mut badly_named = request(&s.unknown_topic(), 0, batch(&[1]));
        badly_named.topic_data[0].name = text("a/b").into();
        let mut nil_id = request(&s.unknown_topic(), 0, batch(&[1]));
        nil_id.topic_data[0].topic_id = Default::default();
        for v in versions::<ProduceRequest>() {
            s.step("acks=2", v, &good().with_acks(2));
            s.step("acks=-2", v, &good().with_acks(-2));
            s.step("a bad name", v, &badly_named);
            s.step("the nil id", v, &nil_id);
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn min_insync_replicas_is_capped_at_the_replica_count() {
    compare("produce-min-isr", |s| {
        let topic = s.create_topic("t", 1, &[("min.insync.replicas", "2")]);
        for acks in [-1, 1] {
            let request = request(&topic, 0, batch(&[1])).with_acks(acks);
            s.step(
                &format!("acks={acks} below min.insync.replicas"),
                9,
                &request,
            );
        }
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}

#[test]
fn acks_0_gets_no_reply_and_its_errors_close_the_connection() {
    compare("produce-acks-0", |s| {
        let topic = s.create_topic("t", 1, &[]);
        for v in versions::<ProduceRequest>() {
            let cases = [
                ("a good batch", 0, batch(&[1])),
                ("an unknown partition", 1, batch(&[1])),
                ("a bad batch", 0, vec![0; 80]),
            ];
            for (label, index, records) in cases {
                let mut connection = s.connect();
                connection.write(&frame(&request(&topic, index, records).with_acks(0), v, 1));
                connection.write(&frame(&api_versions::request(), 0, 2));
                let next = connection.read::<ApiVersionsResponse>(0, 2);
                s.note(&format!("open after {label} in v{v}"), next.is_some());
            }
        }
        s.append(&topic, 0, batch(&[2]));
        s.step("the log", 12, &fetch::request(&topic, &[(0, 0)]));
    });
}
