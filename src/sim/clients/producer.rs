//! Producers: idempotent ones with `acks=all`, and careless ones with `acks=1`.

use std::collections::VecDeque;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};

use super::{Link, back_off, rest, route};
use crate::batch::{Builder, Codec, Producer};
use crate::model::{BrokerId, ProducerId, Timestamp};
use crate::sim::cluster::Cluster;
use crate::sim::history::{Breach, Entry, Kind, Target, Value};
use crate::sim::world::sleep;

/// As many as a broker remembers of a producer.
const MAX_BATCHES_IN_FLIGHT: usize = 5;

const KEYS: u8 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader = 1,
    All = -1,
}

/// What a script writes for a key.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Set(u8),
    /// To a value that no connection's standing buffer holds.
    SetLarge(u8),
    Delete(u8),
}

/// Numbers the values of one producer.
struct Writer(Value);

struct Batch {
    entries: Vec<Entry>,
    request: ProduceRequest,
}

impl Writer {
    fn new(cluster: &Cluster) -> Self {
        let writer = cluster.history().new_writer();
        Self(Value { writer, serial: 0 })
    }

    fn entry(&mut self, change: Change) -> Entry {
        self.0.serial += 1;
        let (key, value) = match change {
            Change::Set(key) | Change::SetLarge(key) => (key, Some(self.0)),
            Change::Delete(key) => (key, None),
        };
        Entry { key, value }
    }

    fn random_entries(&mut self, kind: Kind) -> Vec<Entry> {
        let entry = |_| {
            // Some keys are rare, so that their last record grows old.
            let key = fastrand::u8(..=fastrand::u8(..KEYS));
            self.entry(match kind == Kind::Compacted && fastrand::u8(..4) == 0 {
                true => Change::Delete(key),
                false => Change::Set(key),
            })
        };
        (0..fastrand::u8(1..4)).map(entry).collect()
    }
}

impl Batch {
    fn new(cluster: &Cluster, to: Target, entries: Vec<Entry>, by: Producer, acks: Acks) -> Self {
        let most = if fastrand::u8(..24) == 0 { 3000 } else { 100 };
        Self::padded(cluster, to, (entries, fastrand::usize(..most)), by, acks)
    }

    fn padded(
        cluster: &Cluster,
        to: Target,
        (entries, padding): (Vec<Entry>, usize),
        by: Producer,
        acks: Acks,
    ) -> Self {
        cluster.history().sending(to, &entries);
        let mut builder = Builder::new(Codec::None);
        for Entry { key, value } in &entries {
            let value = value.map(|Value { writer, serial }| {
                let padding = vec![0; padding];
                [&writer.to_be_bytes(), &serial.to_be_bytes(), &padding[..]].concat()
            });
            builder.record(Timestamp::now(), Some(&[*key]), value.as_deref());
        }
        let partition = PartitionProduceData::default()
            .with_index(to.id.index)
            .with_records(Some(builder.producer(by).finish().into()));
        let topic = TopicProduceData::default()
            .with_topic_id(to.id.topic.0)
            .with_partition_data(vec![partition]);
        let request = ProduceRequest::default()
            .with_acks(acks as i16)
            .with_timeout_ms(fastrand::i32(1000..5000))
            .with_topic_data(vec![topic]);
        Self { entries, request }
    }
}

/// The base offset, or the refusal.
async fn outcome(link: &mut Link) -> Option<Result<i64, ResponseError>> {
    let reply = link.receive::<ProduceRequest>().await?;
    let partition = &reply.responses[0].partition_responses[0];
    let error = ResponseError::try_from_code(partition.error_code);
    Some(error.map_or(Ok(partition.base_offset), Err))
}

/// Sends one record once. Returns its offset if it is acknowledged.
pub async fn write(
    cluster: &Cluster,
    target: Target,
    broker: BrokerId,
    change: Change,
    acks: Acks,
) -> Option<(i64, Entry)> {
    let entry = Writer::new(cluster).entry(change);
    let padding = if let Change::SetLarge(_) = change {
        300 << 10
    } else {
        0
    };
    let batch = Batch::padded(
        cluster,
        target,
        (vec![entry], padding),
        Producer::NONE,
        acks,
    );
    let mut link = Link::open(broker).await?;
    link.patience = Duration::from_secs(1);
    link.send(&batch.request).await?;
    let outcome = outcome(&mut link).await;
    tracing::info!("{change:?} in {target} on broker {broker} with {acks:?}: {outcome:?}");
    let offset = outcome?.ok()?;
    if acks == Acks::All {
        cluster.history().acknowledged(target, offset, &[entry]);
    }
    Some((offset, entry))
}

