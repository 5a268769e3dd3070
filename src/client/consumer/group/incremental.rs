//! A member under `group.protocol=consumer` (KIP-848), where the coordinator assigns and
//! heartbeats carry everything. No I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use kafka_protocol::{
    ResponseError::{FencedInstanceId, FencedMemberEpoch, UnknownMemberId},
    messages::{
        ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, GroupId,
        consumer_group_heartbeat_request::TopicPartitions,
    },
    protocol::StrBytes,
};

use super::{
    Change, Handover, Turn,
    member::{Step, refusal},
};
use crate::{
    client::{
        Error, TopicPartition,
        consumer::{offsets::topic_name, state::Topics},
        metadata::Metadata,
    },
    model::{PartitionId, TopicId, random_uuid},
};

/// The epochs with which a member joins, leaves, and leaves with its place kept for it.
const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_NOW: i32 = -2;

#[derive(Debug)]
pub struct Incremental {
    group: GroupId,
    id: StrBytes,
    epoch: i32,
    /// The coordinator's last word on what this member should have.
    target: Option<BTreeSet<PartitionId>>,
    /// Some of the target has not been put to the application yet.
    is_behind: bool,
    /// Counting the changes that the application has yet to see.
    owned: BTreeMap<PartitionId, TopicPartition>,
    /// What heartbeats report: `owned`, and what the application has not let go of yet.
    held: BTreeSet<PartitionId>,
    must_report: bool,
    /// The subscription that the coordinator has. `None` after a heartbeat without a good reply,
    /// and the next then says everything.
    told: Option<Topics>,
    /// That of the heartbeat under way.
    telling: Topics,
    pub heartbeat_at: Instant,
}

impl Incremental {
    pub fn new(group: GroupId, now: Instant) -> Self {
        Self {
            group,
            id: random_uuid().to_string().into(),
            epoch: JOINING,
            target: None,
            is_behind: false,
            owned: BTreeMap::new(),
            held: BTreeSet::new(),
            must_report: false,
            told: None,
            telling: Topics::new(),
            heartbeat_at: now,
        }
    }

    pub fn identity(&self) -> Option<(StrBytes, i32)> {
        (self.epoch > JOINING).then(|| (self.id.clone(), self.epoch))
    }

    /// Whether the target names a topic that the metadata lacks.
    pub fn wants_metadata(&self, handover: &Handover) -> bool {
        self.is_behind && handover.is_settled()
    }

    pub fn next(&mut self, topics: Option<&Topics>, metadata: &Metadata, turn: &mut Turn) -> Step {
        let can_join = topics.is_some_and(|it| !it.is_empty()) && turn.handover.is_settled();
        if self.epoch == JOINING && !can_join {
            return Step::Wait(None);
        }
        // A reply that was lost may have replaced the target.
        if self.is_behind && self.told.is_some() && turn.handover.is_settled() {
            self.pursue(metadata, turn.handover);
        }
        let reports = self.must_report && turn.handover.is_settled();
        let news = topics.filter(|&topics| self.told.as_ref() != Some(topics));
        if !reports && news.is_none() && self.heartbeat_at > turn.now {
            return Step::Wait(Some(self.heartbeat_at));
        }
        if reports {
            self.held = self.owned.keys().copied().collect();
            self.must_report = false;
        }
        let says_all = self.told.take().is_none();
        if let Some(news) = news {
            self.telling.clone_from(news);
        }
        let mut request = self.request(self.epoch, turn);
        if says_all {
            request.rack_id = turn.settings.rack.clone();
            request.rebalance_timeout_ms = turn.settings.max_poll_interval.as_millis() as i32;
            request.server_assignor = turn.settings.remote_assignor.clone();
        }
        if says_all || news.is_some() {
            let names = self.telling.iter().map(|name| topic_name(name));
            request.subscribed_topic_names = Some(names.collect());
        }
        if says_all || reports {
            let held = Vec::from_iter(&self.held);
            let topics = held.chunk_by(|a, b| a.topic == b.topic).map(|run| {
                let topic = TopicPartitions::default().with_topic_id(run[0].topic.0);
                topic.with_partitions(run.iter().map(|it| it.index).collect())
            });
            request.topic_partitions = Some(topics.collect());
        }
        Step::Beat(request)
    }

    fn request(&self, epoch: i32, turn: &Turn) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(epoch)
            .with_instance_id(turn.settings.instance.clone())
    }

    /// Puts to the application as much of the target as the metadata has names for.
    fn pursue(&mut self, metadata: &Metadata, handover: &mut Handover) {
        let Some(target) = &self.target else { return };
        let named = metadata.topics();
        let names = named.filter_map(|(name, layout)| Some((layout.id?, name)));
        let names: BTreeMap<TopicId, &str> = names.collect();
        let revoked = self.owned.extract_if(.., |id, _| !target.contains(id));
        let revoked = Vec::from_iter(revoked.map(|(_, name)| name));
        let mut added = Vec::new();
        for id in target {
            if let Some(&name) = names
                .get(&id.topic)
                .filter(|_| !self.owned.contains_key(id))
            {
                let name = TopicPartition::new(Arc::from(name), id.index);
                added.push(name.clone());
                self.owned.insert(*id, name);
                self.held.insert(*id);
            }
        }
        self.is_behind = self.owned.len() < target.len();
        if !self.is_behind || !revoked.is_empty() || !added.is_empty() {
            self.must_report = true;
            handover.tell(Change::Revoke, revoked);
            handover.tell(Change::Assign, added);
        }
    }

    pub fn heard(
        &mut self,
        reply: ConsumerGroupHeartbeatResponse,
        turn: &mut Turn,
    ) -> Result<(), Error> {
        let message = reply.error_message.as_deref();
        if let Err(error) = refusal(reply.error_code, message, "be a member of", &self.group) {
            let was_member = self.epoch != JOINING;
            match error.code() {
                Some(FencedMemberEpoch | UnknownMemberId) if was_member => {}
                Some(FencedInstanceId) => turn.handover.fenced = Some(error),
                _ => return Err(error),
            }
            self.lose(turn.handover);
            return Ok(());
        }
        if let Some(id) = reply.member_id.filter(|id| !id.is_empty()) {
            self.id = id;
        }
        self.epoch = reply.member_epoch.max(JOINING);
        self.told = Some(self.telling.clone());
        let interval = reply.heartbeat_interval_ms.max(1) as u64;
        self.heartbeat_at = turn.now + Duration::from_millis(interval);
        turn.handover.identity = Some((self.id.to_string(), self.epoch));
        if let Some(assignment) = reply.assignment {
            let ids = assignment.topic_partitions.iter().flat_map(|given| {
                let topic = TopicId(given.topic_id);
                (given.partitions.iter()).map(move |&index| PartitionId { topic, index })
            });
            let target = Some(ids.collect());
            self.is_behind |= target != self.target;
            self.target = target;
        }
        Ok(())
    }

    fn lose(&mut self, handover: &mut Handover) {
        handover.lose(mem::take(&mut self.owned).into_values());
        self.held.clear();
        (self.epoch, self.target, self.told) = (JOINING, None, None);
        (self.is_behind, self.must_report) = (false, false);
    }

    pub fn leave(&mut self, turn: &mut Turn) -> Option<Step> {
        let was_member = self.epoch != JOINING;
        self.lose(turn.handover);
        let epoch = match turn.settings.instance {
            Some(_) => LEAVING_FOR_NOW,
            None => LEAVING,
        };
        was_member.then(|| Step::Farewell(self.request(epoch, turn)))
    }
}
