//! One non-blocking connection, driven with as few system calls as it allows.
//!
//! A short read or write shows that the socket is drained or full, so no call is spent on
//! hearing `EAGAIN`.

use std::{
    io::{self, IoSlice},
    net::TcpStream,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::{
    buffer::spare_capacity,
    io::Errno,
    net::{self, RecvFlags, SendAncillaryBuffer, SendFlags},
};

use super::{outbox::Outbox, poller::Readiness, stock::Batch};
use crate::client::{Error, Session, frame_len, net::Detached};

/// Room beyond the awaited reply, so that the read which completes it is a short one.
const SPARE_READ_BYTES: usize = 16 << 10;

/// Further slices go in the next write.
const MAX_SLICES: usize = 64;

pub struct Link {
    stream: TcpStream,
    pub session: Session,
    pub outbox: Outbox,
    inbox: Vec<u8>,
    full: bool,
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

impl Link {
    pub fn new(connection: Detached) -> io::Result<Self> {
        let Detached {
            stream,
            tls,
            session,
        } = connection;
        if tls.is_some() {
            return Err(io::Error::other("a load cannot be sent over TLS"));
        }
        Ok(Self {
            stream,
            session,
            outbox: Outbox::default(),
            inbox: Vec::with_capacity(SPARE_READ_BYTES),
            full: false,
        })
    }

    /// Writes until the outbox is empty or the socket is full.
    pub fn flush(&mut self, stock: &[Batch]) -> Result<(), Error> {
        while !self.full && !self.outbox.is_empty() {
            let mut slices = [IoSlice::new(&[]); MAX_SLICES];
            let (mut used, mut offered) = (0, 0);
            for (place, slice) in slices.iter_mut().zip(self.outbox.slices(stock)) {
                *place = slice;
                used += 1;
                offered += slice.len();
            }
            let flags = SendFlags::NOSIGNAL;
            let outcome = match &slices[..used] {
                [only] => net::send(&self.stream, only, flags),
                all => net::sendmsg(
                    &self.stream,
                    all,
                    &mut SendAncillaryBuffer::default(),
                    flags,
                ),
            };
            let sent = match outcome {
                Ok(sent) => sent,
                Err(Errno::AGAIN) => 0,
                Err(errno) => return Err(self.failure(errno)),
            };
            self.full = sent < offered;
            self.outbox.advance(sent, stock);
        }
        Ok(())
    }

    /// Takes in a change of the socket, and passes on each whole reply that it brought.
    pub fn receive(
        &mut self,
        readiness: Readiness,
        mut on_reply: impl FnMut(&mut Session, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.full &= !readiness.writable;
        let mut more = readiness.readable || readiness.closed;
        while more {
            match net::recv(
                &self.stream,
                spare_capacity(&mut self.inbox),
                RecvFlags::empty(),
            ) {
                Ok((0, _)) => return Err(Error::Closed(self.session.address().clone()).into()),
                Ok(_) => more = readiness.closed || self.inbox.len() == self.inbox.capacity(),
                Err(Errno::AGAIN) => break,
                Err(errno) => return Err(self.failure(errno).into()),
            }

            let (mut taken, mut awaited) = (0, 0);
            while let Some(&prefix) = self.inbox[taken..].first_chunk() {
                let len = frame_len(prefix).map_err(|cause| self.session.blame(cause))?;
                let Some(frame) = self.inbox[taken..].get(..len) else {
                    awaited = taken + len - self.inbox.len();
                    break;
                };
                on_reply(&mut self.session, frame)?;
                taken += len;
            }
            // Fetches go one at a time, so no fetched byte is ever left to be moved here.
            self.inbox.drain(..taken);
            self.inbox.reserve(awaited + SPARE_READ_BYTES);
        }
        Ok(())
    }

    fn failure(&self, errno: Errno) -> Error {
        Error::Io(
            self.session.address().clone(),
            std::io::Error::from(errno).into(),
        )
    }
}
