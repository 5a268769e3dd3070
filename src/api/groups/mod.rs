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
use uuid::Uuid;

use super::access::Access;
use super::reply_size::ReplySize;
use crate::group::FIRST_OFFSETS_VERSION_WITH_IDS;
use crate::model::TopicId;
use crate::protocol::TopicRef;
use crate::security::acl::{Operation, Resource};

/// Offsets may be stored under the empty id, but nothing can join it.
fn named(group: &str) -> Result<&str, ResponseError> {
    match group {
        "" => Err(ResponseError::InvalidGroupId),
        _ => Ok(group),
    }
}

/// The group, if the caller may be one of its members.
fn joinable<'a>(access: &Access, group: &'a str) -> Result<&'a str, ResponseError> {
    access.require(Operation::Read, Resource::Group(group))?;
    named(group)
}

fn topic_ref(name: &str, id: Uuid, version: i16) -> TopicRef<'_> {
    match version {
        FIRST_OFFSETS_VERSION_WITH_IDS.. => TopicRef::Id(TopicId(id)),
        _ => TopicRef::Name(name),
    }
}

/// Takes the topics that fail `check` out of a request, and returns their answers.
fn withhold<T, A>(
    topics: &mut Vec<T>,
    check: impl Fn(&T) -> Result<(), ResponseError>,
    answer: impl Fn(&T, i16) -> A,
) -> Vec<A> {
    let mut answers = Vec::new();
    topics.retain(|topic| {
        let refuse = |error: ResponseError| answers.push(answer(topic, error.code()));
        check(topic).map_err(refuse).is_ok()
    });
    answers
}

fn code(result: Result<(), ResponseError>) -> i16 {
    result.err().map_or(0, |error| error.code())
}
