//! The bytes of frames and of the entries in them. All numbers are little-endian.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::batch::crc32c;
use crate::model::{Offset, PartitionId, TopicId};
use crate::storage::layout::{BLOCK_BYTES, Cursor};
use crate::storage::rest::Generation;

pub const FRAME_HEADER: usize = 36;
pub const ENTRY_HEADER: usize = 45;

/// Numbers the frames since the journal's start.
pub type Seq = u64;

/// Where a frame goes, and what it must say to be the one that belongs there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub seq: Seq,
    /// Bytes since the journal's start; in the file, modulo the ring's capacity.
    pub position: u64,
    pub previous_checksum: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct FrameHeader {
    /// Of everything after itself.
    pub checksum: u32,
    /// Of the header and entries, without the padding to a whole block.
    pub length: u32,
    pub salt: u64,
    pub seq: Seq,
    /// Every frame before this one was durable when this frame was written.
    pub durable: Seq,
    pub previous_checksum: u32,
}

impl FrameHeader {
    /// Fills in the front of `frame`, whose entries are in place.
    pub fn seal(frame: &mut [u8], salt: u64, place: Place, durable: Seq) -> Self {
        let length = u32::try_from(frame.len()).expect("a frame fits the journal");
        let mut fields = &mut frame[4..FRAME_HEADER];
        fields.put_u32_le(length);
        fields.put_u64_le(salt);
        fields.put_u64_le(place.seq);
        fields.put_u64_le(durable);
        fields.put_u32_le(place.previous_checksum);
        let checksum = crc32c(&frame[4..]);
        frame[..4].copy_from_slice(&checksum.to_le_bytes());
        Self::parse(frame)
    }

    pub fn parse(mut bytes: &[u8]) -> Self {
        Self {
            checksum: bytes.get_u32_le(),
            length: bytes.get_u32_le(),
            salt: bytes.get_u64_le(),
            seq: bytes.get_u64_le(),
            durable: bytes.get_u64_le(),
            previous_checksum: bytes.get_u32_le(),
        }
    }

    pub fn matches(&self, frame: &[u8]) -> bool {
        crc32c(&frame[4..]) == self.checksum
    }

    /// The place after this frame, which is at `position`. Frames never share a block.
    pub fn successor(&self, position: u64) -> Place {
        Place {
            seq: self.seq + 1,
            position: position + u64::from(self.length).next_multiple_of(BLOCK_BYTES),
            previous_checksum: self.checksum,
        }
    }
}

/// Says that a log has certain bytes at `at`. Those follow it, after the state.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub partition: PartitionId,
    pub generation: Generation,
    pub at: Cursor,
    /// Everything before `at` is durable in the segments.
    pub flushed: bool,
    /// The batches up to the end of this entry's bytes may skip offsets.
    pub gaps: bool,
    /// Empty, or the log's state as of the end of this entry's bytes. An entry with a state starts
    /// at a block, so replay can start with it.
    pub state: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn header(&self, data_bytes: usize) -> [u8; ENTRY_HEADER] {
        let mut header = [0; ENTRY_HEADER];
        let mut fields = &mut header[..];
        fields.put_slice(self.partition.topic.0.as_bytes());
        fields.put_i32_le(self.partition.index);
        fields.put_u32_le(self.generation.0);
        fields.put_i64_le(self.at.segment.0);
        fields.put_u32_le(u32::try_from(self.at.position).expect("segments are below 4 GiB"));
        fields.put_u8(u8::from(self.flushed) | u8::from(self.gaps) << 1);
        fields.put_u32_le(self.state.len() as u32);
        fields.put_u32_le(data_bytes as u32);
        header
    }

    /// Takes the first entry, and its bytes, off `entries`.
    pub fn take(entries: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut fields = entries.split_off(..ENTRY_HEADER)?;
        let entry = Self {
            partition: PartitionId {
                topic: TopicId(Uuid::from_u128(fields.get_u128())),
                index: fields.get_i32_le(),
            },
            generation: Generation(fields.get_u32_le()),
            at: Cursor::new(Offset(fields.get_i64_le()), fields.get_u32_le().into()),
            flushed: fields[0] & 1 != 0,
            gaps: fields.get_u8() & 2 != 0,
            state: entries.split_off(..fields.get_u32_le() as usize)?,
        };
        Some((entry, entries.split_off(..fields.get_u32_le() as usize)?))
    }
}
