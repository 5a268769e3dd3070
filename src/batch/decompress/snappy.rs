//! Snappy as producers send it: one raw block (librdkafka), or several in xerial's framing (Java).

use super::{Step, room, take};

pub const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// The magic and two version numbers.
const XERIAL_HEADER_BYTES: usize = 16;

/// The densest element copies 64 bytes and takes 3. A block that claims more is corrupt, and gets
/// no memory.
const MAX_RATIO: usize = 22;

pub(super) struct Blocks<'a> {
    rest: &'a [u8],
    framed: bool,
}

impl<'a> Blocks<'a> {
    pub fn new(body: &'a [u8]) -> Option<Self> {
        (!body.is_empty()).then_some(Self {
            rest: body,
            framed: body.starts_with(XERIAL_MAGIC),
        })
    }

    pub fn decode(&mut self, chunk: &mut Vec<u8>, max_bytes: usize) -> Option<Step> {
        // Framed streams may be joined end to end, so a header can precede any block.
        while self.framed && self.rest.starts_with(XERIAL_MAGIC) {
            self.rest.split_off(..XERIAL_HEADER_BYTES)?;
        }
        if self.rest.is_empty() {
            return Some(Step::End);
        }
        let length = if self.framed {
            u32::from_be_bytes(take(&mut self.rest)?) as usize
        } else {
            self.rest.len()
        };
        let block = self.rest.split_off(..length)?;
        let claimed = snap::raw::decompress_len(block).ok()?;
        if claimed > block.len() * MAX_RATIO {
            return None;
        }
        if claimed > max_bytes {
            return Some(Step::TooLarge);
        }
        let count = snap::raw::Decoder::new().decompress(block, room(chunk, claimed));
        count.ok().map(Step::Decoded)
    }
}
