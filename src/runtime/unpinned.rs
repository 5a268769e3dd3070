//! Tasks, timers and sockets for the threads that are not cores. A thin layer over Tokio, so that
//! the code above it also runs in the simulator.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};

/// Runs `task` beside the caller, until it ends or its thread does.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task);
}

pub async fn sleep_until(deadline: Instant) {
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
    match tokio::task::spawn_blocking(call).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The thread is ending, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}

/// A port that nobody listens on gives [`io::ErrorKind::ConnectionRefused`].
pub async fn connect(host: &str, port: u16) -> io::Result<Stream> {
    Stream::new(TcpStream::connect((host, port)).await?)
}

pub struct Listener(TcpListener);

impl Listener {
    /// Called on the thread that will accept.
    pub fn new(socket: std::net::TcpListener) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        TcpListener::from_std(socket).map(Self)
    }

    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let (socket, peer) = self.0.accept().await?;
        Ok((Stream::new(socket)?, peer))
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
            reader: Reader(reader),
            writer: Writer(writer),
        })
    }
}

pub struct Reader(OwnedReadHalf);

impl Reader {
    /// Gives 0 once the peer has closed. Dropping the call loses no bytes.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).await
    }
}

pub struct Writer(OwnedWriteHalf);

impl Writer {
    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }
}
