//! Sends JSON from Tokio, with a header that an interceptor adds.
//!
//! `cargo run --example produce_async -- localhost:9092 orders`

use std::env;

use anyhow::Context;
use bobbin::client::{
    BoxError, Config, Verbatim,
    producer::{Builder, Draft, Interceptor, Record},
};

#[derive(serde::Serialize)]
struct Order {
    spools: u32,
}

struct Origin;

impl Interceptor<str, Order> for Origin {
    fn on_send<'a>(&'a self, draft: &mut Draft<'a, '_, str, Order>) -> Result<(), BoxError> {
        draft.add_header("origin", Some(b"shop"));
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments = env::args().nth(1).zip(env::args().nth(2));
    let (bootstrap, topic) = arguments.context("expected BOOTSTRAP TOPIC")?;
    let json = |order: &Order, out: &mut Vec<u8>| serde_json::to_writer(out, order);
    let producer = Builder::new(Verbatim, json)
        .interceptor(Origin)
        .build(&Config::new(&bootstrap))?;

    // Waiting for each outcome before the next record would leave one record in each batch.
    let mut deliveries = Vec::new();
    for spools in 1..=3 {
        let order = Order { spools };
        let record = Record::to(&topic).key("customer-7").value(&order);
        deliveries.push(producer.send_async(record).await?);
    }
    for delivery in deliveries {
        println!("{:?}", delivery.await?);
    }
    Ok(producer.close().await?)
}
