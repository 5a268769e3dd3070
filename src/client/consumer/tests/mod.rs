//! The consumer's decisions, without sockets or threads.

mod reading;
mod steering;

use std::time::{Duration, Instant};

use kafka_protocol::{
    ResponseError,
    messages::{
        MetadataResponse,
        metadata_response::{MetadataResponsePartition, MetadataResponseTopic},
    },
};
use uuid::Uuid;

use super::{
    Records,
    assignment::Assignment,
    offsets::topic_name,
    partition::{Answer, Errand, Fetched, Ticket},
    settings::Settings,
};
use crate::{
    batch::{Builder, Codec, HEADER_BYTES, Header},
    client::{
        Aborted, Config, ConfigError, Error, Refusal, TopicPartition, metadata::Metadata,
        net::Backoff,
    },
    model::{BrokerId, LeaderEpoch, Offset, Timestamp},
};

const LEADER: BrokerId = BrokerId(1);
const FETCH: Errand = Errand::Fetch(LEADER);

pub fn try_settings(given: &[(&str, &str)]) -> Result<Settings, ConfigError> {
    let mut config = Config::default();
    for (key, value) in given {
        config.set(key, value)?;
    }
    let (first, longest) = (Duration::from_millis(100), Duration::from_millis(800));
    Settings::read(
        &config,
        Backoff { first, longest },
        Duration::from_secs(300),
    )
}

/// A cluster whose topic `t` has this id, and this many partitions, all with one leader.
pub fn cluster(id: u128, partitions: i32, epoch: i32) -> Metadata {
    let partition = |index| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(LEADER.0.into())
            .with_leader_epoch(epoch)
    };
    let topic = MetadataResponseTopic::default()
        .with_name(Some(topic_name("t")))
        .with_topic_id(Uuid::from_u128(id))
        .with_partitions((0..partitions).map(partition).collect());
    let (mut metadata, reply) = (Metadata::default(), MetadataResponse::default());
    metadata
        .update(&reply.with_topics(vec![topic]), true)
        .unwrap();
    metadata
}

pub fn t(partition: i32) -> TopicPartition {
    TopicPartition::new("t", partition)
}

pub fn refused(code: ResponseError) -> Error {
    let message = None;
    Refusal { code, message }.of("go on")
}

/// Gives a built batch its place in a log.
fn stamped(mut batch: Vec<u8>, base: i64, epoch: i32) -> Vec<u8> {
    let mut header = Header::parse(&batch).unwrap();
    header.stamp(Offset(base), LeaderEpoch(epoch));
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    batch
}

/// Each value is its record's offset, as text.
fn batch_with(builder: &mut Builder, offsets: std::ops::Range<i64>) -> Vec<u8> {
    for offset in offsets.clone() {
        builder.record(Timestamp(offset), None, Some(offset.to_string().as_bytes()));
    }
    stamped(builder.finish(), offsets.start, 0)
}

fn batch(offsets: std::ops::Range<i64>) -> Vec<u8> {
    batch_with(&mut Builder::new(Codec::None), offsets)
}

/// An assignment whose broker is played by the test.
struct Rig {
    assignment: Assignment,
    metadata: Metadata,
    settings: Settings,
    now: Instant,
}

impl Rig {
    /// Every partition stands at offset 0.
    fn new(partitions: i32, settings: &[(&str, &str)]) -> Self {
        let mut rig = Self {
            assignment: Assignment::default(),
            metadata: cluster(1, partitions, 0),
            settings: try_settings(settings).unwrap(),
            now: Instant::now(),
        };
        for index in 0..partitions {
            rig.assignment.add(&[t(index)], &rig.settings);
            rig.seek(index, 0);
        }
        rig
    }

    fn seek(&mut self, index: i32, offset: i64) {
        let to = super::Seek::Offset(Offset(offset));
        self.assignment.change(&t(index), |it| it.seek(to));
    }

    /// A second later, when any pause is over.
    fn plan(&mut self) -> Vec<(Errand, Vec<Ticket>)> {
        self.now += Duration::from_secs(1);
        let idle = Default::default();
        let plan = (self.assignment).plan(&self.metadata, &idle, self.now, &self.settings);
        plan.errands.into_iter().collect()
    }

    #[track_caller]
    fn expect(&mut self, errand: Errand) -> Vec<Ticket> {
        let mut plan = self.plan();
        assert_eq!(Vec::from_iter(plan.iter().map(|it| it.0)), [errand]);
        plan.remove(0).1
    }

    fn answer(&mut self, ticket: &Ticket, answer: Result<Answer, Error>) {
        (self.assignment).answer(ticket, answer, self.now, &self.settings);
    }

    /// Gives every partition of the errand that is due the same answer.
    #[track_caller]
    fn serve(&mut self, errand: Errand, answer: impl Fn(&Self) -> Result<Answer, Error>) -> Ticket {
        let mut tickets = self.expect(errand);
        tickets.iter().for_each(|it| self.answer(it, answer(self)));
        tickets.remove(0)
    }

    fn fetched(&self, records: &[u8]) -> Fetched {
        Fetched {
            records: records.to_vec().into(),
            aborted: Aborted::new(Vec::new()),
            charge: self.assignment.prefetched.charge(records.len()),
            end: Offset(100),
            replica: None,
        }
    }

    /// Returns the offset that was asked for.
    #[track_caller]
    fn feed(&mut self, records: &[u8]) -> i64 {
        let ticket = self.serve(FETCH, |rig| Ok(Answer::Fetched(rig.fetched(records))));
        ticket.cursor.offset.0
    }

    fn take(&mut self) -> Result<Records, Error> {
        let taken = self.assignment.take(self.now, &self.settings);
        taken.map(Option::unwrap_or_default)
    }

    #[track_caller]
    fn poll(&mut self) -> Vec<i64> {
        let records = self.take().unwrap();
        let offsets = records.iter().map(|record| {
            assert_eq!(record.value, Some(record.offset.to_string().as_bytes()));
            record.offset.0
        });
        offsets.collect()
    }

    fn position(&self) -> i64 {
        self.assignment.positions(&[t(0)])[0].1.offset.0
    }
}

#[test]
fn a_setting_that_would_do_nothing_or_makes_no_sense_is_refused_by_name() {
    let refusal = |given: &[(&str, &str)]| try_settings(given).unwrap_err().to_string();
    for given in [
        &[("enable.auto.commit", "true")][..],
        &[("group.remote.assignor", "range")],
        &[
            ("session.timeout.ms", "9000"),
            ("group.protocol", "consumer"),
        ],
        &[("heartbeat.interval.ms", "45000")],
        &[("partition.assignment.strategy", "range,sticky")],
        &[("auto.offset.reset", "by_duration:P1Y")],
        &[("auto.offset.reset", "by_duration:PT-1S")],
        &[("max.poll.records", "0")],
    ] {
        assert!(refusal(given).starts_with(given[0].0), "{given:?}");
    }
    let java = "org.apache.kafka.clients.consumer.RoundRobinAssignor, Range";
    let settings = try_settings(&[
        ("partition.assignment.strategy", java),
        ("auto.offset.reset", "by_duration:P1DT2H3M4.5S"),
    ]);
    let settings = settings.unwrap();
    let names = Vec::from_iter(settings.assignors.iter().map(|it| it.name()));
    assert_eq!(names, ["roundrobin", "range"]);
    let span = Duration::from_millis(93_784_500);
    assert_eq!(settings.reset, super::settings::Reset::Ago(span));
}
