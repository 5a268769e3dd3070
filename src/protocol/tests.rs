//! The hand-written codecs against the `kafka-protocol` crate, at every version.

use bytes::Bytes;
use kafka_protocol::{
    ResponseError,
    messages::{self, ApiKey, fetch_response, produce_request, produce_response},
    protocol::{Encodable, HeaderVersion, Message, StrBytes},
};
use proptest::{prelude::*, test_runner::RngSeed};
use uuid::Uuid;

use super::*;
use crate::model::{BrokerId, LeaderEpoch, Offset, ProducerId, Timestamp, TopicId};

const LEADER: CurrentLeader = CurrentLeader {
    id: BrokerId(10_001),
    epoch: LeaderEpoch(6),
};

#[derive(Clone, Copy)]
struct Topic(&'static str, u128);

impl TopicKey for Topic {
    fn name(&self) -> &str {
        self.0
    }

    fn id(&self) -> TopicId {
        TopicId(Uuid::from_u128(self.1))
    }
}

const ORDERS: Topic = Topic("orders", 1);
const EVENTS: Topic = Topic("events", 2);

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn versions<M: Message>() -> impl Iterator<Item = i16> {
    M::VERSIONS.min..=M::VERSIONS.max
}

fn encoded(message: &impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

/// The frame as the crate alone writes it, after a byte that was in the buffer before.
fn their_frame<R: Encodable + HeaderVersion>(response: &R, version: i16) -> Vec<u8> {
    let header = messages::ResponseHeader::default().with_correlation_id(77);
    let header = encoded(&header, R::header_version(version));
    let body = encoded(response, version);
    let length = ((header.len() + body.len()) as i32).to_be_bytes();
    [&[0xaa][..], &length, &header, &body].concat()
}

/// Long enough for the size of its tagged field to take two bytes.
fn endpoint() -> NodeEndpoint {
    NodeEndpoint {
        id: LEADER.id,
        host: "h".repeat(200),
        port: 49_192,
        rack: Some("rack".into()),
    }
}

fn produce_request() -> messages::ProduceRequest {
    let tag = || Bytes::from_static(b"unknown");
    let partition = |index, records: Option<Vec<u8>>| {
        produce_request::PartitionProduceData::default()
            .with_index(index)
            .with_records(records.map(Bytes::from))
            .with_unknown_tagged_field(3, tag())
    };
    let topic = |topic: Topic, partitions| {
        produce_request::TopicProduceData::default()
            .with_name(text(topic.0).into())
            .with_topic_id(topic.id().0)
            .with_partition_data(partitions)
            .with_unknown_tagged_field(300, tag())
    };
    let orders = vec![partition(4, Some(vec![9; 200])), partition(-1, None)];
    messages::ProduceRequest::default()
        .with_transactional_id(Some(text("txn").into()))
        .with_acks(-1)
        .with_timeout_ms(1_500)
        .with_topic_data(vec![
            topic(ORDERS, orders),
            topic(EVENTS, vec![]),
            topic(EVENTS, vec![partition(0, Some(vec![]))]),
        ])
        .with_unknown_tagged_field(0, tag())
}

#[test]
fn every_header_of_every_api_is_split_from_its_body() {
    for api_key in ApiKey::iter() {
        for version in 0..=api_key.valid_versions().max + 1 {
            let theirs = messages::RequestHeader::default()
                .with_request_api_key(api_key as i16)
                .with_request_api_version(version)
                .with_correlation_id(-5)
                .with_client_id(Some(text("me")))
                .with_unknown_tagged_field(1, Bytes::from_static(b"x"));
            let header = encoded(&theirs, api_key.request_header_version(version));
            let expected = RequestHeader {
                api_key,
                version,
                correlation_id: -5,
                client_id: b"me",
            };
            let frame = [&header[..], b"body"].concat();
            assert_eq!(RequestHeader::parse(&frame), Ok((expected, &b"body"[..])));
            assert!((0..header.len()).all(|end| RequestHeader::parse(&frame[..end]).is_err()));
        }
    }
    let unknown = RequestHeader::parse(&[0x7f; 20]);
    assert_eq!(unknown, Err(Malformed::UnknownApi(0x7f7f)));
}

#[test]
fn a_produce_request_reads_as_the_crate_wrote_it() {
    let theirs = produce_request();
    assert!(versions::<messages::ProduceRequest>().eq(ProduceRequest::VERSIONS));
    for version in ProduceRequest::VERSIONS {
        let body = [encoded(&theirs, version), b"trailing".to_vec()].concat();
        let ours = ProduceRequest::parse(&body, version).unwrap();
        assert_eq!(ours.transactional_id, Some("txn"));
        assert_eq!((ours.acks, ours.timeout_ms), (-1, 1_500));
        assert_eq!((ours.topics().len(), ours.partition_count), (3, 3));
        for (ours, theirs) in ours.topics().zip(&theirs.topic_data) {
            let topic = match version {
                13.. => TopicRef::Id(TopicId(theirs.topic_id)),
                _ => TopicRef::Name(&theirs.name),
            };
            assert_eq!(ours.topic, topic);
            let expected = theirs.partition_data.iter().map(|data| PartitionRecords {
                index: data.index,
                records: data.records.as_deref(),
            });
            assert!(ours.partitions.eq(expected));
        }
    }
}

#[test]
fn a_produce_request_that_is_cut_anywhere_is_malformed() {
    for version in ProduceRequest::VERSIONS {
        let body = encoded(&produce_request(), version);
        for end in 0..body.len() {
            let error = ProduceRequest::parse(&body[..end], version).unwrap_err();
            assert_eq!(error, Malformed::Truncated);
        }
    }
}

#[test]
fn the_partitions_of_a_produce_request_are_limited() {
    let parse = |count| {
        let mut request = produce_request();
        request.topic_data.truncate(1);
        request.topic_data[0].partition_data = vec![Default::default(); count];
        ProduceRequest::parse(&encoded(&request, 9), 9).map(|request| request.partition_count)
    };
    assert_eq!(parse(MAX_PRODUCE_PARTITIONS), Ok(MAX_PRODUCE_PARTITIONS));
    let error = parse(MAX_PRODUCE_PARTITIONS + 1).unwrap_err();
    assert!(matches!(error, Malformed::TooMany { .. }));
}

#[test]
fn a_produce_reply_has_the_crates_bytes() {
    use produce_response::*;
    let stored = |topic| ProducedPartition {
        topic,
        index: 1,
        base_offset: Offset(40),
        log_append_time: Some(Timestamp(99)),
        log_start_offset: Offset(3),
        failure: None,
    };
    let failure = ProduceFailure {
        error: ResponseError::InvalidRecord,
        message: Some("why".into()),
        record_errors: vec![RecordError {
            index: 2,
            message: "no key".into(),
        }],
        current_leader: Some(LEADER),
    };
    let failed = ProducedPartition::failed(ORDERS, 0, failure);
    let ours = ProduceReply {
        partitions: &[failed, stored(ORDERS), stored(EVENTS)],
        endpoints: &[endpoint()],
        throttle_ms: 12,
    };

    let stored = PartitionProduceResponse::default()
        .with_index(1)
        .with_base_offset(40)
        .with_log_append_time_ms(99)
        .with_log_start_offset(3);
    let record_error = BatchIndexAndErrorMessage::default()
        .with_batch_index(2)
        .with_batch_index_error_message(Some(text("no key")));
    let leader = LeaderIdAndEpoch::default()
        .with_leader_id(10_001.into())
        .with_leader_epoch(6);
    let failed = PartitionProduceResponse::default()
        .with_error_code(87)
        .with_base_offset(-1)
        .with_error_message(Some(text("why")))
        .with_record_errors(vec![record_error])
        .with_current_leader(leader);
    let topic = |topic: Topic, partitions| {
        TopicProduceResponse::default()
            .with_name(text(topic.0).into())
            .with_topic_id(topic.id().0)
            .with_partition_responses(partitions)
    };
    let node = NodeEndpoint::default()
        .with_node_id(10_001.into())
        .with_host(text(&endpoint().host))
        .with_port(49_192)
        .with_rack(Some(text("rack")));
    let theirs = ProduceResponse::default()
        .with_throttle_time_ms(12)
        .with_node_endpoints(vec![node])
        .with_responses(vec![
            topic(ORDERS, vec![failed, stored.clone()]),
            topic(EVENTS, vec![stored]),
        ]);

    for version in versions::<ProduceResponse>() {
        let mut out = vec![0xaa];
        ours.encode(&mut out, 77, version);
        assert_eq!(out, their_frame(&theirs, version), "v{version}");
    }
}

fn their_fetch_response(version: i16, records: &[Vec<u8>]) -> messages::FetchResponse {
    use fetch_response::*;
    let read = |records: &Vec<u8>| {
        PartitionData::default()
            .with_partition_index(1)
            .with_high_watermark(30)
            .with_last_stable_offset(20)
            .with_log_start_offset(10)
            .with_aborted_transactions(None)
            .with_records(Some(records.clone().into()))
    };
    let aborted = AbortedTransaction::default()
        .with_producer_id(8.into())
        .with_first_offset(15);
    let diverging = EpochEndOffset::default().with_epoch(2).with_end_offset(25);
    let leader = LeaderIdAndEpoch::default()
        .with_leader_id(10_001.into())
        .with_leader_epoch(6);
    let failed = read(&records[1])
        .with_error_code(6)
        .with_aborted_transactions(Some(vec![aborted]))
        .with_preferred_read_replica(if version >= 11 { 2 } else { -1 }.into())
        .with_diverging_epoch(diverging)
        .with_current_leader(leader);
    let topic = |topic: Topic, partitions| {
        FetchableTopicResponse::default()
            .with_topic(text(topic.0).into())
            .with_topic_id(topic.id().0)
            .with_partitions(partitions)
    };
    let node = NodeEndpoint::default()
        .with_node_id(10_001.into())
        .with_host(text(&endpoint().host))
        .with_port(49_192)
        .with_rack(Some(text("rack")));
    FetchResponse::default()
        .with_throttle_time_ms(12)
        .with_error_code(71)
        .with_session_id(if version >= 7 { 5 } else { 0 })
        .with_node_endpoints(vec![node])
        .with_responses(vec![
            topic(ORDERS, vec![read(&records[0]), failed]),
            topic(EVENTS, vec![read(&records[2])]),
        ])
}

#[test]
fn a_fetch_reply_with_its_gaps_filled_has_the_crates_bytes() {
    let records = [vec![1; 20_000], vec![], vec![3; 127]];
    let read = |topic, records: &[u8]| FetchedPartition {
        high_watermark: Offset(30),
        last_stable_offset: Offset(20),
        log_start_offset: Offset(10),
        records_bytes: records.len(),
        ..FetchedPartition::new(topic, 1)
    };
    let failed = FetchedPartition {
        error: Some(ResponseError::NotLeaderOrFollower),
        aborted_transactions: Some(vec![AbortedTransaction {
            producer_id: ProducerId(8),
            first_offset: Offset(15),
        }]),
        preferred_read_replica: Some(BrokerId(2)),
        diverging_epoch: Some(DivergingEpoch {
            epoch: LeaderEpoch(2),
            end_offset: Offset(25),
        }),
        current_leader: Some(LEADER),
        ..read(ORDERS, &records[1])
    };
    let ours = FetchReply {
        throttle_ms: 12,
        error: Some(ResponseError::InvalidFetchSessionEpoch),
        session_id: 5,
        partitions: &[read(ORDERS, &records[0]), failed, read(EVENTS, &records[2])],
        endpoints: &[endpoint()],
    };

    for version in versions::<messages::FetchResponse>() {
        let (mut out, mut gaps) = (vec![0xaa], Vec::new());
        ours.encode(&mut out, 77, version, |gap| gaps.push(gap));
        assert_eq!(gaps.len(), 2);
        for gap in gaps.iter().rev() {
            out.splice(gap.at..gap.at, records[gap.partition].clone());
        }
        let theirs = their_fetch_response(version, &records);
        assert!(out == their_frame(&theirs, version), "v{version}");
    }
}

#[test]
fn a_general_response_gets_the_header_of_its_api_and_version() {
    fn check<R: Message + Encodable + HeaderVersion + Default>() {
        for version in versions::<R>() {
            let mut out = vec![0xaa];
            encode_response(&mut out, 77, version, &R::default()).unwrap();
            assert_eq!(out, their_frame(&R::default(), version));
        }
    }
    check::<messages::ApiVersionsResponse>();
    check::<messages::MetadataResponse>();
}

#[test]
fn a_response_that_its_version_cannot_hold_appends_nothing() {
    let mut out = vec![0xaa];
    let response = messages::FetchResponse::default().with_session_id(1);
    assert!(encode_response(&mut out, 77, 4, &response).is_err());
    assert_eq!(out, [0xaa]);
}

#[test]
fn a_general_request_may_have_long_strings_and_trailing_bytes() {
    let mut request = produce_request();
    let records = vec![1; 2 * MAX_REQUEST_FIELDS];
    request.topic_data[0].partition_data[0].records = Some(records.into());
    let body = encoded(&request, 12);
    let decoded: messages::ProduceRequest =
        decode_request(&[&body[..], b"trailing"].concat(), 12).unwrap();
    assert!(encoded(&decoded, 12) == body);
}

#[test]
fn the_fields_of_a_general_request_are_limited() {
    // Each topic is an empty name: a length and no bytes.
    let decode = |count: usize| {
        let body = [&(count as i32).to_be_bytes()[..], &vec![0; 2 * count]].concat();
        decode_request::<messages::MetadataRequest>(&body, 1).map(|r| r.topics.unwrap().len())
    };
    assert_eq!(decode(100_000), Ok(100_000));
    let error = decode(MAX_REQUEST_FIELDS - 1).unwrap_err();
    assert!(matches!(error, Malformed::TooMany { .. }), "{error}");
    assert!(decode(4 * MAX_REQUEST_FIELDS).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn junk_never_panics_and_what_parses_can_be_walked(
        version in ProduceRequest::VERSIONS,
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
    ) {
        let mut junk = encoded(&produce_request(), version);
        for (place, byte) in edits {
            *place.get_mut(&mut junk) = byte;
        }
        let _ = RequestHeader::parse(&junk);
        let _ = decode_request::<messages::FetchRequest>(&junk, version);
        let _ = decode_request::<messages::MetadataRequest>(&junk, version);
        let theirs = decode_request::<messages::ProduceRequest>(&junk, version);
        match ProduceRequest::parse(&junk, version) {
            Ok(ours) => {
                let walked: usize = ours.topics().map(|topic| topic.partitions.count()).sum();
                prop_assert_eq!(walked, ours.partition_count);
            }
            Err(error) => prop_assert!(theirs.is_err(), "only we refuse it: {error}"),
        }
    }
}

#[test]
fn a_reply_s_records_may_outnumber_its_fields_and_are_not_copied() {
    use messages::fetch_response::{FetchableTopicResponse, PartitionData};
    let partition = PartitionData::default().with_records(Some(vec![0; 20 << 20].into()));
    let topic = FetchableTopicResponse::default().with_partitions(vec![partition]);
    let reply = messages::FetchResponse::default().with_responses(vec![topic]);
    for version in [11, 17] {
        let mut body = Vec::new();
        reply.encode(&mut body, version).unwrap();
        let body = bytes::Bytes::from(body);
        let read: messages::FetchResponse = decode_reply(body.clone(), version).unwrap();
        let records = read.responses[0].partitions[0].records.as_ref().unwrap();
        assert_eq!(records.len(), 20 << 20);
        assert!(body.as_ptr_range().contains(&records.as_ptr()));
    }
}
