//! Reading a batch a few records at a time, as a consumer does. Records stay in their buffer.

use std::{borrow::Cow, fmt, ops::Range};

use bytes::BytesMut;

use super::{
    Damage, Header, decompress,
    record::{self, Input},
};
use crate::model::{Offset, Timestamp};

/// A place among a batch's uncompressed records, in a buffer below 4 GiB that the caller keeps.
#[derive(Clone, Debug)]
pub struct Cursor {
    header: Header,
    unread: Range<usize>,
    records_left: i32,
}

/// A record, with its contents given as places in a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub offset: Offset,
    pub timestamp: Timestamp,
    key: Span,
    value: Span,
    headers_at: u32,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// It ends before it starts, so no buffer has it.
    const NULL: Self = Self { start: 1, end: 0 };

    #[inline(always)]
    fn locate(field: Option<&[u8]>, buffer: &[u8]) -> Self {
        field.map_or(Self::NULL, |field| {
            let start = field.position() - buffer.position();
            Self {
                start: start as u32,
                end: (start + field.len()) as u32,
            }
        })
    }

    #[inline(always)]
    fn of(self, buffer: &[u8]) -> Option<&[u8]> {
        buffer.get(self.start as usize..self.end as usize)
    }
}

impl Cursor {
    /// `records` is where the buffer has the batch's uncompressed body.
    pub fn new(header: Header, records: Range<usize>) -> Self {
        Self {
            records_left: header.record_count(),
            header,
            unread: records,
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn is_done(&self) -> bool {
        self.records_left <= 0
    }

    /// Appends the next records whose offset is `from` or more, until `out` has `limit`.
    pub fn read(
        &mut self,
        buffer: &[u8],
        from: Offset,
        limit: usize,
        out: &mut Vec<Located>,
    ) -> Result<(), Damage> {
        let mut rest = &buffer[self.unread.clone()];
        let (header, mut left) = (self.header, self.records_left);
        while left > 0 && out.len() < limit {
            let fields = record::record(&mut rest)?;
            left -= 1;
            let offset = header.offset_at(fields.offset_delta);
            if offset >= from {
                out.push(Located {
                    offset,
                    timestamp: header.timestamp_at(fields.timestamp_delta),
                    key: Span::locate(fields.key, buffer),
                    value: Span::locate(fields.value, buffer),
                    headers_at: (fields.headers_at - buffer.position()) as u32,
                });
            }
        }
        self.records_left = left;
        self.unread.start = self.unread.end - rest.len();
        if self.is_done() && !rest.is_empty() {
            return Err(Damage::ExtraRecords);
        }
        Ok(())
    }
}

/// Each method takes the buffer in which the record was located.
impl Located {
    #[inline]
    pub fn key<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.key.of(buffer)
    }

    #[inline]
    pub fn value<'a>(&self, buffer: &'a [u8]) -> Option<&'a [u8]> {
        self.value.of(buffer)
    }

    #[inline]
    pub fn headers<'a>(&self, buffer: &'a [u8]) -> Headers<'a> {
        Headers(buffer.get(self.headers_at as usize..).unwrap_or_default())
    }
}

/// A record's headers, which are decoded only when they are looked at.
#[derive(Clone, Copy)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Headers<'a> {
    /// Each name and value, in order. What is not UTF-8 in a name is replaced.
    pub fn iter(self) -> impl Iterator<Item = (Cow<'a, str>, Option<&'a [u8]>)> {
        let mut rest = self.0;
        (0..record::length(&mut rest).unwrap_or(0)).map_while(move |_| {
            let name_length = record::length(&mut rest).ok()?;
            let name = String::from_utf8_lossy(rest.split_off(..name_length)?);
            Some((name, record::nullable(&mut rest).ok()?))
        })
    }

    /// The value of the last header with this name, unless there is none or it is null.
    pub fn last(self, name: &str) -> Option<&'a [u8]> {
        self.iter().filter(|header| header.0 == name).last()?.1
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Appends the records of a compressed batch's `body`, up to [`super::MAX_DECOMPRESSED_BYTES`].
pub fn decompress_into(header: &Header, body: &[u8], out: &mut BytesMut) -> Result<(), Damage> {
    decompress::with_stream(header.codec(), body, |mut stream| {
        while let Some(chunk) = stream.next_chunk()? {
            out.extend_from_slice(chunk);
        }
        Ok(())
    })
}
