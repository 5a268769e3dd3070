//! `bobbin produce`.

use std::io::Write;
use std::process::Stdio;

use bobbin::batch;
use bobbin::client::producer::partition_for_key;

use crate::client::fetch_request;
use crate::eventually;
use crate::node::Node;
use crate::shell::{ended, node};

/// Each record as `KEY=VALUE`, or as its value if it has no key.
fn stored(node: &Node, topic: &str, partition: i32) -> Vec<String> {
    let (mut leader, mut records) = (node.leader(topic, partition as usize), Vec::new());
    loop {
        let fetched = leader.fetch(&fetch_request(topic, partition, records.len() as i64));
        assert_eq!(fetched.error_code, 0);
        for whole in batch::split(&fetched.records.unwrap()) {
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let push = |record: batch::Record| {
                let key = record.key.map_or(String::new(), |key| text(key) + "=");
                records.push(key + &text(record.value.unwrap()));
            };
            batch::for_each_record(whole.unwrap().1, push).unwrap();
        }
        if records.len() as i64 == fetched.high_watermark {
            return records;
        }
    }
}

#[test]
fn lines_are_the_same_however_they_end() {
    let node = node(&[]);
    let long = "x".repeat(700_000);
    let many = Vec::from_iter((0..50_000).map(|number| format!("line {number}")));
    for (number, (input, expected)) in [
        ("a\n\n b \n".to_owned(), vec!["a", "", " b "]),
        ("a\r\n\r\n b ".into(), vec!["a", "", " b "]),
        ("\u{feff}é\r\na\rb\r\n".into(), vec!["é", "a\rb"]),
        ("\n".into(), vec![""]),
        ("".into(), vec![]),
        (format!("a\n{long}\r\nb"), vec!["a", &long, "b"]),
        (many.join("\r\n"), many.iter().map(String::as_str).collect()),
    ]
    .into_iter()
    .enumerate()
    {
        let topic = format!("t{number}");
        node.run("topics create --partitions 1").arg(&topic).ok();
        let printed = ended(node.run("produce").arg(&topic).fed(input.as_bytes()), 0);
        assert_eq!(printed, Default::default());
        assert!(stored(&node, &topic, 0) == expected, "input {number}");
    }
}

#[test]
fn a_key_ends_at_the_first_separator_and_chooses_the_partition() {
    let node = node(&[]);
    node.run("topics create t --partitions 3").ok();
    let produce = node.run("produce t --key-separator :: --set compression.type=lz4");
    ended(produce.fed(b"a::1::2\r\n\r\nb::\n::3\na::4"), 0);
    let all = [("a", "1::2"), ("b", ""), ("", "3"), ("a", "4")];
    for partition in 0..3 {
        let own = all
            .iter()
            .filter(|(key, _)| partition_for_key(key.as_bytes(), 3) == partition);
        let expected = Vec::from_iter(own.map(|(key, value)| format!("{key}={value}")));
        assert_eq!(stored(&node, "t", partition), expected);
    }
}

#[test]
fn a_line_that_is_not_acknowledged_is_named_and_those_before_it_are_stored() {
    let node = node(&["auto.create.topics.enable=false"]);
    node.run("topics create t --partitions 1").ok();
    node.run("topics create keyed --partitions 1 --config cleanup.policy=compact")
        .ok();
    let huge = format!("c\n{}\nd\n", "x".repeat(2 << 20));
    for (words, input, causes) in [
        (
            "t --key-separator :",
            &b"a:1\nb\nc:3\n"[..],
            ["1 record ack", "line 2 has no key separator"],
        ),
        (
            "t",
            huge.as_bytes(),
            ["line 2 cannot be sent", "max.request.size"],
        ),
        (
            "keyed",
            b"a\nb\n",
            ["0 records acknowledged: line 1 failed", "InvalidRecord"],
        ),
        ("t", b"\xff\xfea\0\n\0", ["0 records", "UTF-16"]),
        ("t --partition 1", b"a\n", ["has 1 partition", "number 1"]),
        ("t --set acks=0", b"a\n", ["acks=0", "acknowledged"]),
        (
            "t --set lingr.ms=1",
            b"a\n",
            ["lingr.ms", "did you mean linger.ms"],
        ),
        (
            "missing --set max.block.ms=300",
            b"a\n",
            ["line 1 cannot be sent", "missing"],
        ),
    ] {
        let (_, message) = ended(node.run(&format!("produce {words}")).fed(input), 1);
        assert!(
            causes.iter().all(|cause| message.contains(cause)),
            "{message}"
        );
    }
    assert_eq!(stored(&node, "t", 0), ["a=1", "c"]);
}

#[test]
fn a_line_is_sent_while_the_input_is_open_and_one_after_the_brokers_death_fails() {
    let mut node = node(&[]);
    node.run("topics create t --partitions 1").ok();
    let mut run = node.run("produce t --timeout 5");
    let mut producer = run.0.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = producer.stdin.take().unwrap();
    input.write_all(b"first\n").unwrap();
    eventually("the line is stored", || stored(&node, "t", 0) == ["first"]);
    node.kill();
    input.write_all(b"second\n").unwrap();
    drop(input);
    let (_, message) = ended(producer.wait_with_output().unwrap(), 1);
    // The kill may also have taken the first one's acknowledgement.
    assert!(message.contains("acknowledged: line "), "{message}");
}
