//! A simulated consumer of either protocol. It behaves as stock clients do, and gives up its
//! partitions when it has not heard from the coordinator for a session.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self as Code, MemberIdRequired, RebalanceInProgress};
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{ConsumerGroupHeartbeatResponse, JoinGroupResponse};

use super::rig::{self, G, Rig, SESSION_MS, T, name};
use crate::group::record::Partitions;
use crate::group::{Answer, Name, Waiter, embedded};
use crate::model::PartitionId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Eager,
    Cooperative,
    Consumer,
}

#[derive(Debug)]
pub enum Reply {
    Parked(Answer),
    Heartbeat(i16),
    Beat(Result<ConsumerGroupHeartbeatResponse, Code>),
    /// With the partition and the offset.
    Commit(i16, i32, i64),
}

/// What became of a request.
pub enum Sent {
    Parked(Waiter),
    Answered(Reply),
}

#[derive(Debug)]
enum Next {
    /// For a member of the consumer protocol: a full heartbeat.
    Join,
    Sync(Box<JoinGroupResponse>),
    Heartbeat,
}

#[derive(Debug)]
pub struct Player {
    pub style: Style,
    instance: Option<Name>,
    pub id: Name,
    epoch: i32,
    next: Next,
    pub owned: Vec<i32>,
    /// What it owned when it last joined.
    claimed: Vec<i32>,
    sent_at: i64,
    lease_ends: i64,
    leads: bool,
    /// The topic's size in its last assignment as the leader, and in the one under way.
    pub planned_for: usize,
    planning_for: Option<usize>,
}

