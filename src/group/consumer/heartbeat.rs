//! ConsumerGroupHeartbeat, with which members join, stay and leave.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
};

use super::{AWAY, ConsumerGroup, LEAVING, Member};
use crate::config::Config;
use crate::group::record::{Change, Held, Holding, Partitions, Profile, Progress, by_topic};
use crate::group::step::Step;
use crate::group::{Client, MAX_NAME_BYTES, Name, Refusal};
use crate::model::{PartitionId, TopicId};

/// A member that waits for others to release its partitions is told to ask again this soon.
const WAITING_INTERVAL_MS: i32 = 500;

/// Checks what can be checked without the group.
pub fn check_heartbeat(request: &Request, version: i16, config: &Config) -> Result<(), Refusal> {
    let is_blank = |name: &Name| name.trim().is_empty();
    let (epoch, joins) = (request.member_epoch, request.member_epoch == 0);
    let topics = request.subscribed_topic_names.iter().flatten();
    let mut names = (topics.map(|topic| &topic.0).chain([&request.member_id]))
        .chain(request.instance_id.iter().chain(&request.rack_id));
    let fault = if is_blank(&request.member_id) && (version > 0 || !joins) {
        "MemberId can't be empty."
    } else if is_blank(&request.group_id) {
        "GroupId can't be empty."
    } else if request.instance_id.as_ref().is_some_and(is_blank) {
        "InstanceId can't be empty."
    } else if request.rack_id.as_ref().is_some_and(is_blank) {
        "RackId can't be empty."
    } else if names.any(|name| name.len() > MAX_NAME_BYTES) {
        "An id or a topic name is longer than 32767 bytes."
    } else if joins && request.rebalance_timeout_ms == -1 {
        "A joining member must give RebalanceTimeoutMs."
    } else if joins && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) {
        "A joining member must give TopicPartitions as an empty list."
    } else if joins && !has_subscription(request) {
        "A joining member must give SubscribedTopicNames or SubscribedTopicRegex."
    } else if epoch == AWAY && request.instance_id.is_none() {
        "Only a member with an InstanceId can leave with epoch -2."
    } else if epoch < AWAY {
        "MemberEpoch is below -2."
    } else {
        let offered = &config.groups.assignors;
        return match request.server_assignor.as_deref() {
            Some(name) if !offered.iter().any(|known| known == name) => {
                let offered = offered.join(", ");
                let message = format!(
                    "ServerAssignor {name:.100} is not supported. Supported assignors: {offered}."
                );
                Err(Refusal::new(ResponseError::UnsupportedAssignor, message))
            }
            _ => Ok(()),
        };
    };
    Err(Refusal::new(ResponseError::InvalidRequest, fault))
}

fn has_subscription(request: &Request) -> bool {
    request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some()
}

fn check_size(step: &Step, members: usize) -> Result<(), Refusal> {
    let max_size = step.world.config.groups.consumer_max_size;
    if members < max_size {
        return Ok(());
    }
    let message = format!("The group is at its limit, a group.consumer.max.size of {max_size}.");
    Err(Refusal::new(ResponseError::GroupMaxSizeReached, message))
}

impl ConsumerGroup {
    /// Whether a classic group with this many members could take this one, once it is converted.
    pub fn check_first(
        step: &Step,
        request: &Request,
        client: &Client,
        members: usize,
    ) -> Result<(), Refusal> {
        check_size(step, members)?;
        let profile = updated(Profile::default(), request.clone(), client.clone());
        if !(step.memory).has_room(profile.weight(step.group, &request.member_id)) {
            return Err(Refusal::out_of_memory());
        }
        Self::default().subscriptions.check(&profile)
    }

