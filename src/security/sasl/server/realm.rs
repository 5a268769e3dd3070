//! What one SASL listener offers, from its settings.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::exchange::{Failure, Offer, Verifier};
use super::jwks::{KeySet, Pace};
use super::jwt::Tokens;
use super::users;
use crate::config::{Config, ConfigError, SaslSettings, Shown};
use crate::metadata::{User, UserRecord, Users};
use crate::model::LogLimit;
use crate::runtime::now;
use crate::security::sasl::endpoint::Endpoint;
use crate::security::sasl::scram::{self, Hash};
use crate::security::sasl::{Mechanism, jaas};

pub(super) const JAAS: &str = "sasl.jaas.config";
const MECHANISMS: &str = "sasl.enabled.mechanisms";
const JWKS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

/// A further failure within this time is only counted.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// A longer time counts as this one, which can be added to any instant.
const MAX_MILLISECONDS: u64 = 1000 * u32::MAX as u64;

pub struct Realm {
    pub(super) listener: String,
    offers: Vec<Offer>,
    pub failure_delay: Duration,
    pub max_token_bytes: usize,
    log_limit: LogLimit,
}

impl Realm {
    pub(super) fn new(
        config: &Config,
        listener: &str,
        is_for_quorum: bool,
    ) -> Result<Self, ConfigError> {
        let (settings, mut offers) = (config.sasl(&[listener]), Vec::<Offer>::new());
        let unoffered = || {
            let problem = format!(
                "listener {listener} uses SASL, and needs one or more of {}. There is no Kerberos",
                Mechanism::NAMES
            );
            settings.error(MECHANISMS, problem)
        };
        for name in settings.list(MECHANISMS) {
            let mechanism = Mechanism::from_name(name).ok_or_else(unoffered)?;
            if offers.iter().all(|known| known.mechanism() != mechanism) {
                let settings = config.sasl(&[listener, mechanism.name()]);
                let max_session = time(&settings, "connections.max.reauth.ms");
                offers.push(Offer {
                    verifier: verifier(&settings, mechanism, is_for_quorum)?,
                    max_session: Some(max_session).filter(|time| !time.is_zero()),
                });
            }
        }
        if offers.is_empty() {
            return Err(unoffered());
        }
        Ok(Self {
            listener: listener.into(),
            offers,
            failure_delay: time(&settings, "connection.failed.authentication.delay.ms"),
            max_token_bytes: settings.get("sasl.server.max.receive.size"),
            log_limit: LogLimit::new(LOG_INTERVAL),
        })
    }

    pub fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.offers.iter().map(Offer::mechanism)
    }

    /// `name` is a client's.
    pub fn offer(&self, name: &str) -> Result<&Offer, Failure> {
        let found = (self.offers.iter()).find(|offer| offer.mechanism().name() == name);
        found.ok_or_else(|| Failure::open(format!("the mechanism {} is not enabled", Shown(name))))
    }

    pub(super) fn tokens(&self) -> Option<&Tokens> {
        self.offers.iter().find_map(|offer| match &offer.verifier {
            Verifier::Bearer(tokens) => Some(tokens),
            _ => None,
        })
    }

    pub fn log_failure(&self, host: IpAddr, failure: &Failure) {
        let Some(left_out) = self.log_limit.admit(now()) else {
            return;
        };
        let (host, listener, cause) = (host.to_canonical(), &self.listener, &failure.cause);
        tracing::warn!(
            left_out,
            "A login from {host} on {listener} has failed: {cause}"
        );
    }
}

fn time(settings: &SaslSettings, key: &str) -> Duration {
    Duration::from_millis(settings.get::<u64>(key).min(MAX_MILLISECONDS))
}

fn verifier(
    settings: &SaslSettings,
    mechanism: Mechanism,
    is_for_quorum: bool,
) -> Result<Verifier, ConfigError> {
    let options = options(settings, mechanism)?;
    let own = options.get("username").zip(options.get("password"));
    let passwords = || {
        let listed = (options.with_prefix("user_")).chain(own.filter(|_| is_for_quorum));
        let listed = BTreeMap::from_iter(listed);
        if listed.is_empty()
            || listed
                .iter()
                .any(|(name, word)| name.is_empty() || word.is_empty())
        {
            let problem = format!("{mechanism} needs its users here, as user_NAME=\"PASSWORD\"");
            return Err(settings.error(JAAS, problem));
        }
        Ok(listed)
    };
    Ok(match mechanism {
        Mechanism::Plain => {
            let digest = |(name, password): (&str, &str)| {
                (name.into(), Hash::Sha256.digest(password.as_bytes()))
            };
            Verifier::Plain(passwords()?.into_iter().map(digest).collect())
        }
        Mechanism::Scram(hash) if is_for_quorum => {
            Verifier::Scram(hash, Some(own_users(hash, passwords()?)))
        }
        Mechanism::Scram(hash) => Verifier::Scram(hash, None),
        Mechanism::OAuthBearer => Verifier::Bearer(tokens(settings)?),
    })
}

/// One line without a mechanism in its key may be for another mechanism of the node.
fn options(settings: &SaslSettings, mechanism: Mechanism) -> Result<jaas::Options, ConfigError> {
    let text = settings.text(JAAS);
    let is_anothers = || (Mechanism::ALL.into_iter()).any(|other| jaas::parse(text, other).is_ok());
    match jaas::parse(text, mechanism) {
        Ok(options) => Ok(options),
        Err(_) if text.is_empty() || is_anothers() => Ok(jaas::Options::default()),
        Err(cause) => Err(settings.error(JAAS, cause)),
    }
}

/// A node has to hear its peers in order to get the metadata, so their logins cannot be in there.
fn own_users(hash: Hash, passwords: BTreeMap<&str, &str>) -> Users {
    let mut all = Users::default();
    all.apply(UserRecord::DecoyKey(scram::random_bytes()));
    for (name, password) in passwords {
        let mut user = User::default();
        (user.credentials).insert(hash as i8, users::from_password(hash, password));
        all.apply(UserRecord::User(name.into(), user.into()));
    }
    all
}

fn tokens(settings: &SaslSettings) -> Result<Tokens, ConfigError> {
    let endpoint = Endpoint::parse(settings.text(JWKS_URL)).ok_or_else(|| {
        let problem = format!("{}. Unsigned tokens are never accepted", Endpoint::EXPECTED);
        settings.error(JWKS_URL, problem)
    })?;
    let expected = |claim: &str| {
        let key = format!("sasl.oauthbearer.expected.{claim}");
        let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
        if settings.text(&key).is_empty() && !settings.get::<bool>(&waiver) {
            let problem = format!("set it, or accept a token with any {claim} by {waiver}=true");
            return Err(settings.error(&key, problem));
        }
        Ok(key)
    };
    let (issuer, audience) = (expected("issuer")?, expected("audience")?);
    let pause = |name| {
        time(
            settings,
            &format!("sasl.oauthbearer.jwks.endpoint.{name}.ms"),
        )
    };
    let pace = Pace {
        refresh: pause("refresh"),
        backoff: ["retry.backoff", "retry.backoff.max"].map(pause),
    };
    Ok(Tokens {
        keys: KeySet::load(endpoint, pace).map_err(|cause| settings.error(JWKS_URL, cause))?,
        issuer: settings.given(&issuer).filter(|issuer| !issuer.is_empty()),
        audiences: settings.list(&audience).map(String::from).collect(),
        clock_skew: Duration::from_secs(settings.get("sasl.oauthbearer.clock.skew.seconds")),
        subject_claim: settings.text("sasl.oauthbearer.sub.claim.name").into(),
    })
}