impl Player {
    pub fn new(style: Style, instance: Option<Name>, serial: u64) -> Self {
        Self {
            style,
            instance,
            id: match style {
                Style::Consumer => name(&format!("member-{serial}")),
                _ => Name::default(),
            },
            epoch: 0,
            next: Next::Join,
            owned: Vec::new(),
            claimed: Vec::new(),
            sent_at: 0,
            lease_ends: 0,
            leads: false,
            planned_for: 0,
            planning_for: None,
        }
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.next, Next::Heartbeat)
    }

    /// Returns what it has just had to give up.
    pub fn check_lease(&mut self, now: i64) -> Vec<i32> {
        if now < self.lease_ends || self.owned.is_empty() {
            return Vec::new();
        }
        self.next = Next::Join;
        std::mem::take(&mut self.owned)
    }

    pub fn commit(&self, rig: &mut Rig, partition: i32, offset: i64) -> i16 {
        let request = rig::commit("t", partition, offset, "").with_member_id(self.id.clone());
        rig.commit(request.with_generation_id_or_member_epoch(self.epoch))
    }

    pub fn send(&mut self, rig: &mut Rig) -> Sent {
        self.sent_at = rig.ms;
        if self.style == Style::Consumer {
            let mut request = self.beat(self.epoch);
            if self.is_at_rest() {
                (request.subscribed_topic_names, request.topic_partitions) = (None, None);
                request.rebalance_timeout_ms = -1;
            }
            return Sent::Answered(Reply::Beat(rig.beat(request).map_err(|r| r.error)));
        }
        let size = rig.image.topic("t").unwrap().partitions.len();
        match &self.next {
            Next::Heartbeat if !self.leads || self.planned_for == size => {
                Sent::Answered(Reply::Heartbeat(rig.heartbeat(&self.id, self.epoch)))
            }
            Next::Sync(joined) => {
                let assigns = self.leads && !joined.skip_assignment;
                self.planning_for = assigns.then_some(size);
                let plan = if assigns {
                    plan(joined, rig)
                } else {
                    Vec::new()
                };
                Sent::Parked(rig.send_sync(rig::sync(joined).with_assignments(plan)))
            }
            _ => {
                self.next = Next::Join;
                if self.style == Style::Eager {
                    self.owned.clear();
                }
                self.claimed = self.owned.clone();
                let request = rig::join(&self.id, &self.owned);
                Sent::Parked(
                    rig.send_join(request.with_group_instance_id(self.instance.clone()), 9),
                )
            }
        }
    }

    fn beat(&self, epoch: i32) -> kafka_protocol::messages::ConsumerGroupHeartbeatRequest {
        rig::beat(&self.id, epoch, &self.owned).with_instance_id(self.instance.clone())
    }

    /// A static member of the classic protocol leaves without a word.
    pub fn leave(self, rig: &mut Rig) {
        match (self.style, &self.instance) {
            (Style::Consumer, None) => drop(rig.beat(self.beat(-1))),
            (Style::Consumer, Some(_)) => drop(rig.beat(self.beat(-2))),
            (_, None) => {
                let who = MemberIdentity::default().with_member_id(self.id);
                rig.act(|all, world| all.leave(world, &G, &[who]));
            }
            (_, Some(_)) => {}
        }
    }

    pub fn miss_reply(&mut self) {
        if self.style == Style::Consumer || !self.is_at_rest() {
            self.next = Next::Join;
        }
    }

    pub fn receive(&mut self, reply: Reply, rig: &Rig) {
        let code = match reply {
            Reply::Commit(..) => return,
            Reply::Heartbeat(code) => code,
            Reply::Beat(Err(error)) => error.code(),
            Reply::Beat(Ok(reply)) => {
                self.epoch = reply.member_epoch;
                self.next = Next::Heartbeat;
                if reply.assignment.is_some() && rig::assigned(&reply) != self.owned {
                    (self.owned, self.next) = (rig::assigned(&reply), Next::Join);
                }
                0
            }
            Reply::Parked(Answer::Join(reply)) if reply.error_code == MemberIdRequired.code() => {
                return self.id = reply.member_id;
            }
            Reply::Parked(Answer::Join(reply)) if reply.error_code == 0 => {
                (self.id, self.epoch) = (reply.member_id.clone(), reply.generation_id);
                self.leads = reply.leader == reply.member_id;
                self.next = Next::Sync(Box::new(reply));
                0
            }
            Reply::Parked(Answer::Sync(reply)) if reply.error_code == 0 => {
                let assigned = embedded::assignment(&reply.assignment, &rig.image).unwrap();
                self.owned = assigned.iter().map(|id| id.index).collect();
                self.planned_for = self.planning_for.unwrap_or(self.planned_for);
                let has_revoked = self.claimed.iter().any(|index| !self.owned.contains(index));
                self.next = if has_revoked {
                    Next::Join
                } else {
                    Next::Heartbeat
                };
                0
            }
            Reply::Parked(Answer::Join(reply)) => reply.error_code,
            Reply::Parked(Answer::Sync(reply)) => reply.error_code,
        };
        match Code::try_from_code(code) {
            None => self.lease_ends = self.sent_at + i64::from(SESSION_MS),
            Some(RebalanceInProgress) => self.next = Next::Join,
            Some(error) => {
                (self.owned, self.epoch, self.next) = (Vec::new(), 0, Next::Join);
                if self.style != Style::Consumer && error != Code::IllegalGeneration {
                    self.id = Name::default();
                }
            }
        }
    }
}

/// Deals the partitions out in turn, but for those that another member still claims.
fn plan(joined: &JoinGroupResponse, rig: &Rig) -> Vec<SyncGroupRequestAssignment> {
    let mut claims = BTreeMap::<PartitionId, Vec<usize>>::new();
    for (place, member) in joined.members.iter().enumerate() {
        let subscription = embedded::subscription(&member.metadata).unwrap();
        for id in embedded::owned(&subscription, &rig.image) {
            claims.entry(id).or_default().push(place);
        }
    }
    let size = rig.image.topic("t").unwrap().partitions.len();
    let shares = joined.members.iter().enumerate().map(|(place, member)| {
        let dealt = (place..size).step_by(joined.members.len());
        let dealt = dealt.map(|index| PartitionId {
            topic: T,
            index: index as i32,
        });
        let is_free = |id: &PartitionId| claims.get(id).is_none_or(|by| *by == [place]);
        let share: Partitions = dealt.filter(is_free).collect();
        SyncGroupRequestAssignment::default()
            .with_member_id(member.member_id.clone())
            .with_assignment(embedded::encode_assignment(
                &share,
                &member.metadata,
                &rig.image,
            ))
    });
    shares.collect()
}
