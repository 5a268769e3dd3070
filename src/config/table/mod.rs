//! Every setting that exists. Parsing, validation, describing and the reference page all read
//! this table.

mod acl;
mod coordinator;
mod dynamic;
mod group;
mod inactive;
mod limits;
mod node;
mod reference;
mod replication;
mod sasl;
mod scrub;
mod tls;
mod topic;
mod transactions;

use super::ConfigError;
use super::kind::{Case, Kind};

pub(super) use group::GROUP;
pub(super) use inactive::INACTIVE;
pub use reference::reference;
pub(super) use replication::DRAIN;
pub(super) use topic::TOPIC;

/// One row of the table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Fallback,
    /// An inactive setting is checked, and changes nothing.
    pub active: bool,
    pub refusal: Option<Refusal>,
    /// A node's key that clients may change while it runs. `LiveConfig` reads the active ones.
    pub dynamic: bool,
    /// It stays active after `listener.name.NAME.`, and is dynamic only there, for one node.
    pub per_listener: bool,
    /// The node's keys that give a topic's or group's setting its default. The first that is set
    /// counts.
    pub synonyms: &'static [Synonym],
    /// The node's keys for the least and the greatest value of a group's setting.
    pub bounds: Option<[&'static str; 2]>,
    /// What an active setting does, or why an inactive one does nothing.
    pub doc: &'static str,
}

/// What holds when a setting is not given.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fallback {
    Value(&'static str),
    /// The code that reads the setting decides, as this text describes.
    Derived(&'static str),
}

/// Keeps out values that are valid in Kafka, but ask for something that is not given.
#[derive(Clone, Copy, Debug)]
pub(super) struct Refusal {
    pub unless: &'static [&'static str],
    /// The cause and the remedy.
    pub reason: &'static str,
}

/// A node's key for a topic's or group's setting.
#[derive(Clone, Copy, Debug)]
pub(super) struct Synonym {
    pub name: &'static str,
    /// The milliseconds in this key's unit, where that is coarser than the topic setting's.
    pub unit_ms: Option<i64>,
    pub dynamic: bool,
}

const fn key(name: &'static str) -> Synonym {
    Synonym {
        name,
        unit_ms: None,
        dynamic: true,
    }
}

/// Kafka's keys that have no effect for one reason. Their values are never looked at.
pub(super) struct InactiveGroup {
    pub reason: &'static str,
    /// Separated by white space. A name that ends in `*` stands for all that begin like it.
    names: &'static str,
}

/// What a key in a node's settings turns out to be.
pub(super) enum NodeKey {
    Checked(Setting),
    Ignored,
}

impl Setting {
    const fn active(name: &'static str, kind: Kind, default: Fallback, doc: &'static str) -> Self {
        Self {
            name,
            kind,
            default,
            active: true,
            refusal: None,
            dynamic: false,
            per_listener: false,
            synonyms: &[],
            bounds: None,
            doc,
        }
    }

    const fn inactive(
        name: &'static str,
        kind: Kind,
        default: Fallback,
        why: &'static str,
    ) -> Self {
        Self {
            active: false,
            ..Self::active(name, kind, default, why)
        }
    }

    const fn only(mut self, unless: &'static [&'static str], reason: &'static str) -> Self {
        self.refusal = Some(Refusal { unless, reason });
        self
    }

    const fn or(mut self, synonyms: &'static [Synonym]) -> Self {
        self.synonyms = synonyms;
        self
    }

    const fn dynamic(mut self) -> Self {
        self.dynamic = true;
        self
    }

    const fn per_listener(mut self) -> Self {
        self.per_listener = true;
        self
    }

    const fn between(mut self, min: &'static str, max: &'static str) -> Self {
        self.bounds = Some([min, max]);
        self
    }

    /// The value in its usual spelling. `key` is the name as the user wrote it.
    pub fn check(&self, key: &str, text: &str, case: Case) -> Result<String, ConfigError> {
        let value = (self.kind.check(text, case))
            .map_err(|reason| ConfigError::invalid(key, text.trim(), reason))?;
        match self.refusal {
            Some(Refusal { unless, reason })
                if !unless.iter().any(|ok| ok.eq_ignore_ascii_case(&value)) =>
            {
                Err(ConfigError::refused(key, &value, reason))
            }
            _ => Ok(value),
        }
    }

    pub fn default_value(&self) -> Option<&'static str> {
        match self.default {
            Fallback::Value(value) => Some(value),
            Fallback::Derived(_) => None,
        }
    }

    /// The default of one of the synonyms. As in Kafka, only the last has one, in its own unit.
    pub fn default_of(&self, synonym: &Synonym) -> Option<String> {
        let is_last = self.synonyms.last()?.name == synonym.name;
        let value = self.default_value().filter(|_| is_last)?;
        Some(match synonym.unit_ms {
            Some(unit_ms) => (value.parse::<i64>().expect("a time") / unit_ms).to_string(),
            None => value.into(),
        })
    }

    /// This topic setting as a node's key.
    pub fn renamed(&self, synonym: &Synonym) -> Self {
        let kind = match (self.kind, synonym.unit_ms) {
            // Kafka's keys in hours and minutes have 32 bits, so no conversion overflows.
            (Kind::Long(min), Some(_)) => Kind::Int(min as i32, i32::MAX),
            (kind, _) => kind,
        };
        Self {
            name: synonym.name,
            kind,
            dynamic: synonym.dynamic,
            ..*self
        }
    }
}

