//! Cuts what arrives on a socket into frames, in buffers that are used again.

use std::{
    mem,
    pin::pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::client::{Address, Error, frame_len};

/// The least room that a read gets.
const READ_BYTES: usize = 16 << 10;

/// Buffers whose frames may still be in use. Beyond this the oldest is left to its last user.
const MAX_LENT: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    buffer: BytesMut,
    lent: Vec<BytesMut>,
}

impl Inbox {
    /// The next whole frame, its length included.
    pub fn poll_frame(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        address: &Address,
        context: &mut Context,
    ) -> Poll<Result<Bytes, Error>> {
        loop {
            let len = self.buffer.first_chunk().map(|&prefix| frame_len(prefix));
            let len = (len.transpose()).map_err(|why| Error::Malformed(address.clone(), why))?;
            match len {
                Some(len) if len <= self.buffer.len() => {
                    return Poll::Ready(Ok(self.buffer.split_to(len).freeze()));
                }
                _ => self.make_room(len.unwrap_or(0).max(READ_BYTES)),
            }
            match ready!(pin!(stream.read_buf(&mut self.buffer)).poll(context)) {
                Ok(0) => return Poll::Ready(Err(Error::Closed(address.clone()))),
                Ok(_) => {}
                Err(cause) => return Poll::Ready(Err(Error::of_socket(address, cause))),
            }
        }
    }

    /// A fresh buffer costs a page fault for every 4 KiB, so one that has come free is preferred.
    fn make_room(&mut self, total: usize) {
        if self.buffer.is_empty() {
            // Goes back to the start, or a long frame would have to be moved there half read.
            _ = self.buffer.try_reclaim(self.buffer.capacity() + 1);
        }
        if self.buffer.try_reclaim(total - self.buffer.len()) {
            return;
        }
        let free = (self.lent.iter_mut()).position(|lent| lent.try_reclaim(total));
        let mut next = match free {
            Some(index) => self.lent.remove(index),
            None => BytesMut::with_capacity(total + total / 4),
        };
        next.extend_from_slice(&self.buffer);
        self.buffer.clear();
        if self.lent.len() == MAX_LENT {
            self.lent.remove(0);
        }
        self.lent.push(mem::replace(&mut self.buffer, next));
    }
}
