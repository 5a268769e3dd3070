//! The APIs of groups and their offsets. The decisions are in [`crate::group`]; these files know
//! what differs between versions.

pub mod consumer_group_describe;
pub mod consumer_group_heartbeat;
pub mod delete_groups;
pub mod describe_groups;
pub mod heartbeat;
pub mod join_group;
pub mod leave_group;
pub mod list_groups;
pub mod offset_commit;
pub mod offset_delete;
pub mod offset_fetch;
pub mod sync_group;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::{Encodable, Message};

/// With no authorizer, all of Kafka's operations on a group: read 3, delete 6, describe 8, and
/// describe and alter configs 10 and 11.
const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

/// A short request can ask for the same large group again and again. The groups that would take a
/// reply past this size get `INVALID_REQUEST`.
const MAX_REPLY_BYTES: usize = 128 << 20;

/// Offsets may be stored under the empty id, but nothing can join it.
fn named(group: &str) -> Result<&str, ResponseError> {
    match group {
        "" => Err(ResponseError::InvalidGroupId),
        _ => Ok(group),
    }
}

fn code(result: Result<(), ResponseError>) -> i16 {
    result.err().map_or(0, |error| error.code())
}

/// Counts a reply's entries towards [`MAX_REPLY_BYTES`].
#[derive(Default)]
pub(super) struct ReplySize(usize);

impl ReplySize {
    pub fn check(&self) -> Result<(), ResponseError> {
        (self.0 <= MAX_REPLY_BYTES)
            .then_some(())
            .ok_or(ResponseError::InvalidRequest)
    }

    pub fn admit<E: Encodable + Message>(&mut self, entry: E) -> Result<E, ResponseError> {
        let size = entry.compute_size(E::VERSIONS.max);
        self.0 += size.expect("the latest version has every field that is set");
        self.check().map(|()| entry)
    }
}
