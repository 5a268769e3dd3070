//! What can go wrong between a client and a broker.

use std::{fmt, io, sync::Arc, time::Duration};

use kafka_protocol::{ResponseError, protocol::VersionRange};

use super::{Address, ConfigError, consumer::ConsumeError};
use crate::{
    model::BrokerId,
    protocol::Malformed,
    security::sasl::{EndpointError, LoginError},
};

/// The failure of an application's own code, such as a serializer.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an operation failed. [`source`](std::error::Error::source) leads to the deeper causes.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Consume(#[from] ConsumeError),
    /// The application called something that it may not call now.
    #[error("{0}")]
    Usage(&'static str),
    #[error("the client has been closed")]
    Stopped,
    #[error("cannot start the client's thread")]
    Thread(#[source] Arc<io::Error>),
    #[error("the cluster lists no broker {0}")]
    UnknownBroker(BrokerId),
    #[error("topic {0:?} has no partition {1}")]
    NoSuchPartition(String, i32),
    /// The size is that of a batch with this record alone, before compression.
    #[error("the record takes {size} bytes, and {setting} is {limit}")]
    RecordTooLarge {
        size: usize,
        setting: &'static str,
        limit: usize,
    },
    #[error("all {memory} bytes of buffer.memory stayed in use for {waited:?} (max.block.ms)")]
    BufferFull { memory: usize, waited: Duration },
    #[error("cannot serialize the record's {0}")]
    Serialize(
        &'static str,
        #[source] Arc<dyn std::error::Error + Send + Sync>,
    ),
    /// Only an interceptor hears of this.
    #[error("the call that was to send the record was dropped while it waited")]
    Cancelled,
    #[error("the record's transaction was aborted")]
    Aborted,
    #[error("a part of the transaction has failed, so it must be aborted")]
    MustAbort(#[source] Arc<Error>),
    #[error("the transactional producer cannot go on")]
    Fatal(#[source] Arc<Error>),
    #[error("TLS with {0} failed")]
    Tls(Address, #[source] rustls::Error),
    #[error("cannot log in to {0}")]
    Login(Address, #[source] LoginFailure),
    /// Every attempt failed, or none ended, until the time was up.
    #[error("cannot {action} within {limit:?}")]
    Expired {
        action: String,
        limit: Duration,
        #[source]
        last: Option<Arc<Error>>,
    },
    #[error("cannot connect to {0}")]
    Connect(Address, #[source] Arc<io::Error>),
    #[error("the connection to {0} failed")]
    Io(Address, #[source] Arc<io::Error>),
    #[error("{0} closed the connection")]
    Closed(Address),
    #[error("{0} did not answer within {1:?}")]
    Timeout(Address, Duration),
    #[error("{0} did not answer as a Kafka listener with this security.protocol does")]
    Malformed(Address, #[source] MalformedReply),
    #[error("{address} serves none of versions {wanted} of {api}")]
    Unsupported {
        address: Address,
        api: String,
        wanted: VersionRange,
    },
    #[error("the request cannot be encoded: {0}")]
    Unencodable(String),
    #[error("cannot {action}")]
    Refused {
        action: String,
        #[source]
        refusal: Refusal,
    },
}

impl Error {
    /// A broker's refusal of a certificate only shows when the connection is first read.
    pub(super) fn of_socket(address: &Address, cause: io::Error) -> Self {
        match cause.downcast() {
            Ok(refusal) => Self::Tls(address.clone(), refusal),
            Err(cause) => Self::Io(address.clone(), cause.into()),
        }
    }

    pub(super) fn expired(action: impl Into<String>, limit: Duration, last: Option<Self>) -> Self {
        Self::Expired {
            action: action.into(),
            limit,
            last: last.map(Arc::new),
        }
    }

    /// The broker's error code, if it answered with one.
    pub fn code(&self) -> Option<ResponseError> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal.code),
            Self::Expired { last, .. } => last.as_ref()?.code(),
            Self::MustAbort(cause) | Self::Fatal(cause) => cause.code(),
            Self::Login(_, LoginFailure::Refused(refusal)) => Some(refusal.code),
            _ => None,
        }
    }

    /// Whether a broker is gone, or refuses only for now.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Connect(..) | Self::Io(..) | Self::Closed(_) | Self::Timeout(..) => true,
            Self::UnknownBroker(_) | Self::NoSuchPartition(..) | Self::Expired { .. } => true,
            Self::Login(_, failure) => matches!(failure, LoginFailure::NoToken(_)),
            Self::MustAbort(_) | Self::Fatal(_) => false,
            _ => self.code().is_some_and(|code| {
                code.is_retriable() || code == ResponseError::ConcurrentTransactions
            }),
        }
    }
}

/// Why a SASL login failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoginFailure {
    #[error(transparent)]
    Refused(Refusal),
    #[error(transparent)]
    Exchange(LoginError),
    #[error("there is no OAUTHBEARER token")]
    NoToken(#[source] Arc<EndpointError>),
}

/// Bytes that are not the reply that was due.
#[derive(Clone, Debug, thiserror::Error)]
pub enum MalformedReply {
    #[error("a reply claims to be {0} bytes long")]
    Length(i32),
    #[error("a reply ends in the middle of a field")]
    Truncated,
    #[error("the reply to request {found} came where that to request {expected} was due")]
    OutOfOrder { expected: i32, found: i32 },
    #[error("a reply does not cover what was asked")]
    Mismatched,
    #[error("a reply cannot be decoded: {0}")]
    Undecodable(String),
}

impl From<Malformed> for MalformedReply {
    fn from(cause: Malformed) -> Self {
        match cause {
            Malformed::Truncated => Self::Truncated,
            Malformed::Body(cause) => Self::Undecodable(cause.to_string()),
            Malformed::TooMany { what, limit } => {
                Self::Undecodable(format!("it has more than {limit} {what}"))
            }
            _ => Self::Undecodable("a field has an impossible length or content".into()),
        }
    }
}

/// An error code in a reply, with the broker's explanation if it gave one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    pub code: ResponseError,
    pub message: Option<String>,
}

impl Refusal {
    /// Fails unless `code` is 0.
    pub fn check(code: i16, message: Option<&str>) -> Result<(), Self> {
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(code) => Err(Self {
                code,
                message: message.filter(|text| !text.is_empty()).map(str::to_owned),
            }),
        }
    }

    /// Names what was refused, as in "create topic x".
    pub fn of(self, action: impl Into<String>) -> Error {
        Error::Refused {
            action: action.into(),
            refusal: self,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the broker answered {} (error {})",
            self.code,
            self.code.code()
        )?;
        match &self.message {
            Some(message) => write!(f, ": {message}"),
            None => Ok(()),
        }
    }
}
