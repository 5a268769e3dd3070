//! A client's bearer token: read from a file, or got with OAuth's client credentials grant.

use std::time::{Duration, Instant};

use base64::prelude::*;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::endpoint::{Endpoint, EndpointError};
use super::jaas::Options;
use super::{CredentialsError, Lookup};

const URL_KEY: &str = "sasl.oauthbearer.token.endpoint.url";

/// A token is replaced after this part of its life. Sessions are renewed later than that, so they
/// are renewed with a new one.
const USED_PART: f64 = 0.5;

/// After a failure the source is not asked for this long, and logins get the same error.
const FAILURE_MEMORY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Bearer {
    /// Absent for a token that was given as it is.
    source: Option<Source>,
    /// Never held while the source is asked.
    state: Mutex<State>,
    token: Mutex<String>,
    /// Each is `name=value` and a separator.
    pub extensions: String,
}

#[derive(Default)]
struct State {
    /// When the token was asked for, and its life, which is zero if unknown.
    fetched: Option<(Instant, Duration)>,
    is_asking: bool,
    /// When and how the last attempt ended, if it failed.
    failed: Option<(Instant, EndpointError)>,
}

struct Source {
    endpoint: Endpoint,
    authorization: String,
    scope: Option<String>,
}

impl Bearer {
    pub fn fixed(token: &str) -> Self {
        Self {
            token: Mutex::new(token.into()),
            ..Self::default()
        }
    }

    pub fn from_properties(get: Lookup, jaas: &Options) -> Result<Self, CredentialsError> {
        let url = get(URL_KEY).ok_or(CredentialsError::Missing(URL_KEY))?;
        let endpoint = Endpoint::parse(&url);
        let endpoint = endpoint.ok_or(CredentialsError::Invalid(URL_KEY, Endpoint::EXPECTED))?;
        // Java's key, librdkafka's, and the option that Java had before.
        let find = |key: &'static str, option: &str| {
            (get(key).or_else(|| get(&key.replace("credentials.client.", ""))))
                .or(jaas.get(option).map(String::from))
                .ok_or(CredentialsError::Missing(key))
        };
        let mut authorization = String::new();
        if let Endpoint::Web(_) = endpoint {
            let id = find("sasl.oauthbearer.client.credentials.client.id", "clientId")?;
            let secret = "sasl.oauthbearer.client.credentials.client.secret";
            let pair = format!("{id}:{}", find(secret, "clientSecret")?);
            authorization = format!("Basic {}", BASE64_STANDARD.encode(pair));
        }
        let extension = |(name, value)| format!("{name}={value}\x01");
        Ok(Self {
            source: Some(Source {
                endpoint,
                authorization,
                scope: find("sasl.oauthbearer.scope", "scope").ok(),
            }),
            extensions: jaas.with_prefix("extension_").map(extension).collect(),
            ..Self::default()
        })
    }

    pub fn token(&self) -> String {
        self.token.lock().clone()
    }

    /// While the source fails or is being asked, the last token serves for the rest of its life.
    /// Only the call that asks waits, so a source that hangs holds one thread.
    pub fn refresh(&self, clock: impl Fn() -> Instant) -> Result<(), EndpointError> {
        let Some(source) = &self.source else {
            return Ok(());
        };
        let (mut state, now) = (self.state.lock(), clock());
        if state.is_within(USED_PART, now) {
            return Ok(());
        }
        let is_life_unknown = state.fetched.is_some_and(|(_, life)| life.is_zero());
        let error = match state.failed.clone() {
            Some((at, error)) if now < at + FAILURE_MEMORY => error,
            // Such a token is fetched for each login, and those that coincide must not fail.
            None if state.is_asking && is_life_unknown => return Ok(()),
            Some((_, error)) if state.is_asking => error,
            None if state.is_asking => source.endpoint.error("it has yet to answer"),
            _ => {
                state.is_asking = true;
                let answer = MutexGuard::unlocked(&mut state, || source.fetch());
                state.is_asking = false;
                match answer {
                    Ok((token, life)) => {
                        *self.token.lock() = token;
                        state.fetched = Some((now, life));
                        state.failed = None;
                        return Ok(());
                    }
                    Err(error) => {
                        state.failed = Some((clock(), error.clone()));
                        error
                    }
                }
            }
        };
        match state.is_within(1.0, clock()) {
            true => Ok(()),
            false => Err(error),
        }
    }
}

impl State {
    fn is_within(&self, part: f64, now: Instant) -> bool {
        (self.fetched).is_some_and(|(at, life)| now < at + life.mul_f64(part))
    }
}

impl Source {
    /// A token of unknown life, as in a file, is fetched again for each login.
    fn fetch(&self) -> Result<(String, Duration), EndpointError> {
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let text = self.endpoint.read(Some((&self.authorization, &fields)))?;
        let (token, seconds) = match self.endpoint {
            Endpoint::File(_) => (text, 0),
            Endpoint::Web(_) => {
                let reply: Value = serde_json::from_str(&text).unwrap_or_default();
                let seconds = reply["expires_in"].as_u64().unwrap_or(0);
                let token = reply["access_token"].as_str().unwrap_or("");
                (token.into(), seconds.min(u32::MAX.into()))
            }
        };
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(self.endpoint.error("it gives no access token"));
        }
        Ok((token, Duration::from_secs(seconds)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_halfway_and_outlasts_a_failing_or_busy_source() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let get = |key: &str| (key == URL_KEY).then(|| format!("file:{}", file.path().display()));
        let bearer = Bearer::from_properties(&get, &Options::default()).unwrap();
        let began = Instant::now();
        *bearer.token.lock() = "old".into();
        bearer.state.lock().fetched = Some((began, Duration::from_secs(100)));
        let token_at = |seconds, content: &str| {
            std::fs::write(&file, content).unwrap();
            let refreshed = bearer.refresh(|| began + Duration::from_secs(seconds));
            refreshed.ok().map(|()| bearer.token())
        };
        assert_eq!(token_at(49, "new").unwrap(), "old");
        assert_eq!(token_at(99, "").unwrap(), "old");
        assert_eq!(token_at(100, ""), None);
        assert_eq!(token_at(100, "new"), None, "the failure is remembered");
        assert_eq!(token_at(101, "new\r\n").unwrap(), "new");

        bearer.state.lock().is_asking = true;
        assert_eq!(
            token_at(102, "newer").unwrap(),
            "new",
            "its life is unknown"
        );
        bearer.state.lock().fetched = Some((began, Duration::from_secs(200)));
        assert_eq!(token_at(199, "newer").unwrap(), "new");
        assert_eq!(token_at(200, "newer"), None);
    }
}
