//! The `member` command of the interop suite's client programs, with Bobbin's own consumer.

use std::{io, thread, time::Duration};

use anyhow::{Context, bail};
use bobbin::client::{
    Config, Consumer, TopicPartition,
    consumer::{Control, Listener, Record},
};

struct Reporter;

impl Listener for Reporter {
    fn assigned(&mut self, _: &Control, partitions: &[TopicPartition]) {
        report("assigned", partitions);
    }

    fn revoked(&mut self, _: &Control, partitions: &[TopicPartition]) {
        report("revoked", partitions);
    }
}

fn report(event: &str, partitions: &[TopicPartition]) {
    for TopicPartition { topic, partition } in partitions {
        println!("{event} {topic} {partition}");
    }
}

fn field(bytes: Option<&[u8]>) -> String {
    bytes.map_or("-".into(), |bytes| {
        let digits = bytes.iter().map(|byte| format!("{byte:02x}"));
        format!("x{}", String::from_iter(digits))
    })
}

fn line(record: Record) -> String {
    let TopicPartition { topic, partition } = record.partition;
    let (offset, timestamp) = (record.offset, record.timestamp);
    let (key, value) = (field(record.key), field(record.value));
    let headers = record.headers.iter();
    let headers = String::from_iter(headers.map(|(name, it)| format!(" {name} {}", field(it))));
    format!("{topic} {partition} {offset} {timestamp} {key} {value}{headers}")
}

fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(2).context("usage: member HOST:PORT")?;
    let membership = io::stdin().lines().next().context("no input")??;
    let [group, topic, style, instance @ ..] = &Vec::from_iter(membership.split_whitespace())[..]
    else {
        bail!("expected GROUP TOPIC STYLE [INSTANCE]");
    };
    let mut config = Config::new(&address)
        .with("group.id", group)?
        .with("group.instance.id", instance.concat())?
        .with("auto.offset.reset", "earliest")?
        .with("auto.commit.interval.ms", 200)?;
    let assignor = match *style {
        "eager" => Some("range"),
        "roundrobin" => Some("roundrobin"),
        "cooperative" => Some("cooperative-sticky"),
        "consumer" => None,
        _ => bail!("unknown style {style}"),
    };
    match assignor {
        Some(name) => config
            .set("partition.assignment.strategy", name)?
            .set("heartbeat.interval.ms", 300)?,
        None => config.set("group.protocol", "consumer")?,
    };

    let mut consumer = Consumer::new(&config)?.with_listener(Reporter);
    consumer.subscribe([topic])?;
    let input = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    while !input.is_finished() {
        for record in &consumer.poll(Duration::from_millis(100)).wait()? {
            println!("read {}", line(record));
        }
    }
    Ok(consumer.close().wait()?)
}
