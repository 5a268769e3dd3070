//! `bobbin consume`.

use std::io::{BufRead, BufReader};

use bobbin::client::{Config, Producer, producer::Record};
use rustix::process::{Pid, Signal, kill_process};

use crate::node::Node;
use crate::shell::{ended, node};

/// What stands before `=>` in a line is its key.
fn produce(node: &Node, lines: &str) {
    let producer = Producer::new(&Config::new(&node.address())).unwrap();
    for line in lines.lines() {
        let record = match line.split_once("=>") {
            Some((key, value)) => Record::to("t").key(key.as_bytes()).value(value.as_bytes()),
            None => Record::to("t").value(line.as_bytes()),
        };
        producer.send_and_forget(record).unwrap();
    }
    producer.close().wait().unwrap();
}

fn with_topic(partitions: i32) -> Node {
    let node = node(&["group.initial.rebalance.delay.ms=0"]);
    node.run(&format!("topics create t --partitions {partitions}"))
        .ok();
    node
}

#[test]
fn every_partition_is_printed_to_its_end_with_or_without_keys() {
    let node = with_topic(5);
    assert_eq!(node.run("consume t --from-beginning --exit").ok(), "");
    let lines = Vec::from_iter((0..20_000).map(|number| format!("{number:05}=>é {number}")));
    produce(&node, &lines.join("\n"));

    let keyed = node
        .run("consume t --from-beginning --exit --key-separator =>")
        .ok();
    let mut keyed = Vec::from_iter(keyed.lines());
    keyed.sort_unstable();
    assert!(keyed == lines);
    let plain = node.run("consume t --from-beginning --exit").ok();
    assert_eq!(
        plain.lines().filter(|line| line.starts_with("é ")).count(),
        lines.len()
    );
    assert_eq!(node.run("consume t --exit").ok(), "");
    node.run("consume other")
        .fails("topic \"other\" does not exist");
}

#[test]
fn a_group_goes_on_after_what_was_printed_however_the_command_ended() {
    let node = with_topic(1);
    let consume = |more| node.run(&format!("consume t --from-beginning --group g {more}"));
    produce(&node, "a\nb");
    assert_eq!(consume("--exit").ok(), "a\nb\n");

    produce(&node, "c");
    consume("").ends_quietly_on_a_closed_pipe();
    let mut running = consume("").0.spawn().unwrap();
    let mut output = BufReader::new(running.stdout.take().unwrap()).lines();
    assert_eq!(output.next().unwrap().unwrap(), "c");
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    assert_eq!(ended(running.wait_with_output().unwrap(), 0).1, "");

    produce(&node, "d");
    assert_eq!(consume("--exit").ok(), "d\n");
}

#[test]
fn a_closed_pipe_ends_it_quietly_with_or_without_records_to_print() {
    let node = with_topic(1);
    produce(&node, "a");
    node.run("consume t --from-beginning")
        .ends_quietly_on_a_closed_pipe();
    node.run("consume t").ends_quietly_on_a_closed_pipe();
}
