//! TCP through the core's ring, with or without TLS.

use std::cell::OnceCell;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use io_uring::opcode;
use io_uring::types::Fd;
use rustix::net::SendFlags;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ServerConfig};
use socket2::{Domain, Type};

use super::files::descriptor;
use super::ring::{Interrupter, Operation};
use super::tls::{Layer, Session, TlsMemory};
use super::{Buffer, File, Slice, offload, spawn, yield_if_due};
#[cfg(test)]
use crate::sim::world;

/// `IORING_RECVSEND_POLL_FIRST`: do not try the socket before it is known to be ready.
const POLL_FIRST: u16 = 1;

/// A port that is bound, and that any thread may begin to accept on.
pub enum Port {
    Real(TcpListener),
    #[cfg(test)]
    Simulated(world::net::Port),
}

impl From<TcpListener> for Port {
    fn from(listener: TcpListener) -> Self {
        Self::Real(listener)
    }
}

impl AsRawFd for Port {
    fn as_raw_fd(&self) -> RawFd {
        self.listener().as_raw_fd()
    }
}

impl Port {
    fn listener(&self) -> &TcpListener {
        match self {
            Self::Real(listener) => listener,
            #[cfg(test)]
            Self::Simulated(_) => unreachable!("a simulated port has no descriptor"),
        }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        #[cfg(test)]
        if let Self::Simulated(port) = self {
            return Ok(port.address());
        }
        self.listener().local_addr()
    }
}

pub struct Listener(Rc<Port>);

impl Listener {
    pub fn new(port: impl Into<Port>) -> io::Result<Self> {
        let port = Rc::new(port.into());
        #[cfg(test)]
        if let Port::Simulated(_) = *port {
            return Ok(Self(port));
        }
        port.listener().set_nonblocking(true)?;
        Ok(Self(port))
    }

