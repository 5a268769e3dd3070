//! The TLS of a node's listeners, which follows its files and its dynamic settings. All threads
//! share it. Connections keep what they began with.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::UnixTime;
use rustls::{ClientConfig, ServerConfig};
use tokio::sync::watch;

use super::configs::provider;
use super::rules::RULES;
use super::stores::{KEY_STORE, TRUST_STORE, read_file};
use super::verify::Trust;
use super::{CLIENT_KEYS, Certificate, Lookup, Rules, Stores, TlsError, given};
use crate::config::{Config, LiveConfig, Overrides, SecurityProtocol};
use crate::metadata::Image;
use crate::metrics::TlsMetrics;
use crate::model::LogLimit;
use crate::runtime::{TlsFailure, now, unpinned};
use crate::security::Principal;

/// How often the stores' files are read, to see whether they have changed.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Clients retry at once. In this time a listener logs each cause once, and at most so many.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
const MAX_LOGGED_CAUSES: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("listener {0}: {1}")]
pub struct ListenerError(String, TlsError);

/// Without a listener that has TLS it is empty, and does nothing.
#[derive(Default)]
pub struct NodeTls(Vec<ListenerTls>);

pub struct ListenerTls {
    uses: Uses,
    rules: Rules,
    metrics: Arc<TlsMetrics>,
    current: Mutex<Arc<Loaded>>,
    /// Why the last reload failed.
    trouble: Mutex<Option<TlsError>>,
    log_limit: LogLimit,
}

struct Uses {
    name: String,
    protocol: SecurityProtocol,
    /// Without the controller role, a node has the controllers' listener only to dial it.
    serves: bool,
    dials: bool,
}

struct Loaded {
    /// Of the settings and the files that it was made from.
    fingerprint: u64,
    server: Option<Arc<ServerConfig>>,
    client: Option<Arc<ClientConfig>>,
    chain: Vec<Certificate>,
    /// Whether nodes with this trust store accept this certificate.
    trusts_itself: bool,
}

impl NodeTls {
    /// From the node's file. This blocks.
    pub fn load(config: &Config) -> Result<Self, ListenerError> {
        let live = LiveConfig::resolve(config, &Overrides::new(), &Overrides::new());
        let bound = || config.listeners.iter().chain(&config.controller_listeners);
        let dialled = [&config.replication_listener, &config.quorum.listener_name];
        let mut listeners = Vec::new();
        for (name, &protocol) in config.protocols.iter().filter(|(_, p)| p.has_tls()) {
            let uses = Uses {
                name: name.clone(),
                protocol,
                serves: bound().any(|listener| listener.name == *name),
                dials: dialled.contains(&name),
            };
            let listener = ListenerTls::load(uses, &live);
            listeners.push(listener.map_err(|error| ListenerError(name.clone(), error))?);
        }
        Ok(Self(listeners))
    }

    /// `None` for a listener without TLS.
    pub fn listener(&self, name: &str) -> Option<&ListenerTls> {
        self.0.iter().find(|listener| listener.uses.name == name)
    }

    pub fn metrics(&self) -> Vec<Arc<TlsMetrics>> {
        self.0.iter().map(|own| own.metrics.clone()).collect()
    }

    /// Whether the listener would take up these settings. This blocks.
    pub fn check(&self, live: &LiveConfig, listener: &str) -> Result<(), ListenerError> {
        let successor = self.listener(listener).map(|own| own.successor(live));
        let refusal = |error| ListenerError(listener.into(), error);
        successor.transpose().map(drop).map_err(refusal)
    }

    /// Reloads what changes, until the images end.
    pub async fn keep_fresh(
        self: Arc<Self>,
        config: Arc<Config>,
        mut images: watch::Receiver<Arc<Image>>,
    ) {
        while !self.0.is_empty() {
            let seen = images.borrow_and_update().clone();
            let (tls, live) = (self.clone(), seen.live_config(&config));
            unpinned::blocking(move || tls.0.iter().for_each(|own| own.refresh(&live))).await;
            let altered = images.wait_for(|image| !image.has_node_settings_of(&seen));
            if unpinned::timeout(POLL_INTERVAL, async { altered.await.is_err() }).await
                == Some(true)
            {
                return;
            }
        }
    }
}

impl ListenerTls {
    fn load(uses: Uses, live: &LiveConfig) -> Result<Self, TlsError> {
        let get = uses.lookup(live);
        let rules = Rules::parse(&given(&get, RULES).unwrap_or_else(|| "DEFAULT".into()))?;
        let loaded = uses.load(&get, fingerprint(&get))?;
        drop(get);
        let listener = Self {
            metrics: Arc::new(TlsMetrics::new(&uses.name)),
            current: Mutex::new(Arc::new(loaded)),
            trouble: Mutex::default(),
            log_limit: LogLimit::per_cause(LOG_INTERVAL, MAX_LOGGED_CAUSES),
            rules,
            uses,
        };
        listener.announce();
        Ok(listener)
    }

    /// For a listener that the node has bound.
    pub fn server(&self) -> Arc<ServerConfig> {
        self.current.lock().server.clone().expect("it is bound")
    }

    /// For the inter-broker listener and the first of the controllers'.
    pub fn client(&self) -> Arc<ClientConfig> {
        self.current.lock().client.clone().expect("it is dialled")
    }

