//! The LZ4 frames that Kafka's Java consumer can read: independent blocks and no dictionary.
//!
//! The frame is taken apart here because `lz4_flex`'s own decoder allocates and zeroes a block of
//! the frame's largest size, up to 4 MiB, for every frame however small.

use twox_hash::XxHash32;

use super::{Step, room, take};

const MAGIC: u32 = 0x184D_2204;

const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;

/// Set in the length of a block that is stored as it is.
const UNCOMPRESSED: u32 = 1 << 31;

pub(super) struct Frame<'a> {
    rest: &'a [u8],
    flags: u8,
    max_block_bytes: usize,
}

impl<'a> Frame<'a> {
    pub fn new(mut rest: &'a [u8]) -> Option<Self> {
        if u32::from_le_bytes(take(&mut rest)?) != MAGIC {
            return None;
        }
        let &[flags, block_size] = rest.first_chunk()?;
        let optional = BLOCK_CHECKSUMS | CONTENT_SIZE | CONTENT_CHECKSUM;
        if flags & !optional != VERSION_1 | INDEPENDENT_BLOCKS {
            return None;
        }
        let max_block_bytes = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return None,
        };
        let descriptor = rest.split_off(..if flags & CONTENT_SIZE == 0 { 2 } else { 10 })?;
        let [checksum] = take(&mut rest)?;
        (checksum == (XxHash32::oneshot(0, descriptor) >> 8) as u8).then_some(Self {
            rest,
            flags,
            max_block_bytes,
        })
    }

    pub fn decode(&mut self, chunk: &mut Vec<u8>) -> Option<Step> {
        let word = u32::from_le_bytes(take(&mut self.rest)?);
        let length = (word & !UNCOMPRESSED) as usize;
        if length == 0 {
            // Like Kafka, this wants the content's checksum to be there and does not compare it.
            if self.flags & CONTENT_CHECKSUM != 0 {
                take::<4>(&mut self.rest)?;
            }
            return Some(Step::End);
        }
        if length > self.max_block_bytes {
            return None;
        }
        let block = self.rest.split_off(..length)?;
        if self.flags & BLOCK_CHECKSUMS != 0
            && u32::from_le_bytes(take(&mut self.rest)?) != XxHash32::oneshot(0, block)
        {
            return None;
        }
        if word & UNCOMPRESSED != 0 {
            room(chunk, length).copy_from_slice(block);
            return Some(Step::Decoded(length));
        }
        let count = lz4_flex::block::decompress_into(block, room(chunk, self.max_block_bytes));
        count.ok().map(Step::Decoded)
    }
}
