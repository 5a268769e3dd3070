//! The end of a log in memory: bytes that its segments lack yet, and before them bytes that are
//! kept for readers. Segment writes and fetch replies share the same buffers.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;

use super::layout::{BLOCK_BYTES, Cursor, Point};
use super::select::Batches;
use crate::batch::{HEADER_BYTES, Header};
use crate::model::Offset;
use crate::runtime::{BLOCK, Buffer, Charge, Meter, Pool, Slice};

/// Chunks grow with the unwritten bytes up to this size, so a quiet log holds a single block.
const MAX_CHUNK: usize = 256 << 10;

/// Where the tails of a store get their memory, and how much of it they hold.
pub(super) struct TailMemory {
    pub pool: Pool,
    /// Chunks with batches that are not wholly written, or with room for more.
    pub dirty: Meter,
    /// Chunks that only readers need.
    pub cached: Meter,
}

#[derive(Default)]
pub(super) struct Tail {
    /// Without gaps. Each starts at a block of its segment; where two overlap, the later counts.
    chunks: VecDeque<Chunk>,
    /// How many chunks at the front only readers need. The last never counts.
    clean: usize,
    /// Borders between batches: one per block or so, and each segment's first. Memory serves reads
    /// from the first on; the files and that mark's own block hold everything before it.
    marks: VecDeque<Point>,
}

struct Chunk {
    start: Cursor,
    buffer: Rc<Buffer>,
    _charge: Charge,
}

impl Tail {
    /// Starts at the log's `end`, with the bytes that its last block holds so far.
    pub fn starting_at(end: Point, partial_block: &[u8], memory: &TailMemory) -> Self {
        let mut tail = Self::default();
        tail.add_chunk(end.cursor.block_start(), BLOCK, memory)
            .append(partial_block);
        tail.marks.push_back(end);
        tail
    }

    /// Where reads from memory begin, unless the tail is not loaded.
    pub fn first(&self) -> Option<Point> {
        self.marks.front().copied()
    }

    fn add_chunk(&mut self, start: Cursor, size: usize, memory: &TailMemory) -> &Buffer {
        let buffer = Rc::new(memory.pool.take(size));
        let _charge = memory.dirty.charge(buffer.capacity());
        self.chunks.push_back(Chunk {
            start,
            buffer,
            _charge,
        });
        &self.last().buffer
    }

    fn last(&self) -> &Chunk {
        self.chunks.back().expect("the tail is loaded")
    }

    /// Adds a batch at `at`: the log's end, or the start of a new segment.
    pub fn append(&mut self, at: Point, parts: [&[u8]; 2], unwritten: usize, memory: &TailMemory) {
        let marked = self.marks.back().expect("the tail is loaded").cursor;
        if at.cursor.since(marked).is_none_or(|gap| gap >= BLOCK) {
            self.marks.push_back(at);
        }
        let mut cursor = at.cursor;
        let mut left = parts[0].len() + parts[1].len();
        for mut part in parts {
            while !part.is_empty() {
                let last = self.last();
                let buffer = if last.start.segment == cursor.segment && last.buffer.room() > 0 {
                    &last.buffer
                } else {
                    self.add_chunk(cursor, left.max(unwritten).min(MAX_CHUNK), memory)
                };
                let (now, later) = part.split_at(part.len().min(buffer.room()));
                buffer.append(now);
                (cursor, left, part) = (cursor.plus(now.len()), left - now.len(), later);
            }
        }
    }

    /// The bytes from `from` up to the position `to` of the same segment, piece by piece.
    fn pieces(
        &self,
        from: Cursor,
        to: u64,
    ) -> impl Iterator<Item = (&Rc<Buffer>, std::ops::Range<usize>)> {
        let mut place = self.chunks.partition_point(|chunk| chunk.start <= from);
        let mut position = from.position;
        std::iter::from_fn(move || {
            if position >= to {
                return None;
            }
            let chunk = &self.chunks[place - 1];
            assert_eq!(chunk.start.segment, from.segment);
            let next = self
                .chunks
                .get(place)
                .filter(|next| next.start.segment == from.segment);
            let end = next.map_or(to, |next| next.start.position.min(to));
            let within = |position: u64| (position - chunk.start.position) as usize;
            let range = within(position)..within(end);
            (place, position) = (place + 1, end);
            Some((&chunk.buffer, range))
        })
        .filter(|(_, range)| !range.is_empty())
    }