    pub async fn accept(&self) -> io::Result<(Socket, SocketAddr)> {
        #[cfg(test)]
        if let Port::Simulated(port) = &*self.0 {
            let (stream, peer) = port.accept().await;
            return Ok((Socket::over(Link::Simulated(stream)), peer));
        }
        loop {
            match self.0.listener().accept() {
                Ok((stream, peer)) => return Ok((Socket::new(stream)?, peer)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    ready(self.0.clone(), libc::POLLIN).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Part of a file, to be sent without a copy.
pub struct FileRange {
    pub file: Arc<dyn File>,
    pub range: Range<u64>,
    /// Until then its pages are taken to be in the page cache.
    pub cached_until: Instant,
}

impl FileRange {
    /// Whoever closes a removed file last pays for freeing it, so a helper thread does.
    pub(super) fn release(self) {
        if Arc::strong_count(&self.file) == 1 {
            spawn(offload(move || drop(self)));
        }
    }
}

/// Bytes to send, wherever they are.
pub enum Piece {
    Memory(Slice),
    File(FileRange),
}

impl Piece {
    pub fn size(&self) -> usize {
        match self {
            Self::Memory(slice) => slice.len(),
            Self::File(file) => (file.range.end - file.range.start) as usize,
        }
    }
}

pub struct Socket {
    link: Link,
    tls: OnceCell<Box<Layer>>,
    receiving: Interrupter,
}

/// Bytes that stay at their address when their owner is moved.
pub(super) trait Owned: Deref<Target = [u8]> + Unpin + 'static {}
impl Owned for Vec<u8> {}
impl Owned for Buffer {}

enum Link {
    Real(Arc<TcpStream>),
    #[cfg(test)]
    Simulated(world::Stream),
}

impl Socket {
    /// Waits for as long as the kernel keeps trying; the caller sets its own limit.
    pub async fn connect(host: &str, port: u16) -> io::Result<Self> {
        #[cfg(test)]
        if world::is_running() {
            return Ok(Self::over(Link::Simulated(
                world::net::connect(host, port).await?,
            )));
        }
        let name = (host.to_owned(), port);
        let addresses = offload(move || name.to_socket_addrs()).await?;
        // The family that a listener with this name has chosen.
        let address = addresses.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or(io::ErrorKind::NotFound)?;
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        if address.ip().is_loopback() {
            // As a loopback listener does.
            let _ = socket.set_tcp_congestion(b"reno");
        }
        match socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
            _ => {}
        }
        let socket = Self::new(socket.into())?;
        ready(socket.stream().clone(), libc::POLLOUT).await?;
        socket.stream().take_error()?.map_or(Ok(socket), Err)
    }

    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        socket2::SockRef::from(&stream).set_keepalive(true)?;
        // For `sendfile`. The ring waits for a socket whatever this says.
        stream.set_nonblocking(true)?;
        Ok(Self::over(Link::Real(Arc::new(stream))))
    }

    fn over(link: Link) -> Self {
        Self {
            link,
            tls: OnceCell::new(),
            receiving: Interrupter::default(),
        }
    }

    /// Makes the server's handshake, before any other call. Returns the client's certificate.
    /// The caller sets a limit on the time.
    pub async fn accept_tls(
        &self,
        config: Arc<ServerConfig>,
        memory: &TlsMemory,
    ) -> io::Result<Option<CertificateDer<'static>>> {
        let layer = self.start_tls(Session::server(config)?, memory).await?;
        Ok(layer.peer_certificate())
    }

    /// Likewise the client's. `host` is what the server's certificate must name.
    pub async fn connect_tls(
        &self,
        config: Arc<ClientConfig>,
        host: &str,
        memory: &TlsMemory,
    ) -> io::Result<()> {
        let session = Session::client(config, host)?;
        self.start_tls(session, memory).await.map(drop)
    }

    async fn start_tls(&self, session: Session, memory: &TlsMemory) -> io::Result<&Layer> {
        let layer = Layer::shake_hands(self, session, memory).await?;
        assert!(self.tls().is_none(), "a socket has one handshake");
        Ok(self.tls.get_or_init(|| Box::new(layer)))
    }

    /// Its futures are boxed, so that connections without TLS do not carry their state.
    fn tls(&self) -> Option<&Layer> {
        self.tls.get().map(Box::as_ref)
    }

    /// Whether the last read filled what it was given, although it gave fewer plain bytes.
    pub fn has_more_records(&self) -> bool {
        self.tls().is_some_and(|tls| !tls.is_drained())
    }

    fn stream(&self) -> &Arc<TcpStream> {
        match &self.link {
            Link::Real(stream) => stream,
            #[cfg(test)]
            Link::Simulated(_) => unreachable!("a simulated socket has no descriptor"),
        }
    }

    fn fd(&self) -> Fd {
        Fd(self.stream().as_raw_fd())
    }

    /// Appends up to `most` bytes to `buffer`, and returns how many: 0 once the peer has closed.
    /// `drained` says that the last call took all there was, which spares the kernel a try.
    pub async fn receive(
        &self,
        buffer: Buffer,
        most: usize,
        drained: bool,
    ) -> (io::Result<usize>, Buffer) {
        match self.tls() {
            Some(tls) => Box::pin(tls.receive(self, buffer, most)).await,
            None => self.receive_raw(buffer, most, drained).await,
        }
    }

    pub(super) async fn receive_raw(
        &self,
        buffer: Buffer,
        most: usize,
        drained: bool,
    ) -> (io::Result<usize>, Buffer) {
        assert!((1..=buffer.room()).contains(&most));
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return (
                stream.read(most, |bytes| buffer.append(bytes)).await,
                buffer,
            );
        }
        let room = u32::try_from(most).unwrap_or(u32::MAX);
        let entry = opcode::Recv::new(self.fd(), buffer.end(), room)
            .ioprio(if drained { POLL_FIRST } else { 0 })
            .build();
        // SAFETY: the operation owns the socket and the buffer, whose memory does not move.
        let receive = unsafe { Operation::start(entry, (self.stream().clone(), buffer)) };
        let (received, (_, mut buffer)) = self.receiving.watch(receive).await;
        buffer.grow(*received.as_ref().unwrap_or(&0));
        (received, buffer)
    }

    /// Makes a read that has waited for longer than `patience` fail with `ECANCELED`. No byte is lost.
    pub fn interrupt_receive(&self, now: Instant, patience: Duration) {
        self.receiving.interrupt(now, patience);
    }

    /// Sends all of `bytes`, and returns the vector, emptied.
    pub async fn send(&self, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        match self.tls() {
            Some(tls) => Box::pin(tls.send(self, &bytes)).await?,
            None => bytes = self.send_raw(bytes).await?,
        }
        bytes.clear();
        Ok(bytes)
    }

    pub(super) async fn send_raw<B: Owned>(&self, mut bytes: B) -> io::Result<B> {
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return stream.send([&bytes[..]]).await.map(|()| bytes);
        }
        let mut sent = 0;
        while sent < bytes.len() {
            let rest = &bytes[sent..];
            let length = u32::try_from(rest.len()).unwrap_or(u32::MAX);
            let entry = opcode::Send::new(self.fd(), rest.as_ptr(), length)
                .flags(libc::MSG_NOSIGNAL)
                .build();
            // SAFETY: the operation owns the socket and the bytes, which do not move.
            let send = unsafe { Operation::start(entry, (self.stream().clone(), bytes)) };
            let (count, (_, returned)) = send.await;
            sent += count?;
            bytes = returned;
        }
        Ok(bytes)
    }

