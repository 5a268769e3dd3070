//! Tasks, timers and sockets for the threads that are not cores. A thin layer over Tokio, so that
//! the code above it also runs in the simulator.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::tls::server_name;
use super::{Port, TlsFailure};
#[cfg(test)]
use crate::sim::world;

/// Runs `task` beside the caller, until it ends or its thread does.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    #[cfg(test)]
    if world::is_running() {
        return world::spawn(task);
    }
    tokio::spawn(task);
}

pub async fn sleep_until(deadline: Instant) {
    #[cfg(test)]
    if world::is_running() {
        return world::sleep_until(deadline).await;
    }
    tokio::time::sleep_until(deadline.into()).await;
}

pub async fn sleep(duration: Duration) {
    sleep_until(super::now() + duration).await;
}

/// Gives up on `work`, and drops it, after `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = sleep(limit) => None,
    }
}

/// Runs a call that may block on a helper thread. It runs to its end even if this is dropped.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if world::is_running() {
        return world::offload(call).await;
    }
    match tokio::task::spawn_blocking(call).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The thread is ending, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}

/// A port that nobody listens on gives [`io::ErrorKind::ConnectionRefused`].
pub async fn connect(host: &str, port: u16) -> io::Result<Stream> {
    #[cfg(test)]
    if world::is_running() {
        return world::net::connect(host, port).await.map(Stream::simulated);
    }
    Stream::new(TcpStream::connect((host, port)).await?)
}

pub enum Listener {
    Real(TcpListener),
    #[cfg(test)]
    Simulated(world::net::Port),
}

impl Listener {
    /// Called on the thread that will accept.
    pub fn new(port: impl Into<Port>) -> io::Result<Self> {
        match port.into() {
            Port::Real(socket) => {
                socket.set_nonblocking(true)?;
                TcpListener::from_std(socket).map(Self::Real)
            }
            #[cfg(test)]
            Port::Simulated(port) => Ok(Self::Simulated(port)),
        }
    }

    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        match self {
            Self::Real(listener) => {
                let (socket, peer) = listener.accept().await?;
                Ok((Stream::new(socket)?, peer))
            }
            #[cfg(test)]
            Self::Simulated(port) => {
                let (stream, peer) = port.accept().await;
                Ok((Stream::simulated(stream), peer))
            }
        }
    }
}

/// A connection. It closes when both halves are dropped.
pub struct Stream {
    pub reader: Reader,
    pub writer: Writer,
}

impl Stream {
    fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        Ok(Self {
            reader: Reader::Real(reader),
            writer: Writer::Real(writer),
        })
    }

    /// Makes the server's handshake, before any other call. Also returns the client's
    /// certificate. The caller sets a limit on the time.
    pub async fn accept_tls(
        self,
        config: Arc<ServerConfig>,
    ) -> io::Result<(Self, Option<CertificateDer<'static>>)> {
        let accepted = TlsAcceptor::from(config).accept(self.into_socket()).await;
        let stream = accepted.map_err(TlsFailure::adopt)?;
        let chain = stream.get_ref().1.peer_certificates();
        let certificate = chain.and_then(<[_]>::first).cloned();
        Ok((Self::secured(stream.into()), certificate))
    }

    /// Likewise the client's. `host` is what the server's certificate must name.
    pub async fn connect_tls(self, config: Arc<ClientConfig>, host: &str) -> io::Result<Self> {
        let connecting = TlsConnector::from(config).connect(server_name(host)?, self.into_socket());
        let stream = connecting.await.map_err(TlsFailure::adopt)?;
        Ok(Self::secured(stream.into()))
    }

    fn into_socket(self) -> TcpStream {
        let (Reader::Real(reader), Writer::Real(writer)) = (self.reader, self.writer) else {
            unreachable!("TLS begins once, on a real socket");
        };
        reader.reunite(writer).expect("halves of one socket")
    }

    fn secured(stream: TlsStream<TcpStream>) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            reader: Reader::Tls(reader),
            writer: Writer::Tls(writer),
        }
    }

    #[cfg(test)]
    fn simulated(stream: world::Stream) -> Self {
        let stream = Arc::new(stream);
        Self {
            reader: Reader::Simulated(stream.clone()),
            writer: Writer::Simulated(stream),
        }
    }
}

pub enum Reader {
    Real(OwnedReadHalf),
    Tls(ReadHalf<TlsStream<TcpStream>>),
    #[cfg(test)]
    Simulated(Arc<world::Stream>),
}

impl Reader {
    /// Gives 0 once the peer has closed. Dropping the call loses no bytes.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Real(half) => half.read(buffer).await,
            Self::Tls(half) => match half.read(buffer).await {
                // Messages have lengths, so one that is cut short shows without TLS's farewell.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                read => read.map_err(TlsFailure::adopt),
            },
            #[cfg(test)]
            Self::Simulated(stream) => stream.read_into(buffer).await,
        }
    }
}

pub enum Writer {
    Real(OwnedWriteHalf),
    Tls(WriteHalf<TlsStream<TcpStream>>),
    #[cfg(test)]
    Simulated(Arc<world::Stream>),
}

impl Writer {
    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Real(half) => half.write_all(bytes).await,
            Self::Tls(half) => {
                half.write_all(bytes).await?;
                half.flush().await
            }
            #[cfg(test)]
            Self::Simulated(stream) => stream.write(bytes).await,
        }
    }
}
