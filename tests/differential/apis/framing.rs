//! Frames, headers and the order of replies, whatever the API.

use std::{thread, time::Duration};

use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, FetchResponse, ListOffsetsResponse, MetadataRequest,
    MetadataResponse, ProduceResponse,
};

use super::{api_versions, fetch, list_offsets, metadata, produce};
use crate::rig::{Session, compare, frame, versions};

fn with_length(content: &[u8]) -> Vec<u8> {
    [&(content.len() as i32).to_be_bytes(), content].concat()
}

/// A header with a null client id. If the version is flexible, `body` starts with its tags.
fn raw(key: i16, version: i16, body: &[u8]) -> Vec<u8> {
    let (key, version) = (key.to_be_bytes(), version.to_be_bytes());
    with_length(&[&key[..], &version, &[0, 0, 0, 1, 0xff, 0xff], body].concat())
}

fn note_whether_answered(s: &mut Session, label: &str, bytes: &[u8]) {
    let mut connection = s.connect();
    connection.write(bytes);
    let outcome = connection.read_frame().map_or("closed", |_| "answered");
    s.note(label, outcome);
}

#[test]
fn a_malformed_frame_closes_only_its_connection() {
    compare("malformed", |s| {
        let cases = [
            ("a negative length", vec![0xff; 4]),
            (
                "a length above the limit",
                104_857_601i32.to_be_bytes().into(),
            ),
            ("HTTP", b"GET / HTTP/1.1\r\n\r\n".into()),
            ("an empty frame", with_length(&[])),
            ("three bytes", with_length(&[0, 18, 0])),
            ("no client id", with_length(&[0, 18, 0, 0, 0, 0, 0, 1])),
            (
                "a cut client id",
                with_length(&[0, 18, 0, 0, 0, 0, 0, 1, 0, 9]),
            ),
            ("a null client id", raw(18, 0, &[])),
            (
                "a client id that is not UTF-8",
                with_length(&[0, 18, 0, 0, 0, 0, 0, 1, 0, 1, 0xff]),
            ),
            ("an unknown API", raw(9_999, 0, &[])),
            ("a negative API key", raw(-1, 0, &[])),
            ("an API that Kafka 4 removed", raw(4, 0, &[0; 40])),
            ("a controller's API", raw(ApiKey::Vote as i16, 0, &[0; 40])),
            (
                "an array longer than its frame",
                raw(3, 1, &[0x7f, 0xff, 0xff, 0xff]),
            ),
            ("endless tags", raw(3, 9, &[0xff; 20])),
            (
                "unknown tags",
                raw(3, 12, &[1, 7, 1, 9, 1, 0, 0, 1, 8, 2, 9, 9]),
            ),
        ];
        for (label, bytes) in cases {
            note_whether_answered(s, label, &bytes);
        }
        s.step("the first connection lives", 3, &api_versions::request());
    });
}

#[test]
fn a_version_out_of_range_or_a_missing_body_closes_the_connection() {
    compare("out-of-range", |s| {
        let advertised = s.call(3, &api_versions::request()).api_keys;
        for key in api_versions::SERVED {
            let api = advertised.iter().find(|api| api.api_key == key as i16);
            let api = api.unwrap_or_else(|| panic!("{key:?} is not advertised"));
            for version in (-1..key.valid_versions().min).chain([api.max_version + 1]) {
                let bytes = raw(api.api_key, version, &[0; 64]);
                note_whether_answered(s, &format!("{key:?} v{version}"), &bytes);
            }
            for version in key.valid_versions().min..=api.max_version {
                let bytes = raw(api.api_key, version, &[0]);
                note_whether_answered(s, &format!("{key:?} v{version} cut"), &bytes);
            }
        }
    });
}

#[test]
fn bytes_after_a_request_are_ignored() {
    compare("trailing", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let mut connection = s.connect();
        let padded = |frame: Vec<u8>| with_length(&[&frame[4..], &[1, 2, 3]].concat());
        for v in versions::<MetadataRequest>() {
            connection.write(&padded(frame(&metadata::request(&[&topic.name]), v, 1)));
            s.record("metadata", v, connection.read::<MetadataResponse>(v, 1));
        }
        for v in [3, 13] {
            let request = produce::request(&topic, 0, produce::batch(&[1]));
            connection.write(&padded(frame(&request, v, 1)));
            s.record("produce", v, connection.read::<ProduceResponse>(v, 1));
        }
    });
}

#[test]
fn a_frame_may_arrive_a_byte_at_a_time() {
    compare("dribble", |s| {
        let mut connection = s.connect();
        for byte in frame(&api_versions::request(), 3, 1) {
            connection.write(&[byte]);
            thread::sleep(Duration::from_millis(1));
        }
        s.record("reply", 3, connection.read::<ApiVersionsResponse>(3, 1));
    });
}

#[test]
fn pipelined_requests_take_effect_and_are_answered_in_order() {
    compare("pipelined", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let write = |id| frame(&produce::request(&topic, 0, produce::batch(&[1])), 9, id);
        let waiting = fetch::request(&topic, &[(0, 2)]).with_max_wait_ms(200);
        let requests = [
            write(1),
            write(2),
            frame(
                &list_offsets::request(&topic, 0, list_offsets::LATEST),
                7,
                3,
            ),
            frame(&waiting, 12, 4),
            write(5),
            frame(&api_versions::request(), 3, 6),
        ];
        let mut c = s.connect();
        c.write(&requests.concat());
        s.record("first write", 9, c.read::<ProduceResponse>(9, 1));
        s.record("second write", 9, c.read::<ProduceResponse>(9, 2));
        s.record("both are seen", 7, c.read::<ListOffsetsResponse>(7, 3));
        s.record("the third is not", 12, c.read::<FetchResponse>(12, 4));
        s.record("third write", 9, c.read::<ProduceResponse>(9, 5));
        s.record("last", 3, c.read::<ApiVersionsResponse>(3, 6));
    });
}

#[test]
fn a_produce_request_that_is_cut_short_appends_nothing() {
    compare("cut-produce", |s| {
        let topic = s.create_topic("t", 2, &[]);
        let mut request = produce::request(&topic, 0, produce::batch(&[1]));
        let second = produce::partition(1, produce::batch(&[1]));
        request.topic_data[0].partition_data.push(second);
        for v in [3, 13] {
            let whole = frame(&request, v, 1);
            note_whether_answered(s, "cut", &with_length(&whole[4..whole.len() - 1]));
        }
        s.step("the logs", 12, &fetch::request(&topic, &[(0, 0), (1, 0)]));
    });
}
