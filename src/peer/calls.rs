//! What coordinators and partitions' replicas ask of each other.
//!
//! Between nodes a frame is a call with its number, or that number with the call's [`Codes`].
//! Answers come in any order. A new shape is a new variant at the end.

use serde::{Deserialize, Serialize};

use crate::batch::{Identity, Marker};
use crate::model::{LeaderEpoch, Offset, PartitionId};

/// Like [`REPLICATION_KEY`](super::REPLICATION_KEY), for a connection that carries calls.
pub const CALLS_KEY: [u8; 2] = *b"BT";

/// For each of a call's partitions, Kafka's error code or the offset that was asked for. There are
/// none if the call took too long.
pub type Codes = Vec<i64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    Enlist(Enlist),
    Mark(Mark),
    /// The answer has a negative offset for each that the broker does not lead.
    HighWatermarks(Vec<PartitionId>),
    /// A damaged replica asks another for about this many bytes from an offset on. Those that are
    /// committed and whole follow the answer, which has no codes.
    Batches(PartitionId, Offset, u32),
}

/// A leader asks whether partitions are in a producer's transaction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enlist {
    pub id: String,
    pub producer: Identity,
    /// Those that are not are to be added.
    pub adds: bool,
    pub partitions: Vec<PartitionId>,
    /// The latest that these partitions have had a marker from.
    pub coordinator_epoch: i32,
}

/// A coordinator has a marker written, by the leaders of these epochs only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub order: Order,
    pub partitions: Vec<(PartitionId, LeaderEpoch)>,
}

/// A marker, and what tells it from one that is late.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Order {
    pub marker: Marker,
    /// Its epoch is higher than that of the transaction's records.
    pub raises_epoch: bool,
    /// A place in the coordinator's log, which is the same in a retry and further for the
    /// producer's next transaction. An administrator's marker has none.
    pub delivery: Option<Offset>,
}

impl Call {
    pub fn partition_count(&self) -> usize {
        match self {
            Self::Enlist(enlist) => enlist.partitions.len(),
            Self::Mark(mark) => mark.partitions.len(),
            Self::HighWatermarks(partitions) => partitions.len(),
            Self::Batches(..) => 0,
        }
    }
}
