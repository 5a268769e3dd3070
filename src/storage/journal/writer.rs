//! The journal's bookkeeping on its core: which frames are staged, written and durable, and how
//! much of the ring they take. No I/O.

use std::collections::VecDeque;

use super::frame::{ENTRY_HEADER, Entry, FRAME_HEADER, FrameHeader, Place, Seq};
use crate::runtime::{BLOCK, Buffer, Pool, Slice};

/// A frame that has reached this size takes no more entries.
const FRAME_BYTES: usize = 512 << 10;

pub struct Journal {
    capacity: u64,
    salt: u64,
    pool: Pool,
    /// The frames from the head on that were handed out, and then the place of the next.
    places: VecDeque<Place>,
    /// Frames that wait for a commit. The last takes entries.
    staged: VecDeque<Buffer>,
    /// Their size in the ring.
    staged_bytes: u64,
    /// The frames from `durable` on that were handed out.
    progress: VecDeque<Progress>,
    written: Seq,
    durable: Seq,
    /// Someone waits for the frames before this to be durable.
    flush_wanted: Seq,
    /// The frames before this hold every entry, and the last of them is known to be durable to the
    /// frames before `witnessed`.
    filled: Seq,
    witnessed: Seq,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Writing,
    Written,
    Flushed,
}

/// A frame to be written.
pub struct Commit {
    pub seq: Seq,
    /// Within the ring. A frame that wraps has two parts.
    pub parts: Vec<(u64, Slice)>,
    pub flush: bool,
}

impl Journal {
    pub fn new(capacity: u64, salt: u64, pool: Pool) -> Self {
        Self {
            capacity,
            salt,
            pool,
            places: VecDeque::from([Place::default()]),
            staged: VecDeque::new(),
            staged_bytes: 0,
            progress: VecDeque::new(),
            written: 0,
            durable: 0,
            flush_wanted: 0,
            filled: 0,
            witnessed: 0,
        }
    }

    fn next(&self) -> Place {
        *self.places.back().expect("never empty")
    }

    /// Every frame before this one has been written.
    pub fn written(&self) -> Seq {
        self.written
    }

    /// Every frame before this one is on stable storage.
    pub fn durable(&self) -> Seq {
        self.durable
    }

    /// The number of the first frame that is not staged yet.
    pub fn end(&self) -> Seq {
        self.next().seq + self.staged.len() as Seq
    }

    /// The position after everything staged.
    pub fn end_position(&self) -> u64 {
        self.next().position + self.staged_bytes
    }

    pub fn staged_bytes(&self) -> u64 {
        self.staged_bytes
    }

    pub fn used(&self) -> u64 {
        self.end_position() - self.places[0].position
    }

    /// The most that an entry with `bytes` of state and data adds to [`Self::used`].
    pub fn cost(bytes: usize) -> u64 {
        (FRAME_HEADER + ENTRY_HEADER + bytes).next_multiple_of(BLOCK) as u64
    }

    pub fn fits(&self, bytes: usize) -> bool {
        self.used() + Self::cost(bytes) <= self.capacity
    }

