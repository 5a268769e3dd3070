//! A coordinator with a clock, topics and a log of its own, and the requests that tests send.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, ConsumerProtocolSubscription,
    GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest,
    SyncGroupRequest, consumer_protocol_subscription::TopicPartition,
};
use kafka_protocol::protocol::Encodable;
use uuid::Uuid;

use crate::batch::{self, Builder, Codec};
use crate::config::{Config, LiveConfig};
use crate::group::{Answer, Client, Coordinator, Memory, Name, Refusal, Waiter, World};
use crate::metadata::{Image, Partition, Record, Topic};
use crate::model::{Timestamp, TopicId};

/// Of the topic `t`, which every rig has.
pub const T: TopicId = TopicId(Uuid::from_u128(0x5eed_0001));
pub const G: Name = Name::from_static_str("g");

pub const SESSION_MS: i32 = 6_000;
pub const REBALANCE_MS: i32 = 20_000;

pub struct Rig {
    config: Config,
    live: LiveConfig,
    pub image: Arc<Image>,
    start: Instant,
    pub ms: i64,
    pub memory: Memory,
    pub coordinator: Coordinator,
    /// The batches that are flushed.
    pub log: Vec<Vec<u8>>,
    /// Counts waiters, topics and loads.
    serial: u64,
}

impl Rig {
    pub fn new(partitions: usize, settings: &[(&str, &str)]) -> Self {
        let short = [
            ("group.consumer.min.session.timeout.ms", "6000"),
            ("group.consumer.session.timeout.ms", "6000"),
            ("group.initial.rebalance.delay.ms", "0"),
            ("cores", "0"),
        ];
        let settings: BTreeMap<_, _> = short.iter().chain(settings).copied().collect();
        let config = Config::from_pairs(settings).unwrap();
        let memory = Memory::new(config.groups.memory_bytes_per_core);
        let mut rig = Self {
            live: Image::default().live_config(&config),
            config,
            image: Arc::default(),
            start: Instant::now(),
            ms: 0,
            coordinator: Coordinator::new(memory.clone(), 0),
            memory,
            log: Vec::new(),
            serial: 0,
        };
        assert_eq!(rig.create_topic("t", partitions), T);
        rig
    }

    pub fn apply(&mut self, record: Record) {
        let mut image = Image::clone(&self.image);
        image.apply(record).unwrap();
        self.image = Arc::new(image);
    }

    pub fn create_topic(&mut self, name: &str, partitions: usize) -> TopicId {
        let id = TopicId(Uuid::from_u128(0x5eed_0000 + u128::from(self.waiter().0)));
        self.apply(Record::TopicCreated(Arc::new(Topic {
            id,
            name: name.into(),
            configs: BTreeMap::new(),
            partitions: Vec::new(),
        })));
        self.grow(id, partitions);
        id
    }

    pub fn grow(&mut self, topic: TopicId, added: usize) {
        let partition = Arc::new(Partition::default());
        self.apply(Record::PartitionsAdded(topic, vec![partition; added]));
    }

    pub fn waiter(&mut self) -> Waiter {
        self.serial += 1;
        Waiter(self.serial)
    }

    pub fn act<T>(&mut self, act: impl FnOnce(&mut Coordinator, World) -> T) -> T {
        let world = World {
            now: self.start + Duration::from_millis(self.ms as u64),
            wall: Timestamp(1_700_000_000_000 + self.ms),
            config: &self.config,
            live: &self.live,
            image: &self.image,
        };
        act(&mut self.coordinator, world)
    }

    /// Lets the time pass, and each deadline come at its own moment.
    pub fn pass(&mut self, ms: impl Into<i64>) {
        let end = self.ms + ms.into();
        while let Some(wake) = self.coordinator.next_wake()
            && let wake = (wake - self.start).as_millis() as i64
            && wake <= end
        {
            self.ms = self.ms.max(wake);
            assert!(self.act(Coordinator::expire));
        }
        self.ms = end;
    }

    pub fn flush(&mut self) {
        self.log
            .extend(self.coordinator.outbox.spool.take_batches());
    }

    /// Loses what is not flushed, and loads the rest.
    pub fn crash(&mut self) {
        self.coordinator = Coordinator::new(self.memory.clone(), self.waiter().0);
        assert_eq!(
            self.memory.used(),
            0,
            "memory is counted that nothing holds"
        );
        for batch in &self.log {
            self.coordinator.load(batch).unwrap();
        }
        for id in self.coordinator.group_ids() {
            self.act(|all, world| all.resume(world, &id));
        }
    }

    pub fn restart(&mut self) {
        self.flush();
        self.crash();
    }

    /// Keeps the last record of each key among the first batches, and no tombstone.
    pub fn compact(&mut self, batches: usize) {
        let mut latest = HashMap::new();
        let mut place = 0;
        for batch in self.log.drain(..batches) {
            let visit = |record: batch::Record| {
                place += 1;
                let value = record.value.map(|value| (place, value.to_vec()));
                latest.insert(record.key.unwrap().to_vec(), value);
            };
            batch::for_each_record(&batch, visit).unwrap();
        }
        let kept = latest
            .into_iter()
            .filter_map(|(key, value)| Some((value?, key)));
        let mut builder = Builder::new(Codec::None);
        for ((_, value), key) in BTreeMap::from_iter(kept) {
            builder.record(Timestamp(0), Some(&key), Some(&value));
        }
        self.log.insert(0, builder.finish());
    }

