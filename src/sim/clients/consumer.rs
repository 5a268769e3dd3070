//! Consumers, which read from leaders and from followers.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use super::isolation::Isolation;
use super::{Link, back_off, operator, rest, route, text};
use crate::batch::{self, Outcome};
use crate::model::BrokerId;
use crate::sim::cluster::Cluster;
use crate::sim::history::{Copy, Entry, Kind, Target, Value, Witness};

/// What the ledger of a partition has for each marker and each record of a transaction. Compaction
/// may remove it, and its transaction's checks say when.
const OF_A_TRANSACTION: Entry = Entry {
    key: u8::MAX - 1,
    value: None,
};

struct Reader<'a> {
    cluster: &'a Cluster,
    link: Link,
    target: Target,
    witness: Witness,
    /// With one, a follower too says when an offset is out of its range.
    rack: &'static str,
    leader_epoch: i32,
    max_wait_ms: i32,
    max_bytes: i32,
    committed_only: bool,
}

struct Fetched {
    records: Vec<(i64, Entry)>,
    /// The offsets and keys of the records of committed transactions.
    committed: Vec<(i64, u8)>,
    high_watermark: i64,
    /// How far this consumer may read.
    end: i64,
}

fn entry_of(record: batch::Record) -> Entry {
    let number = |bytes: &[u8]| u32::from_be_bytes(*bytes.first_chunk().expect("a whole value"));
    Entry {
        key: record.key.expect("every record has a key")[0],
        value: record.value.map(|value| Value {
            writer: number(value),
            serial: number(&value[4..]),
        }),
    }
}

fn broker_of(reader: Witness) -> BrokerId {
    let (Witness::Consumer(broker) | Witness::Audit(broker)) = reader else {
        unreachable!("a reader names its broker");
    };
    broker
}

impl<'a> Reader<'a> {
    /// One that takes all there is, and does not wait.
    async fn thorough(cluster: &'a Cluster, target: Target, witness: Witness) -> Option<Self> {
        Some(Self {
            cluster,
            link: Link::open(broker_of(witness)).await?,
            target,
            witness,
            rack: "elsewhere",
            leader_epoch: -1,
            max_wait_ms: 0,
            max_bytes: 1 << 20,
            committed_only: cluster.history().has_transactions(),
        })
    }

    /// Moves `position` past what it returns. The inner `None` says that it is out of range.
    async fn fetch(&mut self, position: &mut i64) -> Option<Option<Fetched>> {
        let partition = FetchPartition::default()
            .with_partition(self.target.id.index)
            .with_current_leader_epoch(self.leader_epoch)
            .with_fetch_offset(*position)
            .with_partition_max_bytes(self.max_bytes);
        let topic = FetchTopic::default()
            .with_topic_id(self.target.id.topic.0)
            .with_partitions(vec![partition]);
        let request = FetchRequest::default()
            .with_max_wait_ms(self.max_wait_ms)
            .with_min_bytes(1)
            .with_isolation_level(self.committed_only.into())
            .with_rack_id(text(self.rack))
            .with_topics(vec![topic]);
        let reply = self.link.call(&request).await?;
        let reply = reply.responses.first()?.partitions.first()?;
        match ResponseError::try_from_code(reply.error_code) {
            None => {}
            Some(ResponseError::OffsetOutOfRange) => return Some(None),
            Some(_) => return None,
        }
        let (from, mut records) = (*position, Vec::new());
        let (mut isolation, mut committed) = (Isolation::new(reply), Vec::new());
        let end = match self.committed_only {
            true => reply.last_stable_offset,
            false => reply.high_watermark,
        };
        for batch in batch::split(reply.records.as_deref().unwrap_or_default()) {
            let (_, batch) = batch.expect("whole batches");
            let header = batch::verify(batch).expect("a sound batch");
            assert!(header.last_offset().0 < end.min(reply.high_watermark));
            let is_judged = self.committed_only && header.is_transactional();
            let outcome = is_judged.then(|| isolation.judge(&header, batch)).flatten();
            let keep = |record: batch::Record| {
                let offset = record.offset.0;
                if !header.is_transactional() {
                    return records.push((offset, entry_of(record)));
                }
                records.push((offset, OF_A_TRANSACTION));
                if let Some(outcome) = outcome {
                    let (entry, mut history) = (entry_of(record), self.cluster.history());
                    history.judged(self.target, (offset, entry), outcome, self.witness);
                    committed.extend((outcome == Outcome::Commit).then_some((offset, entry.key)));
                }
            };
            batch::for_each_record(batch, keep).expect("sound records");
            *position = header.last_offset().next().0.max(from);
        }
        records.retain(|&(offset, _)| offset >= from);
        (self.cluster.history()).read(self.target, from, &records, self.witness);
        Some(Some(Fetched {
            records,
            committed,
            high_watermark: reply.high_watermark,
            end,
        }))
    }
}

pub async fn run(cluster: &Cluster, kind: Kind, index: usize) {
    let mut position = 0;
    let mut session = async || -> Option<()> {
        let route = route(cluster, kind, index).await;
        let any = fastrand::choice(&route.replicas).copied();
        let broker = any.filter(|_| fastrand::bool()).unwrap_or(route.leader);
        let mut reader = Reader {
            cluster,
            link: Link::open(broker).await?,
            target: route.target,
            witness: Witness::Consumer(broker),
            rack: fastrand::choice(["", "elsewhere"])?,
            leader_epoch: fastrand::choice([-1, route.leader_epoch])?,
            max_wait_ms: fastrand::i32(100..450),
            max_bytes: fastrand::i32(500..20_000),
            committed_only: cluster.history().has_transactions() && fastrand::u8(..4) > 0,
        };
        position = (position - fastrand::i64(0..30)).max(0);
        for _ in 0..fastrand::u8(5..30) {
            match reader.fetch(&mut position).await? {
                Some(fetched) if fetched.records.is_empty() => rest(cluster).await,
                Some(_) => {}
                None => position = operator::log_start(cluster, route.target).await?,
            }
        }
        Some(())
    };
    loop {
        session().await;
        back_off().await;
    }
}

/// Whether the leader's last stable offset has reached its high watermark.
pub async fn is_stable(cluster: &Cluster, target: Target) -> Option<bool> {
    let (broker, mut position) = (
        cluster.leader(target)?,
        operator::log_start(cluster, target).await?,
    );
    let mut reader = Reader::thorough(cluster, target, Witness::Audit(broker)).await?;
    reader.max_bytes = 1;
    let fetched = reader.fetch(&mut position).await??;
    Some(fetched.end == fetched.high_watermark)
}

/// Reads all that one replica shows. Gives `None` unless that reaches `end`.
pub async fn read_all(cluster: &Cluster, target: Target, by: Witness, end: i64) -> Option<Copy> {
    let (mut reader, mut committed) = (
        Reader::thorough(cluster, target, by).await?,
        BTreeMap::new(),
    );
    let (mut position, mut records, mut start) = (0, BTreeMap::new(), 0);
    loop {
        let from = position;
        let Some(fetched) = reader.fetch(&mut position).await? else {
            // A follower's own retention may have gone further than the leader's.
            position = operator::log_start(cluster, target).await?.max(from + 1);
            start = (position < end).then_some(position)?;
            continue;
        };
        records.extend(fetched.records);
        committed.extend(fetched.committed);
        if position == from {
            return (fetched.end >= end).then_some(Copy {
                broker: broker_of(by),
                committed,
                start,
                records,
            });
        }
    }
}
