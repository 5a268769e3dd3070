//! The handshake, and receiving.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use rustls::pki_types::CertificateDer;

use super::{Session, TlsFailure};
use crate::runtime::{BLOCK, Budget, Buffer, Pool, Socket, at_leisure, offload};

/// A smaller buffer could not take a whole record.
const SIDE_BYTES: usize = 32 << 10;

/// What a core's TLS connections share.
#[derive(Clone)]
pub struct TlsMemory {
    pub pool: Pool,
    /// Without it, a connection sends one record at a time.
    pub send_buffers: Rc<Budget>,
}

pub struct Layer {
    pub(super) session: RefCell<Session>,
    pub(super) memory: TlsMemory,
    /// Records were sealed and have not all been sent.
    pub(super) is_sending: Cell<bool>,
    /// Plain bytes that the caller had no room for, and how many of them it has taken.
    unread: Cell<Option<(Buffer, usize)>>,
    /// The last read took all that the socket had.
    drained: Cell<bool>,
}

impl Layer {
    /// The signatures and the key exchange are computed off the core.
    pub async fn shake_hands(
        socket: &Socket,
        mut session: Session,
        memory: &TlsMemory,
    ) -> io::Result<Self> {
        let (mut bytes, mut buffer) = (Vec::new(), memory.pool.take(BLOCK));
        let mut is_due = session.is_client();
        loop {
            if is_due {
                let is_client = session.is_client();
                let step = move || (session.open(&mut bytes), session, bytes);
                let opened;
                (opened, session, bytes) = match is_client {
                    // A node dials few others, and must not queue behind a crowd of clients.
                    true => offload(step).await,
                    false => at_leisure(step).await,
                };
                let sent = socket.send_raw(session.take_answers()).await;
                bytes.truncate(opened?);
                sent?;
                if !session.is_handshaking() {
                    break;
                }
                bytes = session.held().into();
            }
            let received;
            (received, buffer) = socket.receive_raw(buffer, BLOCK, false).await;
            match received {
                Ok(0) | Err(_) if session.is_client() => return Err(TlsFailure::Left.into()),
                // Probes of the port end like this, and are not worth a word.
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                received => received?,
            };
            bytes.extend_from_slice(&buffer);
            buffer.truncate(0);
            is_due = bytes.len() >= session.awaited() || !session.has_heard();
        }
        // The first request may have come with the end of the handshake.
        let unread = (!bytes.is_empty()).then(|| {
            let unread = memory.pool.take(bytes.len());
            unread.append(&bytes);
            (unread, 0)
        });
        Ok(Self {
            session: RefCell::new(session),
            memory: memory.clone(),
            is_sending: Cell::new(false),
            unread: Cell::new(unread),
            drained: Cell::new(false),
        })
    }

    pub fn peer_certificate(&self) -> Option<CertificateDer<'static>> {
        self.session.borrow().peer_certificate()
    }

    pub fn is_drained(&self) -> bool {
        let unread = self.unread.take();
        let is_drained = unread.is_none() && self.drained.get();
        self.unread.set(unread);
        is_drained
    }

    pub async fn receive(
        &self,
        socket: &Socket,
        mut buffer: Buffer,
        most: usize,
    ) -> (io::Result<usize>, Buffer) {
        loop {
            if let Some((unread, taken)) = self.unread.take() {
                let count = most.min(unread.len() - taken);
                buffer.append(&unread[taken..][..count]);
                if taken + count < unread.len() {
                    self.unread.set(Some((unread, taken + count)));
                }
                return (Ok(count), buffer);
            }
            let awaited = self.session.borrow().awaited();
            let opened;
            if awaited <= most {
                (opened, buffer) = self.read_records(socket, buffer, most).await;
                if let Ok(Some(count @ 1..)) = opened {
                    return (Ok(count), buffer);
                }
            } else {
                // A peer that stalls in a record must not keep the larger buffer.
                if let Err(error) = socket.readable().await {
                    return (Err(error), buffer);
                }
                self.drained.set(false);
                let side = self.memory.pool.take(awaited.max(SIDE_BYTES));
                let room = side.room();
                let unread;
                (opened, unread) = self.read_records(socket, side, room).await;
                self.unread.set((!unread.is_empty()).then_some((unread, 0)));
            }
            match opened {
                Ok(Some(_)) => {}
                ended => return (ended.map(|_| 0), buffer),
            }
        }
    }

    /// Reads once, and appends the plain bytes of the records that are then whole. `None` means
    /// that the peer has closed.
    async fn read_records(
        &self,
        socket: &Socket,
        buffer: Buffer,
        most: usize,
    ) -> (io::Result<Option<usize>>, Buffer) {
        let start = buffer.len();
        if self.session.borrow().is_closed() {
            return (Ok(None), buffer);
        }
        buffer.append(self.session.borrow().held());
        let most = most - (buffer.len() - start);
        let (received, mut buffer) = socket.receive_raw(buffer, most, self.drained.get()).await;
        let opened = received.and_then(|count| {
            self.drained.set(count < most);
            let mut session = self.session.borrow_mut();
            ((count > 0).then(|| session.open(&mut buffer[start..]))).transpose()
        });
        buffer.truncate(start + opened.as_ref().map_or(0, |count| count.unwrap_or(0)));
        (opened, buffer)
    }
}
