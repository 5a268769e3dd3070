//! The checks on what a producer sends for one partition.
//!
//! They run in Kafka's order, so that a batch with several faults gets Kafka's error too. Kafka
//! lets some lies pass or repairs them, and these are refused here: bytes after the batch or after
//! its gzip stream, offset deltas that do not count up from 0, and a claim of log-append time.

use super::{
    BadRecord, Codec, Damage, HEADER_BYTES, Header, MAX_RECORD_ERRORS, RecordFault, Refusal,
    header::{MAGIC, MIN_LENGTH_OF_ANY_FORMAT, at},
    record::{self, Fields, Inspect},
    stored::check_crc,
};
use crate::model::{Offset, Timestamp};

const FIRST_PRODUCE_VERSION_WITH_ZSTD: i16 = 7;

/// What the topic's settings and the request's version allow.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// `max.message.bytes`: the whole batch, as sent.
    pub max_bytes: usize,
    /// Compressed records that expand further are refused with [`Damage::Expansion`].
    pub max_decompressed: usize,
    /// `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: bool,
    /// `message.timestamp.before.max.ms`
    pub before_max_ms: i64,
    /// `message.timestamp.after.max.ms`
    pub after_max_ms: i64,
    /// The topic is compacted.
    pub keys_required: bool,
    pub produce_version: i16,
}

/// A batch that may be appended: `header`, once stamped, and then `body`.
#[derive(Clone, Copy, Debug)]
pub struct Valid<'a> {
    /// With the true max timestamp, and a checksum to match.
    pub header: Header,
    /// The producer's bytes after the header.
    pub body: &'a [u8],
    pub log_append_time: Option<Timestamp>,
}

/// Checks one partition's records of a Produce request. Accepting an uncompressed batch allocates
/// nothing.
pub fn validate<'a>(
    records: &'a [u8],
    rules: &Rules,
    now: Timestamp,
) -> Result<Valid<'a>, Refusal> {
    let mut header = only_batch(records, rules)?;
    if header.base_offset() != Offset(0) {
        return Err(Refusal::BaseOffset(header.base_offset()));
    }
    if records.len() > rules.max_bytes {
        return Err(Refusal::TooLarge {
            size: records.len(),
            max: rules.max_bytes,
        });
    }
    check_crc(&header, records)?;
    check_claims(&header)?;

    let body = &records[HEADER_BYTES..];
    let mut checks = RecordChecks::new(&header, rules, now);
    record::scan(&header, body, rules.max_decompressed, &mut checks)?;
    let max_timestamp = checks.finish()?;

    let log_append_time = rules.log_append_time.then_some(now);
    if rules.log_append_time || max_timestamp != header.max_timestamp() {
        if rules.log_append_time {
            header.mark_log_append_time();
        }
        let max_timestamp = log_append_time.unwrap_or(max_timestamp);
        header.set(at::MAX_TIMESTAMP, max_timestamp.0.to_be_bytes());
        header.seal(body);
    }
    Ok(Valid {
        header,
        body,
        log_append_time,
    })
}

/// The header of the batch that is all of `records`.
fn only_batch(records: &[u8], rules: &Rules) -> Result<Header, Refusal> {
    let size = framed_size(records)?.ok_or(Damage::Truncated)?;
    let (batch, rest) = records.split_at(size);
    if batch[at::MAGIC] != MAGIC {
        return Err(Damage::Magic(batch[at::MAGIC]).into());
    }
    if size < HEADER_BYTES {
        return Err(Damage::Length((size - at::LEADER_EPOCH) as i32).into());
    }
    let header = Header::parse(batch)?;
    if header.codec() == Codec::Zstd && rules.produce_version < FIRST_PRODUCE_VERSION_WITH_ZSTD {
        return Err(Refusal::ZstdTooEarly);
    }
    if !rest.is_empty() {
        framed_size(rest)?;
        return Err(Refusal::NotOneBatch);
    }
    Ok(header)
}

