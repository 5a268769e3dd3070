//! Consumers, which read from leaders and from followers.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};

use super::{Link, back_off, operator, rest, route, text};
use crate::batch;
use crate::sim::cluster::Cluster;
use crate::sim::history::{Copy, Entry, Kind, Target, Value, Witness};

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
}

struct Fetched {
    records: Vec<(i64, Entry)>,
    high_watermark: i64,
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

impl Reader<'_> {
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
        for batch in batch::split(reply.records.as_deref().unwrap_or_default()) {
            let (_, batch) = batch.expect("whole batches");
            let header = batch::verify(batch).expect("a sound batch");
            assert!(header.last_offset().0 < reply.high_watermark);
            let keep = |record: batch::Record| records.push((record.offset.0, entry_of(record)));
            batch::for_each_record(batch, keep).expect("sound records");
            *position = header.last_offset().next().0.max(from);
        }
        records.retain(|&(offset, _)| offset >= from);
        (self.cluster.history()).read(self.target, from, &records, self.witness);
        Some(Some(Fetched {
            records,
            high_watermark: reply.high_watermark,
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

/// Reads all that one replica shows. Gives `None` unless that reaches `end`.
pub async fn read_all(cluster: &Cluster, target: Target, by: Witness, end: i64) -> Option<Copy> {
    let (Witness::Consumer(broker) | Witness::Audit(broker)) = by else {
        unreachable!("a reader names its broker");
    };
    let mut reader = Reader {
        cluster,
        link: Link::open(broker).await?,
        target,
        witness: by,
        rack: "elsewhere",
        leader_epoch: -1,
        max_wait_ms: 0,
        max_bytes: 1 << 20,
    };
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
        if position == from {
            return (fetched.high_watermark >= end).then_some(Copy {
                broker,
                start,
                records,
            });
        }
    }
}
