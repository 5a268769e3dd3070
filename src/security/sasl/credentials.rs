//! What a client logs in with.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::jaas::{self, JaasError};
use super::scram::{self, Hash, Keys};
use super::token::Bearer;
use super::{EndpointError, Lookup, Mechanism};

/// With keys for this many salts, the oldest are dropped. The brokers of a cluster give one salt.
const MAX_KEPT_KEYS: usize = 16;

/// None shows a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialsError {
    #[error("the SASL mechanisms are {}, and {:.40?} is none of them", Mechanism::NAMES, .0)]
    Mechanism(String),
    #[error("sasl.jaas.config is malformed: {0}")]
    Jaas(#[from] JaasError),
    #[error("{0} needs username=\"...\" and password=\"...\" in sasl.jaas.config")]
    NoPassword(Mechanism),
    #[error("OAUTHBEARER needs {0}")]
    Missing(&'static str),
    #[error("{0} is invalid: {1}")]
    Invalid(&'static str, &'static str),
}

/// Clones share a token, and the keys that were derived from a password.
#[derive(Clone)]
pub struct Credentials {
    mechanism: Mechanism,
    pub(super) proof: Proof,
}

#[derive(Clone)]
pub(super) enum Proof {
    Password(Arc<Password>),
    Bearer(Arc<Bearer>),
}

pub(super) struct Password {
    pub username: String,
    pub password: String,
    /// By salt and iterations.
    keys: Mutex<VecDeque<(Vec<u8>, u32, Keys)>>,
}

impl Credentials {
    /// Reads `sasl.jaas.config`, or librdkafka's `sasl.username` and `sasl.password`. For
    /// OAUTHBEARER it reads `sasl.oauthbearer.token.endpoint.url` and the keys that go with it.
    pub fn from_properties(mechanism: &str, get: Lookup) -> Result<Self, CredentialsError> {
        let known = Mechanism::from_name(mechanism);
        let mechanism = known.ok_or_else(|| CredentialsError::Mechanism(mechanism.into()))?;
        let get = &|key: &str| get(key).filter(|value| !value.is_empty());
        let options = get("sasl.jaas.config").map(|text| jaas::parse(&text, mechanism));
        let options = options.transpose()?.unwrap_or_default();
        let find = |option: &str, key| {
            (options.get(option).map(String::from).or_else(|| get(key)))
                .filter(|value| !value.is_empty())
                .ok_or(CredentialsError::NoPassword(mechanism))
        };
        let proof = match mechanism {
            Mechanism::OAuthBearer => Proof::Bearer(Bearer::from_properties(get, &options)?.into()),
            _ => Proof::Password(Arc::new(Password {
                username: find("username", "sasl.username")?,
                password: find("password", "sasl.password")?,
                keys: Mutex::default(),
            })),
        };
        Ok(Self { mechanism, proof })
    }

    /// OAUTHBEARER, with a token that the caller has got by itself.
    pub fn bearer(token: &str) -> Self {
        Self {
            mechanism: Mechanism::OAuthBearer,
            proof: Proof::Bearer(Bearer::fixed(token).into()),
        }
    }

    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// To be called before each [`super::ClientLogin`], where blocking does no harm: for
    /// OAUTHBEARER it fetches a token if one is due. For the others it does nothing. Only one
    /// call at a time waits for the provider, and it reads `clock` again afterwards.
    pub fn refresh(&self, clock: impl Fn() -> Instant) -> Result<(), EndpointError> {
        match &self.proof {
            Proof::Password(_) => Ok(()),
            Proof::Bearer(bearer) => bearer.refresh(clock),
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credentials for {}", self.mechanism)
    }
}

impl Password {
    pub fn keys(&self, hash: Hash, salt: &[u8], iterations: u32) -> Keys {
        let mut kept = self.keys.lock();
        if let Some((.., keys)) = (kept.iter()).find(|old| old.0 == salt && old.1 == iterations) {
            return keys.clone();
        }
        let salted = scram::salted_password(hash, self.password.as_bytes(), salt, iterations);
        let keys = Keys::new(hash, &salted);
        kept.push_front((salt.to_vec(), iterations, keys.clone()));
        kept.truncate(MAX_KEPT_KEYS);
        keys
    }
}
