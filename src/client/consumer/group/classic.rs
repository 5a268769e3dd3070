//! A member under the classic protocol: JoinGroup, SyncGroup and Heartbeat. No I/O.

use std::{collections::BTreeSet, mem, time::Instant};

use bytes::Bytes;
use kafka_protocol::{
    ResponseError::{
        FencedInstanceId, IllegalGeneration, MemberIdRequired, RebalanceInProgress, UnknownMemberId,
    },
    messages::{
        ConsumerProtocolAssignment, ConsumerProtocolSubscription, GroupId, HeartbeatRequest,
        JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
        SyncGroupResponse, consumer_protocol_subscription as wire,
        join_group_request::JoinGroupRequestProtocol, leave_group_request::MemberIdentity,
    },
    protocol::StrBytes,
};

use super::{
    Assignor, Change, Handover, Turn,
    lead::Roster,
    member::{Step, refusal},
};
use crate::{
    client::{
        Error, TopicPartition,
        consumer::{offsets::by_topic, settings::Settings, state::Topics},
        metadata::Metadata,
    },
    protocol::embedded,
};

#[derive(Debug)]
pub struct Classic {
    group: GroupId,
    /// Empty until the coordinator has given one.
    id: StrBytes,
    generation: Option<i32>,
    must_join: bool,
    /// Counting the changes that the application has yet to see.
    owned: BTreeSet<TopicPartition>,
    /// The subscription of the last JoinGroup.
    topics: Topics,
    pub heartbeat_at: Instant,
}

/// What is between a JoinGroup and its SyncGroup.
#[derive(Debug)]
pub struct Joined {
    request: SyncGroupRequest,
    /// Only for the leader.
    pub roster: Option<Roster>,
    /// Not if a static leader has returned to a group that keeps its assignment.
    assignor: Option<Assignor>,
}

impl Classic {
    pub fn new(group: GroupId, now: Instant) -> Self {
        Self {
            group,
            id: StrBytes::default(),
            generation: None,
            must_join: true,
            owned: BTreeSet::new(),
            topics: Topics::new(),
            heartbeat_at: now,
        }
    }

    pub fn identity(&self) -> Option<(StrBytes, i32)> {
        Some((self.id.clone(), self.generation?))
    }

    pub fn next(&mut self, topics: Option<&Topics>, metadata: &Metadata, turn: &mut Turn) -> Step {
        let mut led = turn.handover.led.iter();
        self.must_join |= topics.is_some_and(|topics| *topics != self.topics)
            || led.any(|(name, &size)| size != size_of_topic(metadata, name));
        if let Some(topics) = topics.filter(|_| self.must_join) {
            // As in Java, a member keeps partitions through a rebalance only if every assignor that
            // the group could choose allows for that.
            let mut assignors = turn.settings.assignors.iter();
            let keeps = assignors.all(|&it| it == Assignor::CooperativeSticky);
            let surplus = |it: &TopicPartition| !keeps || !topics.contains(&it.topic);
            (turn.handover).tell(Change::Revoke, self.owned.extract_if(.., surplus));
            if turn.handover.is_settled() {
                self.topics.clone_from(topics);
                return Step::Join(self.join_request(turn.settings));
            }
        }
        match self.generation {
            Some(generation) if self.heartbeat_at <= turn.now => Step::Heartbeat(
                HeartbeatRequest::default()
                    .with_group_id(self.group.clone())
                    .with_member_id(self.id.clone())
                    .with_generation_id(generation)
                    .with_group_instance_id(turn.settings.instance.clone()),
            ),
            joined => Step::Wait(joined.map(|_| self.heartbeat_at)),
        }
    }

    fn join_request(&self, settings: &Settings) -> JoinGroupRequest {
        let owned = self.owned.iter().map(|name| (name, name.partition));
        let owned = by_topic(owned, |name, indexes| {
            let topic = wire::TopicPartition::default().with_topic(name);
            topic.with_partitions(indexes)
        });
        let generation = self.generation.unwrap_or(-1);
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(self.topics.iter().map(|it| it.to_string().into()).collect())
            .with_owned_partitions(owned)
            .with_generation_id(generation)
            .with_rack_id(settings.rack.clone());
        let protocol = |&assignor: &Assignor| {
            // Java leaders before 3.4 look for the generation here.
            let own_data = (assignor == Assignor::CooperativeSticky)
                .then(|| Bytes::copy_from_slice(&generation.to_be_bytes()));
            let subscription = subscription.clone().with_user_data(own_data);
            JoinGroupRequestProtocol::default()
                .with_name(assignor.name().into())
                .with_metadata(embedded::write_subscription(&subscription))
        };
        JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_group_instance_id(settings.instance.clone())
            .with_session_timeout_ms(settings.session_timeout.as_millis() as i32)
            .with_rebalance_timeout_ms(settings.max_poll_interval.as_millis() as i32)
            .with_protocol_type(embedded::CONSUMER.into())
            .with_protocols(settings.assignors.iter().map(protocol).collect())
    }