/// The size of the batch, in any of Kafka's formats, that starts `bytes`, if all of it is there.
fn framed_size(bytes: &[u8]) -> Result<Option<usize>, Damage> {
    let Some(length) = bytes.get(at::LENGTH..).and_then(<[u8]>::first_chunk) else {
        return Ok(None);
    };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH_OF_ANY_FORMAT {
        return Err(Damage::Length(length));
    }
    if let Some(&magic) = bytes.get(at::MAGIC)
        && magic > MAGIC
    {
        return Err(Damage::Magic(magic));
    }
    let size = length as usize + at::LEADER_EPOCH;
    Ok((size <= bytes.len()).then_some(size))
}

fn check_claims(header: &Header) -> Result<(), Refusal> {
    let (count, last_delta) = (header.record_count(), header.last_offset_delta());
    if count <= 0 || last_delta != count - 1 {
        return Err(Refusal::Count { count, last_delta });
    }
    if header.is_control() {
        return Err(Refusal::Control);
    }
    if header.has_producer_id() && header.base_sequence() < 0 {
        return Err(Refusal::Sequence(header.base_sequence()));
    }
    Ok(())
}

/// The rules for each record, and what the walk has found so far.
struct RecordChecks {
    base_timestamp: Timestamp,
    earliest: Timestamp,
    latest: Timestamp,
    keys_required: bool,
    claims_log_append_time: bool,
    max_timestamp: Timestamp,
    bad: Vec<BadRecord>,
    bad_total: usize,
    any_bad_timestamp: bool,
}

impl RecordChecks {
    fn new(header: &Header, rules: &Rules, now: Timestamp) -> Self {
        let (earliest, latest) = if rules.log_append_time {
            (i64::MIN, i64::MAX)
        } else {
            (
                now.0.saturating_sub(rules.before_max_ms),
                now.0.saturating_add(rules.after_max_ms),
            )
        };
        Self {
            base_timestamp: header.base_timestamp(),
            earliest: Timestamp(earliest),
            latest: Timestamp(latest),
            keys_required: rules.keys_required,
            claims_log_append_time: header.is_log_append_time(),
            max_timestamp: Timestamp::NONE,
            bad: Vec::new(),
            bad_total: 0,
            any_bad_timestamp: false,
        }
    }

    #[cold]
    fn blame(&mut self, index: i32, fault: RecordFault) {
        self.bad_total += 1;
        self.any_bad_timestamp |= matches!(
            fault,
            RecordFault::TimestampRange { .. } | RecordFault::TimestampType
        );
        if self.bad.len() < MAX_RECORD_ERRORS {
            self.bad.push(BadRecord { index, fault });
        }
    }

    /// The greatest timestamp, if every record passed.
    fn finish(self) -> Result<Timestamp, Refusal> {
        if self.bad.is_empty() {
            return Ok(self.max_timestamp);
        }
        Err(Refusal::Records {
            first: self.bad,
            total: self.bad_total,
            any_bad_timestamp: self.any_bad_timestamp,
        })
    }
}

impl Inspect for RecordChecks {
    #[inline(always)]
    fn inspect<B>(&mut self, index: i32, record: Fields<B>) {
        let found = Timestamp(self.base_timestamp.0.wrapping_add(record.timestamp_delta));
        self.max_timestamp = self.max_timestamp.max(found);
        let (earliest, latest) = (self.earliest, self.latest);
        if self.keys_required && record.key.is_none() {
            self.blame(index, RecordFault::NoKey);
        } else if self.claims_log_append_time {
            self.blame(index, RecordFault::TimestampType);
        } else if !(earliest..=latest).contains(&found) && found != Timestamp::NONE {
            let fault = RecordFault::TimestampRange {
                found,
                earliest,
                latest,
            };
            self.blame(index, fault);
        } else if record.offset_delta != index {
            self.blame(index, RecordFault::OffsetDelta(record.offset_delta));
        }
    }
}
