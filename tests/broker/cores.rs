//! Each core is a broker.

use kafka_protocol::messages::FetchResponse;

use crate::client::{BY_NAME, batch_of, fetch_request, idempotent_batch, produce_request};
use crate::connection::frame;
use crate::eventually;
use crate::node::{Node, PORT};

#[test]
fn another_cores_partition_is_refused_with_a_hint_at_its_leader() {
    let node = Node::started(2);
    let mut first = node.client(0);
    assert_eq!(first.0.port(), PORT);
    first.create("t", 2, &[]);
    let other = first
        .leaders("t")
        .iter()
        .position(|&leader| leader == 10_001)
        .unwrap() as i32;

    let reply = first.call(&produce_request("t", other, batch_of(b"a")), BY_NAME);
    let result = &reply.responses[0].partition_responses[0];
    assert_eq!((result.error_code, result.base_offset), (6, -1));
    assert_eq!(result.current_leader.leader_id.0, 10_001);
    assert_eq!(reply.node_endpoints[0].port, i32::from(PORT + 100));
    let fetched = first.fetch(&fetch_request("t", other, 0));
    assert_eq!(
        (fetched.error_code, fetched.current_leader.leader_id.0),
        (6, 10_001)
    );
    assert_eq!(node.client(1).read_all("t", other), Ok(Vec::new()));
}

#[test]
fn a_topic_that_one_core_has_announced_is_known_to_all() {
    let node = Node::started(2);
    let mut clients = [node.client(0), node.client(1)];
    for round in 0..20 {
        let topic = format!("t{round}");
        clients[0].create(&topic, 2, &[]);
        let results = [0, 1].map(|index| clients[1].produce(&topic, index, batch_of(b"a")));
        assert!(
            results.contains(&Ok(0)) && results.contains(&Err(6)),
            "{results:?}"
        );
    }
}

#[test]
fn a_topic_created_again_at_once_is_empty_and_the_old_files_go() {
    let mut node = Node::started(2);
    for round in 0..6u8 {
        node.client(0).create("t", 3, &[]);
        for index in 0..3 {
            let value = vec![round; 300_000];
            let mut leader = node.leader("t", index);
            assert_eq!(leader.produce("t", index as i32, batch_of(&value)), Ok(0));
            assert!(leader.read_all("t", index as i32) == Ok(vec![value]));
        }
        node.client(1).delete("t");
        if round % 3 == 2 {
            node.kill().start();
        }
    }
    eventually("the files are gone", || {
        (0..3).all(|index| !node.path(&format!("bobbin-data/t-{index}")).exists())
    });
}

#[test]
fn deleting_a_topic_ends_its_waiting_fetches() {
    let node = Node::started(1);
    let mut consumer = node.client(0);
    consumer.create("t", 1, &[]);
    let waiting = fetch_request("t", 0, 0)
        .with_min_bytes(1)
        .with_max_wait_ms(i32::MAX);
    consumer.read_all("t", 0).unwrap();
    consumer.0.write(&frame(&waiting, BY_NAME, 5));
    node.client(0).delete("t");
    let reply: FetchResponse = consumer.0.read(BY_NAME, 5).unwrap();
    assert_eq!(reply.responses[0].partitions[0].error_code, 3);
}

#[test]
fn a_new_producers_second_batch_waits_for_its_refused_first() {
    let node = Node::started(1);
    let mut producer = node.client(0);
    assert_eq!(
        producer.produce("t", 0, idempotent_batch(0, b"first")),
        Err(3)
    );
    node.client(0).create("t", 1, &[]);
    assert_eq!(
        producer.produce("t", 0, idempotent_batch(1, b"second")),
        Err(45)
    );
    assert_eq!(
        producer.produce("t", 0, idempotent_batch(0, b"first")),
        Ok(0)
    );
    assert_eq!(
        producer.produce("t", 0, idempotent_batch(1, b"second")),
        Ok(1)
    );
}

#[test]
fn metrics_count_what_all_cores_did() {
    let node = Node::started(2);
    node.client(0).create("t", 2, &[]);
    let batch = batch_of(b"value");
    for index in 0..2 {
        node.leader("t", index)
            .produce("t", index as i32, batch.clone())
            .unwrap();
    }
    node.leader("t", 0).read_all("t", 0).unwrap();
    let size = batch.len() as f64;
    for (series, value) in [
        (
            "bobbin_request_duration_seconds_count{api=\"Produce\"}",
            2.0,
        ),
        ("bobbin_request_duration_seconds_count{api=\"Fetch\"}", 1.0),
        ("bobbin_messages_in_total", 2.0),
        ("bobbin_bytes_in_total", 2.0 * size),
        ("bobbin_messages_out_total", 1.0),
        ("bobbin_bytes_out_total", size),
    ] {
        assert_eq!(node.metric(series), value, "{series}");
    }
}
