//! One connection's TLS state, without I/O: rustls's unbuffered interface as calls on slices.

use std::io;
use std::sync::Arc;

use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, UnbufferedStatus, WriteTraffic,
};
use rustls::{ClientConfig, CommonState, ServerConfig};

use super::TlsFailure;

/// The most plain bytes in a record.
pub const RECORD_BYTES: usize = 16 << 10;

const HEADER_BYTES: usize = 5;

/// What a record adds at most: its header, a nonce and a tag.
const RECORD_OVERHEAD: usize = HEADER_BYTES + 8 + 16;

/// For the key updates and the alert that rustls may put before the records.
const CONTROL_BYTES: usize = 128;

/// A handshake message that takes more fails the connection, and so do more unsent answers.
/// Java's limit on a message is 32 KiB.
const MAX_HELD_BYTES: usize = 40 << 10;

enum Side {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

/// The two sides have the same methods, but no trait.
macro_rules! either {
    ($side:expr, $connection:ident => $body:expr) => {
        match $side {
            Side::Client($connection) => $body,
            Side::Server($connection) => $body,
        }
    };
}

pub struct Session {
    side: Side,
    /// The start of a record or of a handshake message. rustls points into it, so every call
    /// is shown it again.
    held: Vec<u8>,
    /// What rustls has to say by itself. It goes out before any later record.
    answers: Vec<u8>,
    /// How much of `held` is whole records. rustls may have overwritten their headers.
    whole: usize,
    has_heard: bool,
    is_closed: bool,
    has_failed: bool,
}

impl Session {
    pub fn server(config: Arc<ServerConfig>) -> io::Result<Self> {
        let connection = UnbufferedServerConnection::new(config).map_err(TlsFailure::from)?;
        Ok(Self::new(Side::Server(connection)))
    }

    /// It has its first [answers](Self::take_answers) after an [`Self::open`] of nothing.
    pub fn client(config: Arc<ClientConfig>, host: &str) -> io::Result<Self> {
        let connection = UnbufferedClientConnection::new(config, server_name(host)?);
        Ok(Self::new(Side::Client(
            connection.map_err(TlsFailure::from)?,
        )))
    }

    fn new(side: Side) -> Self {
        Self {
            side,
            held: Vec::new(),
            answers: Vec::new(),
            whole: 0,
            has_heard: false,
            is_closed: false,
            has_failed: false,
        }
    }

    fn state(&self) -> &CommonState {
        either!(&self.side, connection => connection)
    }

    pub(super) fn is_client(&self) -> bool {
        matches!(self.side, Side::Client(_))
    }

    pub(super) fn has_heard(&self) -> bool {
        self.has_heard
    }

    pub fn is_handshaking(&self) -> bool {
        self.state().is_handshaking()
    }

    /// Whether the other end has said that it sends no more.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn peer_certificate(&self) -> Option<CertificateDer<'static>> {
        self.state().peer_certificates()?.first().cloned()
    }

    /// What the next [`Self::open`] must begin with.
    pub fn held(&self) -> &[u8] {
        &self.held
    }

    /// The fewest bytes, with those that are held, that can complete a record.
    pub fn awaited(&self) -> usize {
        record_end(&self.held, self.whole)
    }

