//! The producer.

mod bad_input;
mod faults;
mod pipeline;
mod transactions;

use bobbin::client::{
    Config, Producer, Verbatim,
    producer::{Builder, Record},
};

pub type TextProducer = Producer<str, str>;

pub fn producer(config: &Config) -> TextProducer {
    Builder::new(Verbatim, Verbatim).build(config).unwrap()
}

/// For partition 0.
pub fn record<'a>(topic: &'a str, value: &'a str) -> Record<'a, str, str> {
    Record::to(topic).partition(0).value(value)
}

/// So long that only a full batch or a flush sends anything.
const NO_HURRY: (&str, &str) = ("linger.ms", "3600000");
