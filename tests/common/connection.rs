//! A blocking connection that sends any bytes and reads whole frames.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    sync::Arc,
};

use bytes::{Buf, Bytes};
use kafka_protocol::{
    messages::{RequestHeader, ResponseHeader},
    protocol::{Decodable, Encodable, HeaderVersion, Request},
};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use super::PATIENCE;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// With the broker's port.
pub struct Connection(Box<dyn Stream>, u16);

/// A request's bytes, length first.
pub fn frame<R: Request>(request: &R, version: i16, correlation_id: i32) -> Vec<u8> {
    let mut frame = vec![0; 4];
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some("differential".into()))
        .encode(&mut frame, R::header_version(version))
        .unwrap();
    request.encode(&mut frame, version).unwrap();
    let length = frame.len() as i32 - 4;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

impl Connection {
    pub fn open(address: &str) -> Self {
        Self::open_with(address, None)
    }

    /// A TLS handshake is made by the first write.
    pub fn open_with(address: &str, tls: Option<Arc<ClientConfig>>) -> Self {
        let plain = Self::try_open(address);
        let plain = plain.unwrap_or_else(|error| panic!("cannot reach {address}: {error}"));
        let Some(config) = tls else {
            return plain;
        };
        let host = address.rsplit_once(':').unwrap().0.to_owned();
        let session = ClientConnection::new(config, host.try_into().unwrap()).unwrap();
        Self(Box::new(StreamOwned::new(session, plain.0)), plain.1)
    }

    pub fn try_open(address: &str) -> io::Result<Self> {
        Self::over(TcpStream::connect(address)?, address)
    }

    /// From this loopback address.
    pub fn open_from(source: Ipv4Addr, address: &str) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((source, 0)).into()).unwrap();
        let target: SocketAddr = address.parse().unwrap();
        socket.connect(&target.into()).unwrap();
        Self::over(socket.into(), address).unwrap()
    }

    fn over(stream: TcpStream, address: &str) -> io::Result<Self> {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        let port = address.rsplit_once(':').unwrap().1.parse().unwrap();
        Ok(Self(Box::new(stream), port))
    }

    pub fn port(&self) -> u16 {
        self.1
    }

    /// If the broker has closed the connection, the next read says so.
    pub fn write(&mut self, bytes: &[u8]) {
        unless_closed(self.0.write_all(bytes).and_then(|()| self.0.flush()));
    }

    /// The next frame without its length, or `None` if the broker closes the connection.
    pub fn read_frame(&mut self) -> Option<Bytes> {
        let mut length = [0; 4];
        unless_closed(self.0.read_exact(&mut length))?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).expect("a whole frame");
        Some(frame.into())
    }

    /// The next reply, which must have this correlation id and no bytes to spare.
    pub fn read<R: Decodable + HeaderVersion>(&mut self, version: i16, id: i32) -> Option<R> {
        let mut frame = self.read_frame()?;
        let header = ResponseHeader::decode(&mut frame, R::header_version(version)).unwrap();
        assert_eq!(header.correlation_id, id, "a reply is out of order");
        let reply = R::decode(&mut frame, version).unwrap();
        assert_eq!(frame.remaining(), 0, "bytes follow the reply");
        Some(reply)
    }
}

fn unless_closed(result: io::Result<()>) -> Option<()> {
    use ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    match result {
        Ok(()) => Some(()),
        Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => None,
        // TLS was refused.
        Err(error) if error.kind() == InvalidData => None,
        Err(error) => panic!("the broker neither answers nor closes the connection: {error}"),
    }
}
