//! What the stories about groups share.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, ConsumerProtocolSubscription,
    FindCoordinatorRequest, GroupId, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, ListGroupsRequest, OffsetCommitRequest, SyncGroupRequest,
    consumer_group_heartbeat_request::TopicPartitions,
};
use kafka_protocol::protocol::{Encodable, Request, StrBytes};

use crate::rig::{Connection, Session, Topic, eventually, frame, text};

/// A member of either protocol, at a generation or epoch.
#[derive(Clone)]
pub struct Member {
    pub group: GroupId,
    pub id: StrBytes,
    pub epoch: i32,
}

/// A request on a connection of its own, whose reply may take a while.
pub struct Parked<R: Request>(Connection, i16, std::marker::PhantomData<R>);

impl<R: Request> Parked<R> {
    pub fn reply(mut self) -> R::Response {
        self.0.read(self.1, 1).expect("a reply")
    }
}

pub fn embed(message: &impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(1);
    message.encode(&mut bytes, 1).unwrap();
    bytes.into()
}

pub fn subscription(topic: &Topic) -> ConsumerProtocolSubscription {
    ConsumerProtocolSubscription::default().with_topics(vec![topic.name.0.clone()])
}

pub fn protocol(name: &str, metadata: impl Into<Bytes>) -> JoinGroupRequestProtocol {
    JoinGroupRequestProtocol::default()
        .with_name(text(name))
        .with_metadata(metadata.into())
}

/// Of a protocol type that the broker knows nothing about.
pub fn join(group: &GroupId) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(group.clone())
        .with_session_timeout_ms(60_000)
        .with_rebalance_timeout_ms(60_000)
        .with_protocol_type(text("connect"))
        .with_protocols(vec![protocol("first", "one"), protocol("second", "two")])
}

pub fn consumer_join(
    group: &GroupId,
    subscription: &ConsumerProtocolSubscription,
) -> JoinGroupRequest {
    join(group)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol("range", embed(subscription))])
}

pub fn commit(group: &GroupId, topic: &Topic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(index, offset)| {
        OffsetCommitRequestPartition::default()
            .with_partition_index(index)
            .with_committed_offset(offset)
            .with_committed_leader_epoch(3)
            .with_committed_metadata(Some(text("note")))
    });
    let topic = OffsetCommitRequestTopic::default()
        .with_name(topic.name.clone())
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default()
        .with_group_id(group.clone())
        .with_topics(vec![topic])
}

impl Member {
    pub fn new(group: &GroupId, id: &str) -> Self {
        let (group, id) = (group.clone(), text(id));
        Self {
            group,
            id,
            epoch: 0,
        }
    }

    pub fn joined(group: &GroupId, reply: &JoinGroupResponse) -> Self {
        assert_eq!(reply.error_code, 0);
        Self::new(group, &reply.member_id).at(reply.generation_id)
    }

    pub fn at(&self, epoch: i32) -> Self {
        Self {
            epoch,
            ..self.clone()
        }
    }

    pub fn stranger(&self) -> Self {
        Self::new(&self.group, "stranger").at(self.epoch)
    }

    pub fn of(&self, group: &GroupId) -> Self {
        Self::new(group, &self.id).at(self.epoch)
    }

    pub fn sync(&self, assignments: &[(&Member, Bytes)]) -> SyncGroupRequest {
        let assignments = assignments.iter().map(|(member, bytes)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(member.id.clone())
                .with_assignment(bytes.clone())
        });
        SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.epoch)
            .with_assignments(assignments.collect())
    }

    pub fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.epoch)
    }

    /// For the versions before 3.
    pub fn leave(&self) -> LeaveGroupRequest {
        LeaveGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
    }

    pub fn commit(&self, topic: &Topic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        commit(&self.group, topic, offsets)
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.epoch)
    }

    /// A consumer heartbeat that says nothing new.
    pub fn beat(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(self.epoch)
    }

    /// A consumer heartbeat with every field.
    pub fn full_beat(&self, topic: &Topic, owned: &[i32]) -> ConsumerGroupHeartbeatRequest {
        let owned = TopicPartitions::default()
            .with_topic_id(topic.id)
            .with_partitions(owned.into());
        self.beat()
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![topic.name.clone()]))
            .with_server_assignor(Some(text("range")))
            .with_topic_partitions(Some(Vec::from_iter(
                (!owned.partitions.is_empty()).then_some(owned),
            )))
    }
}

impl Session {
    /// An id of this story's own, whose coordinator is ready.
    pub fn group(&mut self, name: &str) -> GroupId {
        let id = self.name(name).0;
        eventually("the coordinators have loaded", || {
            let found = self.call(3, &FindCoordinatorRequest::default().with_key(id.clone()));
            let beat = self.call(1, &Member::new(&id.clone().into(), "x").at(1).beat());
            let listed = self.call(0, &ListGroupsRequest::default());
            let is_loaded = !(14..=16).contains(&beat.error_code) && listed.error_code == 0;
            (found.error_code == 0 && is_loaded).then_some(())
        });
        id.into()
    }

    pub fn park<R: Request>(&self, version: i16, request: &R) -> Parked<R> {
        let mut connection = self.connect();
        connection.write(&frame(request, version, 1));
        Parked(connection, version, std::marker::PhantomData)
    }

    /// The only member of a classic group, once that is stable.
    pub fn sole_member(
        &mut self,
        request: &JoinGroupRequest,
        assignment: impl Into<Bytes>,
    ) -> Member {
        let version = request.group_instance_id.as_ref().map_or(3, |_| 5);
        let member = Member::joined(&request.group_id, &self.call(version, request));
        self.aliases.member_id(&mut member.id.clone());
        let synced = self.call(3, &member.sync(&[(&member, assignment.into())]));
        assert_eq!(synced.error_code, 0);
        member
    }

    /// Waits until a join on another connection has arrived.
    pub fn until_rebalancing(&mut self, member: &Member) {
        eventually("the group rebalances", || {
            (self.call(3, &member.heartbeat()).error_code == 27).then_some(())
        });
    }

    /// Repeats a full heartbeat until it brings `count` partitions, and notes the member's epoch.
    /// Kafka computes assignments in the background, and at most once a second.
    pub fn until_assigned(
        &mut self,
        member: &mut Member,
        request: ConsumerGroupHeartbeatRequest,
        count: usize,
    ) -> ConsumerGroupHeartbeatResponse {
        eventually("the member has its partitions", || {
            let reply = self.call(1, &request.clone().with_member_epoch(member.epoch));
            assert_eq!(reply.error_code, 0, "{reply:?}");
            member.epoch = reply.member_epoch;
            let topics = &reply.assignment.as_ref()?.topic_partitions;
            let assigned: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
            (assigned == count).then_some(reply)
        })
    }

    /// The only member of a consumer group, with all `count` partitions of the topic.
    pub fn sole_consumer(&mut self, name: &str, topic: &Topic, count: usize) -> Member {
        let mut member = Member::new(&self.group(name), "a");
        let request = member.full_beat(topic, &[]);
        self.until_assigned(&mut member, request, count);
        member
    }
}
