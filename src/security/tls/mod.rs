//! TLS from Kafka's settings: stores, the checks of certificates, and the names that they prove.
//!
//! Only `node.rs` is the broker's own; a client uses the rest too.

#![cfg_attr(not(feature = "broker"), allow(dead_code))]

mod certificate;
mod configs;
mod error;
#[cfg(feature = "broker")]
mod node;
mod pem;
mod rules;
mod stores;
mod verify;
mod version_one;

pub use certificate::Certificate;
pub use configs::client_config;
pub use error::TlsError;
#[cfg(feature = "broker")]
pub use node::{ListenerError, ListenerTls, NodeTls};
pub use rules::Rules;
pub use stores::Stores;

/// Looks up one of Kafka's keys, such as `ssl.truststore.location`.
pub type Lookup<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// The keys that [`client_config`] reads.
pub const CLIENT_KEYS: [&str; 12] = [
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.protocol",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
];

/// An empty value counts as none, so that a listener can take back what is set for all.
fn given(get: &Lookup, key: &str) -> Option<String> {
    let value = get(key)?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
