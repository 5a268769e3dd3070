//! What a follower's core and a leader's core tell each other. `docs/replication.md` has the story.
//!
//! A frame is a 32-bit length, one message in `postcard` encoding and, for records, their batches.
//! The encoding numbers variants by position, so a new shape is a new variant at the end, sent only
//! under a version that has it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::{BrokerId, ClusterId, Incarnation, LeaderEpoch, NodeId, Offset, PartitionId};

/// A connection's first frame starts with this in place of an API key. Kafka's are far lower.
pub const REPLICATION_KEY: [u8; 2] = *b"BR";

/// Who is calling, and whom it expects.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub incarnation: Incarnation,
    pub leader: BrokerId,
}

/// Stands for one partition in one leader epoch, on a connection of one incarnation. It is never
/// used again, so a late frame cannot pass for one of a later stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamId(pub u64);

/// Where a follower's log ends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    /// The epoch in which it follows.
    pub leader_epoch: LeaderEpoch,
    pub end: Offset,
    /// That of its last batch.
    pub last_epoch: Option<LeaderEpoch>,
}

/// What a follower's disk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub durable: Offset,
    pub start: Offset,
    /// Compaction has passed all before this.
    pub cleaned: Offset,
}

/// What a leader knows of the whole partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub high_watermark: Offset,
    pub start: Offset,
    /// Compaction has passed all before this on every replica.
    pub cleaned: Offset,
}

/// Why a leader does not go on with a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// One of the two has older metadata, or the leader's log is not at hand.
    NotNow,
    /// The leader's log has this epoch at most, and it ends there.
    Diverged(LeaderEpoch, Offset),
    /// The follower's log is of no use: the leader's starts here.
    StartOver(Offset),
}

/// Throttled streams have credit of their own, so that they hold up no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    Free,
    Throttled,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ToLeader {
    Ping,
    /// The leader may send this many more bytes of records.
    Credit(Pace, u32),
    Follow(StreamId, PartitionId, Position, Progress),
    Report(StreamId, Progress),
    Leave(StreamId),
    /// The batch that holds this offset has arrived damaged.
    Damaged(StreamId, Offset),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToFollower {
    /// The answer to the first frame, in every version: the version to speak, or why not.
    Answer(Result<u16, String>),
    Ping,
    /// The batches follow.
    Records(StreamId, Marks, Pace),
    Marks(StreamId, Marks),
    /// After [`Stop::StartOver`] follows what the leader knows of the producers before that offset.
    Stop(StreamId, Stop),
}

#[derive(Debug, thiserror::Error)]
#[error("a peer's message cannot be decoded: {0}")]
pub struct Garbled(#[from] postcard::Error);

/// Appends a frame, less the `trailing` bytes that the caller sends after it.
pub fn encode(out: &mut Vec<u8>, message: &impl Serialize, trailing: usize) {
    let at = out.len();
    out.extend_from_slice(&[0; 4]);
    postcard::to_io(message, &mut *out).expect("a vector takes any message");
    let length = (out.len() - at - 4 + trailing) as u32;
    out[at..at + 4].copy_from_slice(&length.to_be_bytes());
}

/// The message, and the bytes after it.
pub fn decode<M: DeserializeOwned>(frame: &[u8]) -> Result<(M, &[u8]), Garbled> {
    Ok(postcard::take_from_bytes(frame)?)
}
