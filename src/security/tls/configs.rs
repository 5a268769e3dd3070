//! From Kafka's settings to rustls's: protocols, cipher suites, and who must prove what.
//!
//! Sessions are never resumed, so every connection is checked against the stores of its time.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use super::stores::{KEY_STORE, TRUST_STORE};
use super::verify::Trust;
use super::{Lookup, Stores, TlsError, given};

const SUITES: &str = "ssl.cipher.suites";
const PROTOCOLS: &str = "ssl.enabled.protocols";
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
const CLIENT_AUTH: &str = "ssl.client.auth";

/// Java knows these too. They are passed over, as it does by default.
const OLD_PROTOCOLS: [&str; 4] = ["TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"];

/// For connections to brokers. Without a trust store, the system's authorities are trusted.
/// This blocks.
pub fn client_config(get: &Lookup) -> Result<Arc<ClientConfig>, TlsError> {
    Stores::load(get)?.client_config(get)
}

impl Stores {
    pub fn client_config(&self, get: &Lookup) -> Result<Arc<ClientConfig>, TlsError> {
        let (provider, mut versions) = (provider(get), versions(get)?);
        if given(get, "ssl.protocol").is_some_and(|name| name.eq_ignore_ascii_case("TLSv1.2")) {
            versions.retain(|&version| *version == TLS12);
        }
        let checks_host = match get(HOST_CHECK).map(|text| text.trim().to_lowercase()) {
            None => true,
            Some(name) if name == "https" => true,
            // librdkafka spells it out.
            Some(name) if name.is_empty() || name == "none" => false,
            Some(_) => return Err(TlsError::new(HOST_CHECK, "expected https, or nothing")),
        };
        let trusted = self.trusted.clone();
        let trusted = trusted.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let trust = Trust::new(trusted, &provider, checks_host)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(no_suite)?
            .dangerous()
            .with_custom_certificate_verifier(trust);
        let mut config = match &self.own {
            Some(own) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.key.clone())))
            }
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Arc::new(config))
    }

    pub fn server_config(&self, get: &Lookup) -> Result<Arc<ServerConfig>, TlsError> {
        let missing = || TlsError::new(KEY_STORE, "set it, or ssl.keystore.key with its chain");
        let own = self.own.as_ref().ok_or_else(missing)?;
        let provider = provider(get);
        let builder = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions(get)?)
            .map_err(no_suite)?;
        let builder = match (given(get, CLIENT_AUTH).as_deref(), &self.trusted) {
            (None | Some("none"), _) => builder.with_no_client_auth(),
            (Some(wish), Some(trusted)) => {
                let trust = Trust::new(trusted.clone(), &provider, wish != "requested")?;
                builder.with_client_cert_verifier(trust)
            }
            (Some(_), None) => {
                let problem = format!(
                    "{CLIENT_AUTH} needs it, or ssl.truststore.certificates. With the system's \
                     authorities, anybody could get a certificate that passes"
                );
                return Err(TlsError::new(TRUST_STORE, problem));
            }
        };
        let mut config =
            builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(own.key.clone())));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    (list.split(',').map(str::trim)).filter(|item| !item.is_empty())
}

/// The name in Java and in the registry of IANA.
fn name_of(suite: &SupportedCipherSuite) -> String {
    format!("{:?}", suite.suite()).replace("TLS13_", "TLS_")
}

/// The list only restricts, so a suite in it that rustls lacks is passed over.
pub(super) fn provider(get: &Lookup) -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    if let Some(list) = given(get, SUITES) {
        let all = std::mem::take(&mut provider.cipher_suites);
        let find = |name| all.iter().find(|s| name_of(s).eq_ignore_ascii_case(name));
        provider.cipher_suites = items(&list).filter_map(find).copied().collect();
    }
    Arc::new(provider)
}

fn no_suite(_: rustls::Error) -> TlsError {
    let all = Vec::from_iter(aws_lc_rs::DEFAULT_CIPHER_SUITES.iter().map(name_of)).join(", ");
    let problem = format!("none is offered for the protocols that are enabled. There are {all}");
    TlsError::new(SUITES, problem)
}

fn versions(get: &Lookup) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let Some(list) = given(get, PROTOCOLS) else {
        return Ok(vec![&TLS13, &TLS12]);
    };
    let is_old = |name: &&str| (OLD_PROTOCOLS.iter()).any(|old| old.eq_ignore_ascii_case(name));
    let version = |name: &str| match &*name.to_lowercase() {
        "tlsv1.3" => Some(&TLS13),
        "tlsv1.2" => Some(&TLS12),
        _ => None,
    };
    let versions: Option<Vec<_>> = items(&list).filter(|n| !is_old(n)).map(version).collect();
    (versions.filter(|versions| !versions.is_empty()))
        .ok_or_else(|| TlsError::new(PROTOCOLS, "expected TLSv1.2, TLSv1.3 or both"))
}