/// One record of an idempotent producer, for a script to send when and where it likes.
pub struct Sequenced(Target, Batch);

impl Sequenced {
    pub fn new(cluster: &Cluster, target: Target, base_sequence: i32) -> Self {
        let entries = vec![Writer::new(cluster).entry(Change::Set(0))];
        let by = Producer {
            id: ProducerId(1 << 40),
            epoch: 0,
            base_sequence,
        };
        Self(target, Batch::new(cluster, target, entries, by, Acks::All))
    }

    pub async fn send(&self, cluster: &Cluster, broker: u8) -> Result<i64, ResponseError> {
        let mut link = Link::open(BrokerId(broker.into())).await.expect("it is up");
        link.send(&self.1.request).await.expect("it is up");
        let offset = outcome(&mut link).await.expect("it is up")?;
        (cluster.history()).acknowledged(self.0, offset, &self.1.entries);
        Ok(offset)
    }
}

/// Never sends a batch again, and is promised nothing. Consumers may still see its records.
pub async fn run_careless(cluster: &Cluster, kind: Kind, index: usize) {
    let session = async || -> Option<()> {
        let route = route(cluster, kind, index).await;
        let (mut link, mut writer) = (Link::open(route.leader).await?, Writer::new(cluster));
        loop {
            for _ in 0..fastrand::u8(1..4) {
                let entries = writer.random_entries(kind);
                let batch =
                    Batch::new(cluster, route.target, entries, Producer::NONE, Acks::Leader);
                link.send(&batch.request).await?;
                outcome(&mut link).await?.ok()?;
            }
            rest(cluster).await;
        }
    };
    loop {
        session().await;
        back_off().await;
    }
}

/// One producer id, on one partition.
struct Idempotent<'a> {
    cluster: &'a Cluster,
    target: Target,
    next: Producer,
    writer: Writer,
    unanswered: VecDeque<Batch>,
}

pub async fn run_idempotent(cluster: &Cluster, kind: Kind, index: usize) {
    loop {
        let mut route = route(cluster, kind, index).await;
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let reply = Link::call_once(route.leader, &request).await;
        let Some(reply) = reply.filter(|reply| reply.error_code == 0) else {
            back_off().await;
            continue;
        };
        let mut producer = Idempotent {
            cluster,
            target: route.target,
            next: Producer {
                id: ProducerId(reply.producer_id.0),
                epoch: reply.producer_epoch,
                base_sequence: 0,
            },
            writer: Writer::new(cluster),
            unanswered: VecDeque::new(),
        };
        while route.target.id == producer.target.id {
            let refusal = producer.session(route.leader).await;
            tracing::debug!("{} on broker {}: {refusal:?}", route.target, route.leader);
            if let Some(refusal) = refusal.filter(|refusal| !refusal.is_retriable()) {
                producer.give_up(refusal);
                break;
            }
            back_off().await;
            route = super::route(cluster, kind, index).await;
        }
    }
}

impl Idempotent<'_> {
    /// Lasts until the connection fails, or a batch is refused.
    async fn session(&mut self, leader: BrokerId) -> Option<ResponseError> {
        let mut link = Link::open(leader).await?;
        for batch in &self.unanswered {
            link.send(&batch.request).await?;
        }
        loop {
            let mut burst = fastrand::u8(1..8);
            while burst > 0 || !self.unanswered.is_empty() {
                if burst > 0 && self.unanswered.len() < MAX_BATCHES_IN_FLIGHT {
                    burst -= 1;
                    link.send(self.add_batch()).await?;
                    sleep(Duration::from_micros(fastrand::u64(..1000))).await;
                    continue;
                }
                let base = match outcome(&mut link).await? {
                    Ok(base) => base,
                    Err(refusal) => return Some(refusal),
                };
                let batch = self.unanswered.pop_front().expect("it was sent");
                (self.cluster.history()).acknowledged(self.target, base, &batch.entries);
            }
            rest(self.cluster).await;
        }
    }

    fn add_batch(&mut self) -> &ProduceRequest {
        let (entries, by) = (self.writer.random_entries(self.target.kind), self.next);
        self.next.base_sequence += entries.len() as i32;
        let batch = Batch::new(self.cluster, self.target, entries, by, Acks::All);
        self.unanswered.push_back(batch);
        &self.unanswered.back().expect("just added").request
    }

    /// Where cleaning removes batches, a replica that is built afterwards cannot know them.
    fn give_up(&self, refusal: ResponseError) {
        let forgotten = refusal == ResponseError::OutOfOrderSequenceNumber;
        if self.target.kind == Kind::Plain || !forgotten {
            let details = format!("{}: {:?} got {refusal}", self.target, self.next);
            self.cluster.history().report(Breach::Lost, details);
        }
    }
}
