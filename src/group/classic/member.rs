//! A member of a classic group.

use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::{Join, join_refused, sync_refused};
use crate::group::record::{Protocols, SnapshotMember};
use crate::group::step::Step;
use crate::group::{Client, Memory, Name, Waiter};
use crate::runtime::Charge;

/// What a member takes besides its names and metadata.
pub(super) const MEMBER_BYTES: usize = 600;

pub(super) struct Member {
    pub instance: Option<Name>,
    pub client: Client,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub protocols: Protocols,
    /// From the last rebalance that was completed.
    pub assignment: Bytes,
    /// It does not count while the member waits for a reply.
    pub session_ends: Option<Instant>,
    pub joining: Option<Waiter>,
    pub syncing: Option<Waiter>,
    /// It has not asked for its assignment in this generation.
    pub owes_sync: bool,
    /// Without the assignment.
    pub weight: usize,
    charge: Option<Charge>,
}

impl Member {
    pub fn new(id: &Name, join: Join, memory: &Memory) -> Self {
        let mut member = Self {
            weight: join.weight(id),
            instance: join.instance,
            client: join.client,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
            assignment: Bytes::new(),
            session_ends: None,
            joining: None,
            syncing: None,
            owes_sync: false,
            charge: None,
        };
        member.assign(Bytes::new(), memory);
        member
    }

    pub fn restore(stored: SnapshotMember, protocol: Option<Name>, memory: &Memory) -> Self {
        let join = Join {
            instance: stored.instance,
            client: stored.client,
            rebalance_timeout_ms: stored.rebalance_timeout_ms,
            session_timeout_ms: stored.session_timeout_ms,
            protocols: vec![(protocol.unwrap_or_default(), stored.subscription)],
            ..Join::default()
        };
        let mut member = Self::new(&stored.id, join, memory);
        member.assign(stored.assignment, memory);
        member
    }

    pub fn snapshot(&self, id: &Name, protocol: Option<&Name>) -> SnapshotMember {
        SnapshotMember {
            id: id.clone(),
            instance: self.instance.clone(),
            client: self.client.clone(),
            rebalance_timeout_ms: self.rebalance_timeout_ms,
            session_timeout_ms: self.session_timeout_ms,
            subscription: self.metadata(protocol),
            assignment: self.assignment.clone(),
        }
    }

    pub fn assign(&mut self, assignment: Bytes, memory: &Memory) {
        self.charge = Some(memory.charge(self.weight + assignment.len()));
        self.assignment = assignment;
    }

    pub fn metadata(&self, protocol: Option<&Name>) -> Bytes {
        let found = self.protocols.iter().find(|p| Some(&p.0) == protocol);
        found.map(|p| p.1.clone()).unwrap_or_default()
    }

    pub fn renew(&mut self, step: &mut Step) {
        self.session_ends = Some(step.deadline(self.session_timeout_ms));
    }

    pub fn turn_away(&mut self, step: &mut Step, id: &Name, error: ResponseError) {
        if let Some(waiter) = self.joining.take() {
            let response = join_refused(error, id.clone());
            step.out.answer_join(waiter, response);
        }
        if let Some(waiter) = self.syncing.take() {
            step.out.answer_sync(waiter, sync_refused(error));
        }
    }
}

/// Those of `offered` that all `others` have too, in the same order.
pub(in crate::group) fn common_protocols<'a, 'b>(
    offered: &'a Protocols,
    others: impl Iterator<Item = &'b Protocols>,
) -> Vec<&'a Name> {
    let mut common: Vec<_> = offered.iter().map(|(name, _)| name).collect();
    for other in others {
        common.retain(|&name| other.iter().any(|protocol| protocol.0 == *name));
    }
    common
}