    /// Stages an entry, which must fit, and returns its frame.
    pub fn append<'a>(
        &mut self,
        entry: &Entry,
        data_bytes: usize,
        data: impl IntoIterator<Item = &'a [u8]>,
    ) -> Seq {
        let size = ENTRY_HEADER + entry.state.len() + data_bytes;
        if self.staged.back().is_none_or(|frame| frame.room() < size) {
            self.stage_frame(FRAME_BYTES.max(FRAME_HEADER + size));
        }
        let frame = self.staged.back().expect("just staged");
        let before = frame.len();
        frame.append(&entry.header(data_bytes));
        frame.append(entry.state);
        data.into_iter().for_each(|bytes| frame.append(bytes));
        assert_eq!(frame.len(), before + size);
        self.staged_bytes +=
            (frame.len().next_multiple_of(BLOCK) - before.next_multiple_of(BLOCK)) as u64;
        assert!(
            self.used() <= self.capacity,
            "a frame would overwrite the head"
        );
        self.filled = self.end();
        self.filled - 1
    }

    fn stage_frame(&mut self, capacity: usize) {
        let frame = self.pool.take(capacity);
        frame.append_zeroes(FRAME_HEADER);
        self.staged.push_back(frame);
        self.staged_bytes += BLOCK as u64;
    }

    /// If no frame says yet that the last entry is durable, stages an empty one that will. Without
    /// it, damage to the last commit would pass for a torn write.
    pub fn stage_witness(&mut self) {
        let due = self.witnessed < self.filled && self.filled <= self.durable;
        if due && self.staged.is_empty() && self.fits(0) {
            self.stage_frame(BLOCK);
            self.want_flush(self.end());
        }
    }

    /// Asks for the frames before `end` to become durable.
    pub fn want_flush(&mut self, end: Seq) {
        self.flush_wanted = self.flush_wanted.max(end);
    }

    /// Whether a frame is staged that ends within the first `prepared` bytes of the ring.
    pub fn can_commit(&self, prepared: u64) -> bool {
        self.staged.front().is_some_and(|frame| {
            prepared == self.capacity || self.next().position + frame.len() as u64 <= prepared
        })
    }

    pub fn begin_commit(&mut self) -> Commit {
        let mut frame = self.staged.pop_front().expect("a staged frame");
        let place = self.next();
        let header = FrameHeader::seal(&mut frame, self.salt, place, self.durable);
        frame.pad_to_block();
        self.staged_bytes -= frame.len() as u64;
        self.places.push_back(header.successor(place.position));
        self.progress.push_back(Progress::Writing);
        self.witnessed = self.durable;

        let mut rest = Slice::from(frame);
        let position = place.position % self.capacity;
        let before_wrap = (self.capacity - position).min(rest.len() as u64);
        let mut parts = vec![(position, rest.split_to(before_wrap as usize))];
        parts.extend((!rest.is_empty()).then_some((0, rest)));
        Commit {
            seq: place.seq,
            parts,
            flush: place.seq < self.flush_wanted,
        }
    }

    /// Commits finish in any order; only an unbroken prefix counts.
    pub fn finish_commit(&mut self, seq: Seq, flushed: bool) {
        let done = if flushed {
            Progress::Flushed
        } else {
            Progress::Written
        };
        self.progress[(seq - self.durable) as usize] = done;
        while let Some(Progress::Written | Progress::Flushed) =
            self.progress.get((self.written - self.durable) as usize)
        {
            self.written += 1;
        }
        self.finish_flush(self.durable);
    }

    /// The frames before the returned one are written, and some need a flush of the file.
    pub fn flush_due(&self) -> Option<Seq> {
        (self.flush_wanted > self.durable && self.written > self.durable).then_some(self.written)
    }

    /// `covered` is what [`Self::flush_due`] said before the flush was submitted.
    pub fn finish_flush(&mut self, covered: Seq) {
        while self.durable < covered || self.progress.front() == Some(&Progress::Flushed) {
            self.progress.pop_front();
            self.durable += 1;
        }
    }

    /// The first frame that begins within the last `bytes`.
    pub fn first_within(&self, bytes: u64) -> Seq {
        let position = self.end_position().saturating_sub(bytes);
        let older = self
            .places
            .partition_point(|place| place.position < position);
        self.places[0].seq + older as Seq
    }

    /// The place of a frame that was handed out, or of the next. `None` for the head itself.
    pub fn place_after_head(&self, seq: Seq) -> Option<Place> {
        let distance = (seq - self.places[0].seq) as usize;
        (distance > 0).then(|| self.places[distance])
    }

    /// Frees the frames before `head`, which the superblock now names.
    pub fn free_before(&mut self, head: Place) {
        self.places
            .drain(..(head.seq - self.places[0].seq) as usize);
    }
}
