//! What one request may take, and what it weighs once it is decoded.

use std::cell::Cell;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Decodable;

use crate::config::Config;
use crate::protocol::{MAX_REQUEST_FIELDS, Malformed, ProduceRequest, decode_within};

/// What one field may come to: decoded, in the handler's tables, and in the reply.
const FIELD_BYTES: usize = 256;

/// A Fetch has seven fields for each entry of its reply.
const FETCH_FIELD_BYTES: usize = 96;

/// What a partition of a Produce request takes until it is answered, with room for an error.
const RESULT_BYTES: usize = 256;

/// What its client's quotas leave a Fetch.
#[derive(Clone, Copy, Default)]
pub struct FetchTerms {
    /// Unless this is zero, the reply is empty.
    pub throttle: Duration,
    pub max_bytes: Option<usize>,
}

pub(super) struct Terms {
    pub fetch: FetchTerms,
    pub max_fields: usize,
    /// The body's bytes are copied up to twice.
    copies: usize,
    field_bytes: usize,
    /// The most that it can have, until it is decoded.
    fields: Cell<usize>,
}

impl Terms {
    pub fn new(
        config: &Config,
        key: ApiKey,
        body: &[u8],
        fetch: FetchTerms,
    ) -> Result<Self, Malformed> {
        let (most, copies) = (config.request_memory().decoded, 2 * body.len());
        let left = most.checked_sub(copies).ok_or(Malformed::TooMany {
            what: "bytes",
            limit: most / 2,
        })?;
        let field_bytes = match key {
            ApiKey::Fetch => FETCH_FIELD_BYTES,
            _ => FIELD_BYTES,
        };
        let max_fields = (left / field_bytes).min(MAX_REQUEST_FIELDS);
        Ok(Self {
            fetch,
            max_fields,
            copies,
            field_bytes,
            fields: Cell::new(max_fields.min(body.len())),
        })
    }

    pub fn decode<R: Decodable>(&self, body: &[u8], version: i16) -> Result<R, Malformed> {
        let (request, fields) = decode_within(body, version, self.max_fields)?;
        self.fields.set(fields);
        Ok(request)
    }

    pub fn weight(&self) -> usize {
        self.copies + self.fields.get() * self.field_bytes
    }
}

/// The weight of a Produce request beside its frame.
#[inline]
pub(super) fn weigh_results(config: &Config, request: &ProduceRequest) -> Result<usize, Malformed> {
    // Any memory has room for this, and most requests take less.
    const SURE: usize = 256 << 10;
    // The results keep each name, and the reply repeats it.
    let names = RESULT_BYTES + 2 * request.name_bytes;
    let weight = names + request.partition_count * RESULT_BYTES;
    if weight > SURE
        && let most = config.request_memory().results
        && weight > most
    {
        let (what, limit) = match most.checked_sub(names) {
            Some(left) => ("partitions", left / RESULT_BYTES),
            None => ("bytes of topic names", most / 2),
        };
        return Err(Malformed::TooMany { what, limit });
    }
    Ok(weight)
}