    /// Sends all of `slices`. With `more`, the kernel holds a last small packet for what follows.
    async fn send_slices(&self, mut slices: Vec<Slice>, more: bool) -> io::Result<()> {
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return stream.send(slices.iter().map(|slice| &**slice)).await;
        }
        let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
        while !slices.is_empty() {
            let mut vectors = Slice::vectors(&slices);
            // SAFETY: all zeroes is a message without address or data.
            let mut message: Box<libc::msghdr> = Box::new(unsafe { std::mem::zeroed() });
            message.msg_iov = vectors.as_mut_ptr();
            message.msg_iovlen = vectors.len() as _;
            let entry = opcode::SendMsg::new(self.fd(), &raw const *message)
                .flags(flags as u32)
                .build();
            let owned = (self.stream().clone(), message, vectors, slices);
            // SAFETY: the operation owns the socket, the two lists on the heap, and the bytes.
            let (sent, (.., rest)) = unsafe { Operation::start(entry, owned) }.await;
            slices = rest;
            Slice::advance(&mut slices, sent?);
        }
        Ok(())
    }

    pub async fn send_pieces(&self, pieces: Vec<Piece>) -> io::Result<()> {
        if let Some(tls) = self.tls() {
            return Box::pin(tls.send_pieces(self, pieces)).await;
        }
        let mut slices = Vec::with_capacity(pieces.len());
        for piece in pieces {
            match piece {
                Piece::Memory(slice) => slices.push(slice),
                Piece::File(range) => {
                    self.send_slices(std::mem::take(&mut slices), true).await?;
                    self.send_file(range).await?;
                }
            }
        }
        self.send_slices(slices, false).await
    }

    /// Sends part of a file. The call blocks when a page is missing, so unless all are known to be
    /// cached, a helper thread makes it. That never waits for the peer.
    async fn send_file(&self, part: FileRange) -> io::Result<()> {
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return stream.send_file(part).await;
        }
        let mut range = part.range.clone();
        loop {
            yield_if_due().await;
            let (socket, file, Range { start, end }) =
                (self.stream().clone(), part.file.clone(), range.clone());
            let send = move || send_until_full(&socket, &*file, start, end);
            range.start = if Instant::now() < part.cached_until {
                send()
            } else {
                offload(send).await
            }?;
            if range.is_empty() {
                break;
            }
            ready(self.stream().clone(), libc::POLLOUT).await?;
        }
        part.release();
        Ok(())
    }

    /// Whether a read would wait exactly as long as [`Self::readable`] does.
    pub(super) fn is_bare(&self) -> bool {
        self.tls().is_none() && matches!(self.link, Link::Real(_))
    }

    pub(super) async fn readable(&self) -> io::Result<()> {
        ready(self.stream().clone(), libc::POLLIN).await
    }

    /// Resolves when the peer has closed its side, even while its last bytes are unread.
    pub async fn closed(&self) {
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return stream.closed().await;
        }
        // An error, too, means that the socket is of no more use.
        let _ = ready(self.stream().clone(), libc::POLLRDHUP).await;
    }

    /// Ends the connection now, although operations still own the descriptor.
    pub fn close(&self) {
        #[cfg(test)]
        if let Link::Simulated(stream) = &self.link {
            return stream.close();
        }
        if let Some(farewell) = self.tls().and_then(Layer::farewell) {
            // A peer that does not read goes without.
            let _ = rustix::net::send(self.stream(), &farewell, SendFlags::NOSIGNAL);
        }
        // It fails only if the peer was first.
        let _ = self.stream().shutdown(Shutdown::Both);
    }
}

/// Returns the position that it reached.
fn send_until_full(socket: &TcpStream, file: &dyn File, mut at: u64, end: u64) -> io::Result<u64> {
    while at < end {
        let count = (end - at) as usize;
        match rustix::fs::sendfile(socket, descriptor(file), Some(&mut at), count) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(rustix::io::Errno::AGAIN) => break,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(at)
}

async fn ready(owner: impl AsRawFd + Unpin + 'static, events: i16) -> io::Result<()> {
    let fd: RawFd = owner.as_raw_fd();
    let entry = opcode::PollAdd::new(Fd(fd), events as u32).build();
    // SAFETY: the operation owns the descriptor.
    unsafe { Operation::start(entry, owner) }.await.0.map(drop)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;
    use crate::runtime::Pool;
    use crate::runtime::executor::run_test;

    #[test]
    fn sends_larger_than_the_socket_buffer_arrive_whole_and_in_order() {
        run_test(|| async {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (socket, _) = Listener::new(listener).unwrap().accept().await.unwrap();
            let reader = std::thread::spawn(move || {
                peer.write_all(b"hello").unwrap();
                let mut all = Vec::new();
                peer.read_to_end(&mut all).unwrap();
                all
            });
            let pool = Pool::new(0);
            let (_, greeting) = socket.receive(pool.take(1), 100, true).await;
            assert_eq!(*greeting, *b"hello");

            let mut bytes = vec![0; 12 << 20];
            fastrand::Rng::with_seed(1).fill(&mut bytes);
            socket.send(bytes.clone()).await.unwrap();
            let slice = |chunk: &[u8]| {
                let buffer = pool.take(chunk.len());
                buffer.append(chunk);
                Slice::from(buffer)
            };
            let slices = bytes.chunks(4000).map(slice).collect();
            socket.send_slices(slices, true).await.unwrap();
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            let (file, half) = (Arc::new(file), bytes.len() as u64 / 2);
            for (range, seconds) in [(0..half, 0), (half..2 * half, 60)] {
                let cached_until = Instant::now() + Duration::from_secs(seconds);
                let file = file.clone();
                socket
                    .send_file(FileRange {
                        file,
                        range,
                        cached_until,
                    })
                    .await
                    .unwrap();
            }
            socket.close();
            assert!(reader.join().unwrap() == bytes.repeat(3));
        });
    }
}