    pub fn answer(&mut self, waiter: Waiter) -> Option<Answer> {
        let answers = &mut self.coordinator.outbox.answers;
        let place = answers.iter().position(|answer| answer.0 == waiter)?;
        Some(answers.remove(place).1)
    }

    pub fn send_join(&mut self, request: JoinGroupRequest, version: i16) -> Waiter {
        let waiter = self.waiter();
        self.act(|all, world| all.join(world, request, version, Client::default(), waiter));
        waiter
    }

    pub fn send_sync(&mut self, request: SyncGroupRequest) -> Waiter {
        let waiter = self.waiter();
        self.act(|all, world| all.sync(world, request, waiter));
        waiter
    }

    pub fn joined(&mut self, waiter: Waiter) -> Option<JoinGroupResponse> {
        self.answer(waiter).map(|answer| match answer {
            Answer::Join(response) => response,
            Answer::Sync(_) => panic!("not the answer to a join"),
        })
    }

    /// For a join that is answered at once.
    pub fn join(&mut self, request: JoinGroupRequest) -> JoinGroupResponse {
        let waiter = self.send_join(request, 3);
        self.joined(waiter).expect("an answer")
    }

    /// The only member of a classic group, once that is stable.
    pub fn sole_member(&mut self, request: JoinGroupRequest) -> JoinGroupResponse {
        let member = self.join(request);
        self.send_sync(sync(&member));
        assert_eq!(self.state(), "Stable");
        member
    }

    pub fn heartbeat(&mut self, id: &Name, generation: i32) -> i16 {
        let request = HeartbeatRequest::default()
            .with_group_id(GroupId(G))
            .with_member_id(id.clone())
            .with_generation_id(generation);
        let result = self.act(|all, world| all.heartbeat(world, &request));
        result.err().map_or(0, |error| error.code())
    }

    pub fn beat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        self.act(|all, world| all.consumer_heartbeat(world, request, Client::default()))
    }

    /// Returns the first partition's error code.
    pub fn commit(&mut self, mut request: OffsetCommitRequest) -> i16 {
        let reply = self.act(|all, world| all.commit(world, &mut request, 9, None));
        reply.topics[0].partitions[0].error_code
    }

    /// Each with its topic, partition and metadata.
    pub fn offsets(&mut self) -> Vec<(String, i32, i64, String)> {
        let request = OffsetFetchRequestGroup::default().with_group_id(GroupId(G));
        let topics = self.act(|all, world| all.fetch(world, &request.with_topics(None), 9, false));
        let mut offsets = Vec::new();
        for topic in topics.unwrap() {
            offsets.extend(topic.partitions.into_iter().map(|p| {
                let (name, metadata) = (topic.name.to_string(), p.metadata.unwrap().to_string());
                (name, p.partition_index, p.committed_offset, metadata)
            }));
        }
        offsets
    }

    pub fn state(&self) -> String {
        let group = self.coordinator.list().find(|group| group.group_id.0 == G);
        group.map_or("Dead".into(), |group| group.group_state.to_string())
    }
}

pub fn name(text: &str) -> Name {
    text.to_owned().into()
}

pub fn embed(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(1);
    message.encode(&mut bytes, 1).unwrap();
    bytes.into()
}

/// Of a consumer of `t`.
pub fn join(member: &str, owned: &[i32]) -> JoinGroupRequest {
    let owned =
        (TopicPartition::default().with_topic(name("t").into())).with_partitions(owned.into());
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(vec![name("t")])
        .with_owned_partitions(vec![owned]);
    let protocol = JoinGroupRequestProtocol::default().with_name(name("range"));
    JoinGroupRequest::default()
        .with_group_id(GroupId(G))
        .with_member_id(name(member))
        .with_session_timeout_ms(SESSION_MS)
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_protocol_type(name("consumer"))
        .with_protocols(vec![protocol.with_metadata(embed(&subscription))])
}

pub fn sync(member: &JoinGroupResponse) -> SyncGroupRequest {
    SyncGroupRequest::default()
        .with_group_id(GroupId(G))
        .with_member_id(member.member_id.clone())
        .with_generation_id(member.generation_id)
}

/// A full heartbeat of a consumer of `t`.
pub fn beat(member: &str, epoch: i32, owned: &[i32]) -> ConsumerGroupHeartbeatRequest {
    let owned = (TopicPartitions::default().with_topic_id(T.0)).with_partitions(owned.into());
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId(G))
        .with_member_id(name(member))
        .with_member_epoch(epoch)
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_subscribed_topic_names(Some(vec![name("t").into()]))
        .with_topic_partitions(Some(vec![owned]))
}

/// The indexes in a reply, whatever their topic.
pub fn assigned(reply: &ConsumerGroupHeartbeatResponse) -> Vec<i32> {
    let topics = reply.assignment.iter().flat_map(|a| &a.topic_partitions);
    topics.flat_map(|topic| topic.partitions.clone()).collect()
}

/// From outside the group, unless a member is added.
pub fn commit(topic: &str, index: i32, offset: i64, metadata: &str) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default()
        .with_partition_index(index)
        .with_committed_offset(offset)
        .with_committed_metadata(Some(name(metadata)));
    let topic = OffsetCommitRequestTopic::default().with_name(name(topic).into());
    OffsetCommitRequest::default()
        .with_group_id(GroupId(G))
        .with_topics(vec![topic.with_partitions(vec![partition])])
}