    /// Who has shown this certificate. Where SASL follows, the login says that instead.
    pub fn principal(&self, certificate: Option<&[u8]>) -> Result<Principal, TlsFailure> {
        let Some(der) = certificate.filter(|_| !self.uses.protocol.has_sasl()) else {
            return Ok(Principal::anonymous());
        };
        let subject = (Certificate::parse(der).map_err(TlsFailure::Nameless)?).subject();
        let unmapped = || TlsFailure::Nameless(format!("none of {RULES} applies to {subject:?}"));
        Ok(Principal::user(
            &self.rules.name(&subject).ok_or_else(unmapped)?,
        ))
    }

    pub fn log_failure(&self, peer: IpAddr, failure: &TlsFailure) {
        let cause = failure.to_string();
        if self.log_limit.admit_cause(&cause, now()).is_some() {
            let (peer, name) = (peer.to_canonical(), &self.uses.name);
            tracing::warn!("Refused {peer} on listener {name}: {cause}");
        }
    }

    fn refresh(&self, live: &LiveConfig) {
        let successor = self.successor(live);
        let known = std::mem::replace(&mut *self.trouble.lock(), successor.as_ref().err().cloned());
        (self.metrics.reload_failing).set(u64::from(successor.is_err()));
        match successor {
            Ok(None) => {}
            Ok(Some(loaded)) => {
                *self.current.lock() = Arc::new(loaded);
                self.metrics.reloads.add(1);
                self.announce();
            }
            Err(error) if known.as_ref() == Some(&error) => {}
            Err(error) => {
                let name = &self.uses.name;
                tracing::error!("Listener {name} keeps its old certificate and trust: {error}");
            }
        }
    }

    /// `None` if nothing has changed.
    fn successor(&self, live: &LiveConfig) -> Result<Option<Loaded>, TlsError> {
        let (get, old) = (self.uses.lookup(live), self.current.lock().clone());
        let fingerprint = fingerprint(&get);
        if fingerprint == old.fingerprint {
            return Ok(None);
        }
        let new = self.uses.load(&get, fingerprint)?;
        let allows = |key| given(&get, key).is_some_and(|value| value == "true");
        let problem: String = match (old.chain.first(), new.chain.first()) {
            (Some(_), None) => "a key store cannot be removed without a restart".into(),
            (Some(old), Some(new))
                if old.subject() != new.subject() && !allows("ssl.allow.dn.changes") =>
            {
                let (old, new) = (old.subject(), new.subject());
                format!("the subject {old:?} would become {new:?}. That takes ssl.allow.dn.changes")
            }
            (Some(old), Some(new)) if loses_names(old, new) && !allows("ssl.allow.san.changes") => {
                "the certificate lacks one of the old one's alternative names. That takes \
                 ssl.allow.san.changes"
                    .into()
            }
            _ if old.trusts_itself && !new.trusts_itself => {
                "the trust store would not accept the certificate, so other nodes would not \
                 either. Add a new authority to every trust store first, and remove the old one last"
                    .into()
            }
            _ => return Ok(Some(new)),
        };
        Err(TlsError::new(KEY_STORE, problem))
    }

    fn announce(&self) {
        let current = self.current.lock().clone();
        let first_to_expire = current.chain.iter().min_by_key(|own| own.expiry());
        if let Some((own, first)) = current.chain.first().zip(first_to_expire) {
            self.metrics.expiry.set(first.expiry());
            let (name, subject, date) = (&self.uses.name, own.subject(), first.expiry_date());
            tracing::info!("Listener {name} has the certificate of {subject:?}, until {date}");
        }
    }
}

impl Uses {
    fn lookup<'a>(&'a self, live: &'a LiveConfig) -> impl Fn(&str) -> Option<String> + 'a {
        move |key| {
            // As in Kafka, a listener with SASL asks for certificates only under its own prefix.
            let value = match key == "ssl.client.auth" && self.protocol.has_sasl() {
                true => live.only_for_listener(&self.name, key),
                false => live.for_listener(&self.name, key),
            };
            value.map(String::from)
        }
    }

    fn load(&self, get: &Lookup, fingerprint: u64) -> Result<Loaded, TlsError> {
        let stores = Stores::load(get)?;
        let server = self.serves.then(|| stores.server_config(get)).transpose()?;
        let client = self.dials.then(|| stores.client_config(get)).transpose()?;
        let trusts_itself = match (&stores.own, stores.trusted) {
            (Some(own), Some(trusted)) if self.dials => {
                let (trust, chain) = (Trust::new(trusted, &provider(get), true)?, &own.key.cert);
                (trust.check_server_chain(&chain[0], &chain[1..], UnixTime::now())).is_ok()
            }
            _ => false,
        };
        Ok(Loaded {
            chain: stores.own.map(|own| own.chain).unwrap_or_default(),
            fingerprint,
            server,
            client,
            trusts_itself,
        })
    }
}

fn loses_names(old: &Certificate, new: &Certificate) -> bool {
    let names = new.alternative_names();
    (old.alternative_names().iter()).any(|name| !names.contains(name))
}

/// It takes the files' content, since a copy or a swapped link may keep the time of change.
fn fingerprint(get: &Lookup) -> u64 {
    let mut hasher = DefaultHasher::new();
    CLIENT_KEYS.map(get).hash(&mut hasher);
    let content = |key| read_file(&given(get, key)?).ok();
    [KEY_STORE, TRUST_STORE].map(content).hash(&mut hasher);
    hasher.finish()
}
