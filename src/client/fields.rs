//! The field types of Produce and Fetch, which are written and read without building messages.
//!
//! "Flexible" versions have varint lengths, and end each structure with tagged fields.

use bytes::BufMut;
use kafka_protocol::protocol::VersionRange;

use super::{MalformedReply, Topic};

/// From this version on, both Produce and Fetch name a topic by its id.
const TOPIC_IDS_SINCE: i16 = 13;

/// Those of `versions` in which `topic` can be named.
pub(super) fn versions_for(topic: &Topic, versions: VersionRange) -> VersionRange {
    match topic.id {
        Some(_) => versions,
        None => VersionRange {
            max: TOPIC_IDS_SINCE - 1,
            ..versions
        },
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Writer {
    pub flexible: bool,
}

impl Writer {
    /// The length of an array or of bytes.
    pub fn len(self, len: usize, out: &mut Vec<u8>) {
        if !self.flexible {
            return out.put_i32(len as i32);
        }
        let mut rest = len + 1;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    pub fn size_of_len(self, len: usize) -> usize {
        if self.flexible {
            (len + 1).ilog2() as usize / 7 + 1
        } else {
            4
        }
    }

    pub fn string(self, text: Option<&str>, out: &mut Vec<u8>) {
        match (text, self.flexible) {
            (None, true) => out.push(0),
            (None, false) => out.put_i16(-1),
            (Some(text), true) => self.len(text.len(), out),
            (Some(text), false) => out.put_i16(text.len() as i16),
        }
        out.put_slice(text.unwrap_or_default().as_bytes());
    }

    /// Starts an array that holds only `topic`.
    pub fn one_topic(self, topic: &Topic, version: i16, out: &mut Vec<u8>) {
        self.len(1, out);
        match topic.id.filter(|_| version >= TOPIC_IDS_SINCE) {
            Some(id) => out.put_slice(id.0.as_bytes()),
            None => self.string(Some(&topic.name), out),
        }
    }

    pub fn no_tags(self, out: &mut Vec<u8>) {
        if self.flexible {
            out.push(0);
        }
    }

    pub fn size_of_no_tags(self) -> usize {
        self.flexible.into()
    }
}

/// Reads null as empty.
pub(super) struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], flexible: bool) -> Self {
        Self {
            rest: bytes,
            flexible,
        }
    }

    pub fn rest(self) -> &'a [u8] {
        self.rest
    }

    pub fn skip(&mut self, count: usize) -> Result<&'a [u8], MalformedReply> {
        self.rest
            .split_off(..count)
            .ok_or(MalformedReply::Truncated)
    }

    pub fn i16(&mut self) -> Result<i16, MalformedReply> {
        self.array().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, MalformedReply> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, MalformedReply> {
        self.array().map(i64::from_be_bytes)
    }

    /// The length of an array or of bytes.
    pub fn len(&mut self) -> Result<usize, MalformedReply> {
        if self.flexible {
            Ok(self.varint()?.saturating_sub(1))
        } else {
            Ok(self.i32()?.max(0) as usize)
        }
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], MalformedReply> {
        let len = self.len()?;
        self.skip(len)
    }

    pub fn string(&mut self) -> Result<&'a [u8], MalformedReply> {
        if self.flexible {
            return self.bytes();
        }
        let len = self.i16()?.max(0);
        self.skip(len as usize)
    }

    /// Passes the start of an array of at most one topic, and counts that topic's partitions.
    pub fn one_topic(&mut self, version: i16) -> Result<usize, MalformedReply> {
        match self.len()? {
            0 => return Ok(0),
            1 if version >= TOPIC_IDS_SINCE => self.skip(16)?,
            1 => self.string()?,
            _ => return Err(MalformedReply::Mismatched),
        };
        self.len()
    }

    pub fn skip_tags(&mut self) -> Result<(), MalformedReply> {
        if self.flexible {
            for _ in 0..self.varint()? {
                let _tag = self.varint()?;
                let len = self.varint()?;
                self.skip(len)?;
            }
        }
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], MalformedReply> {
        let (field, rest) = self
            .rest
            .split_first_chunk()
            .ok_or(MalformedReply::Truncated)?;
        self.rest = rest;
        Ok(*field)
    }

    fn varint(&mut self) -> Result<usize, MalformedReply> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(MalformedReply::Undecodable("a varint is too long".into()))
    }
}
