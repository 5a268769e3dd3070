//! The controller's decisions. No I/O, no clock and no randomness: each reads an image and
//! returns the records that change it.

mod create;
mod delete;
mod grow;
mod names;
mod nodes;
mod placement;
mod settings;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use create::{
    CreateError, Created, InvalidAssignment, MAX_PARTITIONS_PER_REQUEST, NewTopic,
    TooManyPartitions, default_replication_factor,
};
pub use delete::UnknownTopic;
pub use grow::{GrowError, Grown, Growth};
pub use names::{InvalidName, check_name};
pub use settings::{AlterError, Alteration, Altered, Target};

use crate::config::Config;
use crate::metadata::{Image, Record};
use crate::model::ProducerId;

/// A core asks again when it has used this many; a restart skips what was left.
const PRODUCER_ID_BLOCK: i64 = 1000;

pub struct Decider<'a> {
    pub image: &'a Image,
    pub config: &'a Config,
}

/// The reply is true once the records are committed.
#[must_use]
pub struct Decision<T = ()> {
    pub records: Vec<Record>,
    pub reply: T,
}

impl<T> Decision<T> {
    /// For a request that may only ask what would happen.
    pub fn unless(mut self, validate_only: bool) -> Self {
        if validate_only {
            self.records.clear();
        }
        self
    }
}

impl From<Vec<Record>> for Decision {
    fn from(records: Vec<Record>) -> Self {
        Self { records, reply: () }
    }
}

impl Decider<'_> {
    pub fn allocate_producer_ids(&self) -> Decision<Range<i64>> {
        let start = self.image.next_producer_id().0;
        let end = start + PRODUCER_ID_BLOCK;
        Decision {
            records: vec![Record::NextProducerId(ProducerId(end))],
            reply: start..end,
        }
    }
}
