//! Requests on their way to a socket.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use tokio::io::AsyncWrite;

/// One write takes this many pieces, and leaves the rest to the next.
const MAX_PIECES: usize = 256;

/// Bytes, among which batches are spliced without a copy.
#[derive(Debug, Default)]
pub struct Outbox {
    pub bytes: Vec<u8>,
    /// Each goes before that place in `bytes`.
    spliced: VecDeque<(usize, Rc<Vec<u8>>)>,
    spliced_len: usize,
    /// How much of `bytes`, and of the first spliced piece, has been written.
    written: (usize, usize),
}

impl AsMut<Vec<u8>> for Outbox {
    fn as_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl Outbox {
    /// Appends `piece`, and holds it until it has been written or the connection has failed.
    pub fn splice(&mut self, piece: Rc<Vec<u8>>) {
        self.spliced_len += piece.len();
        self.spliced.push_back((self.bytes.len(), piece));
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len() + self.spliced_len
    }

    /// Writes everything, and is then empty.
    pub(super) fn poll_write(
        &mut self,
        mut stream: Pin<&mut (impl AsyncWrite + ?Sized)>,
        context: &mut Context,
    ) -> Poll<io::Result<()>> {
        while self.written.0 < self.bytes.len() || !self.spliced.is_empty() {
            let mut slices = [IoSlice::new(&[]); MAX_PIECES];
            let filled = slices.iter_mut().zip(self.unwritten());
            let count = filled.map(|(to, from)| *to = IoSlice::new(from)).count();
            let write = stream
                .as_mut()
                .poll_write_vectored(context, &slices[..count]);
            match ready!(write)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
        }
        ready!(stream.poll_flush(context))?;
        self.bytes.clear();
        (self.spliced_len, self.written) = (0, (0, 0));
        Poll::Ready(Ok(()))
    }

    fn unwritten(&self) -> impl Iterator<Item = &[u8]> {
        let (mut from, mut skip) = self.written;
        let last = self.spliced.back().map_or(from, |(place, _)| *place);
        let pairs = self.spliced.iter().flat_map(move |(place, piece)| {
            let pair = [&self.bytes[from..*place], &piece[skip..]];
            (from, skip) = (*place, 0);
            pair
        });
        pairs.chain([&self.bytes[last..]])
    }

    fn advance(&mut self, mut count: usize) {
        while let Some((place, piece)) = self.spliced.front() {
            let before = count.min(place - self.written.0);
            let within = (count - before).min(piece.len() - self.written.1);
            count -= before + within;
            self.written = (self.written.0 + before, self.written.1 + within);
            if self.written != (*place, piece.len()) {
                return;
            }
            self.written.1 = 0;
            self.spliced.pop_front();
        }
        self.written.0 += count;
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::io::AsyncReadExt;

    use super::*;

    #[test]
    fn pieces_come_out_in_order_however_short_the_writes_are() {
        for room in 1..=12 {
            let mut outbox = Outbox::default();
            outbox.bytes.extend(b"ab");
            outbox.splice(Rc::new(b"cde".to_vec()));
            outbox.splice(Rc::new(b"fg".to_vec()));
            outbox.bytes.extend(b"hij");
            let (mut near, mut far) = tokio::io::duplex(room);
            let (mut context, mut seen) = (Context::from_waker(Waker::noop()), Vec::new());
            while outbox.len() > 0 {
                _ = outbox.poll_write(Pin::new(&mut near), &mut context);
                futures_lite::future::block_on(far.read_buf(&mut seen)).unwrap();
            }
            assert_eq!(seen, b"abcdefghij");
        }
    }
}
