//! Where a broker listens.

use std::{fmt, str::FromStr};

/// A host name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

/// Text that is not `host:port`.
#[derive(Debug, thiserror::Error)]
#[error("expected HOST:PORT, such as localhost:9092 or [::1]:9092")]
pub struct AddressError;

impl Address {
    /// From the fields of a reply, unless the port is none.
    pub(super) fn of(host: &str, port: i32) -> Option<Self> {
        let (host, port) = (host.to_owned(), port.try_into().ok()?);
        Some(Self { host, port })
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(AddressError)?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        if host.is_empty() || host.contains('/') {
            return Err(AddressError);
        }
        Ok(Self {
            host: host.to_owned(),
            port: port.parse().map_err(|_| AddressError)?,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_prints_as_it_was_written() {
        for text in ["localhost:9092", "127.0.0.1:1", "[::1]:9092"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn an_address_needs_a_host_and_a_port() {
        for text in ["localhost", ":9092", "a:", "a:70000", "[::1]", "tcp://a:1"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
