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

use super::{outbox::Outbox, poller::Readiness, stock::Batch, tls::Tls};
use crate::client::{Error, Session, frame_len, net::Detached};

/// Room beyond the awaited reply, so that the read which completes it is a short one.
const SPARE_READ_BYTES: usize = 16 << 10;

/// Further slices go in the next write.
const MAX_SLICES: usize = 64;

pub struct Link {
    stream: TcpStream,
    tls: Option<Tls>,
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
        Ok(Self {
            stream,
            tls: tls.map(Tls::new),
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
            let mut used = 0;
            for (place, slice) in slices.iter_mut().zip(self.outbox.slices(stock)) {
                *place = slice;
                used += 1;
            }
            let mut write = |slices: &[IoSlice]| {
                let sent = send(&self.stream, slices)?;
                self.full = sent < slices.iter().map(|slice| slice.len()).sum();
                Ok(sent)
            };
            let sent = match &mut self.tls {
                Some(tls) => tls.send(&slices[..used], write),
                None => write(&slices[..used]),
            };
            let sent = sent.map_err(|cause| self.failure(cause))?;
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
            let target = (self.tls.as_mut()).map_or(&mut self.inbox, |tls| &mut tls.received);
            match net::recv(&self.stream, spare_capacity(target), RecvFlags::empty()) {
                Ok((0, _)) => return Err(Error::Closed(self.session.address().clone()).into()),
                Ok(_) => more = readiness.closed || target.len() == target.capacity(),
                Err(Errno::AGAIN) => break,
                Err(errno) => return Err(self.failure(errno.into()).into()),
            }
            if let Some(tls) = &mut self.tls {
                (tls.open(&mut self.inbox)).map_err(|cause| self.failure(cause))?;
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

    fn failure(&self, cause: io::Error) -> Error {
        Error::Io(self.session.address().clone(), cause.into())
    }
}

fn send(stream: &TcpStream, slices: &[IoSlice]) -> io::Result<usize> {
    let flags = SendFlags::NOSIGNAL;
    let sent = match slices {
        [only] => net::send(stream, only, flags),
        all => net::sendmsg(stream, all, &mut SendAncillaryBuffer::default(), flags),
    };
    match sent {
        Err(Errno::AGAIN) => Ok(0),
        sent => Ok(sent?),
    }
}
