//! What is known of one transactional id. Its latest record holds all of it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::batch::{Identity, Outcome};
use crate::model::{ProducerId, Timestamp};

/// No producer is given a higher epoch, so that one is left for the marker that fences it.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

pub(super) const NO_EPOCH: i16 = Identity::NONE.epoch;

/// What an id takes besides its text and its partitions, with its place among the deadlines.
const ID_BYTES: usize = 320;

/// What a partition takes besides its topic's name.
const MEMBER_BYTES: usize = 80;

/// A partition of a transaction. Kafka's records know topics by name.
pub type Member = (Rc<str>, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// Clients add partitions themselves, and a producer's transactions share its epoch.
    V1,
    /// KIP-890: a write adds its partition, and the end of a transaction raises the epoch.
    V2,
}

impl Protocol {
    /// That of a request, given its API's first version with [`Self::V2`].
    pub fn at(version: i16, first: i16) -> Self {
        if version >= first { Self::V2 } else { Self::V1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Ongoing,
    /// The outcome is final, and markers are on their way.
    Prepare(Outcome),
    Complete(Outcome),
}

impl Phase {
    /// With Kafka's names, in the order of its numbers.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Prepare(Outcome::Commit), "PrepareCommit"),
        (Self::Prepare(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    pub fn number(self) -> usize {
        (Self::ALL.iter().position(|(phase, _)| *phase == self)).expect("all are listed")
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.number()].1
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub producer: Identity,
    /// The epoch that the same producer had before, so that its retries are recognised.
    pub last_epoch: i16,
    /// The id that it had then, if that one's epochs ran out.
    pub previous_id: ProducerId,
    /// The id that it gets when the markers with its last epoch are written.
    pub next_id: ProducerId,
    pub timeout_ms: i32,
    pub phase: Phase,
    /// Sorted.
    pub partitions: Vec<Member>,
    pub updated: Timestamp,
    pub started: Timestamp,
    /// By which the last transaction was ended.
    pub protocol: Protocol,
}

pub(super) fn weight_of_id(id: &str) -> usize {
    ID_BYTES + id.len()
}

pub(super) fn weight_of<'a>(members: impl IntoIterator<Item = &'a Member>) -> usize {
    (members.into_iter().map(|m| MEMBER_BYTES + m.0.len())).sum()
}

impl State {
    /// That of a producer that has only just started.
    pub fn new(producer: Identity, timeout_ms: i32, now: Timestamp) -> Self {
        Self {
            producer,
            last_epoch: NO_EPOCH,
            previous_id: ProducerId::NONE,
            next_id: ProducerId::NONE,
            timeout_ms,
            phase: Phase::Empty,
            partitions: Vec::new(),
            updated: now,
            started: Timestamp::NONE,
            protocol: Protocol::V1,
        }
    }

    /// Who the producer was before its epoch last rose.
    pub fn predecessor(&self) -> Option<Identity> {
        let (id, epoch) = match self.previous_id {
            ProducerId::NONE => (self.producer.id, self.last_epoch),
            id => (id, self.last_epoch),
        };
        (epoch != NO_EPOCH).then_some(Identity { id, epoch })
    }

    /// Who the producer is in its next transaction.
    pub fn successor(&self) -> Identity {
        match self.next_id {
            ProducerId::NONE => self.producer,
            id => Identity { id, epoch: 0 },
        }
    }

    pub fn has(&self, member: &Member) -> bool {
        self.partitions.binary_search(member).is_ok()
    }

    /// Each topic once, with its indexes.
    pub fn topics(&self) -> impl Iterator<Item = (&str, Vec<i32>)> {
        let topics = self.partitions.chunk_by(|a, b| a.0 == b.0);
        topics.map(|all| (&*all[0].0, all.iter().map(|member| member.1).collect()))
    }
}