    pub fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        request: Request,
        client: Client,
    ) -> Result<Response, Refusal> {
        let (epoch, instance) = (request.member_epoch, request.instance_id.as_ref());
        if epoch == LEAVING || epoch == AWAY {
            return self.depart(step, request);
        }
        let id = match request.member_id.is_empty() {
            true => TopicId(step.random_id()).to_string().into(),
            false => request.member_id.clone(),
        };
        let owned = request.topic_partitions.as_ref().map(|topics| {
            let ids = topics.iter().flat_map(|owned| {
                let topic = TopicId(owned.topic_id);
                (owned.partitions.iter()).map(move |&index| PartitionId { topic, index })
            });
            ids.collect::<Partitions>()
        });
        let earlier = if epoch == 0 {
            self.predecessor(&id, instance)?
        } else {
            self.member(&id, instance)?
                .check_fence(epoch, owned.as_ref())?;
            Some(id.clone())
        };
        // A client sends every field when it may have missed a reply.
        let is_full = request.rebalance_timeout_ms != -1 && has_subscription(&request);
        let is_full = is_full && owned.is_some();

        let known = earlier.as_ref().map(|id| &self.members[id].profile);
        let is_news = |known: &Profile| says_more(&request) || known.client != client;
        let changed = match known.is_none_or(is_news) {
            true => {
                let profile = updated(known.cloned().unwrap_or_default(), request, client);
                self.enrol(step, earlier.as_ref(), &id, profile)?
            }
            false => false,
        };
        self.follow_topics(step, changed);
        self.retarget(step);
        let is_reassigned = self.reconcile(step, &id, owned.as_ref());

        let member = self.member_mut(&id);
        member.renew(step);
        let mut interval_ms = step.timing().consumer_heartbeat_interval_ms;
        if member.holding.progress == Progress::Waiting {
            interval_ms = interval_ms.min(WAITING_INTERVAL_MS);
        }
        let assignment = (is_full || is_reassigned).then(|| assignment(&member.holding.assigned));
        Ok(Response::default()
            .with_member_epoch(member.holding.epoch)
            .with_member_id(Some(id))
            .with_heartbeat_interval_ms(interval_ms)
            .with_assignment(assignment))
    }

    /// The member whose place a joining one takes, which may be itself.
    fn predecessor(&self, id: &Name, instance: Option<&Name>) -> Result<Option<Name>, Refusal> {
        let Some(holder) = instance.and_then(|instance| self.instances.get(instance)) else {
            return Ok(self.members.contains_key(id).then(|| id.clone()));
        };
        let member = &self.members[holder];
        if holder != id && member.holding.epoch != AWAY && member.profile.classic.is_none() {
            let message = "Another member has this instance id, and has not left the group.";
            return Err(Refusal::new(ResponseError::UnreleasedInstanceId, message));
        }
        Ok(Some(holder.clone()))
    }

    /// Stores a member's profile; it inherits from `earlier`. Returns whether the targets must be
    /// computed anew. A refusal changes nothing.
    pub(super) fn enrol(
        &mut self,
        step: &mut Step,
        earlier: Option<&Name>,
        id: &Name,
        profile: Profile,
    ) -> Result<bool, Refusal> {
        let known = earlier.map(|id| &self.members[id]);
        if known.is_none() {
            check_size(step, self.members.len())?;
        }
        if earlier != Some(id) && self.members.contains_key(id) {
            let message = "The member id belongs to another instance.";
            return Err(Refusal::new(ResponseError::FencedInstanceId, message));
        }
        let before = known.map_or(0, |known| known.profile.weight(step.group, id));
        if !(step.memory).has_room(profile.weight(step.group, id).saturating_sub(before)) {
            return Err(Refusal::out_of_memory());
        }
        self.subscriptions.check(&profile)?;

        let changed = known.map(|known| &known.profile).is_none_or(|known| {
            known.subscription != profile.subscription
                || known.viewer() != profile.viewer()
                || known.assignor != profile.assignor
        });
        let heir = known.filter(|known| earlier != Some(id) || known.holding.epoch == AWAY);
        let estate = heir.map(|known| (known.target.clone(), known.holding.clone()));
        if let Some(earlier) = earlier.filter(|&earlier| earlier != id) {
            self.erase_member(step, earlier);
        }
        if self.members.get(id).is_none_or(|m| m.profile != profile) {
            self.apply(step, Change::Member(id.clone(), Some(profile)));
        }
        if let Some((target, mut holding)) = estate {
            (holding.epoch, holding.previous_epoch) = (0, 0);
            self.apply(step, Change::Target(id.clone(), Some(target)));
            self.apply(step, Change::Holding(id.clone(), Some(holding)));
        }
        Ok(changed)
    }

    fn depart(&mut self, step: &mut Step, request: Request) -> Result<Response, Refusal> {
        let id = request.member_id;
        let member = self.member(&id, request.instance_id.as_ref())?;
        if request.member_epoch == AWAY {
            let holding = Holding {
                epoch: AWAY,
                previous_epoch: member.holding.previous_epoch,
                progress: Progress::Stable,
                assigned: member.holding.assigned.keys().map(|&id| (id, 0)).collect(),
                revoking: Held::new(),
            };
            self.apply(step, Change::Holding(id.clone(), Some(holding)));
            self.member_mut(&id).must_act_by = None;
        } else {
            self.erase_member(step, &id);
            self.follow_topics(step, true);
        }
        Ok(Response::default()
            .with_member_id(Some(id))
            .with_member_epoch(request.member_epoch))
    }
}

impl Member {
    /// The previous epoch passes if the member has only missed the reply with the current one.
    fn check_fence(&self, epoch: i32, owned: Option<&Partitions>) -> Result<(), Refusal> {
        let now = &self.holding;
        let owns_no_more = |owned: &Partitions| owned.iter().all(|p| now.assigned.contains_key(p));
        let missed = epoch < now.epoch && epoch == now.previous_epoch;
        if epoch == now.epoch || (missed && owned.is_some_and(owns_no_more)) {
            return Ok(());
        }
        let message = format!(
            "The member's epoch is {}, not {epoch}. It must give up its partitions and rejoin.",
            now.epoch
        );
        Err(Refusal::new(ResponseError::FencedMemberEpoch, message))
    }
}

/// Most heartbeats leave out all that the profile holds.
fn says_more(request: &Request) -> bool {
    has_subscription(request)
        || request.rebalance_timeout_ms != -1
        || request.rack_id.is_some()
        || request.server_assignor.is_some()
}

fn updated(mut profile: Profile, request: Request, client: Client) -> Profile {
    if let Some(topics) = request.subscribed_topic_names {
        (profile.subscription).set_topics(topics.into_iter().map(|topic| topic.0).collect());
    }
    if let Some(regex) = request.subscribed_topic_regex {
        profile.subscription.regex = regex;
    }
    if request.rebalance_timeout_ms != -1 {
        profile.rebalance_timeout_ms = request.rebalance_timeout_ms;
    }
    Profile {
        instance: request.instance_id.or(profile.instance),
        rack: request.rack_id.or(profile.rack),
        assignor: request.server_assignor.or(profile.assignor),
        client,
        classic: None,
        ..profile
    }
}

fn assignment(assigned: &Held) -> Assignment {
    let topics = by_topic(assigned.keys()).into_iter().map(|(id, indexes)| {
        TopicPartitions::default()
            .with_topic_id(id.0)
            .with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
