//! One connection: the bytes on their way in each direction, and how its ends close.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};

use super::net::{Path, Weather, network};
use super::{Host, Process, disk, elapsed, sleep, with};
use crate::runtime::FileRange;

pub(super) struct Connection {
    /// That which connected, and that which listened.
    ends: [End; 2],
    port: u16,
    is_reset: bool,
}

struct End {
    owner: Process,
    host: Host,
    state: State,
    /// What it has sent and the other has not read, with the times of arrival.
    sent: VecDeque<(Duration, Bytes)>,
    unread: usize,
    held: bool,
    waiters: Vec<Waker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// The other end learns of it at this time.
    Closed(Duration),
    /// Its host lost power, and knows nothing of the connection any more.
    Forgotten,
}

impl End {
    fn wait<T>(&mut self, context: &Context) -> Poll<T> {
        let waker = context.waker();
        if !self.waiters.iter().any(|known| known.will_wake(waker)) {
            self.waiters.push(waker.clone());
        }
        Poll::Pending
    }

    fn wake(&mut self) {
        self.waiters.drain(..).for_each(Waker::wake);
    }

    fn wake_at(&mut self, due: Duration) {
        for waker in self.waiters.drain(..) {
            with(|world| world.clock.wake_at(due, waker));
        }
    }

    fn next_arrival(&self, weather: Weather) -> Duration {
        let last = self.sent.back().map_or(Duration::ZERO, |&(due, _)| due);
        last.max(elapsed() + weather.latency())
    }
}

impl Connection {
    pub fn new(owners: [Process; 2], port: u16) -> Self {
        let end = |owner: Process| End {
            owner,
            host: owner.host(),
            state: State::Open,
            sent: VecDeque::new(),
            unread: 0,
            held: false,
            waiters: Vec::new(),
        };
        Self {
            ends: owners.map(end),
            port,
            is_reset: false,
        }
    }

    /// The end `side`, and the other.
    fn seen_from(&mut self, side: usize) -> [&mut End; 2] {
        let both = self.ends.get_disjoint_mut([side, 1 - side]);
        both.expect("two ends")
    }

    fn sends_on(&self, side: usize, path: &Path) -> bool {
        path.covers(self.ends[side].host, self.ends[1 - side].host, self.port)
    }

    pub fn touches(&self, host: Host) -> bool {
        self.ends.iter().any(|end| end.host == host)
    }

    pub fn hold(&mut self, path: Path) {
        for side in 0..2 {
            self.ends[side].held |= self.sends_on(side, &path);
        }
    }

    pub fn release(&mut self) {
        self.ends.iter_mut().for_each(|end| end.held = false);
    }

    pub fn wake(&mut self) {
        self.ends.iter_mut().for_each(End::wake);
    }

    pub fn reset(&mut self) {
        self.is_reset = true;
        self.wake();
    }

    /// Closes the ends of `process`. Returns whether one is still open.
    pub fn abandon(&mut self, process: Process, weather: Weather) -> bool {
        for side in 0..2 {
            let end = &mut self.ends[side];
            if end.owner != process {
                continue;
            }
            if end.host.has_power() {
                self.close(side, weather);
            } else {
                end.state = State::Forgotten;
                end.sent.retain(|&(due, _)| due <= elapsed());
            }
        }
        self.is_open()
    }

    fn is_open(&self) -> bool {
        self.ends.iter().any(|end| end.state == State::Open)
    }

    fn close(&mut self, side: usize, weather: Weather) {
        let [own, other] = self.seen_from(side);
        if own.state == State::Open {
            own.state = State::Closed(own.next_arrival(weather));
            own.wake();
            other.wake();
        }
    }

    fn is_cut(&self, sender: usize, cuts: &[Path]) -> bool {
        self.ends[sender].held || cuts.iter().any(|cut| self.sends_on(sender, cut))
    }

    /// How the connection has ended, as far as `side` can know. `Err` says when it will.
    fn end(&self, side: usize, cuts: &[Path]) -> Result<io::Result<()>, Option<Duration>> {
        let (own, other) = (&self.ends[side], &self.ends[1 - side]);
        match other.state {
            _ if own.state != State::Open => Ok(Ok(())),
            _ if self.is_reset => Ok(Err(ErrorKind::ConnectionReset.into())),
            _ if self.is_cut(1 - side, cuts) => Err(None),
            State::Closed(due) if due <= elapsed() => Ok(Ok(())),
            State::Closed(due) => Err(Some(due)),
            // The restarted host answers what it cannot place.
            State::Forgotten if own.unread > 0 && other.host.has_power() => {
                Ok(Err(ErrorKind::ConnectionReset.into()))
            }
            State::Forgotten | State::Open => Err(None),
        }
    }

    fn wait<T>(&mut self, side: usize, until: Option<Duration>, context: &Context) -> Poll<T> {
        let pending = self.ends[side].wait(context);
        until.inspect(|&due| self.ends[side].wake_at(due));
        pending
    }
}

/// One end of a connection. Dropping it closes it.
#[derive(Debug)]
pub struct Stream {
    connection: u64,
    side: usize,
}