impl InactiveGroup {
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.names.split_whitespace()
    }
}

/// The node's keys that have a row of their own, and do not stand for a topic's setting.
pub(super) fn node_rows() -> impl Iterator<Item = &'static Setting> {
    (node::NODE.iter().chain(replication::REPLICATION))
        .chain(acl::ACL)
        .chain(limits::LIMITS)
        .chain(scrub::SCRUB)
        .chain(coordinator::COORDINATOR)
        .chain(transactions::TRANSACTIONS)
        .chain(tls::TLS)
        .chain(sasl::SASL)
        .chain(dynamic::DYNAMIC)
}

fn checked_node_keys() -> impl Iterator<Item = Setting> {
    let synonyms = |topic: &'static Setting| topic.synonyms.iter().map(|s| topic.renamed(s));
    node_rows().copied().chain(TOPIC.iter().flat_map(synonyms))
}

pub(super) fn ignored_node_keys() -> impl Iterator<Item = &'static str> {
    INACTIVE.iter().flat_map(InactiveGroup::names)
}

pub(super) fn topic_setting(name: &str) -> Option<&'static Setting> {
    TOPIC.iter().find(|setting| setting.name == name)
}

pub(super) fn group_setting(name: &str) -> Option<&'static Setting> {
    GROUP.iter().find(|setting| setting.name == name)
}

pub(super) fn node_key(key: &str) -> Option<NodeKey> {
    let Some((_, rest)) = split_listener_prefix(key) else {
        return plain_node_key(key);
    };
    // Only the listeners tell a misspelt mechanism from the end of a name with a dot, so
    // `protocols` checks that word.
    let found = plain_node_key(split_mechanism(key).map_or(rest, |(_, _, own)| own))?;
    Some(match found {
        NodeKey::Checked(setting) if setting.per_listener => found,
        NodeKey::Checked(setting) => NodeKey::Checked(Setting {
            active: setting.active && dynamic::PER_LISTENER.contains(&rest),
            dynamic: dynamic::PER_LISTENER.contains(&rest),
            ..setting
        }),
        NodeKey::Ignored => NodeKey::Ignored,
    })
}

fn plain_node_key(key: &str) -> Option<NodeKey> {
    let matches = |name: &str| match name.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == name,
    };
    match checked_node_keys().find(|setting| setting.name == key) {
        Some(setting) => Some(NodeKey::Checked(setting)),
        None => ignored_node_keys().any(matches).then_some(NodeKey::Ignored),
    }
}

/// Splits `listener.name.NAME.rest` before `rest`.
pub(super) fn split_listener_prefix(key: &str) -> Option<(&str, &str)> {
    let (_, rest) = key.strip_prefix("listener.name.")?.split_once('.')?;
    Some(key.split_at(key.len() - rest.len()))
}

/// The three parts of `listener.name.NAME.MECHANISM.key`, whatever word stands for the mechanism.
pub(super) fn split_mechanism(key: &str) -> Option<(&str, &str, &str)> {
    let (listener, rest) = key.strip_prefix("listener.name.")?.split_once('.')?;
    let (mechanism, own) = rest.split_once('.')?;
    plain_node_key(rest)
        .is_none()
        .then_some((listener, mechanism, own))
}

/// The node's key that was most likely meant by an unknown one.
pub(super) fn nearest_node_key(key: &str) -> String {
    let key = key.to_ascii_lowercase();
    if let Some(synonym) = topic_setting(&key).and_then(|setting| setting.synonyms.first()) {
        return synonym.name.into();
    }
    let (prefix, rest) = split_listener_prefix(&key).unwrap_or(("", &key));
    let unlikeness = |name: &&str| 1.0 - strsim::normalized_damerau_levenshtein(name, rest);
    let nearest = (checked_node_keys().map(|setting| setting.name))
        .chain(ignored_node_keys())
        .map(|name| (unlikeness(&name), name))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .expect("the table has rows");
    format!("{}{}", super::error::Shown(prefix), nearest.1)
}
