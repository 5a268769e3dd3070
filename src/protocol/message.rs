//! Requests and replies as the `kafka-protocol` crate's types.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::{
    Decodable, Encodable, HeaderVersion,
    buf::{ByteBuf, NotEnoughBytesError},
};

use super::{Malformed, writer::Writer};

/// A request with more fields is malformed. A field of one byte can take about a hundred once it
/// is decoded, so the frame's size alone is too weak a bound. A Fetch has up to 7 per partition.
pub const MAX_REQUEST_FIELDS: usize = 1 << 20;

/// A reply with more fields is malformed, and no array in it reserves room for more elements. A
/// Metadata reply has 14 for a partition with three replicas, so a million of those fit.
const MAX_REPLY_FIELDS: usize = 1 << 24;

/// Bytes after the end of the request are ignored. Strings are copied, so the result does not
/// keep the frame alive.
pub fn decode_request<R: Decodable>(body: &[u8], version: i16) -> Result<R, Malformed> {
    Ok(decode_within(body, version, MAX_REQUEST_FIELDS)?.0)
}

/// Like [`decode_request`], with at most `limit` fields. Also returns how many there are.
pub fn decode_within<R: Decodable>(
    body: &[u8],
    version: i16,
    limit: usize,
) -> Result<(R, usize), Malformed> {
    decode_metered(body, version, limit)
}

/// For a client. If `body` is [`Bytes`], the reply's strings and records are slices of it.
pub fn decode_reply<R: Decodable>(body: impl ByteBuf, version: i16) -> Result<R, Malformed> {
    Ok(decode_metered(body, version, MAX_REPLY_FIELDS)?.0)
}

fn decode_metered<R: Decodable>(
    body: impl ByteBuf,
    version: i16,
    limit: usize,
) -> Result<(R, usize), Malformed> {
    let mut input = Metered {
        rest: body,
        fields_left: limit,
    };
    match R::decode(&mut input, version) {
        Ok(message) => Ok((message, limit - input.fields_left)),
        // What failed may be the last field, of up to 16 bytes, that the allowance had no room for.
        Err(_) if input.fields_left < size_of::<u128>() => Err(Malformed::TooMany {
            what: "fields",
            limit,
        }),
        Err(error) => Err(Malformed::Body(error.to_string().trim_end().into())),
    }
}

/// Appends the whole frame to `out`, or nothing if `response` sets a field that `version` lacks
/// and that a client may not ignore.
pub fn encode_response<R: Encodable + HeaderVersion>(
    out: &mut Vec<u8>,
    correlation_id: i32,
    version: i16,
    response: &R,
) -> anyhow::Result<()> {
    let start = out.len();
    let mut writer = Writer::reply(out, correlation_id, R::header_version(version) >= 1);
    let result = response.encode(writer.buffer(), version);
    match result {
        Ok(()) => writer.finish(0),
        Err(_) => out.truncate(start),
    }
    result
}

/// A body that runs dry after a number of reads. The crate reserves room for an array only if it
/// has no more elements than `remaining` bytes, so that bounds its reservations too.
struct Metered<B> {
    rest: B,
    fields_left: usize,
}

impl<B: Buf> Buf for Metered<B> {
    fn remaining(&self) -> usize {
        self.rest.remaining().min(self.fields_left)
    }

    fn chunk(&self) -> &[u8] {
        let chunk = self.rest.chunk();
        &chunk[..chunk.len().min(self.fields_left)]
    }

    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
        self.fields_left = self.fields_left.saturating_sub(1);
    }
}

impl<B: ByteBuf> ByteBuf for Metered<B> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.peek_bytes(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.rest.get_bytes(size)
    }

    // A string's length has been charged for, and its bytes take no more room than in the frame.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.rest.try_get_bytes(size)
    }
}
