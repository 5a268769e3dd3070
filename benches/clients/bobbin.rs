//! Bobbin's client in the comparison of clients. `drivers.py` describes what it does.

use std::{
    alloc::System,
    env, hint, io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Context, bail};
use bobbin::client::{Config, Consumer, Producer, consumer::Seek, producer::Record};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);

struct Load {
    topic: String,
    size: usize,
    key_size: usize,
    threads: u64,
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [verb, topic, size, key_size, threads, settings @ ..] = &arguments[..] else {
        bail!("expected VERB TOPIC SIZE KEY_SIZE THREADS KEY=VALUE...");
    };
    let load = Load {
        topic: topic.clone(),
        size: size.parse()?,
        key_size: key_size.parse()?,
        threads: threads.parse()?,
    };
    let mut config = Config::default();
    for setting in settings {
        let (key, value) = setting.split_once('=').context("expected KEY=VALUE")?;
        config.set(key, value)?;
    }
    match verb.as_str() {
        "produce" => {
            let producer = Producer::new(&config)?;
            serve_rounds(|records| produce(&producer, &load, records))
        }
        "consume" => {
            let mut consumers = consumers(&config, &load)?;
            serve_rounds(|records| consume(&mut consumers, records))
        }
        _ => bail!("unknown verb {verb}"),
    }
}

/// `round` returns how many records it has moved.
fn serve_rounds(mut round: impl FnMut(u64) -> anyhow::Result<u64>) -> anyhow::Result<()> {
    for line in io::stdin().lines() {
        let region = Region::new(ALLOCATOR);
        let moved = round(line?.parse()?)?;
        let change = region.change();
        println!("{moved} {}", change.allocations + change.reallocations);
    }
    Ok(())
}

fn produce(producer: &Producer, load: &Load, records: u64) -> anyhow::Result<u64> {
    let send_share = || {
        let (mut key, value) = (vec![0; load.key_size], vec![b'v'; load.size]);
        for number in 0..records / load.threads {
            let mut record = Record::to(&load.topic).value(&value[..]);
            if let Some(front) = key.first_chunk_mut() {
                *front = number.to_le_bytes();
                record = record.key(&key[..]);
            }
            let count =
                |outcome: Result<_, _>| _ = ACKNOWLEDGED.fetch_add(outcome.is_ok().into(), Relaxed);
            producer.send_with(record, count).expect("it is taken");
        }
    };
    thread::scope(|scope| (0..load.threads).for_each(|_| _ = scope.spawn(send_share)));
    producer.flush().wait()?;
    Ok(ACKNOWLEDGED.swap(0, Relaxed))
}

fn consumers(config: &Config, load: &Load) -> anyhow::Result<Vec<Consumer>> {
    let start = |thread| {
        let mut consumer = Consumer::new(config)?;
        let mut share = consumer.partitions_of(&load.topic).wait()?;
        share.retain(|it| it.partition as u64 % load.threads == thread);
        consumer.assign(&share)?;
        Ok(consumer)
    };
    (0..load.threads).map(start).collect()
}

fn consume(consumers: &mut [Consumer], records: u64) -> anyhow::Result<u64> {
    let count = AtomicU64::new(0);
    let read_share = |consumer: &mut Consumer| {
        for partition in consumer.assignment() {
            (consumer.seek(&partition, Seek::Offset(Default::default()))).expect("it is assigned");
        }
        while count.load(Relaxed) < records {
            let polled = consumer.poll(Duration::from_millis(10)).wait();
            let (polled, mut sum) = (polled.expect("it can be read"), 0);
            for record in &polled {
                let value = record.value.unwrap_or_default();
                sum += record.key.map_or(0, <[u8]>::len) + value.len() + usize::from(value[0]);
            }
            hint::black_box(sum);
            count.fetch_add(polled.len() as u64, Relaxed);
        }
    };
    thread::scope(|scope| {
        for consumer in consumers {
            scope.spawn(|| read_share(consumer));
        }
    });
    Ok(count.into_inner())
}
