//! Leaders and coordinators that are killed under producers and consumers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use bobbin::client::{Consumer, Error};
use parking_lot::Mutex;

use crate::{
    consumer::{MOMENT, PROTOCOLS, consumer, numbers, partitions},
    eventually,
    producer::{TextProducer, producer, record},
    rig::{Rig, unique},
};

const PARTITIONS: i32 = 6;

/// With this many records unacknowledged the writer waits, or a slow machine would let them expire.
const MAX_BACKLOG: u64 = 3_000;

/// Stops the load when the test ends, also by a panic.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Returns each partition's values with their offsets, as they were acknowledged.
fn write(producer: &TextProducer, topic: &str, stop: &AtomicBool) -> Vec<Vec<(i64, String)>> {
    let told = Arc::new(Mutex::new(vec![Vec::new(); PARTITIONS as usize]));
    let mut sent = 0;
    while !stop.load(Relaxed) {
        thread::sleep(Duration::from_millis(2));
        if sent as u64 > producer.metrics().delivered + MAX_BACKLOG {
            continue;
        }
        for number in sent..sent + 30 {
            let (told, value, partition) = (told.clone(), number.to_string(), number % PARTITIONS);
            let callback = move |outcome: Result<bobbin::client::producer::Delivered, _>| {
                let offset = outcome.unwrap().offset.unwrap().0;
                told.lock()[partition as usize].push((offset, number.to_string()));
            };
            let record = record(topic, &value).partition(partition);
            producer.send_with(record, callback).unwrap();
        }
        sent += 30;
    }
    producer.flush().wait().unwrap();
    let told = told.lock().clone();
    for (first, own) in (0..).zip(&told) {
        let numbers = (first..sent).step_by(PARTITIONS as usize);
        assert!(numbers.eq(own.iter().map(|it| it.1.parse::<i32>().unwrap())));
    }
    told
}

/// Returns the values of the transactions that were committed, each written to every partition.
fn transact(producer: &TextProducer, topic: &str, stop: &AtomicBool) -> Vec<String> {
    let mut committed = Vec::new();
    for value in (0..)
        .map(|n: u32| n.to_string())
        .take_while(|_| !stop.load(Relaxed))
    {
        producer.begin_transaction().unwrap();
        let send = |partition| producer.send_and_forget(record(topic, &value).partition(partition));
        let sent = (0..PARTITIONS).try_for_each(send);
        match sent.and_then(|()| producer.commit_transaction().wait()) {
            Ok(()) => committed.push(value),
            Err(Error::MustAbort(_)) => producer.abort_transaction().wait().unwrap(),
            Err(other) => panic!("{other:?}"),
        }
    }
    committed
}

/// The only member of a group.
struct Reader {
    topic: String,
    consumer: Mutex<Consumer>,
    /// The numbers that each partition has given.
    read: Mutex<Vec<Vec<i64>>>,
}

impl Reader {
    fn new(rig: &Rig, topic: &str, protocol: &[(&str, &str)], rack: &str) -> Self {
        let own = [
            ("group.id", &*unique("group")),
            ("client.rack", rack),
            ("isolation.level", "read_committed"),
            ("auto.commit.interval.ms", "50"),
        ];
        let mut consumer = consumer(rig, &[protocol, &own]);
        consumer.subscribe([topic]).unwrap();
        Self {
            topic: topic.to_owned(),
            consumer: Mutex::new(consumer),
            read: Mutex::new(vec![Vec::new(); PARTITIONS as usize]),
        }
    }

    fn poll(&self) {
        let records = self.consumer.lock().poll(MOMENT).wait().unwrap();
        let mut read = self.read.lock();
        numbers(&records).for_each(|(partition, number)| read[partition as usize].push(number));
    }

    fn least(&self) -> usize {
        self.read.lock().iter().map(Vec::len).min().unwrap()
    }

    /// It has read exactly what is stored, and its last commit is where it stands.
    fn check(self, rig: &Rig) {
        for partition in 0..PARTITIONS {
            let stored = rig.values(&self.topic, partition).into_iter();
            let stored = Vec::from_iter(stored.map(|value| value.parse::<i64>().unwrap()));
            eventually("the reader is at the end", || {
                let is_behind = || self.read.lock()[partition as usize].len() < stored.len();
                (0..1_000)
                    .take_while(|_| is_behind())
                    .for_each(|_| self.poll());
                !is_behind()
            });
            assert!(
                self.read.lock()[partition as usize] == stored,
                "partition {partition}"
            );
        }
        let consumer = self.consumer.into_inner();
        let (control, positions) = (consumer.control(), consumer.positions());
        consumer.close().wait().unwrap();
        let committed = control
            .committed(&partitions(&self.topic, PARTITIONS))
            .wait();
        let committed = committed.unwrap().into_iter().flatten();
        assert_eq!(
            Vec::from_iter(committed),
            Vec::from_iter(positions.into_iter().map(|it| it.1))
        );
    }
}

#[test]
fn nothing_is_lost_doubled_or_reordered_when_leaders_are_killed() {
    let rig = Rig::exclusive(3);
    let safe = [("min.insync.replicas", "2")];
    let topics = [(); 2].map(|()| rig.topic(PARTITIONS, &safe));
    let writer = producer(&rig.config(&[("linger.ms", "0"), ("batch.size", "200")]));
    let transactor = producer(&rig.config(&[("transactional.id", &unique("id"))]));
    transactor.init_transactions().wait().unwrap();
    // Those with a rack read from one node's replicas, until that is killed.
    let readers = [
        Reader::new(&rig, &topics[0], PROTOCOLS[0], ""),
        Reader::new(&rig, &topics[1], PROTOCOLS[1], "rack-1"),
        Reader::new(&rig, &topics[0], PROTOCOLS[2], "rack-2"),
        Reader::new(&rig, &topics[1], PROTOCOLS[2], "rack-3"),
    ];
    let await_progress = || {
        let before = readers.each_ref().map(Reader::least);
        for (producer, records) in [(&writer, 1_000), (&transactor, 20)] {
            let before = producer.metrics().delivered;
            eventually("progress", || {
                producer.metrics().delivered > before + records
            });
        }
        eventually("the readers get on", || {
            (readers.iter().zip(before)).all(|(reader, before)| reader.least() > before)
        });
    };

    let stop = AtomicBool::new(false);
    let (told, committed) = thread::scope(|scope| {
        let stopper = Stop(&stop);
        let told = scope.spawn(|| write(&writer, &topics[0], &stop));
        let committed = scope.spawn(|| transact(&transactor, &topics[1], &stop));
        for reader in &readers {
            scope.spawn(|| {
                while !stop.load(Relaxed) {
                    reader.poll();
                }
            });
        }
        await_progress();
        for _ in 0..2 {
            let leader = rig.placements(&topics[0])[0].leader_id.0 % 10_000;
            rig.kill(leader);
            await_progress();
            rig.start(leader);
            eventually("every replica is in sync", || {
                let mut placements = topics.iter().flat_map(|topic| rig.placements(topic));
                placements.all(|it| it.isr_nodes.len() == 3)
            });
        }
        drop(stopper);
        (told.join().unwrap(), committed.join().unwrap())
    });

    assert!(writer.metrics().retries > 0);
    for (partition, told) in (0..).zip(told) {
        let stored = (0..).zip(rig.values(&topics[0], partition));
        assert!(stored.eq(told), "partition {partition}");
        assert_eq!(rig.values(&topics[1], partition), committed);
    }
    readers.into_iter().for_each(|reader| reader.check(&rig));
}
