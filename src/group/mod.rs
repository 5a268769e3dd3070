//! Consumer groups and their offsets. No I/O: `shard::coordinators` carries the effects out.
//!
//! A [`Coordinator`] is the state of one partition of `__consumer_offsets`. Each call takes the
//! time and the metadata as a [`World`], changes the state at once, and leaves records and the
//! replies to parked requests in the [`Outbox`]. No reply may be sent before all records up to
//! then are committed, and a coordinator whose records cannot be appended must be dropped.

mod classic;
mod consumer;
mod coordinator;
mod embedded;
mod offsets;
mod outbox;
mod record;
mod step;
#[cfg(test)]
mod tests;

use kafka_protocol::protocol::StrBytes;

pub use classic::{join_refused, sync_refused};
pub use consumer::{MAX_PATTERN_BYTES, check_heartbeat, compile_pattern};
pub use coordinator::{Coordinator, FIRST_OFFSETS_VERSION_WITH_IDS, Unreadable, commit_refused};
pub use outbox::{Answer, Outbox, Waiter};
pub use step::{Client, Memory, Refusal, World};

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// A longer id or name is refused: records and older protocol versions could not carry it.
pub const MAX_NAME_BYTES: usize = i16::MAX as usize;

/// The id of a group or member, or the name of a topic or protocol. Clones share the text.
pub type Name = StrBytes;

/// Which of `count` places a key belongs to: Java's string hash, made positive as Kafka does it.
pub fn place_of(key: &str, count: usize) -> Option<usize> {
    let step = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    let hash = key.encode_utf16().fold(0, step).checked_abs().unwrap_or(0);
    (hash as usize).checked_rem(count)
}
