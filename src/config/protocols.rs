//! Each listener's security protocol, and the settings that have to agree with it.

use std::collections::BTreeMap;

use super::kind::items;
use super::table::split_mechanism;
use super::values::Values;
use super::{ConfigError, Shown};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";
const CLIENT_AUTH: &str = "ssl.client.auth";

/// How the keys begin that only a listener with SASL reads.
const SASL_KEYS: [&str; 3] = [
    "sasl.",
    "connections.max.reauth.ms",
    "connection.failed.authentication.delay.ms",
];

/// These hold for a whole listener, and are not looked for under a mechanism.
const LISTENER_WIDE_KEYS: [&str; 3] = [
    "sasl.enabled.mechanisms",
    "sasl.server.max.receive.size",
    "connection.failed.authentication.delay.ms",
];

/// As they are written in a key.
const MECHANISMS: [&str; 4] = ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"];
/// Kafka has it, so its keys are inactive and no mistake.
const KERBEROS: &str = "gssapi";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

/// By the listeners' names, in upper case.
pub type Protocols = BTreeMap<String, SecurityProtocol>;

impl SecurityProtocol {
    const ALL: [Self; 4] = [
        Self::Plaintext,
        Self::Ssl,
        Self::SaslPlaintext,
        Self::SaslSsl,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// Those of the listeners that the node binds, and of the controllers' first, which it dials.
pub(super) fn protocols<'a>(
    values: &Values,
    bound: impl Iterator<Item = &'a String>,
    controller_names: &'a [String],
) -> Result<Protocols, ConfigError> {
    let map = protocol_map(values)?;
    let mut protocols = Protocols::new();
    for name in bound.chain(controller_names.first()) {
        let protocol = match (map.get(name).copied()).or(SecurityProtocol::parse(name)) {
            Some(protocol) => protocol,
            None if map.is_empty() && controller_names.contains(name) => {
                SecurityProtocol::Plaintext
            }
            None => {
                let reason =
                    format!("{name} has no protocol. Add {name}:PLAINTEXT to {PROTOCOL_MAP}");
                return Err(values.invalid("listeners", reason));
            }
        };
        protocols.insert(name.clone(), protocol);
    }
    check_mechanisms(values, &map, &protocols)?;
    check_client_auth(values, &map, &protocols)?;
    Ok(protocols)
}

fn protocol_map(values: &Values) -> Result<Protocols, ConfigError> {
    let mut map = Protocols::new();
    for entry in items(&values.text(PROTOCOL_MAP).to_uppercase()) {
        let (name, protocol) = entry.split_once(':').unwrap_or((entry, ""));
        let protocol = SecurityProtocol::parse(protocol.trim());
        if protocol.is_none_or(|protocol| map.insert(name.trim().into(), protocol).is_some()) {
            let all = SecurityProtocol::ALL.map(SecurityProtocol::name).join(", ");
            let reason = format!("Expected NAME:PROTOCOL once for each name, with one of {all}");
            return Err(values.invalid(PROTOCOL_MAP, reason));
        }
    }
    Ok(map)
}

/// A setting under a misspelt mechanism would never be read.
fn check_mechanisms(values: &Values, map: &Protocols, own: &Protocols) -> Result<(), ConfigError> {
    for key in values.given.keys() {
        let Some((listener, word, _)) = split_mechanism(key) else {
            continue;
        };
        let dotted = format!("{listener}.{word}").to_uppercase();
        let is_listener = own.contains_key(&dotted) || map.contains_key(&dotted);
        if !(is_listener || is_offered(word) || word.eq_ignore_ascii_case(KERBEROS)) {
            let (key, word, all) = (Shown(key), Shown(word), MECHANISMS.join(", "));
            let problem = format!("{key}: {word} is no SASL mechanism. The valid ones are {all}");
            return Err(ConfigError::Conflict(problem));
        }
    }
    Ok(())
}

fn is_offered(mechanism: &str) -> bool {
    (MECHANISMS.iter()).any(|known| known.eq_ignore_ascii_case(mechanism))
}

/// Certificates that are asked for where there is no TLS would never be checked. The map counts
/// too, since nodes with different listeners may share a file.
fn check_client_auth(values: &Values, map: &Protocols, own: &Protocols) -> Result<(), ConfigError> {
    for (key, value) in values.given.iter().filter(|(_, value)| *value != "none") {
        let has_tls = match scope_of(key, CLIENT_AUTH) {
            Some(name) => {
                (own.get(&name).or(map.get(&name))).is_some_and(|protocol| protocol.has_tls())
            }
            None if key == CLIENT_AUTH => own.values().any(|protocol| protocol.has_tls()),
            _ => continue,
        };
        if !has_tls {
            let reason = "There is no TLS listener that it applies to, so no certificate would be \
                          checked. Check listeners and their protocols, or remove it";
            return Err(ConfigError::refused(key, value, reason));
        }
    }
    Ok(())
}

/// Counts among the inactive settings those of TLS that none of the node's listeners reads, and
/// those of SASL for a listener that it lacks or under a mechanism where they are not looked for.
pub(super) fn note_unused(values: &mut Values, own: &Protocols) {
    for key in values.given.keys() {
        let of_tls = scope_of(key, "ssl.");
        let of_sasl = SASL_KEYS.iter().find_map(|start| scope_of(key, start));
        let reads = |(name, protocol): (&String, &SecurityProtocol)| match (&of_tls, &of_sasl) {
            (Some(scope), _) => protocol.has_tls() && scope == name,
            (None, Some(scope)) => {
                let is_for_mechanism =
                    split_mechanism(key).is_some_and(|(listener, word, rest)| {
                        listener.eq_ignore_ascii_case(name)
                            && is_offered(word)
                            && !LISTENER_WIDE_KEYS.contains(&rest)
                    });
                protocol.has_sasl() && (scope == name || is_for_mechanism)
            }
            (None, None) if key == CLIENT_AUTH => *protocol == SecurityProtocol::Ssl,
            (None, None) => protocol.has_tls(),
        };
        let is_ours = of_tls.is_some() || of_sasl.is_some() || key.starts_with("ssl.");
        if is_ours && !own.iter().any(reads) {
            values.inactive.insert(Shown(key).to_string());
        }
    }
}

/// In upper case, all that stands between `listener.name.` and a key that begins with `start`: a
/// listener's name, which may have dots, and perhaps a mechanism's.
fn scope_of(key: &str, start: &str) -> Option<String> {
    let rest = key.strip_prefix("listener.name.")?;
    let end = rest.rfind(format!(".{start}").as_str())?;
    Some(rest[..end].to_uppercase())
}
