//! Connections and memory at their limits.

use std::net::TcpStream;

use bobbin::batch::{Builder, Codec};
use bobbin::model::Timestamp;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse, ProduceResponse};

use crate::client::{BY_NAME, batch_of, fetch_request, produce_request};
use crate::connection::frame;
use crate::eventually;
use crate::node::{METRICS_PORT, Node};

#[test]
fn a_malformed_frame_closes_only_its_connection() {
    let node = Node::started(1);
    let mut bystander = node.client(0);
    bystander.create("t", 1, &[]);
    let mut cut = frame(&produce_request("t", 0, batch_of(b"a")), BY_NAME, 1);
    cut.truncate(40);
    cut[..4].copy_from_slice(&36i32.to_be_bytes());
    let frames: [&[u8]; 5] = [
        b"GET / HTTP/1.1\r\n\r\n",
        &[255; 4],
        &[0; 4],
        &[0, 0, 0, 2, 0, 0],
        &cut,
    ];
    for (offset, bytes) in (0..).zip(frames) {
        let mut client = node.client(0);
        client.0.write(bytes);
        assert_eq!(client.0.read_frame(), None);
        assert_eq!(bystander.produce("t", 0, batch_of(b"a")), Ok(offset));
    }
}

#[test]
fn deep_pipelines_of_every_size_are_answered_in_order_within_little_memory() {
    let mut node = Node::new(1);
    node.set("memory.bytes=33554432")
        .set("message.max.bytes=8000000")
        .start();
    node.client(0).create("t", 6, &[]);
    std::thread::scope(|scope| {
        for index in 0..6 {
            let mut client = node.client(0);
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(index as u64);
                let size = |id| {
                    if id == 50 {
                        3_000_000
                    } else {
                        rng.usize(1..1 << rng.clone().u32(2..19))
                    }
                };
                let values: Vec<Vec<u8>> = (0..200)
                    .map(size)
                    .map(|size| vec![size as u8; size])
                    .collect();
                for (id, value) in (0..).zip(&values) {
                    client.0.write(&frame(
                        &produce_request("t", index, batch_of(value)),
                        BY_NAME,
                        id,
                    ));
                }
                for id in 0..200 {
                    let reply: ProduceResponse = client.0.read(BY_NAME, id).unwrap();
                    assert_eq!(
                        reply.responses[0].partition_responses[0].base_offset,
                        i64::from(id)
                    );
                }
                assert!(client.read_all("t", index) == Ok(values));
            });
        }
    });
    eventually("only the tails hold memory", || {
        node.metric("bobbin_memory_bytes") < 20e6
    });
}

#[test]
fn an_idle_connection_is_closed_but_not_one_that_waits_for_records() {
    let mut node = Node::new(1);
    node.start().client(0).create("t", 1, &[]);
    node.stop().set("connections.max.idle.ms=1000").start();
    let (mut idle, mut waiting) = (node.client(0), node.client(0));
    let fetch = fetch_request("t", 0, 0)
        .with_min_bytes(1)
        .with_max_wait_ms(2500);
    assert_eq!(waiting.fetch(&fetch).error_code, 0);
    assert_eq!(idle.0.read_frame(), None);
}

#[test]
fn a_client_past_max_connections_is_served_when_another_leaves() {
    let mut node = Node::new(2);
    node.set("max.connections=1").start();
    let mut first = node.client(0);
    first.create("t", 2, &[]);
    let mut second = node.client(1);
    second.0.write(&frame(&ApiVersionsRequest::default(), 0, 1));
    eventually("the second waits", || {
        node.log().contains("max.connections")
    });
    assert_eq!(node.metric("bobbin_connections{"), 1.0);

    // Leaving is noticed also in the middle of a long poll.
    let index = first
        .leaders("t")
        .iter()
        .position(|&leader| leader == 1)
        .unwrap();
    let fetch = fetch_request("t", index as i32, 0)
        .with_min_bytes(1)
        .with_max_wait_ms(i32::MAX);
    first.0.write(&frame(&fetch, BY_NAME, 2));
    drop(first);
    assert!(second.0.read::<ApiVersionsResponse>(0, 1).is_some());
}

#[test]
fn connections_leave_storage_its_files_under_a_low_limit() {
    let mut node = Node::new(1);
    node.open_files = Some(160);
    let mut producer = node.start().client(0);
    producer.create("t", 50, &[]);
    let _idle: Vec<_> = (0..160).map(|_| node.client(0)).collect();
    let _scrapers: Vec<_> = (0..60)
        .map(|_| TcpStream::connect((node.host, METRICS_PORT)).unwrap())
        .collect();
    eventually("connections wait", || node.log().contains("open files"));
    // So large that it goes straight to a segment, which then stays open.
    let batch = batch_of(&vec![0; 200_000]);
    for index in 0..50 {
        assert_eq!(producer.produce("t", index, batch.clone()), Ok(0));
    }
    node.stop();
}

#[test]
fn a_batch_that_expands_too_far_for_the_core_is_still_checked_and_stored_in_order() {
    let node = Node::started(1);
    let mut client = node.client(0);
    client.create("t", 1, &[]);
    let large = vec![7; 6 << 20];
    let dense = |last: Timestamp| {
        let mut builder = Builder::new(Codec::Zstd);
        builder.record(Timestamp::now(), None, Some(&large));
        builder.record(last, None, Some(b"last")).finish()
    };
    let batches = [
        dense(Timestamp(1 << 60)),
        dense(Timestamp::now()),
        batch_of(b"next"),
    ];
    for (id, batch) in (0..).zip(batches) {
        client
            .0
            .write(&frame(&produce_request("t", 0, batch), BY_NAME, id));
    }
    for (id, code) in (0..).zip([ResponseError::InvalidTimestamp.code(), 0, 0]) {
        let reply: ProduceResponse = client.0.read(BY_NAME, id).unwrap();
        assert_eq!(reply.responses[0].partition_responses[0].error_code, code);
    }
    assert!(client.read_all("t", 0) == Ok(vec![large, b"last".into(), b"next".into()]));
}
