//! Which value of a SASL setting counts for one listener and mechanism.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use super::kind::items;
use super::values::Values;
use super::{Config, ConfigError, Shown};

const MECHANISMS: &str = "sasl.enabled.mechanisms";

pub struct SaslSettings<'a> {
    values: &'a Values,
    /// The most specific first.
    prefixes: Vec<String>,
}

impl Config {
    /// `scope` is nothing, a listener's name, or that and a mechanism's.
    pub fn sasl(&self, scope: &[&str]) -> SaslSettings<'_> {
        let prefix =
            |length| format!("listener.name.{}.", scope[..length].join(".")).to_lowercase();
        SaslSettings {
            values: &self.values,
            prefixes: (1..=scope.len()).rev().map(prefix).collect(),
        }
    }

    /// Mechanisms without a listener that offers them would leave every client unchecked.
    pub(super) fn check_sasl_is_used(&self) -> Result<(), ConfigError> {
        let is_used = self.protocols.values().any(|protocol| protocol.has_sasl());
        // GSSAPI is Kafka's default, so a file that spells it out asks for nothing.
        let is_asked = items(self.values.text(MECHANISMS)).any(|name| name != "GSSAPI");
        let reason = "There is no SASL listener, so no client would be authenticated. Check \
                      listeners and their protocols, or remove it";
        match is_asked && !is_used && self.quorum.roles.broker {
            true => Err(self.values.refused(MECHANISMS, reason)),
            false => Ok(()),
        }
    }
}

impl<'a> SaslSettings<'a> {
    /// The key as it was written, with its value.
    fn prefixed(&self, key: &str) -> Option<(&'a String, &'a String)> {
        let mut names = self.prefixes.iter().map(|prefix| format!("{prefix}{key}"));
        let given = || self.values.given.iter();
        names.find_map(|name| given().find(|(written, _)| written.eq_ignore_ascii_case(&name)))
    }

    /// The value or the table's default; empty where there is neither.
    pub fn text(&self, key: &str) -> &'a str {
        (self.prefixed(key)).map_or_else(|| self.values.text(key), |(_, value)| value)
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        items(self.text(key))
    }

    /// `T` must hold the whole range of the setting's row.
    pub fn get<T: FromStr<Err: Debug>>(&self, key: &str) -> T {
        self.text(key).parse().expect("the value was checked")
    }

    /// For keys that need not be in the table.
    pub fn given(&self, key: &str) -> Option<String> {
        let prefixed = self.prefixed(key).map(|(_, value)| value);
        prefixed.or(self.values.given.get(key)).cloned()
    }

    /// It names the key as it was written, or else where it could be, and never shows the value.
    pub fn error(&self, key: &str, problem: impl Display) -> ConfigError {
        let name = match (self.prefixed(key), self.prefixes.first()) {
            (Some((written, _)), _) => written.clone(),
            (None, Some(prefix)) if self.given(key).is_none() => format!("{prefix}{key}"),
            (None, _) => key.into(),
        };
        ConfigError::Conflict(format!("{}: {problem}", Shown(&name)))
    }
}
