//! What one call into a group is given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::record::Change;
use super::{MAX_NAME_BYTES, Name, Outbox};
use crate::config::{Config, GroupConfig, LiveConfig};
use crate::metadata::Image;
use crate::model::Timestamp;
use crate::runtime::{Charge, Meter};
use crate::security::Principal;

/// All that a coordinator knows of its surroundings.
#[derive(Clone, Copy)]
pub struct World<'a> {
    /// For deadlines.
    pub now: Instant,
    /// For records, and the age of offsets.
    pub wall: Timestamp,
    pub config: &'a Config,
    pub live: &'a LiveConfig,
    pub image: &'a Arc<Image>,
}

/// Who sent a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    pub id: Name,
    /// As Kafka shows it, with a slash before the address.
    pub host: Name,
    /// Only of a member of the consumer protocol, and only where there is an authorizer.
    pub principal: Option<Principal>,
}

/// What the coordinators of one core hold. Loading may exceed the limit; requests may not.
#[derive(Clone)]
pub struct Memory {
    used: Meter,
    limit: usize,
}

impl Memory {
    pub fn new(limit: usize) -> Self {
        let used = Meter::default();
        Self { used, limit }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub(super) fn charge(&self, bytes: usize) -> Charge {
        self.used.charge(bytes)
    }

    pub(super) fn has_room(&self, growth: usize) -> bool {
        growth == 0 || self.used() + growth <= self.limit
    }
}

/// An error code, and its cause for the replies that have room for one.
#[derive(Debug)]
pub struct Refusal {
    pub error: ResponseError,
    pub message: Option<Name>,
}

impl Refusal {
    pub(super) fn new(error: ResponseError, message: impl Into<String>) -> Self {
        let message = Some(message.into().into());
        Self { error, message }
    }

    pub(super) fn out_of_memory() -> Self {
        let message = "The coordinator is at its limit, group.coordinator.memory.bytes.";
        Self::new(ResponseError::GroupMaxSizeReached, message)
    }
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        let message = None;
        Self { error, message }
    }
}

pub(super) struct Step<'a> {
    pub world: World<'a>,
    pub group: &'a Name,
    pub out: &'a mut Outbox,
    pub memory: &'a Memory,
    pub random: &'a mut fastrand::Rng,
    /// The earliest deadline that the group has named during this call.
    pub wake: Option<Instant>,
    pub timing: Option<GroupConfig>,
}

impl Step<'_> {
    pub fn write(&mut self, change: &Change) {
        let encode = |key: &mut _, value: &mut _| change.encode(self.group, key, value);
        self.out.spool.write(self.world.wall, encode);
    }

    pub fn timing(&mut self) -> GroupConfig {
        let World { live, image, .. } = self.world;
        let resolve = || GroupConfig::resolve(live, image.group_settings(self.group));
        *self.timing.get_or_insert_with(resolve)
    }

    /// The time after `ms`, at which the group will be asked to look at its deadlines.
    pub fn deadline(&mut self, ms: i32) -> Instant {
        let deadline = self.world.now + Duration::from_millis(ms.max(0) as u64);
        self.wake_at(deadline);
        deadline
    }

    /// If the deadline is still to come, the group will be asked again then.
    pub fn is_due(&mut self, deadline: impl Into<Option<Instant>>) -> bool {
        match deadline.into() {
            Some(deadline) if deadline > self.world.now => self.wake_at(deadline),
            deadline => return deadline.is_some(),
        }
        false
    }

    fn wake_at(&mut self, deadline: Instant) {
        self.wake = Some(self.wake.map_or(deadline, |wake| wake.min(deadline)));
    }

    pub fn random_id(&mut self) -> Uuid {
        uuid::Builder::from_random_bytes(self.random.u128(..).to_be_bytes()).into_uuid()
    }

    /// A classic member's id: its instance's or its client's, and a random part.
    pub fn member_id(&mut self, prefix: &str) -> Name {
        let suffix = format!("-{}", self.random_id());
        let end = prefix.floor_char_boundary(MAX_NAME_BYTES - suffix.len());
        [&prefix[..end], &suffix].concat().into()
    }
}
