//! Binding the node's ports.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use socket2::{Domain, Socket, Type};

use crate::config::Listener;
use crate::model::CoreIndex;

/// The ring of a process that was just killed holds its sockets for a moment.
const RELEASE_PATIENCE: Duration = Duration::from_millis(500);

/// A port that still refuses connections. So a mistake in the settings stops the start at once,
/// and yet a client of a node that waits for its quorum turns to another without delay.
pub struct Bound {
    socket: Socket,
    address: SocketAddr,
    /// The setting that chose the address.
    key: &'static str,
}

impl Bound {
    pub fn listen(self, backlog: i32) -> anyhow::Result<TcpListener> {
        let listening = self.socket.listen(backlog);
        listening.map_err(|error| refusal(self.address, self.key, error))?;
        Ok(self.socket.into())
    }
}

/// One port for each listener.
pub fn bind_all(listeners: &[Listener], core: CoreIndex) -> anyhow::Result<Vec<Bound>> {
    let bind_listener = |listener: &Listener| {
        let address = resolve(&listener.bind_host, listener.port_of(core))?;
        let key = if core.0 == 0 {
            "listeners"
        } else {
            "listeners or core.port.stride"
        };
        bind(address, key)
    };
    listeners.iter().map(bind_listener).collect()
}

fn resolve(host: &str, port: u16) -> anyhow::Result<SocketAddr> {
    if host.is_empty() {
        // All interfaces, in both families where the kernel has both.
        let has_ipv6 = Socket::new(Domain::IPV6, Type::STREAM, None).is_ok();
        let any = if has_ipv6 {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        return Ok(SocketAddr::new(any, port));
    }
    let unknown = || format!("cannot find the address of {host}. Check listeners");
    // As in Kafka's JVM, a name with addresses of both families means the IPv4 one.
    let addresses = (host, port).to_socket_addrs().with_context(unknown)?;
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .with_context(unknown)
}

pub fn bind(address: SocketAddr, key: &'static str) -> anyhow::Result<Bound> {
    let began = Instant::now();
    loop {
        match try_bind(address) {
            Ok(socket) => {
                return Ok(Bound {
                    socket,
                    address,
                    key,
                });
            }
            Err(error)
                if error.kind() == io::ErrorKind::AddrInUse
                    && began.elapsed() < RELEASE_PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(refusal(address, key, error)),
        }
    }
}

fn refusal(address: SocketAddr, key: &str, error: io::Error) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::AddrInUse => "Stop the program that uses the port, or change",
        _ => "Name an address of this machine, and a port that this user may bind, in",
    };
    anyhow!("cannot listen on {address}: {error}. {remedy} {key}")
}

fn try_bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    if address.ip().is_loopback() {
        // There is no path to congest, and a system default that paces, as BBR does, would arm a
        // timer for each packet. Reno is always built in; where it is not allowed, pacing stays.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    socket.bind(&address.into())?;
    Ok(socket)
}
