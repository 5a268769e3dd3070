//! The reply to a Produce request. Versions 3 to 13.

use kafka_protocol::ResponseError;

use super::{
    CurrentLeader, NodeEndpoint, TopicKey, leader::write_endpoints,
    produce_request::FIRST_FLEXIBLE_VERSION, topic::write_topics, writer::Writer,
};
use crate::{
    batch::Refusal,
    model::{Offset, Timestamp},
};

const FIRST_VERSION_WITH_LOG_START: i16 = 5;
const FIRST_VERSION_WITH_MESSAGES: i16 = 8;
const FIRST_VERSION_WITH_LEADERS: i16 = 10;

/// Whatever the request's version has no field for is left out.
#[derive(Debug)]
pub struct ProduceReply<'a, T> {
    pub partitions: &'a [ProducedPartition<T>],
    pub endpoints: &'a [NodeEndpoint],
    pub throttle_ms: i32,
}

#[derive(Clone, Debug)]
pub struct ProducedPartition<T> {
    pub topic: T,
    pub index: i32,
    pub base_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    pub log_start_offset: Offset,
    /// Boxed to keep the results of a request that succeeds small.
    pub failure: Option<Box<ProduceFailure>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProduceFailure {
    pub error: ResponseError,
    pub message: Option<String>,
    pub record_errors: Vec<RecordError>,
    pub current_leader: Option<CurrentLeader>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in its batch, from 0.
    pub index: i32,
    pub message: String,
}

impl From<ResponseError> for ProduceFailure {
    fn from(error: ResponseError) -> Self {
        Self {
            error,
            message: None,
            record_errors: Vec::new(),
            current_leader: None,
        }
    }
}

impl From<Refusal> for ProduceFailure {
    fn from(refusal: Refusal) -> Self {
        let record_errors = refusal.bad_records().iter().map(|bad| RecordError {
            index: bad.index,
            message: bad.fault.to_string(),
        });
        Self {
            message: Some(refusal.to_string()),
            record_errors: record_errors.collect(),
            ..refusal.error().into()
        }
    }
}

impl<T> ProducedPartition<T> {
    /// A result with no offsets.
    pub fn failed(topic: T, index: i32, failure: impl Into<ProduceFailure>) -> Self {
        Self {
            topic,
            index,
            base_offset: Offset::NONE,
            log_append_time: None,
            log_start_offset: Offset::NONE,
            failure: Some(Box::new(failure.into())),
        }
    }

    #[inline]
    fn write(&self, writer: &mut Writer<'_>, version: i16) {
        let failure = self.failure.as_deref();
        writer.i32(self.index);
        writer.i16(failure.map_or(0, |failure| failure.error.code()));
        writer.i64(self.base_offset.0);
        writer.i64(self.log_append_time.unwrap_or(Timestamp::NONE).0);
        if version >= FIRST_VERSION_WITH_LOG_START {
            writer.i64(self.log_start_offset.0);
        }
        if version >= FIRST_VERSION_WITH_MESSAGES {
            let record_errors = failure.map_or(&[][..], |failure| &failure.record_errors);
            writer.length(Some(record_errors.len()));
            for error in record_errors {
                writer.i32(error.index);
                writer.string(Some(&error.message));
                writer.tagged_fields(0);
            }
            writer.string(failure.and_then(|failure| failure.message.as_deref()));
        }
        match failure.and_then(|failure| failure.current_leader) {
            Some(leader) if version >= FIRST_VERSION_WITH_LEADERS => {
                writer.tagged_fields(1);
                writer.tagged_field(0, |writer| leader.write(writer));
            }
            _ => writer.tagged_fields(0),
        }
    }
}

impl<T: TopicKey> ProduceReply<'_, T> {
    /// Appends the whole frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>, correlation_id: i32, version: i16) {
        let mut writer = Writer::reply(out, correlation_id, version >= FIRST_FLEXIBLE_VERSION);
        write_topics(
            &mut writer,
            version,
            self.partitions,
            |partition| &partition.topic,
            |writer, partition| partition.write(writer, version),
        );
        writer.i32(self.throttle_ms);
        let with_leaders = version >= FIRST_VERSION_WITH_LEADERS;
        write_endpoints(&mut writer, if with_leaders { self.endpoints } else { &[] });
        writer.finish(0);
    }
}
