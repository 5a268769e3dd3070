//! Markers: the control batches that end a producer's transaction in a partition.

use serde::{Deserialize, Serialize};

use super::{Builder, Codec, Header, record};
use crate::model::{ProducerId, Timestamp};

/// A transactional producer, as of one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: ProducerId,
    pub epoch: i16,
}

impl Identity {
    /// What the wire carries where there is no producer.
    pub const NONE: Self = Self::new(-1, -1);

    pub const fn new(id: i64, epoch: i16) -> Self {
        let id = ProducerId(id);
        Self { id, epoch }
    }

    pub fn of(header: &Header) -> Self {
        Self::new(header.producer_id().0, header.producer_epoch())
    }
}

/// The numbers are the types of Kafka's control records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Abort = 0,
    Commit = 1,
}

impl Outcome {
    pub fn commit_if(committed: bool) -> Self {
        if committed { Self::Commit } else { Self::Abort }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    pub producer: Identity,
    pub outcome: Outcome,
    /// The leader epoch of the coordinator's own partition.
    pub coordinator_epoch: i32,
}

impl Marker {
    pub fn to_batch(self, now: Timestamp) -> Vec<u8> {
        // Both begin with their version, 0.
        let key = (self.outcome as u32).to_be_bytes();
        let mut value = [0; 6];
        value[2..].copy_from_slice(&self.coordinator_epoch.to_be_bytes());
        Builder::new(Codec::None)
            .control(self.producer)
            .record(now, Some(&key), Some(&value))
            .finish()
    }

    /// `None` for any other batch, and for a marker that compaction has emptied.
    #[inline]
    pub fn read(header: &Header, mut body: &[u8]) -> Option<Self> {
        if !header.is_control() {
            return None;
        }
        let fields = record::record(&mut body).ok()?;
        let outcome = match fields.key?.get(2..4)? {
            [0, 0] => Outcome::Abort,
            [0, 1] => Outcome::Commit,
            _ => return None,
        };
        Some(Self {
            producer: Identity::of(header),
            outcome,
            coordinator_epoch: i32::from_be_bytes(*fields.value?.get(2..)?.first_chunk()?),
        })
    }
}
