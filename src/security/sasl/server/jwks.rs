//! An identity provider's public keys. Cores only look them up; the main thread keeps them fresh.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use crate::runtime::unpinned;
use crate::security::sasl::EndpointError;
use crate::security::sasl::endpoint::Endpoint;

pub(super) struct Pace {
    pub refresh: Duration,
    /// After a failure, the pause doubles from the first to the second. That is also the least
    /// time between two readings that unknown keys bring about.
    pub backoff: [Duration; 2],
}

pub(super) struct KeySet {
    endpoint: Endpoint,
    pace: Pace,
    keys: RwLock<Vec<Key>>,
    missed: Notify,
}

struct Key {
    id: Option<String>,
    /// The only one that it may be used with.
    algorithm: Option<Algorithm>,
    public: DecodingKey,
}

impl KeySet {
    /// Blocks.
    pub fn load(endpoint: Endpoint, pace: Pace) -> Result<Arc<Self>, EndpointError> {
        let keys = read(&endpoint)?;
        if keys.is_empty() {
            return Err(endpoint.error("it has no RSA, EC or Ed25519 key for signatures"));
        }
        Ok(Arc::new(Self {
            endpoint,
            pace,
            keys: RwLock::new(keys),
            missed: Notify::new(),
        }))
    }

    /// A token that names no key gets the first that suits it.
    pub fn find(&self, id: Option<&str>, algorithm: Algorithm) -> Option<DecodingKey> {
        let suits = |key: &&Key| {
            id.is_none_or(|id| key.id.as_deref() == Some(id))
                && key.public.family() == algorithm.family()
                && key.algorithm.is_none_or(|only| only == algorithm)
        };
        let found = (self.keys.read().iter().find(suits)).map(|key| key.public.clone());
        if found.is_none() {
            self.missed.notify_one();
        }
        found
    }

    /// Never returns. While the provider is out of reach, the last keys stay.
    pub async fn keep_fresh(self: Arc<Self>) {
        let Pace { refresh, backoff } = self.pace;
        loop {
            let rest = backoff[1].min(refresh);
            unpinned::sleep(rest).await;
            unpinned::timeout(refresh - rest, self.missed.notified()).await;
            for attempt in 0.. {
                let this = self.clone();
                match unpinned::blocking(move || read(&this.endpoint)).await {
                    Ok(keys) => {
                        *self.keys.write() = keys;
                        break;
                    }
                    Err(error) if attempt == 0 => tracing::warn!("The old JWKS stays: {error}"),
                    Err(_) => {}
                }
                let pause = backoff[0].saturating_mul(2_u32.saturating_pow(attempt));
                unpinned::sleep(pause.min(backoff[1])).await;
            }
        }
    }
}

/// Providers also list keys for encryption, and of kinds that are not known here.
fn read(endpoint: &Endpoint) -> Result<Vec<Key>, EndpointError> {
    let set: Value = serde_json::from_str(&endpoint.read(None)?).unwrap_or_default();
    let listed = set["keys"].as_array();
    let listed = listed.ok_or_else(|| endpoint.error("it is not JSON with a list of keys"))?;
    Ok(listed.iter().filter_map(for_signatures).collect())
}

fn for_signatures(listed: &Value) -> Option<Key> {
    let jwk = Jwk::deserialize(listed).ok()?;
    let algorithm = listed["alg"].as_str().map(str::parse).transpose().ok()?;
    let public = DecodingKey::from_jwk(&jwk).ok()?;
    // Whoever can read a symmetric key can sign with it.
    (listed["use"] != "enc" && public.family() != AlgorithmFamily::Hmac).then_some(Key {
        id: jwk.common.key_id,
        algorithm,
        public,
    })
}
