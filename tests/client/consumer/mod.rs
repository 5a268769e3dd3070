//! The consumer.

mod bad_input;
mod groups;
mod reading;
mod security;
mod truncation;

use std::time::Duration;

use bobbin::client::{
    Consumer, Producer, TopicPartition,
    consumer::{Records, Utf8},
    producer::Record,
};

use crate::{eventually, rig::Rig};

type Settings<'a> = &'a [(&'a str, &'a str)];

/// Eager, cooperative, and the broker's own assignment.
pub const PROTOCOLS: [Settings; 3] = [
    &[("heartbeat.interval.ms", "100")],
    &[
        ("heartbeat.interval.ms", "100"),
        ("partition.assignment.strategy", "cooperative-sticky"),
    ],
    &[("group.protocol", "consumer")],
];

pub const MOMENT: Duration = Duration::from_millis(20);

/// It starts at the beginning, unless `settings` say otherwise.
pub fn consumer(rig: &Rig, settings: &[Settings]) -> Consumer {
    let usual = [
        ("auto.offset.reset", "earliest"),
        ("fetch.max.wait.ms", "50"),
    ];
    Consumer::new(&rig.config(&[&usual[..], &settings.concat()].concat())).unwrap()
}

/// Runs `test` under each of the protocols, side by side.
fn under_each_protocol(test: impl Fn(Settings) + Sync) {
    std::thread::scope(|scope| {
        for protocol in PROTOCOLS {
            let test = &test;
            scope.spawn(move || test(protocol));
        }
    });
}

pub fn partitions(topic: &str, count: i32) -> Vec<TopicPartition> {
    Vec::from_iter((0..count).map(|index| TopicPartition::new(topic, index)))
}

fn send(producer: &Producer, to: &TopicPartition, number: i64) {
    let value = number.to_string();
    let record = Record::to(&to.topic).partition(to.partition);
    (producer.send_and_forget(record.value(value.as_bytes()))).unwrap();
}

/// Writes the `numbers` to each of the partitions.
fn write(rig: &Rig, to: &[TopicPartition], numbers: std::ops::Range<i64>) {
    let producer = Producer::new(&rig.config(&[])).unwrap();
    numbers.for_each(|number| to.iter().for_each(|to| send(&producer, to, number)));
    producer.close().wait().unwrap();
}

/// Each record's partition and number.
pub fn numbers(records: &Records) -> impl Iterator<Item = (i32, i64)> {
    records.iter().map(|record| {
        let text = record.deserialize(&Utf8, &Utf8).unwrap().value.unwrap();
        (record.partition.partition, text.parse().unwrap())
    })
}

/// Polls until there are at least `count` numbers.
#[track_caller]
fn read(consumer: &mut Consumer, count: usize) -> Vec<i64> {
    let mut read = Vec::new();
    eventually("the records arrive", || {
        read.extend(numbers(&consumer.poll(MOMENT).wait().unwrap()).map(|it| it.1));
        read.len() >= count
    });
    read
}

#[track_caller]
fn next_error(consumer: &mut Consumer) -> bobbin::client::Error {
    let mut error = None;
    eventually("a poll fails", || {
        error = consumer.poll(MOMENT).wait().err();
        error.is_some()
    });
    error.unwrap()
}

fn committed(consumer: &Consumer, partition: &TopicPartition) -> Option<i64> {
    let stored = consumer.committed(std::slice::from_ref(partition)).wait();
    stored.unwrap().remove(0).map(|it| it.offset.0)
}
