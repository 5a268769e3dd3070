//! Sets a connection up: TCP, TLS, the broker's versions and the login.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use kafka_protocol::{
    messages::{ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest},
    protocol::{Message, Request, StrBytes},
};
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream, lookup_host},
    task::spawn_blocking,
    time::{Instant, timeout},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Link, Settings, inbox::Inbox};
use crate::{
    client::{Address, Error, LoginFailure, Refusal, Session},
    security::sasl::ClientLogin,
};

/// The first that lists the cluster's features. Kafka has served it since 2.4.
const API_VERSIONS_VERSION: i16 = 3;

/// After version 0, the tokens would go without Kafka's framing.
const SASL_HANDSHAKE_VERSION: i16 = 1;

/// The part of a login's life after which the next request renews it.
const RENEW_AT: f64 = 0.85;

/// The most that is encrypted for one write, or read to be decrypted. By itself, rustls reads
/// 4 KiB at a time. This much stays in the CPU's cache.
const TLS_STEP_BYTES: usize = 256 << 10;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub(super) struct Dialled {
    pub stream: Box<dyn Stream>,
    pub settings: Rc<Settings>,
    address: Address,
    inbox: Inbox,
    /// When the login must be renewed, if the broker limits its life.
    renewal: Option<Instant>,
}

pub(super) async fn dial(address: &Address, settings: &Rc<Settings>) -> Result<Link, Error> {
    let limit = settings.setup_timeout.min(settings.request_timeout);
    let set_up = timeout(limit, set_up(address, settings)).await;
    let (dialled, session) = set_up.map_err(|_| Error::Timeout(address.clone(), limit))??;
    Ok(Link::start(dialled, session))
}

async fn set_up(address: &Address, settings: &Rc<Settings>) -> Result<(Dialled, Session), Error> {
    let stream = connect(address, settings).await;
    let stream = stream.map_err(|cause| Error::Connect(address.clone(), cause.into()))?;
    let stream: Box<dyn Stream> = match &settings.security.tls {
        Some(config) => Box::new(encrypt(stream, address, config.clone()).await?),
        None => Box::new(stream),
    };
    let mut dialled = Dialled {
        stream,
        settings: settings.clone(),
        address: address.clone(),
        inbox: Inbox::default(),
        renewal: None,
    };
    let mut session = Session::new(address.clone()).with_client_id(&settings.client_id);
    let request = ApiVersionsRequest::default()
        .with_client_software_name(StrBytes::from_static_str(env!("CARGO_PKG_NAME")))
        .with_client_software_version(StrBytes::from_static_str(env!("CARGO_PKG_VERSION")));
    let reply = (dialled.call(&mut session, &request, API_VERSIONS_VERSION)).await?;
    Refusal::check(reply.error_code, None)
        .map_err(|refusal| refusal.of(format!("list the versions that {address} serves")))?;
    session.learn_versions(&reply);
    dialled.log_in(&mut session).await?;
    Ok((dialled, session))
}

/// Tries each IP address of the host in turn.
async fn connect(address: &Address, settings: &Settings) -> io::Result<TcpStream> {
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    for candidate in lookup_host((address.host.as_str(), address.port)).await? {
        match connect_to(candidate, settings).await {
            Ok(stream) => return Ok(stream),
            Err(cause) => failure = cause,
        }
    }
    Err(failure)
}

async fn connect_to(address: SocketAddr, settings: &Settings) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    if let Some(bytes) = settings.send_buffer {
        socket.set_send_buffer_size(bytes)?;
    }
    if let Some(bytes) = settings.receive_buffer {
        socket.set_recv_buffer_size(bytes)?;
    }
    socket.connect(address).await
}

async fn encrypt(
    stream: TcpStream,
    address: &Address,
    config: Arc<rustls::ClientConfig>,
) -> Result<TlsStream<BufReader<TcpStream>>, Error> {
    let name = ServerName::try_from(address.host.clone());
    let name =
        name.map_err(|cause| Error::Connect(address.clone(), io::Error::other(cause).into()))?;
    let stream = BufReader::with_capacity(TLS_STEP_BYTES, stream);
    let stream = TlsConnector::from(config).connect(name, stream).await;
    let mut stream = stream.map_err(|cause| Error::of_socket(address, cause))?;
    stream.get_mut().1.set_buffer_limit(Some(TLS_STEP_BYTES));
    Ok(stream)
}

impl Dialled {
    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Result<Bytes, Error>> {
        (self.inbox).poll_frame(&mut self.stream, &self.address, context)
    }

    pub fn must_log_in_again(&self) -> bool {
        self.renewal.is_some_and(|due| due <= Instant::now())
    }

    pub async fn log_in_again(&mut self, mut session: Session) -> Result<(), Error> {
        let limit = self.settings.request_timeout;
        let login = timeout(limit, self.log_in(&mut session)).await;
        login.unwrap_or_else(|_| Err(Error::Timeout(self.address.clone(), limit)))
    }

    async fn log_in(&mut self, session: &mut Session) -> Result<(), Error> {
        let Some(credentials) = self.settings.security.credentials.clone() else {
            return Ok(());
        };
        let address = self.address.clone();
        let failed = |why| Error::Login(address.clone(), why);
        let fresh = spawn_blocking(move || {
            let refreshed = credentials.refresh(std::time::Instant::now);
            refreshed.map(|()| credentials)
        });
        let credentials = fresh.await.map_err(|_| Error::Stopped)?;
        let credentials = credentials.map_err(|why| failed(LoginFailure::NoToken(why.into())))?;

        let mechanism = StrBytes::from_static_str(credentials.mechanism().name());
        let request = SaslHandshakeRequest::default().with_mechanism(mechanism);
        let reply = self.call(session, &request, SASL_HANDSHAKE_VERSION).await?;
        let offered: Vec<_> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
        let offered = format!("its mechanisms are [{}]", offered.join(", "));
        Refusal::check(reply.error_code, Some(&offered))
            .map_err(|why| failed(LoginFailure::Refused(why)))?;

        let version =
            session.version::<SaslAuthenticateRequest>(SaslAuthenticateRequest::VERSIONS)?;
        let mut login = ClientLogin::new(&credentials);
        let (mut next, started) = (Some(login.first()), Instant::now());
        while let Some(token) = next {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
            let reply = self.call(session, &request, version).await?;
            Refusal::check(reply.error_code, reply.error_message.as_deref())
                .map_err(|why| failed(LoginFailure::Refused(why)))?;
            let step = login.step(&reply.auth_bytes);
            next = step.map_err(|why| failed(LoginFailure::Exchange(why)))?;
            let life = u64::try_from(reply.session_lifetime_ms)
                .ok()
                .filter(|&ms| ms > 0);
            let renew_after = life.map(|ms| Duration::from_millis(ms).mul_f64(RENEW_AT));
            self.renewal = renew_after.and_then(|after| started.checked_add(after));
        }
        Ok(())
    }

    async fn call<R: Request>(
        &mut self,
        session: &mut Session,
        request: &R,
        version: i16,
    ) -> Result<R::Response, Error> {
        let mut frame = Vec::new();
        session.write(request, version, &mut frame)?;
        let failed = |cause: io::Error| Error::of_socket(&self.address, cause);
        self.stream.write_all(&frame).await.map_err(failed)?;
        self.stream.flush().await.map_err(failed)?;
        session.read::<R>(version, &poll_fn(|cx| self.poll_frame(cx)).await?)
    }
}
