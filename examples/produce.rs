//! The three ways to send, from a plain thread.
//!
//! `cargo run --example produce -- localhost:9092 orders [client.properties]`

use std::env;

use anyhow::Context;
use bobbin::client::{Config, Producer, producer::Record};

fn main() -> anyhow::Result<()> {
    let arguments = env::args().nth(1).zip(env::args().nth(2));
    let (bootstrap, topic) = arguments.context("expected BOOTSTRAP TOPIC [FILE]")?;
    let file = env::args().nth(3).map(Config::from_file).transpose()?;
    let config = (file.unwrap_or_default())
        .with("bootstrap.servers", bootstrap)?
        .with("compression.type", "lz4")?;
    let producer = Producer::new(&config)?;
    let record: Record = Record::to(&topic).key("customer-7".as_bytes());

    producer.send_and_forget(record.value(b"forgotten"))?;

    producer.send_with(record.value(b"called back"), |outcome| match outcome {
        Ok(delivered) => println!("called back: {delivered:?}"),
        Err(error) => eprintln!("not stored: {error}"),
    })?;

    let delivered = producer.send(record.value(b"waited for"))?.wait()?;
    println!("waited for: {delivered:?}");

    // Fails if the forgotten record has.
    producer.close().wait()?;
    println!("{} records delivered", producer.metrics().delivered);
    Ok(())
}