    /// During the handshake, and for the alert after a failure, the caller sends these.
    pub fn take_answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.answers)
    }

    /// Decrypts `bytes`, which are [`Self::held`] and then new ones, in place. Returns how many
    /// plain bytes they begin with now.
    pub fn open(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let opened = self.try_open(bytes);
        self.has_failed = opened.is_err();
        Ok(opened?)
    }

    fn try_open(&mut self, bytes: &mut [u8]) -> Result<usize, TlsFailure> {
        if self.has_failed {
            return Err(TlsFailure::Ended);
        }
        if let Some(&first) = bytes.first()
            && !std::mem::replace(&mut self.has_heard, true)
            && !matches!(first, super::HANDSHAKE | super::ALERT)
        {
            return Err(TlsFailure::Plaintext);
        }
        let mut whole = self.whole;
        while record_end(bytes, whole) <= bytes.len() {
            whole = record_end(bytes, whole);
        }
        let (mut read, mut plain) = (0, 0);
        loop {
            let (done, rest) = bytes.split_at_mut(read);
            let (out, answers) = (&mut done[plain..], &mut self.answers);
            let (discard, step) =
                either!(&mut self.side, own => step(own.process_tls_records(rest), out, answers));
            read += discard;
            match step {
                Ok(Step::Plain(count)) => plain += count,
                Ok(Step::Closed) => {
                    self.is_closed = true;
                    break;
                }
                Ok(Step::Blocked) => break,
                Err(error) => {
                    // rustls hands out what it has queued before it looks at any input.
                    while self.state().wants_write() {
                        let answers = &mut self.answers;
                        either!(&mut self.side, own => take_alert(own.process_tls_records(&mut []), answers)?);
                    }
                    return Err(error.into());
                }
            }
        }
        if self.is_closed && self.is_handshaking() {
            return Err(TlsFailure::Ended);
        }
        let rest = &bytes[read..];
        if rest.len().max(self.answers.len()) > MAX_HELD_BYTES && !self.is_closed {
            return Err(TlsFailure::TooLong(MAX_HELD_BYTES));
        }
        // An idle connection keeps no memory.
        (self.held, self.whole) = match self.is_closed {
            true => (Vec::new(), 0),
            false => (rest.into(), whole.saturating_sub(read)),
        };
        Ok(plain)
    }

    /// The room that [`Self::seal`] needs for `plain` bytes.
    pub fn sealed_size(&self, plain: usize) -> usize {
        let records = plain.div_ceil(RECORD_BYTES);
        self.answers.len() + CONTROL_BYTES + plain + records * RECORD_OVERHEAD
    }

    /// Encrypts `plain` into `out`, and returns how much of that it filled.
    pub fn seal(&mut self, plain: &[u8], out: &mut [u8]) -> io::Result<usize> {
        self.write(Some(plain), out)
    }

    /// Like [`Self::seal`], for the record which says that nothing follows.
    pub fn seal_end(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.write(None, out)
    }

    fn write(&mut self, plain: Option<&[u8]>, out: &mut [u8]) -> io::Result<usize> {
        if self.has_failed {
            return Err(TlsFailure::Ended.into());
        }
        let answers = self.take_answers();
        let (front, out) = out.split_at_mut(answers.len());
        front.copy_from_slice(&answers);
        let written = either!(&mut self.side, own => {
            match own.process_tls_records(&mut self.held).state {
                Ok(ConnectionState::WriteTraffic(traffic)) => write(traffic, plain, out),
                _ => Err(TlsFailure::Ended),
            }
        });
        self.has_failed = written.is_err() || plain.is_none();
        Ok(answers.len() + written?)
    }
}

pub fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    let name = ServerName::try_from(host.to_owned());
    Ok(name.map_err(|_| TlsFailure::Name(host.into()))?)
}

/// The end of the record at `start`, or of its header while that is not all there.
fn record_end(bytes: &[u8], start: usize) -> usize {
    let header = bytes[start..].first_chunk::<HEADER_BYTES>();
    let length = header.map_or(0, |&[.., high, low]| u16::from_be_bytes([high, low]));
    start + HEADER_BYTES + usize::from(length)
}

enum Step {
    Plain(usize),
    Blocked,
    Closed,
}

/// `out` is what rustls has discarded so far, so a record's bytes go there one step after its own.
fn step<Data>(
    status: UnbufferedStatus<'_, '_, Data>,
    out: &mut [u8],
    answers: &mut Vec<u8>,
) -> (usize, Result<Step, rustls::Error>) {
    let step = status.state.and_then(|state| match state {
        ConnectionState::ReadTraffic(mut traffic) if status.discard == 0 => {
            let record = traffic.next_record().transpose()?;
            let plain = record.map_or(&[][..], |record| record.payload);
            let place = out.get_mut(..plain.len());
            (place.ok_or(rustls::Error::DecryptError)?).copy_from_slice(plain);
            Ok(Step::Plain(plain.len()))
        }
        ConnectionState::ReadTraffic(_) => Ok(Step::Plain(0)),
        ConnectionState::EncodeTlsData(data) => {
            encode(data, answers);
            Ok(Step::Plain(0))
        }
        ConnectionState::TransmitTlsData(data) => {
            data.done();
            Ok(Step::Plain(0))
        }
        ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => Ok(Step::Blocked),
        _ => Ok(Step::Closed),
    });
    (status.discard, step)
}

fn take_alert<Data>(
    status: UnbufferedStatus<'_, '_, Data>,
    answers: &mut Vec<u8>,
) -> Result<(), TlsFailure> {
    let ConnectionState::EncodeTlsData(data) = status.state? else {
        return Err(TlsFailure::Ended);
    };
    encode(data, answers);
    Ok(())
}

fn encode<Data>(mut data: EncodeTlsData<'_, Data>, answers: &mut Vec<u8>) {
    if let Err(EncodeError::InsufficientSize(size)) = data.encode(&mut []) {
        let start = answers.len();
        answers.resize(start + size.required_size, 0);
        (data.encode(&mut answers[start..])).expect("it has the room that it asked for");
    }
}

fn write<Data>(
    mut traffic: WriteTraffic<'_, Data>,
    plain: Option<&[u8]>,
    out: &mut [u8],
) -> Result<usize, TlsFailure> {
    Ok(match plain {
        Some(plain) => traffic.encrypt(plain, out)?,
        None => traffic.queue_close_notify(out)?,
    })
}
