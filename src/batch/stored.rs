//! Reading batches that come from a log or a Fetch reply.
//!
//! Each function takes bytes that start with a batch, and ignores whatever follows it.

use super::{
    Codec, Damage, HEADER_BYTES, Header, crc32c, decompress,
    header::at,
    record::{self, Fields, Inspect},
};
use crate::model::{Offset, Timestamp};

/// A record as a consumer sees it, without its headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn of(header: &Header, fields: Fields<&'a [u8]>) -> Self {
        Self {
            offset: header.offset_at(fields.offset_delta),
            timestamp: header.timestamp_at(fields.timestamp_delta),
            key: fields.key,
            value: fields.value,
        }
    }
}

/// The whole batches in `bytes`, each with its header; checksums are not compared. A last batch
/// that is cut short, as in a Fetch reply, is left out, and damage ends the series.
pub fn split(mut bytes: &[u8]) -> impl Iterator<Item = Result<(Header, &[u8]), Damage>> {
    std::iter::from_fn(move || match first(std::mem::take(&mut bytes)) {
        Ok((header, batch, rest)) => {
            bytes = rest;
            Some(Ok((header, batch)))
        }
        Err(Damage::Truncated) => None,
        Err(damage) => Some(Err(damage)),
    })
}

/// Checks that the batch is all there and has the checksum that it claims.
pub fn verify(batch: &[u8]) -> Result<Header, Damage> {
    let (header, batch, _) = first(batch)?;
    check_crc(&header, batch)?;
    Ok(header)
}

/// The first record from the offset `from` on whose timestamp is `at_least` or later.
pub fn find_by_time(
    batch: &[u8],
    from: Offset,
    at_least: Timestamp,
) -> Result<Option<(Offset, Timestamp)>, Damage> {
    let (header, batch, _) = first(batch)?;
    let mut search = TimeSearch {
        header: &header,
        from,
        at_least,
        found: None,
    };
    if header.max_timestamp() >= at_least {
        let body = &batch[HEADER_BYTES..];
        record::scan(&header, body, super::MAX_DECOMPRESSED_BYTES, &mut search)?;
    }
    Ok(search.found)
}

/// Visits the records in order. Those of a compressed batch are all held in memory meanwhile.
pub fn for_each_record(batch: &[u8], mut visit: impl FnMut(Record<'_>)) -> Result<(), Damage> {
    let (header, batch, _) = first(batch)?;
    let mut records = &batch[HEADER_BYTES..];
    let decompressed;
    if header.codec() != Codec::None {
        decompressed = decompress::with_stream(header.codec(), records, |all| all.into_vec())?;
        records = &decompressed;
    }
    record::walk(records, header.record_count(), |_, fields| {
        visit(Record::of(&header, fields));
    })
}

#[inline]
pub(super) fn check_crc(header: &Header, batch: &[u8]) -> Result<(), Damage> {
    let (stored, computed) = (header.crc(), crc32c(&batch[at::ATTRIBUTES..]));
    if stored == computed {
        Ok(())
    } else {
        Err(Damage::Checksum { stored, computed })
    }
}

/// The first batch's header, all its bytes, and the bytes after it.
fn first(bytes: &[u8]) -> Result<(Header, &[u8], &[u8]), Damage> {
    let header = Header::parse(bytes)?;
    let (batch, rest) = bytes
        .split_at_checked(header.size())
        .ok_or(Damage::Truncated)?;
    Ok((header, batch, rest))
}

struct TimeSearch<'a> {
    header: &'a Header,
    from: Offset,
    at_least: Timestamp,
    found: Option<(Offset, Timestamp)>,
}

impl Inspect for TimeSearch<'_> {
    fn inspect<B>(&mut self, _: i32, record: Fields<B>) {
        let timestamp = self.header.timestamp_at(record.timestamp_delta);
        let offset = self.header.offset_at(record.offset_delta);
        if self.found.is_none() && timestamp >= self.at_least && offset >= self.from {
            self.found = Some((offset, timestamp));
        }
    }
}
