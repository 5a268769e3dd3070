//! Reads the protocol's primitive types from a borrowed frame.

use thiserror::Error;

/// Why a frame is not a request.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
pub enum Malformed {
    #[error("the request ends in the middle of a field")]
    Truncated,
    #[error("the request has an impossible length, or a null where none is allowed")]
    Length,
    #[error("the request has a string that is not UTF-8")]
    Text,
    #[error("API key {0} is unknown")]
    UnknownApi(i16),
    #[error("version {0} of the request is not supported")]
    Version(i16),
    #[error("the request has more than {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("the request cannot be decoded: {0}")]
    Body(Box<str>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a> {
    pub rest: &'a [u8],
    /// Lengths are varints, and structures end in tagged fields.
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (field, rest) = self.rest.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.rest = rest;
        Ok(*field)
    }

    #[inline]
    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    /// A nullable string whose encoding is not checked.
    #[inline]
    pub fn raw_string(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        let length = if self.flexible {
            self.compact_length()?
        } else {
            usize::try_from(self.i16()?).ok()
        };
        if length.is_some_and(|length| length > i16::MAX as usize) {
            return Err(Malformed::Length);
        }
        length.map(|length| self.take(length)).transpose()
    }

    #[inline]
    pub fn string(&mut self) -> Result<Option<&'a str>, Malformed> {
        let text = self.raw_string()?.map(str::from_utf8).transpose();
        text.map_err(|_| Malformed::Text)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        self.length()?.map(|length| self.take(length)).transpose()
    }

    /// The length of an array that may not be null.
    #[inline]
    pub fn count(&mut self) -> Result<usize, Malformed> {
        self.length()?.ok_or(Malformed::Length)
    }

    #[inline]
    pub fn skip_tagged_fields(&mut self) -> Result<(), Malformed> {
        self.tagged_field(0).map(drop)
    }

    /// Reads the end of a structure, and returns the field with this tag if it is there.
    #[inline]
    pub fn tagged_field(&mut self, wanted: u32) -> Result<Option<Self>, Malformed> {
        let mut found = None;
        if self.flexible {
            for _ in 0..self.varint()? {
                let (tag, size) = (self.varint()?, self.varint()?);
                let rest = self.take(size as usize)?;
                found = (tag == wanted).then_some(Self { rest, ..*self }).or(found);
            }
        }
        Ok(found)
    }

    /// Of a nullable array or byte string. Kafka takes every negative length for null.
    #[inline]
    pub fn length(&mut self) -> Result<Option<usize>, Malformed> {
        if self.flexible {
            self.compact_length()
        } else {
            Ok(usize::try_from(self.i32()?).ok())
        }
    }

    #[inline]
    fn compact_length(&mut self) -> Result<Option<usize>, Malformed> {
        Ok((self.varint()? as usize).checked_sub(1))
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, Malformed> {
        let mut value = 0;
        for place in 0..5 {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << (7 * place);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed::Length)
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..count).ok_or(Malformed::Truncated)
    }
}
