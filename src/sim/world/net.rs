//! The network: ports, connecting, and the faults that hit it.
//!
//! It behaves as TCP does. A cut path holds bytes back until it is mended, however long ago their
//! sender gave up, and bytes are lost only together with the rest of their connection.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::stream::Connection;
use super::{Host, Process, Stream, sleep, with};

/// How often a connection is tried again while nothing answers.
const SYN_INTERVAL: Duration = Duration::from_millis(500);

/// One direction between two hosts: of all their connections, or of those made to one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub from: Host,
    pub to: Host,
    pub port: Option<u16>,
}

/// What a network does even when no fault is planned.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// Of a thousand sends, this many are held up for as much as a second.
    pub stalls: u16,
    /// Of a thousand sends, this many arrive in two parts.
    pub splits: u16,
    /// A sender waits while more than this many of its bytes are unread.
    pub window: Option<usize>,
}

#[derive(Default)]
pub(super) struct Network {
    pub connections: BTreeMap<u64, Connection>,
    pub weather: Weather,
    pub cuts: Vec<Path>,
    ports: BTreeMap<(Host, u16), Backlog>,
    redirects: BTreeMap<Host, Host>,
    serial: u64,
}

struct Backlog {
    owner: Process,
    waiting: VecDeque<Stream>,
    acceptor: Option<Waker>,
}

pub(super) fn network<T>(action: impl FnOnce(&mut Network) -> T) -> T {
    with(|world| action(&mut world.network.borrow_mut()))
}

impl Path {
    pub(super) fn covers(&self, from: Host, to: Host, port: u16) -> bool {
        (self.from, self.to) == (from, to) && self.port.is_none_or(|own| own == port)
    }
}

impl Weather {
    pub(super) fn latency(&self) -> Duration {
        let most = match fastrand::u16(..1000) {
            draw if draw < self.stalls => 1_000_000,
            900.. => 5000,
            _ => 300,
        };
        Duration::from_micros(fastrand::u64(20..most))
    }
}

pub fn set_weather(weather: Weather) {
    network(|network| network.weather = weather);
    wake_all();
}

pub fn cut(path: Path) {
    network(|network| network.cuts.push(path));
}

/// From now on, connections to the address of `host` reach another.
pub fn redirect(host: Host, to: Option<Host>) {
    network(|network| network.redirects.insert(host, to.unwrap_or(host)));
}

/// Undoes one [`cut`].
pub fn mend(path: Path) {
    network(|network| {
        let place = network.cuts.iter().position(|cut| *cut == path);
        place.map(|place| network.cuts.remove(place))
    });
    wake_all();
}

/// Holds back what the present connections carry on `path`. Later connections overtake them.
pub fn hold(path: Path) {
    network(|network| {
        let connections = network.connections.values_mut();
        connections.for_each(|connection| connection.hold(path));
    });
}

/// Lets all that was held or cut off go on.
pub fn mend_all() {
    network(|network| network.cuts.clear());
    release_held();
}

pub fn release_held() {
    network(|network| (network.connections.values_mut()).for_each(Connection::release));
    wake_all();
}

/// Resets those connections of `host` that `pick` chooses. What they carry is lost.
pub fn reset(host: Host, mut pick: impl FnMut() -> bool) {
    network(|network| {
        let connections = network.connections.values_mut();
        let picked = connections.filter(|connection| connection.touches(host) && pick());
        picked.for_each(Connection::reset);
    });
}

pub(super) fn wake_all() {
    network(|network| network.connections.values_mut().for_each(Connection::wake));
}

pub(super) fn close_all(process: Process) {
    let ports: Vec<_> = network(|network| {
        let weather = network.weather;
        let connections = &mut network.connections;
        connections.retain(|_, connection| connection.abandon(process, weather));
        let own = |_: &_, backlog: &mut Backlog| backlog.owner == process;
        network.ports.extract_if(.., own).collect()
    });
    drop(ports);
}

pub async fn connect(host: &str, port: u16) -> io::Result<Stream> {
    let (from, to) = (Host::current(), Host::named(host));
    let to = to.ok_or(ErrorKind::HostUnreachable)?;
    let to = network(|network| network.redirects.get(&to).copied()).unwrap_or(to);
    let blocks = |cut: &Path| cut.covers(from, to, port) || cut.covers(to, from, port);
    loop {
        sleep(network(|network| network.weather.latency())).await;
        if to.has_power() && !network(|network| network.cuts.iter().any(blocks)) {
            break;
        }
        sleep(SYN_INTERVAL).await;
    }
    network(|network| {
        let backlog = network.ports.get_mut(&(to, port));
        let backlog = backlog.ok_or(ErrorKind::ConnectionRefused)?;
        network.serial += 1;
        let connection = Connection::new([Process::current(), backlog.owner], port);
        network.connections.insert(network.serial, connection);
        let [near, far] = Stream::ends_of(network.serial);
        backlog.waiting.push_back(far);
        backlog.acceptor.take().into_iter().for_each(Waker::wake);
        Ok(near)
    })
}

/// A port of the running task's host. Once it is dropped, connections to it are refused.
#[derive(Debug)]
pub struct Port {
    owner: Process,
    number: u16,
}

impl Port {
    pub fn bind(number: u16) -> Self {
        let owner = Process::current();
        let backlog = Backlog {
            owner,
            waiting: VecDeque::new(),
            acceptor: None,
        };
        let taken = network(|network| network.ports.insert((owner.host(), number), backlog));
        assert!(taken.is_none(), "port {number} is in use");
        Self { owner, number }
    }

    fn key(&self) -> (Host, u16) {
        (self.owner.host(), self.number)
    }

    pub fn address(&self) -> SocketAddr {
        (self.owner.host().address(), self.number).into()
    }

    pub async fn accept(&self) -> (Stream, SocketAddr) {
        let stream = poll_fn(|context| {
            network(|network| {
                let backlog = network.ports.get_mut(&self.key()).expect("bound");
                backlog.acceptor = Some(context.waker().clone());
                let stream = backlog.waiting.pop_front();
                stream.map_or(Poll::Pending, Poll::Ready)
            })
        })
        .await;
        let peer = stream.peer();
        (stream, peer)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // The streams in it need the network to close.
        let backlog = network(|network| network.ports.remove(&self.key()));
        drop(backlog);
    }
}
