//! Requests on their way to a socket.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    mem,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use tokio::io::AsyncWrite;

/// One write takes this many pieces, and leaves the rest to the next.
const MAX_PIECES: usize = 256;

/// A smaller piece costs less to copy than to pass to the kernel on its own.
const MAX_COPIED_BYTES: usize = 2048;

/// Bytes, among which batches are spliced without a copy.
#[derive(Debug, Default)]
pub struct Outbox {
    pub bytes: Vec<u8>,
    spliced: VecDeque<Piece>,
    spliced_len: usize,
    /// How much of `bytes` has been written.
    written: usize,
}

#[derive(Debug)]
struct Piece {
    /// It goes before this place in the outbox's own bytes.
    place: usize,
    bytes: Rc<Vec<u8>>,
    /// Where the part begins that is still to be written.
    from: usize,
}

impl Outbox {
    /// Appends `bytes[from..]`, and may hold them until they are written or the connection fails.
    pub fn splice(&mut self, bytes: &Rc<Vec<u8>>, from: usize) {
        if bytes.len() - from <= MAX_COPIED_BYTES {
            return self.bytes.extend_from_slice(&bytes[from..]);
        }
        self.spliced_len += bytes.len() - from;
        let (place, bytes) = (self.bytes.len(), bytes.clone());
        self.spliced.push_back(Piece { place, bytes, from });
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
        while self.written < self.bytes.len() || !self.spliced.is_empty() {
            let stream = stream.as_mut();
            let write = if self.spliced.is_empty() {
                stream.poll_write(context, &self.bytes[self.written..])
            } else {
                let mut slices = [IoSlice::new(&[]); MAX_PIECES];
                let filled = slices.iter_mut().zip(self.unwritten());
                let count = filled.map(|(to, from)| *to = IoSlice::new(from)).count();
                stream.poll_write_vectored(context, &slices[..count])
            };
            match ready!(write)? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.advance(written),
            }
        }
        ready!(stream.poll_flush(context))?;
        self.bytes.clear();
        (self.spliced_len, self.written) = (0, 0);
        Poll::Ready(Ok(()))
    }

    fn unwritten(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.written;
        let last = self.spliced.back().map_or(from, |piece| piece.place);
        let pairs = self.spliced.iter().flat_map(move |piece| {
            let before = &self.bytes[mem::replace(&mut from, piece.place)..piece.place];
            [before, &piece.bytes[piece.from..]]
        });
        pairs.chain([&self.bytes[last..]])
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(piece) = self.spliced.front_mut() {
            let before = count.min(piece.place - self.written);
            let within = (count - before).min(piece.bytes.len() - piece.from);
            count -= before + within;
            self.written += before;
            piece.from += within;
            if piece.from < piece.bytes.len() {
                return;
            }
            self.spliced.pop_front();
        }
        self.written += count;
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tokio::io::AsyncReadExt;

    use super::*;

    #[test]
    fn pieces_come_out_in_order_however_short_the_writes_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces =
            [100, 3000, 5000].map(|len| Rc::new(Vec::from_iter((0..len).map(|_| rng.u8(..)))));
        let mut outbox = Outbox::default();
        for room in [1, 2, 61, 2999, 3000, 3001, 20_000].repeat(4) {
            let mut expected = Vec::<u8>::new();
            for _ in 0..rng.usize(1..6) {
                let (framing, from) = (vec![7; rng.usize(..3)], rng.usize(..2) * 61);
                let piece = &pieces[rng.usize(..pieces.len())];
                outbox.bytes.extend(&framing);
                outbox.splice(piece, from);
                expected.extend(framing.iter().chain(&piece[from..]));
            }
            assert_eq!(outbox.len(), expected.len());
            let (mut near, mut far) = tokio::io::duplex(room);
            let (mut context, mut seen) = (Context::from_waker(Waker::noop()), Vec::new());
            while outbox.len() > 0 {
                _ = outbox.poll_write(Pin::new(&mut near), &mut context);
                seen.reserve(room);
                futures_lite::future::block_on(far.read_buf(&mut seen)).unwrap();
            }
            assert!(seen == expected);
        }
    }
}
