//! Cutting a connection's bytes into frames, in memory that is counted.

use std::io;

use super::{BLOCK, Budget, Buffer, Pool, Queue, Reservation, Socket, TlsFailure, begins_tls};

const LENGTH_BYTES: usize = 4;

/// A busy connection's buffer grows to this, so that one read takes all its pipelined requests.
const MAX_STANDING_BYTES: usize = 256 << 10;

/// A larger frame gets a buffer of its own.
const MAX_SHARING_FRAME: usize = MAX_STANDING_BYTES / 2;

/// Until it has made this many reads, a new or idle connection waits for requests without a buffer.
/// That takes one more turn each time.
const BUSY_AFTER_READS: u8 = 8;

#[derive(Debug, thiserror::Error)]
pub enum BadLength {
    #[error(
        "a request claims {claimed} bytes, and socket.request.max.bytes and memory.bytes allow {max}"
    )]
    Claimed { claimed: i32, max: usize },
    #[error("{}", TlsFailure::Unexpected)]
    Tls,
}

/// What some connections' buffers share.
pub struct FrameMemory {
    pub pool: Pool,
    /// Frames that do not fit their connection's buffer. Without it, the socket is not read.
    pub large_frames: Budget,
    /// Larger buffers for busy connections. Without it, they take more reads.
    pub read_buffers: Budget,
}

pub struct Frames<'a> {
    memory: &'a FrameMemory,
    max_frame: usize,
    /// Absent while the kernel has it, or the connection is idle.
    buffer: Option<Buffer>,
    /// Where the next frame starts.
    start: usize,
    cover: Cover,
    /// The last read left room in the buffer, so the socket had no more.
    drained: bool,
    /// The last read took all the room. Under TLS it gives fewer bytes than that.
    was_filled: bool,
    /// The peer has sent a large frame to its end.
    is_prompt: bool,
    /// Since the connection was last idle.
    reads: u8,
}

/// What the buffer counts against.
enum Cover {
    /// One block comes with the connection.
    Connection,
    /// It stays for as long as the connection is busy.
    Standing(#[expect(dead_code, reason = "held for its drop")] Reservation),
    /// It stays for one frame.
    Frame(Reservation),
}

impl<'a> Frames<'a> {
    pub fn new(memory: &'a FrameMemory, max_frame: usize) -> Self {
        Self {
            memory,
            max_frame,
            buffer: Some(memory.pool.take(BLOCK)),
            start: 0,
            cover: Cover::Connection,
            drained: false,
            was_filled: false,
            is_prompt: false,
            reads: 0,
        }
    }

    /// Further buffers come from `memory`.
    pub fn drawing_on(self, memory: &'a FrameMemory) -> Self {
        Self { memory, ..self }
    }

    /// Sets the length of the longest frame, and returns what it was.
    pub fn limit_to(&mut self, max_frame: usize) -> usize {
        std::mem::replace(&mut self.max_frame, max_frame)
    }

    fn buffer(&self) -> &Buffer {
        self.buffer.as_ref().expect("no read is under way")
    }

    fn unread(&self) -> &[u8] {
        &self.buffer()[self.start..]
    }

    /// The size of the next frame with its length field, once that field is here.
    fn next_size(&self) -> Result<Option<usize>, BadLength> {
        let Some(&field) = self.unread().first_chunk() else {
            return Ok(None);
        };
        let (claimed, max) = (i32::from_be_bytes(field), self.max_frame);
        let length = usize::try_from(claimed)
            .ok()
            .filter(|&length| length <= max);
        match length {
            Some(length) => Ok(Some(LENGTH_BYTES + length)),
            None if begins_tls(&field) => Err(BadLength::Tls),
            None => Err(BadLength::Claimed { claimed, max }),
        }
    }

    /// The next frame, if all of it is here.
    pub fn frame(&self) -> Result<Option<&[u8]>, BadLength> {
        Ok(self
            .next_size()?
            .and_then(|size| self.unread().get(LENGTH_BYTES..size)))
    }

