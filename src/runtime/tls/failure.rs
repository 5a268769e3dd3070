//! Why a connection's TLS failed, in words for an operator.

use std::io;

use rustls::unbuffered::EncryptError;
use rustls::{AlertDescription, CertificateError, Error, InvalidMessage};

/// It travels inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
pub enum TlsFailure {
    #[error("it speaks without TLS, and this end expects TLS. Check security.protocol")]
    Plaintext,
    #[error("it speaks TLS, and this listener has none. Check security.protocol")]
    Unexpected,
    #[error(
        "it closed the connection in the TLS handshake. If its listener has no TLS, check \
         listener.security.protocol.map"
    )]
    Left,
    #[error("TLS failed: {0}{hint}", hint = hint(.0))]
    Protocol(Error),
    #[error("a TLS handshake message is longer than {0} bytes")]
    TooLong(usize),
    #[error("{0:?} is no name that a certificate can have")]
    Name(String),
    /// The certificate is trusted, and gives no principal.
    #[error("{0}")]
    Nameless(String),
    #[error("TLS failed: {0}")]
    Encrypt(#[from] EncryptError),
    #[error("TLS has ended")]
    Ended,
}

impl TlsFailure {
    /// Makes an error of tokio-rustls one that [`Self::behind`] knows.
    pub(in crate::runtime) fn adopt(error: io::Error) -> io::Error {
        (error.downcast::<Error>()).map_or_else(|other| other, |error| Self::from(error).into())
    }

    /// The failure behind an error of a socket, if it has one that says what was wrong.
    pub fn behind(error: &io::Error) -> Option<&Self> {
        let failure = error.get_ref()?.downcast_ref();
        failure.filter(|failure| !matches!(failure, Self::Ended))
    }
}

impl From<Error> for TlsFailure {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidMessage(InvalidMessage::InvalidContentType) => Self::Plaintext,
            error => Self::Protocol(error),
        }
    }
}

impl From<TlsFailure> for io::Error {
    fn from(failure: TlsFailure) -> Self {
        Self::new(io::ErrorKind::InvalidData, failure)
    }
}

fn hint(error: &Error) -> &'static str {
    use AlertDescription::{BadCertificate, CertificateUnknown, UnknownCA};
    match error {
        Error::NoCertificatesPresented => ". ssl.client.auth is required",
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            ". The trust store here lacks an authority that has signed it"
        }
        Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => ". Add the name to the certificate, or check the advertised address",
        Error::AlertReceived(BadCertificate | CertificateUnknown | UnknownCA) => {
            ". The other end does not accept this node's certificate, or its host name"
        }
        Error::PeerIncompatible(_) => ". Check ssl.enabled.protocols and ssl.cipher.suites",
        _ => "",
    }
}
