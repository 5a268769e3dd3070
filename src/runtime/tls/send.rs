//! Sending: plain bytes are encrypted from where they lie into one buffer, again and again.

use std::io;

use super::Layer;
use super::session::RECORD_BYTES;
use crate::runtime::{Buffer, FileRange, Piece, Reservation, Socket, now, offload, yield_if_due};

/// The most that is sent with one call. It stays in the CPU's cache until the kernel copies it.
const LARGE_BUFFER_BYTES: usize = 256 << 10;

/// Any connection may have a buffer of this size while it sends, whatever the budget says.
const SMALL_BUFFER_BYTES: usize = 32 << 10;

/// Shorter pieces are gathered, since copying them costs less than a record of their own.
const MIN_RECORD_BYTES: usize = 2 << 10;

/// Segments that are in the page cache are read this much at a time.
const READ_BYTES: usize = 64 << 10;

/// One message on its way out.
struct Sending<'a> {
    layer: &'a Layer,
    socket: &'a Socket,
    /// Absent while the kernel has it.
    sealed: Option<Buffer>,
    _cover: Option<Reservation>,
}

impl Layer {
    pub async fn send(&self, socket: &Socket, bytes: &[u8]) -> io::Result<()> {
        let mut sending = self.begin(socket, bytes.len());
        sending.seal(bytes).await?;
        sending.finish().await
    }

    pub async fn send_pieces(&self, socket: &Socket, pieces: Vec<Piece>) -> io::Result<()> {
        let mut sending = self.begin(socket, pieces.iter().map(Piece::size).sum());
        let mut gathered = Vec::new();
        for piece in pieces {
            let is_short = matches!(&piece, Piece::Memory(slice) if slice.len() < MIN_RECORD_BYTES);
            if !is_short || gathered.len() + piece.size() > RECORD_BYTES {
                sending.seal(&gathered).await?;
                gathered.clear();
            }
            match piece {
                Piece::Memory(slice) if is_short => gathered.extend_from_slice(&slice),
                Piece::Memory(slice) => sending.seal(&slice).await?,
                Piece::File(part) => sending.seal_file(part).await?,
            }
        }
        sending.seal(&gathered).await?;
        sending.finish().await
    }

    /// The record which says that nothing follows, unless a message is partly sent.
    pub fn farewell(&self) -> Option<Vec<u8>> {
        if self.is_sending.get() {
            return None;
        }
        let mut session = self.session.borrow_mut();
        let mut out = vec![0; session.sealed_size(0)];
        let count = session.seal_end(&mut out).ok()?;
        out.truncate(count);
        Some(out)
    }

    fn begin<'a>(&'a self, socket: &'a Socket, plain: usize) -> Sending<'a> {
        self.is_sending.set(true);
        let session = self.session.borrow();
        // Pieces may make more records than their sum does.
        let wanted = session.sealed_size(plain + plain / 32 + 64);
        let wanted = wanted.next_power_of_two().min(LARGE_BUFFER_BYTES);
        let cover =
            (wanted > SMALL_BUFFER_BYTES).then(|| self.memory.send_buffers.try_reserve(wanted));
        let size = match cover {
            Some(None) => SMALL_BUFFER_BYTES,
            _ => wanted,
        };
        let least = session.sealed_size(plain.min(RECORD_BYTES));
        Sending {
            layer: self,
            socket,
            sealed: Some(self.memory.pool.take(size.max(least))),
            _cover: cover.flatten(),
        }
    }
}

impl Sending<'_> {
    async fn seal(&mut self, mut plain: &[u8]) -> io::Result<()> {
        while !plain.is_empty() {
            let count = self.make_room(plain.len()).await?;
            self.seal_now(&plain[..count])?;
            plain = &plain[count..];
        }
        Ok(())
    }

    /// No more is read than can be sealed at once, so nothing waits for the peer unencrypted.
    async fn seal_file(&mut self, part: FileRange) -> io::Result<()> {
        let mut at = part.range.start;
        while at < part.range.end {
            let mut count = self.make_room((part.range.end - at) as usize).await?;
            if now() < part.cached_until {
                count = count.min(READ_BYTES);
                let mut plain = self.layer.memory.pool.take(count);
                part.file
                    .read_exact_at(&mut plain.unfilled()[..count], at)?;
                plain.grow(count);
                self.seal_now(&plain)?;
            } else {
                let file = part.file.clone();
                let read = offload(move || {
                    let mut plain = vec![0; count];
                    file.read_exact_at(&mut plain, at).map(|()| plain)
                });
                self.seal(&read.await?).await?;
            }
            at += count as u64;
        }
        part.release();
        Ok(())
    }

    /// How many of `wanted` plain bytes can be sealed now: all, or whole records.
    async fn make_room(&mut self, wanted: usize) -> io::Result<usize> {
        let fitting = |sending: &Self| {
            let room = sending.sealed.as_ref().map_or(0, Buffer::room);
            let session = sending.layer.session.borrow();
            let whole = (1..=room / RECORD_BYTES).rev().map(|n| n * RECORD_BYTES);
            let mut counts = [wanted].into_iter().chain(whole);
            counts.find(|&count| count <= wanted && session.sealed_size(count) <= room)
        };
        if let Some(count) = fitting(self) {
            return Ok(count);
        }
        self.flush().await?;
        yield_if_due().await;
        fitting(self).ok_or_else(|| io::Error::other("TLS has more answers than can be sent"))
    }

    fn seal_now(&mut self, plain: &[u8]) -> io::Result<()> {
        let sealed = self.sealed.as_mut().expect("no send is under way");
        let count = (self.layer.session.borrow_mut()).seal(plain, sealed.unfilled())?;
        sealed.grow(count);
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let sealed = self.sealed.take().expect("no send is under way");
        let mut sealed = self.socket.send_raw(sealed).await?;
        sealed.truncate(0);
        self.sealed = Some(sealed);
        Ok(())
    }

    async fn finish(mut self) -> io::Result<()> {
        self.flush().await?;
        self.layer.is_sending.set(false);
        Ok(())
    }
}