    /// Passes a frame of `length` bytes.
    pub fn advance(&mut self, length: usize) {
        self.start += LENGTH_BYTES + length;
        if let Cover::Frame(_) = self.cover {
            self.move_to(BLOCK, Cover::Connection);
            self.is_prompt = true;
        }
    }

    /// Whether a frame is under way that others may be waiting for the memory of.
    pub fn holds_memory(&self) -> bool {
        matches!(self.cover, Cover::Frame(_))
    }

    /// Those others.
    pub fn queue(&self) -> Option<Queue> {
        match &self.cover {
            Cover::Frame(reservation) => Some(reservation.queue()),
            _ => None,
        }
    }

    /// How much of the next frame is here, from 0 to 1.
    pub fn progress(&self) -> f32 {
        let size = self.next_size().ok().flatten();
        size.map_or(0.0, |size| self.unread().len() as f32 / size as f32)
    }

    /// Gets a buffer that the next frame fits in. This may wait for memory.
    pub async fn make_room(&mut self) -> Result<(), BadLength> {
        let size = self.next_size()?.unwrap_or(LENGTH_BYTES);
        let capacity = self.buffer().capacity();
        let outgrown = size > capacity || std::mem::take(&mut self.was_filled);
        if outgrown
            && size <= MAX_SHARING_FRAME
            && capacity < MAX_STANDING_BYTES
            && !self.holds_memory()
        {
            let larger = Pool::capacity_for(2 * size.max(capacity));
            if let Some(reservation) = self.memory.read_buffers.try_reserve(larger) {
                self.move_to(larger, Cover::Standing(reservation));
            }
        }
        if size > self.buffer().capacity() {
            let (budget, bytes) = (&self.memory.large_frames, Pool::capacity_for(size));
            let reservation = budget.reserve_as(bytes, self.is_prompt).await;
            self.move_to(size, Cover::Frame(reservation));
        }
        let buffer = self.buffer.as_mut().expect("no read is under way");
        buffer.discard(std::mem::take(&mut self.start));
        Ok(())
    }

    fn move_to(&mut self, capacity: usize, cover: Cover) {
        let buffer = self.memory.pool.take(capacity);
        buffer.append(self.unread());
        (self.buffer, self.start, self.cover) = (Some(buffer), 0, cover);
    }

    /// Reads once, after [`Self::make_room`]. Returns `false` if the peer has closed.
    pub async fn fill(&mut self, socket: &Socket) -> io::Result<bool> {
        let mut is_idle = self.reads < BUSY_AFTER_READS && socket.is_bare();
        loop {
            if is_idle && self.buffer().is_empty() {
                (self.buffer, self.cover) = (None, Cover::Connection);
                let readable = socket.readable().await;
                (self.buffer, self.drained) = (Some(self.memory.pool.take(BLOCK)), false);
                readable?;
            }
            match self.read(socket).await {
                Err(error) if error.raw_os_error() == Some(libc::ECANCELED) => {
                    (self.reads, is_idle) = (0, true);
                }
                outcome => {
                    self.reads = self.reads.saturating_add(1);
                    return outcome;
                }
            }
        }
    }

    async fn read(&mut self, socket: &Socket) -> io::Result<bool> {
        let mut most = self.buffer().room();
        if let (true, Ok(Some(size))) = (self.holds_memory(), self.next_size()) {
            // What follows the frame must fit the block that the connection goes back to.
            most = most.min(size + BLOCK / 2 - self.buffer().len());
        }
        let buffer = self.buffer.take().expect("no read is under way");
        let (received, buffer) = socket.receive(buffer, most, self.drained).await;
        self.buffer = Some(buffer);
        self.drained = *received.as_ref().unwrap_or(&0) < most;
        self.was_filled = !self.holds_memory() && (!self.drained || socket.has_more_records());
        Ok(received? > 0)
    }
}
