//! Reading a journal's frames back at start-up. These calls block.

use std::ops::Range;

use super::file::{JournalFile, RING_START};
use super::frame::{Entry, FRAME_HEADER, FrameHeader, Place};
use crate::runtime::Aligned;
use crate::storage::error::{Context, Result, StorageError};
use crate::storage::layout::BLOCK_BYTES;

const WINDOW_BYTES: u64 = 1 << 20;

pub struct Reader<'a> {
    journal: &'a JournalFile,
    salt: u64,
    window: Aligned,
    /// The positions that `window` holds.
    held: Range<u64>,
}

impl<'a> Reader<'a> {
    /// A retired journal has nothing to read.
    pub fn new(journal: &'a JournalFile) -> Option<Self> {
        Some(Self {
            journal,
            salt: journal.superblock.salt?,
            window: Aligned::new(0),
            held: 0..0,
        })
    }

    /// Visits the entries of the unbroken chain of frames from the head, and returns its end.
    pub fn replay(&mut self, mut visit: impl FnMut(Entry, &[u8]) -> Result<()>) -> Result<Place> {
        let journal = self.journal;
        let mut place = journal.superblock.head;
        while let Some((header, frame)) = self.frame_at(place.position)?
            && header.seq == place.seq
            && header.previous_checksum == place.previous_checksum
        {
            let mut entries = &frame[FRAME_HEADER..];
            while !entries.is_empty() {
                let malformed = || StorageError::damaged(&journal.path, "a frame is malformed");
                let (entry, bytes) = Entry::take(&mut entries).ok_or_else(malformed)?;
                visit(entry, bytes)?;
            }
            place = header.successor(place.position);
        }
        Ok(place)
    }

    /// Tells a torn last commit from damage: a later frame may witness that the one which is
    /// missing at `end` had been durable, and so acknowledged.
    pub fn check_end(&mut self, end: Place) -> Result<()> {
        for position in (end.position..self.lap_end()).step_by(BLOCK_BYTES as usize) {
            let header = FrameHeader::parse(self.read(position, BLOCK_BYTES)?);
            if header.durable > end.seq && self.frame_at(position)?.is_some() {
                let at = RING_START + end.position % self.journal.superblock.capacity;
                let reason = format!("the acknowledged commit at byte {at} cannot be read");
                return Err(StorageError::damaged(&self.journal.path, reason));
            }
        }
        Ok(())
    }

    fn lap_end(&self) -> u64 {
        self.journal.superblock.head.position + self.journal.superblock.capacity
    }

    /// A whole frame that was written since the journal's last start.
    fn frame_at(&mut self, position: u64) -> Result<Option<(FrameHeader, &[u8])>> {
        if position >= self.lap_end() {
            return Ok(None);
        }
        let header = FrameHeader::parse(self.read(position, BLOCK_BYTES)?);
        let length = u64::from(header.length);
        let possible = FRAME_HEADER as u64..=self.lap_end() - position;
        if header.salt != self.salt || !possible.contains(&length) {
            return Ok(None);
        }
        let frame = self.read(position, length)?;
        Ok(header.matches(frame).then_some((header, frame)))
    }

    fn read(&mut self, position: u64, length: u64) -> Result<&[u8]> {
        if position < self.held.start || position + length > self.held.end {
            let JournalFile {
                file,
                path,
                superblock,
            } = self.journal;
            let size = length.max(WINDOW_BYTES).next_multiple_of(BLOCK_BYTES);
            let size = size.min(superblock.capacity);
            if self.window.len() < size as usize {
                self.window = Aligned::new(size as usize);
            }
            let start = position % superblock.capacity;
            let before_wrap = size.min(superblock.capacity - start);
            let (first, second) = self.window[..size as usize].split_at_mut(before_wrap as usize);
            file.read_exact_at(first, RING_START + start)
                .to("read", path)?;
            file.read_exact_at(second, RING_START).to("read", path)?;
            self.held = position..position + size;
        }
        Ok(&self.window[(position - self.held.start) as usize..][..length as usize])
    }
}
