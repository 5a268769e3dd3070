//! Reads a topic as a member of a group, on Tokio, until it has caught up.
//!
//! ```sh
//! cargo run --example consume -- localhost:9092 orders
//! ```

use std::time::Duration;

use anyhow::Context;
use bobbin::client::{
    Config, Consumer, TopicPartition,
    consumer::{Control, Listener, Utf8},
};

struct Announcer;

impl Listener for Announcer {
    fn assigned(&mut self, _: &Control, partitions: &[TopicPartition]) {
        eprintln!("now also reading {} partitions", partitions.len());
    }
}

fn has_caught_up(consumer: &Consumer) -> bool {
    let assigned = consumer.assignment();
    !assigned.is_empty() && assigned.iter().all(|it| consumer.lag(it) == Some(0))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (servers, topic) =
        (arguments.next().zip(arguments.next())).context("usage: consume HOST:PORT TOPIC")?;
    let config = Config::new(&servers)
        .with("group.id", format!("readers-of-{topic}"))?
        .with("group.protocol", "consumer")?
        .with("auto.offset.reset", "earliest")?
        .with("isolation.level", "read_committed")?;
    let mut consumer = Consumer::new(&config)?.with_listener(Announcer);
    consumer.subscribe([topic])?;

    // Each poll commits, from time to time, what the polls before it have returned.
    while !has_caught_up(&consumer) {
        for record in &consumer.poll(Duration::from_millis(200)).await? {
            let text = record.deserialize(&Utf8, &Utf8)?;
            let value = text.value.unwrap_or("null");
            println!("{} at {}: {value}", record.partition, record.offset);
        }
    }
    Ok(consumer.close().await?)
}