    /// `None` if the member is to join again.
    pub fn joined(
        &mut self,
        reply: JoinGroupResponse,
        turn: &mut Turn,
    ) -> Result<Option<Joined>, Error> {
        if reply.error_code == MemberIdRequired.code() && self.id.is_empty() {
            self.id = reply.member_id;
            return Ok(None);
        }
        if !self.heed(reply.error_code, "join", turn)? {
            return Ok(None);
        }
        (self.id, self.generation) = (reply.member_id, Some(reply.generation_id));
        turn.handover.led.clear();
        let assignor = reply.protocol_name.as_deref().and_then(Assignor::named);
        let request = SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(reply.generation_id)
            .with_group_instance_id(turn.settings.instance.clone())
            .with_protocol_type(Some(embedded::CONSUMER.into()))
            .with_protocol_name(reply.protocol_name);
        Ok(Some(Joined {
            request,
            roster: (reply.leader == self.id).then(|| Roster::new(reply.members)),
            assignor: assignor.filter(|_| !reply.skip_assignment),
        }))
    }

    /// Takes the reply, and the assignment in it if that could be read.
    pub fn synced(
        &mut self,
        reply: &SyncGroupResponse,
        assignment: ConsumerProtocolAssignment,
        turn: &mut Turn,
    ) -> Result<(), Error> {
        if !self.heed(reply.error_code, "get an assignment from", turn)? {
            return Ok(());
        }
        let (mut assigned, mut is_outdated) = (BTreeSet::new(), false);
        for given in &assignment.assigned_partitions {
            // A static member that returns with other topics is given those it had before.
            match self.topics.get(given.topic.as_str()) {
                Some(topic) => assigned.extend(
                    (given.partitions.iter()).map(|&it| TopicPartition::new(topic.clone(), it)),
                ),
                None => is_outdated |= !given.partitions.is_empty(),
            }
        }
        let (revoked, added) = (&self.owned - &assigned, &assigned - &self.owned);
        // The next round gives away what this one has taken.
        self.must_join = is_outdated || !revoked.is_empty();
        self.owned = assigned;
        self.heartbeat_at = turn.now + turn.settings.heartbeat_interval;
        turn.handover.identity = self.identity().map(|(id, it)| (id.to_string(), it));
        turn.handover.tell(Change::Revoke, revoked);
        turn.handover.tell(Change::Assign, added);
        Ok(())
    }

    pub fn heard(&mut self, code: i16, turn: &mut Turn) -> Result<(), Error> {
        self.heed(code, "stay in", turn)?;
        self.heartbeat_at = turn.now + turn.settings.heartbeat_interval;
        Ok(())
    }

    /// Tells whether `code` is 0. It fails unless joining again is the remedy.
    fn heed(&mut self, code: i16, verb: &str, turn: &mut Turn) -> Result<bool, Error> {
        let Err(error) = refusal(code, None, verb, &self.group) else {
            return Ok(true);
        };
        match error.code() {
            Some(RebalanceInProgress) => self.must_join = true,
            Some(IllegalGeneration) => self.lose(turn.handover),
            Some(code @ (UnknownMemberId | FencedInstanceId)) => {
                self.lose(turn.handover);
                self.id = StrBytes::default();
                turn.handover.fenced = (code == FencedInstanceId).then_some(error);
            }
            _ => return Err(error),
        }
        Ok(false)
    }

    fn lose(&mut self, handover: &mut Handover) {
        handover.lose(mem::take(&mut self.owned));
        handover.led.clear();
        (self.generation, self.must_join) = (None, true);
    }

    /// A static member goes without a word, and its partitions wait for it until its session ends.
    pub fn leave(&mut self, turn: &mut Turn) -> Option<Step> {
        self.lose(turn.handover);
        let id = mem::take(&mut self.id);
        (!id.is_empty() && turn.settings.instance.is_none()).then(|| {
            let member = MemberIdentity::default().with_member_id(id);
            let request = LeaveGroupRequest::default().with_group_id(self.group.clone());
            Step::Leave(request.with_members(vec![member]))
        })
    }
}

impl Joined {
    /// A leader's `metadata` must be fresh for its roster's topics.
    pub fn sync_request(self, metadata: &Metadata, handover: &mut Handover) -> SyncGroupRequest {
        let Some(roster) = self.roster else {
            return self.request;
        };
        let sized = roster.topics().into_iter().map(|name| {
            let size = size_of_topic(metadata, &name);
            (name, size)
        });
        handover.led = sized.collect();
        let shares = self.assignor.map(|it| roster.share(it, &handover.led));
        self.request.with_assignments(shares.unwrap_or_default())
    }
}

/// A member that the leader has left out gets no bytes.
pub fn assignment_in(reply: &SyncGroupResponse) -> Option<ConsumerProtocolAssignment> {
    match reply.assignment.is_empty() {
        true => Some(ConsumerProtocolAssignment::default()),
        false => embedded::read(&reply.assignment),
    }
}

fn size_of_topic(metadata: &Metadata, name: &str) -> usize {
    let layout = metadata.topic(name).and_then(Result::ok);
    layout.map_or(0, |layout| layout.partitions.len())
}
