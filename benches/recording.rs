//! What the metrics cost one Produce request that has a turn and a write to itself, as the most
//! costly kind has: `cargo bench --bench recording`.

use std::hint::black_box;
use std::time::Instant;

use bobbin::metrics::{CoreMetrics, Stage};
use bobbin::runtime::{lately, now};
use kafka_protocol::messages::ApiKey;

const REQUESTS: u32 = 10_000_000;

fn main() {
    let metrics = black_box(CoreMetrics::new(&["Produce"]));
    let traffic = metrics.topics.add("topic");
    let began = now();
    let mut last = began;
    for _ in 0..REQUESTS {
        // The other stages end at readings that the core takes anyway.
        for (stage, clock) in [
            (Stage::Queue, now as fn() -> Instant),
            (Stage::Local, lately),
            (Stage::Flush, lately),
            (Stage::Send, lately),
        ] {
            let now = clock();
            metrics
                .stages
                .record(ApiKey::Produce, stage, (now - last) * 1000, 1);
            last = now;
        }
        metrics.record_request(0, black_box(last - began));
        let of_topic = [&traffic.bytes_in, &traffic.messages_in];
        let of_core = [&metrics.bytes_in, &metrics.messages_in];
        let of_network = [&metrics.request_bytes, &metrics.reply_bytes];
        for counter in [of_topic, of_core, of_network].as_flattened() {
            counter.add(black_box(1));
        }
    }
    println!("{:?} for each request", began.elapsed() / REQUESTS);
}
