//! TLS between a link's buffers and its socket, in large reads and writes.

use std::io::{self, BufRead, IoSlice, Write};

use rustls::ClientConnection;

/// The most that is encrypted, or read, at a time. It stays in the CPU's cache.
const STEP_BYTES: usize = 256 << 10;

pub struct Tls {
    connection: ClientConnection,
    /// The plain bytes whose records have not all been sent.
    sealed: usize,
    /// Records as they come from the socket.
    pub received: Vec<u8>,
}

/// Lets rustls write through a function.
struct Sink<F>(F);

impl<F: FnMut(&[IoSlice]) -> io::Result<usize>> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
        self.0(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tls {
    pub fn new(mut connection: ClientConnection) -> Self {
        connection.set_buffer_limit(Some(STEP_BYTES));
        Self {
            connection,
            sealed: 0,
            received: Vec::with_capacity(STEP_BYTES),
        }
    }

    /// Calls `send` once. Returns how many bytes of `plain` have now left; until then, each call
    /// must begin with the same bytes.
    pub fn send(
        &mut self,
        plain: &[IoSlice],
        send: impl FnMut(&[IoSlice]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if !self.connection.wants_write() {
            self.sealed = self.connection.writer().write_vectored(plain)?;
        }
        self.connection.write_tls(&mut Sink(send))?;
        Ok(match self.connection.wants_write() {
            true => 0,
            false => std::mem::take(&mut self.sealed),
        })
    }

    /// Empties `received` into `inbox`.
    pub fn open(&mut self, inbox: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &self.received[..];
        while !rest.is_empty() && self.connection.read_tls(&mut rest)? > 0 {
            (self.connection.process_new_packets()).map_err(io::Error::other)?;
            let mut reader = self.connection.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let count = plain.len();
                inbox.extend_from_slice(plain);
                reader.consume(count);
            }
        }
        self.received.clear();
        Ok(())
    }
}
