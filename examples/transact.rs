//! Writes two records, of which `read_committed` consumers see both or neither.
//!
//! `cargo run --example transact -- localhost:9092 orders`

use std::env;

use anyhow::Context;
use bobbin::client::{Config, Error, Producer, producer::Record};

fn main() -> anyhow::Result<()> {
    let arguments = env::args().nth(1).zip(env::args().nth(2));
    let (bootstrap, topic) = arguments.context("expected BOOTSTRAP TOPIC")?;
    let producer = Producer::new(&Config::new(&bootstrap).with("transactional.id", "transfers")?)?;
    producer.init_transactions().wait()?;

    let outcome = transfer(&producer, &topic);
    if let Err(Error::MustAbort(_)) = outcome {
        // After this the producer could begin another transaction.
        producer.abort_transaction().wait()?;
    }
    Ok(outcome?)
}

fn transfer(producer: &Producer, topic: &str) -> Result<(), Error> {
    producer.begin_transaction()?;
    for (account, change) in [("a", "-5"), ("b", "+5")] {
        let record = Record::to(topic).key(account.as_bytes());
        producer.send_and_forget(record.value(change.as_bytes()))?;
    }
    producer.commit_transaction().wait()
}
