//! Kafka's wire format. No I/O.
//!
//! A frame is a 4-byte length and that many bytes. [`RequestHeader::parse`] splits the bytes after
//! the length into header and body. The caller checks that it serves the API at that version, and
//! then takes one of three paths:
//!
//! | API | Request | Reply |
//! |---|---|---|
//! | Produce | [`ProduceRequest::parse`], in place | [`ProduceReply::encode`] |
//! | Fetch | [`decode_request`] | [`FetchReply::encode`], which leaves the records out |
//! | any other | [`decode_request`] | [`encode_response`] |
//!
//! The general path uses the message types of the `kafka-protocol` crate. Every encoder appends a
//! whole frame, length included, to a `Vec<u8>`. A request that is [`Malformed`] gets no reply,
//! and its connection is closed.

pub mod assign;
pub mod embedded;
mod fetch_reply;
mod header;
mod leader;
mod message;
mod produce_reply;
mod produce_request;
mod reader;
mod throttle;
mod topic;
mod writer;

pub use fetch_reply::{AbortedTransaction, DivergingEpoch, FetchReply, FetchedPartition, Gap};
pub use header::RequestHeader;
pub use leader::{CurrentLeader, NodeEndpoint};
pub use message::{
    MAX_REQUEST_FIELDS, decode_reply, decode_request, decode_within, encode_response,
};
pub use produce_reply::{ProduceFailure, ProduceReply, ProducedPartition, RecordError};
pub use produce_request::{
    MAX_PRODUCE_PARTITIONS, PartitionRecords, Partitions, ProduceRequest, TopicRecords,
};
pub use reader::Malformed;
pub(crate) use reader::Reader;
pub use throttle::{set_throttle, throttle_ms};
pub use topic::{OwnedTopic, TopicKey, TopicRef};
pub(crate) use writer::Writer;

#[cfg(test)]
mod tests;
