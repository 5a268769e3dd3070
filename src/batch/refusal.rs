//! What can be wrong with a batch, and the error that Kafka gives a producer for it.

use kafka_protocol::ResponseError;
use thiserror::Error;

use super::{Codec, MAX_DECOMPRESSED_BYTES, header::MIN_LENGTH_OF_ANY_FORMAT};
use crate::model::{Offset, Timestamp};

/// A refusal names this many of a batch's bad records, and only counts the rest.
pub const MAX_RECORD_ERRORS: usize = 100;

/// Why bytes cannot be read as a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum Damage {
    #[error("the batch is cut short")]
    Truncated,
    #[error("the batch claims an impossible length of {0} bytes")]
    Length(i32),
    #[error("the batch has magic {0}, and only 2 is supported")]
    Magic(u8),
    #[error("the batch names the unknown codec {0}")]
    UnknownCodec(u8),
    #[error("the batch's checksum is {stored:#010x}, but its bytes give {computed:#010x}")]
    Checksum { stored: u32, computed: u32 },
    #[error("the batch's records are not valid {0} data")]
    Compression(Codec),
    #[error(
        "the batch's records decompress to more than {MAX_DECOMPRESSED_BYTES} bytes, or than \
         memory.bytes allows"
    )]
    Expansion,
    #[error("a record's fields do not fit its length")]
    RecordFraming,
    #[error("the batch's records end early")]
    MissingRecords,
    #[error("bytes follow the last record that the batch counts")]
    ExtraRecords,
}

/// Why a producer's batch is not appended. It prints as the reply's error message.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Refusal {
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("a partition's records must be exactly one batch")]
    NotOneBatch,
    #[error("zstd needs Produce version 7 or later")]
    ZstdTooEarly,
    #[error("the batch's base offset is {0}, and must be 0")]
    BaseOffset(Offset),
    #[error("the batch has {size} bytes, and max.message.bytes is {max}")]
    TooLarge { size: usize, max: usize },
    #[error("with the topic's codec, {codec}, the batch exceeds the max.message.bytes of {max}")]
    TooLargeRecompressed { codec: Codec, max: usize },
    #[error("the batch counts {count} records, and its last offset delta is {last_delta}")]
    Count { count: i32, last_delta: i32 },
    #[error("clients may not write control records")]
    Control,
    #[error("the batch has a producer id and the negative sequence {0}")]
    Sequence(i32),
    #[error("{total} of the batch's records are refused; record {}: {}", first[0].index, first[0].fault)]
    Records {
        /// At least one, and at most [`MAX_RECORD_ERRORS`].
        first: Vec<BadRecord>,
        total: usize,
        any_bad_timestamp: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// The record's place in its batch, from 0.
    pub index: i32,
    pub fault: RecordFault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum RecordFault {
    #[error("a compacted topic takes no record without a key")]
    NoKey,
    #[error("the timestamp {found} is outside the allowed range [{earliest}, {latest}]")]
    TimestampRange {
        found: Timestamp,
        earliest: Timestamp,
        latest: Timestamp,
    },
    #[error("a producer may not set the timestamp type to LogAppendTime")]
    TimestampType,
    #[error("the offset delta {0} is not the record's place in its batch")]
    OffsetDelta(i32),
}

impl Refusal {
    pub fn error(&self) -> ResponseError {
        match self {
            Self::Damaged(damage) => match damage {
                Damage::Length(..MIN_LENGTH_OF_ANY_FORMAT)
                | Damage::Magic(3..)
                | Damage::Checksum { .. } => ResponseError::CorruptMessage,
                // Kafka has no code for these: its decoders' exceptions reach the client unmapped.
                Damage::Length(_) | Damage::UnknownCodec(_) | Damage::Compression(_) => {
                    ResponseError::UnknownServerError
                }
                Damage::Expansion => ResponseError::MessageTooLarge,
                Damage::Truncated
                | Damage::Magic(_)
                | Damage::RecordFraming
                | Damage::MissingRecords
                | Damage::ExtraRecords => ResponseError::InvalidRecord,
            },
            Self::ZstdTooEarly => ResponseError::UnsupportedCompressionType,
            Self::TooLarge { .. } | Self::TooLargeRecompressed { .. } => {
                ResponseError::MessageTooLarge
            }
            Self::Records {
                any_bad_timestamp: true,
                ..
            } => ResponseError::InvalidTimestamp,
            Self::NotOneBatch
            | Self::BaseOffset(_)
            | Self::Count { .. }
            | Self::Control
            | Self::Sequence(_)
            | Self::Records { .. } => ResponseError::InvalidRecord,
        }
    }

    /// The records to blame, if the batch as a whole is sound.
    pub fn bad_records(&self) -> &[BadRecord] {
        match self {
            Self::Records { first, .. } => first,
            _ => &[],
        }
    }
}