    pub fn bytes(&self, from: Cursor, to: u64) -> impl Iterator<Item = &[u8]> {
        self.pieces(from, to).map(|(buffer, range)| &buffer[range])
    }

    pub fn slices(&self, from: Cursor, to: u64) -> impl Iterator<Item = Slice> {
        self.pieces(from, to)
            .map(|(buffer, range)| Slice::new(buffer.clone(), range))
    }

    /// Whole blocks for a direct write from `from`, with zeroes after `to` in the last.
    pub fn blocks(&self, from: Cursor, to: u64, pool: &Pool) -> Vec<Slice> {
        assert!(from.position.is_multiple_of(BLOCK_BYTES));
        let partial = Cursor::new(from.segment, to).block_start();
        let mut slices: Vec<Slice> = self.slices(from, partial.position).collect();
        if partial.position < to {
            let block = pool.take(BLOCK);
            self.bytes(partial, to)
                .for_each(|bytes| block.append(bytes));
            block.pad_to_block();
            slices.push(block.into());
        }
        slices
    }

    pub fn dirty_bytes(&self) -> usize {
        self.chunks
            .range(self.clean..)
            .map(|chunk| chunk.buffer.capacity())
            .sum()
    }

    /// Moves the last, partial block to a chunk of its own, so that a larger one can be let go.
    pub fn shrink(&mut self, end: Cursor, memory: &TailMemory) {
        if self
            .chunks
            .back()
            .is_some_and(|last| last.buffer.capacity() > BLOCK)
        {
            let partial: Vec<Slice> = self.slices(end.block_start(), end.position).collect();
            let block = self.add_chunk(end.block_start(), BLOCK, memory);
            partial.iter().for_each(|bytes| block.append(bytes));
        }
    }

    /// Lets go of what the segments hold, up to `written`, and that lies before the offset `keep`.
    pub fn release(&mut self, written: Cursor, keep: Offset, end: Point, memory: &TailMemory) {
        let in_files = |mark: &Point| mark.cursor.block_start() <= written;
        if in_files(&end) && self.marks.back().is_some_and(|last| *last < end) {
            self.marks.push_back(end);
        }
        let Some(last) = self.marks.partition_point(in_files).checked_sub(1) else {
            return;
        };
        // A batch that is written only in part is read from memory, so all of it counts as dirty.
        let needed = self.marks[last].cursor.block_start();
        while (self.chunks.get(self.clean + 1)).is_some_and(|next| next.start <= needed) {
            let chunk = &mut self.chunks[self.clean];
            chunk._charge = memory.cached.charge(chunk.buffer.capacity());
            self.clean += 1;
        }
        let can_be_first = |mark: &Point| in_files(mark) && mark.offset <= keep;
        while self.marks.get(1).is_some_and(can_be_first) {
            self.marks.pop_front();
        }
        while self.clean > 0 && self.chunks[1].start <= self.marks[0].cursor.block_start() {
            self.chunks.pop_front();
            self.clean -= 1;
        }
    }

    pub fn segment(&self, base: Offset) -> TailSegment<'_> {
        TailSegment { tail: self, base }
    }
}

/// The part of one segment that is in memory.
pub(super) struct TailSegment<'a> {
    tail: &'a Tail,
    base: Offset,
}

impl TailSegment<'_> {
    fn last_mark(&self, before: impl Fn(&Point) -> bool) -> u64 {
        let marks = &self.tail.marks;
        marks[marks.partition_point(before) - 1].cursor.position
    }
}

impl Batches for TailSegment<'_> {
    type Error = Infallible;

    fn header_at(&self, position: u64) -> Result<Header, Infallible> {
        let mut header = [0; HEADER_BYTES];
        let mut filled = 0;
        let from = Cursor::new(self.base, position);
        for bytes in self.tail.bytes(from, from.plus(HEADER_BYTES).position) {
            header[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        }
        Ok(Header::parse(&header).expect("validated before its append"))
    }

    fn near_offset(&self, offset: Offset) -> u64 {
        self.last_mark(|mark| mark.offset <= offset)
    }

    fn near_position(&self, position: u64) -> u64 {
        self.last_mark(|mark| mark.cursor <= Cursor::new(self.base, position))
    }
}