impl Stream {
    pub(super) fn ends_of(connection: u64) -> [Self; 2] {
        [0, 1].map(|side| Self { connection, side })
    }

    /// `None` once both ends have closed.
    fn act<T>(&self, action: impl FnOnce(&mut Connection, &[Path], Weather) -> T) -> Option<T> {
        network(|network| {
            let connection = network.connections.get_mut(&self.connection)?;
            Some(action(connection, &network.cuts, network.weather))
        })
    }

    pub fn peer(&self) -> SocketAddr {
        let host = self.act(|connection, _, _| connection.ends[1 - self.side].host);
        (host.unwrap_or(Host::OUTSIDE).address(), 1).into()
    }

    /// Gives `sink` up to `most` bytes, and returns how many: 0 once the other end has closed.
    pub fn poll_read(
        &self,
        context: &Context,
        most: usize,
        mut sink: impl FnMut(&[u8]),
    ) -> Poll<io::Result<usize>> {
        let read = |connection: &mut Connection, cuts: &[Path], weather: Weather| {
            let blocked = connection.is_reset || connection.is_cut(1 - self.side, cuts);
            let [own, other] = connection.seen_from(self.side);
            let (now, mut count, mut next) = (elapsed(), 0, None);
            while !blocked && own.state == State::Open && count < most {
                next = other.sent.front().map(|&(due, _)| due);
                let Some((_, bytes)) = other.sent.front_mut().filter(|sent| sent.0 <= now) else {
                    break;
                };
                let taken = bytes.len().min(most - count);
                sink(&bytes[..taken]);
                bytes.advance(taken);
                count += taken;
                if bytes.is_empty() {
                    other.sent.pop_front();
                }
            }
            if count > 0 {
                if weather.window.is_some_and(|window| other.unread > window) {
                    other.wake();
                }
                other.unread -= count;
                return Poll::Ready(Ok(count));
            }
            match connection.end(self.side, cuts) {
                Ok(end) => Poll::Ready(end.map(|()| 0)),
                Err(due) => connection.wait(self.side, next.or(due), context),
            }
        };
        self.act(read).unwrap_or(Poll::Ready(Ok(0)))
    }

    /// Sends all of `bytes`, or nothing yet.
    pub fn poll_write(&self, context: &Context, bytes: &[u8]) -> Poll<io::Result<()>> {
        let broken = || Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        let write = |connection: &mut Connection, cuts: &[Path], weather: Weather| {
            let Err(ends) = connection.end(self.side, cuts) else {
                return broken();
            };
            let [own, other] = connection.seen_from(self.side);
            if weather.window.is_some_and(|window| own.unread > window) {
                return connection.wait(self.side, ends, context);
            }
            with(|world| world.note(crate::batch::crc32c(bytes).into()));
            let split = fastrand::u16(..1000) < weather.splits;
            let parts = bytes.split_at(fastrand::usize(..=bytes.len()) * usize::from(split));
            for part in [parts.0, parts.1].iter().filter(|part| !part.is_empty()) {
                let due = own.next_arrival(weather);
                own.sent.push_back((due, Bytes::copy_from_slice(part)));
                other.wake_at(due);
            }
            own.unread += bytes.len();
            if other.state == State::Forgotten {
                own.wake();
            }
            Poll::Ready(Ok(()))
        };
        self.act(write).unwrap_or_else(broken)
    }

    pub async fn read(&self, most: usize, mut sink: impl FnMut(&[u8])) -> io::Result<usize> {
        poll_fn(|context| self.poll_read(context, most, &mut sink)).await
    }

    pub async fn write(&self, bytes: &[u8]) -> io::Result<()> {
        poll_fn(|context| self.poll_write(context, bytes)).await
    }

    pub async fn read_into(&self, mut buffer: &mut [u8]) -> io::Result<usize> {
        self.read(buffer.len(), |bytes| buffer.put_slice(bytes))
            .await
    }

    /// As through the ring, where other tasks run before the sender goes on.
    pub async fn send(&self, parts: impl IntoIterator<Item = &[u8]>) -> io::Result<()> {
        let bytes = Vec::from_iter(parts).concat();
        if !bytes.is_empty() {
            sleep(Duration::ZERO).await;
            self.write(&bytes).await?;
        }
        Ok(())
    }

    pub async fn send_file(&self, FileRange { file, range, .. }: FileRange) -> io::Result<()> {
        disk::delay().await;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        self.write(&bytes).await
    }

    /// Resolves when the other end has closed, even while its last bytes are unread.
    pub async fn closed(&self) {
        poll_fn(|context| {
            let ended = self.act(
                |connection, cuts, _| match connection.end(self.side, cuts) {
                    Ok(_) => Poll::Ready(()),
                    Err(due) => connection.wait(self.side, due, context),
                },
            );
            ended.unwrap_or(Poll::Ready(()))
        })
        .await;
    }

    pub fn close(&self) {
        let open = self.act(|connection, _, weather| {
            connection.close(self.side, weather);
            connection.is_open()
        });
        if open == Some(false) {
            network(|network| network.connections.remove(&self.connection));
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.close();
    }
}
