//! The records of `__consumer_offsets`, in Kafka's format.
//!
//! A key is its type, the group, and what it is about; a value starts with its version.

mod decode;
mod encode;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{Client, Name};
use crate::model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};

mod key {
    pub const LEGACY_OFFSET: i16 = 0;
    pub const OFFSET: i16 = 1;
    pub const CLASSIC: i16 = 2;
    pub const EPOCH: i16 = 3;
    pub const MEMBER: i16 = 5;
    pub const TARGET_EPOCH: i16 = 6;
    pub const TARGET: i16 = 7;
    pub const HOLDING: i16 = 8;
}

/// What a record says about its group. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// With the topic and the partition.
    Offset(Name, i32, Option<Commit>),
    Classic(Option<Snapshot>),
    Epoch(Option<GroupEpoch>),
    /// This one and the last two name a member.
    Member(Name, Option<Profile>),
    TargetEpoch(Option<i32>),
    Target(Name, Option<Partitions>),
    Holding(Name, Option<Holding>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Commit {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Name,
    pub time: Timestamp,
    /// Old clients may choose the retention. Their record has no room for the topic's id.
    pub expires: Option<Timestamp>,
    pub topic: Option<TopicId>,
}

/// A classic group at the end of a rebalance.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Snapshot {
    pub protocol_type: Name,
    pub generation: i32,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    pub since: Timestamp,
    pub members: Vec<SnapshotMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct SnapshotMember {
    pub id: Name,
    pub instance: Option<Name>,
    pub client: Client,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub subscription: Bytes,
    pub assignment: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct GroupEpoch {
    pub epoch: i32,
    /// Of the subscribed topics' ids and partition counts.
    pub topics_hash: i64,
}

/// Bobbin's own field in a member's record, far from the tags that Kafka counts up from 0.
const PRINCIPAL_TAG: u32 = 16_000;

/// What a member of a consumer group has said about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Profile {
    pub instance: Option<Name>,
    pub rack: Option<Name>,
    pub client: Client,
    pub subscription: Subscription,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Name>,
    /// For a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Subscription {
    /// Sorted, and each once.
    pub topics: Vec<Name>,
    /// Empty for none.
    pub regex: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ClassicProfile {
    pub session_timeout_ms: i32,
    pub protocols: Protocols,
}

/// Names with their metadata, the preferred one first.
pub(super) type Protocols = Vec<(Name, Bytes)>;

pub(super) type Partitions = BTreeSet<PartitionId>;

/// Partitions, each with the member's epoch at which it got it.
pub(super) type Held = BTreeMap<PartitionId, i32>;

/// What a member of a consumer group has been given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Held,
    /// It was told to give these up, and has not confirmed that.
    pub revoking: Held,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    Stable = 0,
    Revoking = 1,
    /// Others still hold partitions of its target.
    Waiting = 2,
}

/// Sorted partitions as the wire has them: each topic once, with its indexes.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for id in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == id.topic => indexes.push(id.index),
            _ => topics.push((id.topic, vec![id.index])),
        }
    }
    topics
}

impl Subscription {
    pub fn set_topics(&mut self, mut topics: Vec<Name>) {
        topics.sort_unstable();
        topics.dedup();
        self.topics = topics;
    }
}

impl Change {
    pub fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Offset(_, _, None)
                | Self::Classic(None)
                | Self::Epoch(None)
                | Self::Member(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
        )
    }
}
