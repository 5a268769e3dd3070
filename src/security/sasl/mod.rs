//! SASL: PLAIN, SCRAM and OAUTHBEARER, as tokens in and tokens out. Whoever has the connection
//! carries them.

mod client;
mod credentials;
mod endpoint;
pub mod jaas;
mod mechanism;
pub mod scram;
#[cfg(feature = "broker")]
pub mod server;
mod token;

pub use client::{ClientLogin, LoginError};
pub use credentials::{Credentials, CredentialsError};
pub use endpoint::EndpointError;
pub use mechanism::Mechanism;

/// Looks one of Kafka's keys up.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;
