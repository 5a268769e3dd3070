//! The Produce and Fetch formats against `kafka-protocol`, at every version.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        FetchRequest, FetchResponse, ProduceRequest, ProduceResponse, TopicName,
        fetch_request::{FetchPartition, FetchTopic},
        fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData},
        produce_request::{PartitionProduceData, TopicProduceData},
        produce_response::{
            BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
        },
    },
    protocol::Encodable,
};
use uuid::Uuid;

use super::{
    net::Outbox,
    produce::{Acks, Slot},
    *,
};
use crate::model::{Offset, TopicId};

const ID: Uuid = Uuid::from_u128(7);

const LIMITS: fetch::Limits = fetch::Limits {
    isolation: fetch::Isolation::ReadUncommitted,
    max_wait_ms: 1,
    min_bytes: 2,
    max_bytes: 3,
    partition_max_bytes: 4,
};

fn topic() -> Topic {
    Topic {
        name: "t".into(),
        id: Some(TopicId(ID)),
        replication_factor: 1,
        leaders: Vec::new(),
    }
}

fn encoded(body: impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    body.encode(&mut bytes, version).unwrap();
    bytes
}

fn produce_format(version: i16) -> produce::Format {
    let (address, timeout) = ("localhost:1".parse().unwrap(), Duration::from_secs(2));
    produce::Format::new(&address, version, &topic(), Acks::All, timeout)
}

fn fetch_format(version: i16) -> fetch::Format {
    fetch::Format::new(&"localhost:1".parse().unwrap(), version, &topic(), LIMITS)
}

/// Partition 5 is accepted and partition 6 refused.
fn produce_reply(version: i16) -> Vec<u8> {
    let mut accepted = PartitionProduceResponse::default()
        .with_index(5)
        .with_base_offset(40);
    let mut refused = PartitionProduceResponse::default()
        .with_index(6)
        .with_error_code(87);
    if version >= 8 {
        refused.record_errors = vec![BatchIndexAndErrorMessage::default()];
        refused.error_message = Some("no key".into());
    }
    if version >= 10 {
        accepted.current_leader.leader_epoch = 3;
    }
    let topic = TopicProduceResponse::default().with_partition_responses(vec![accepted, refused]);
    encoded(
        ProduceResponse::default().with_responses(vec![topic]),
        version,
    )
}

/// Partition 5 has records and partition 6 is refused.
fn fetch_reply(version: i16) -> Vec<u8> {
    let mut served = PartitionData::default()
        .with_partition_index(5)
        .with_aborted_transactions(Some(vec![AbortedTransaction::default()]))
        .with_records(Some(vec![9; 300].into()));
    if version >= 12 {
        served.current_leader.leader_epoch = 3;
    }
    let refused = PartitionData::default()
        .with_partition_index(6)
        .with_error_code(1)
        .with_aborted_transactions(None)
        .with_records(None);
    let topic = FetchableTopicResponse::default().with_partitions(vec![served, refused]);
    encoded(
        FetchResponse::default().with_responses(vec![topic]),
        version,
    )
}

/// What was seen of each partition, and how the reading ended.
type Visited<T> = (Vec<(i32, T)>, Result<(), Error>);

fn read_produce(version: i16, frame: &[u8]) -> Visited<Offset> {
    let mut seen = Vec::new();
    let outcome = produce_format(version).read(frame, |partition, offset| {
        seen.push((partition, offset?));
        Ok(())
    });
    (seen, outcome)
}

fn read_fetch(version: i16, frame: &[u8]) -> Visited<&[u8]> {
    let mut seen = Vec::new();
    let outcome = fetch_format(version).read(frame, |partition, records, _| {
        seen.push((partition, records));
        Ok(())
    });
    (seen, outcome)
}

fn chain(outcome: Result<(), Error>) -> String {
    format!("{:#}", anyhow::Error::from(outcome.unwrap_err()))
}

#[test]
fn produce_requests_match_the_reference_encoder() {
    // The sizes lie on both sides of the steps in a varint's length.
    let slots = [(3, 126), (0, 127), (9, 20_000)].map(|(partition, size)| Slot { partition, size });
    let batch = |slot: Slot| vec![slot.partition as u8; slot.size];
    for version in 3..=13 {
        let mut written = Outbox::default();
        produce_format(version).write(&slots, &mut written, |index, out| {
            out.bytes.extend(batch(slots[index]));
        });

        let partitions = slots.map(|slot| {
            PartitionProduceData::default()
                .with_index(slot.partition)
                .with_records(Some(Bytes::from(batch(slot))))
        });
        let topic = TopicProduceData::default()
            .with_name(TopicName("t".into()))
            .with_topic_id(ID)
            .with_partition_data(partitions.into());
        let expected = ProduceRequest::default()
            .with_acks(-1)
            .with_timeout_ms(2000)
            .with_topic_data(vec![topic]);
        assert!(
            written.bytes == encoded(expected, version),
            "version {version}"
        );
    }
}

#[test]
fn fetch_requests_match_the_reference_encoder() {
    let positions = [(3, Offset(30)), (0, Offset(1 << 40))];
    for version in 4..=18 {
        let mut written = Vec::new();
        fetch_format(version).write(positions.into_iter(), &mut written);

        let partitions = positions.map(|(partition, offset)| {
            FetchPartition::default()
                .with_partition(partition)
                .with_fetch_offset(offset.0)
                .with_partition_max_bytes(4)
        });
        let topic = FetchTopic::default()
            .with_topic(TopicName("t".into()))
            .with_topic_id(ID)
            .with_partitions(partitions.into());
        let expected = FetchRequest::default()
            .with_max_wait_ms(1)
            .with_min_bytes(2)
            .with_max_bytes(3)
            .with_topics(vec![topic]);
        assert_eq!(written, encoded(expected, version), "version {version}");
    }
}

#[test]
fn a_topic_without_an_id_is_named_in_an_older_version() {
    let topic = Topic {
        id: None,
        ..topic()
    };
    assert_eq!(one_topic::versions_for(&topic, produce::VERSIONS).max, 12);
}

#[test]
fn produce_replies_give_offsets_and_then_the_refusal() {
    for version in 3..=13 {
        let (seen, outcome) = read_produce(version, &produce_reply(version));
        assert_eq!(seen, [(5, Offset(40))]);
        let reason = if version >= 8 { ": no key" } else { "" };
        assert_eq!(
            chain(outcome),
            format!("cannot produce to t-6: the broker answered InvalidRecord (error 87){reason}")
        );
    }
}

#[test]
fn fetch_replies_give_records_and_then_the_refusal() {
    for version in 4..=18 {
        let frame = fetch_reply(version);
        let (seen, outcome) = read_fetch(version, &frame);
        assert_eq!(seen, [(5, &[9; 300][..])]);
        assert_eq!(
            chain(outcome),
            "cannot fetch from t-6: the broker answered OffsetOutOfRange (error 1)"
        );
    }
}

#[test]
fn a_reply_cut_short_is_an_error_wherever_it_ends() {
    for version in [4, 8, 13] {
        let (produce, fetch) = (produce_reply(version), fetch_reply(version));
        for len in 0..produce.len() {
            assert!(read_produce(version, &produce[..len]).1.is_err());
        }
        for len in 0..fetch.len() {
            assert!(read_fetch(version, &fetch[..len]).1.is_err());
        }
    }
}
