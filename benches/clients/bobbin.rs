//! Bobbin's client in the comparison of clients. `drivers.py` describes what it does.

use std::{
    alloc::System,
    env, io,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use anyhow::{Context, bail};
use bobbin::client::{Config, Producer, producer::Record};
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
