//! One blocking connection to one broker, with one request at a time.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use kafka_protocol::{
    messages::ApiVersionsRequest,
    protocol::{Request, VersionRange},
};

use super::{Address, Error, Refusal, Session, Topic, fetch, frame_len};
use crate::model::Offset;

/// A connection whose broker's versions are known. Drop it after any error but a refusal.
#[derive(Debug)]
pub struct Connection {
    stream: TcpStream,
    session: Session,
    timeout: Duration,
    /// The request on its way out, and then its reply.
    frame: Vec<u8>,
}

impl Connection {
    /// `timeout` limits the wait to connect, and each later wait for the socket.
    pub fn open(address: &Address, timeout: Duration) -> Result<Self, Error> {
        let stream = connect(address, timeout)
            .map_err(|cause| Error::Connect(address.clone(), cause.into()))?;
        let mut connection = Self {
            stream,
            session: Session::new(address.clone()),
            timeout,
            frame: Vec::new(),
        };
        // Every broker answers version 0, and later ones add nothing that is needed here.
        let reply = connection.call_at(&ApiVersionsRequest::default(), 0)?;
        Refusal::check(reply.error_code, None)
            .map_err(|refusal| refusal.of(format!("list the versions that {address} serves")))?;
        connection.session.learn_versions(&reply);
        Ok(connection)
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Hands the socket over, for a caller that does its own I/O from here on.
    pub fn into_parts(self) -> (TcpStream, Session) {
        (self.stream, self.session)
    }

    /// Sends `request` at the newest common version, which must be `oldest` or later.
    pub fn call<R: Request>(&mut self, request: &R, oldest: i16) -> Result<R::Response, Error> {
        let wanted = VersionRange {
            min: oldest,
            ..R::VERSIONS
        };
        self.call_in(request, wanted)
    }

    /// Sends `request` at the newest of the `wanted` versions that the broker serves.
    pub fn call_in<R: Request>(
        &mut self,
        request: &R,
        wanted: VersionRange,
    ) -> Result<R::Response, Error> {
        self.call_at(request, self.session.version::<R>(wanted)?)
    }

    /// Fetches from one partition. The last batch may be cut short.
    pub fn fetch(
        &mut self,
        topic: &Topic,
        limits: fetch::Limits,
        partition: i32,
        offset: Offset,
    ) -> Result<&[u8], Error> {
        let format = fetch::Format::negotiate(&self.session, topic, limits)?;
        self.frame.clear();
        format.write(
            &mut self.session,
            [(partition, offset)].into_iter(),
            &mut self.frame,
        );
        self.exchange()?;

        let mut records = &[][..];
        format.read(&mut self.session, &self.frame, |_, fetched, _| {
            records = fetched;
            Ok::<_, Error>(())
        })?;
        Ok(records)
    }

    fn call_at<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, Error> {
        self.frame.clear();
        self.session.write(request, version, &mut self.frame)?;
        self.exchange()?;
        self.session.read::<R>(version, &self.frame)
    }

    /// Sends `frame`, and replaces it with the reply.
    fn exchange(&mut self) -> Result<(), Error> {
        let mut prefix = [0; 4];
        (self.stream.write_all(&self.frame))
            .and_then(|()| self.stream.read_exact(&mut prefix))
            .map_err(|cause| self.failure(cause))?;
        let len = frame_len(prefix).map_err(|cause| self.session.blame(cause))?;

        self.frame.clear();
        self.frame.reserve(len);
        self.frame.extend(prefix);
        let mut rest = (&self.stream).take((len - prefix.len()) as u64);
        match rest.read_to_end(&mut self.frame) {
            Ok(_) if self.frame.len() == len => Ok(()),
            Ok(_) => Err(self.failure(ErrorKind::UnexpectedEof.into())),
            Err(cause) => Err(self.failure(cause)),
        }
    }

    fn failure(&self, cause: io::Error) -> Error {
        let address = self.session.address().clone();
        match cause.kind() {
            ErrorKind::WouldBlock => Error::Timeout(address, self.timeout),
            ErrorKind::UnexpectedEof => Error::Closed(address),
            _ => Error::Io(address, cause.into()),
        }
    }
}

/// Tries each IP address of the host in turn.
fn connect(address: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(stream)
}
