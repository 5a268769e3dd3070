//! A node's settings after each was checked against its row of the table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};
use std::str::FromStr;

use super::ConfigError;
use super::error::Shown;
use super::kind::{Case, Kind};
use super::source::Entry;
use super::table::{self, NodeKey};

/// Keys whose values may be secrets end like this.
const SECRET_ENDINGS: [&str; 7] = [
    "password",
    "passphrase",
    "secret",
    ".key",
    ".jaas.config",
    ".certificates",
    ".certificate.chain",
];

/// The values of ignored keys are not kept.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Values {
    pub given: BTreeMap<String, String>,
    pub inactive: BTreeSet<String>,
}

/// The values may be secrets.
impl Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.given.keys()).finish()
    }
}

impl Values {
    /// Of several entries for one key, the last counts.
    pub fn check(entries: &[Entry]) -> Result<Self, ConfigError> {
        let last: BTreeMap<&str, usize> = entries.iter().map(|e| &*e.key).zip(0..).collect();
        let mut values = Self::default();
        let mut after_secret = false;
        for (index, entry) in entries.iter().enumerate() {
            match table::node_key(&entry.key) {
                Some(_) if last[&*entry.key] != index => Ok(()),
                Some(key) => values.add(entry, key),
                None => Err(unknown(&entry.key, after_secret)),
            }
            .map_err(|error| entry.locate(error))?;
            after_secret = is_secret(&entry.key);
        }
        Ok(values)
    }

    fn add(&mut self, entry: &Entry, key: NodeKey) -> Result<(), ConfigError> {
        if let NodeKey::Checked(setting) = key {
            match setting.kind {
                Kind::Password => check_secret(entry)?,
                _ => check_literal(entry)?,
            }
            let value = setting.check(&entry.key, &entry.value, Case::Ignored)?;
            self.given.insert(entry.key.clone(), value);
            if setting.active {
                return Ok(());
            }
        }
        self.inactive.insert(Shown(&entry.key).to_string());
        Ok(())
    }

    /// The value, if the key was given.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.given.get(name).map(String::as_str)
    }

    /// The value or the table's default; empty where there is neither.
    pub fn text(&self, name: &str) -> &str {
        let setting = table::node_rows().find(|s| s.name == name && s.active);
        let setting = setting.expect("only active settings are read");
        self.given(name).or(setting.default_value()).unwrap_or("")
    }

    /// `None` where [`Self::text`] is empty. `T` must hold the whole range of the setting's row.
    pub fn optional<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        let text = Some(self.text(name)).filter(|text| !text.is_empty())?;
        Some(text.parse().expect("the value was checked"))
    }

    pub fn get<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.optional(name).expect("the setting has a default")
    }

    pub fn invalid(&self, name: &str, reason: impl Into<String>) -> ConfigError {
        ConfigError::invalid(name, self.text(name), reason)
    }

    pub fn refused(&self, name: &str, reason: impl Into<String>) -> ConfigError {
        ConfigError::refused(name, self.text(name), reason)
    }
}

pub fn is_secret(key: &str) -> bool {
    SECRET_ENDINGS.iter().any(|end| key.ends_with(end))
}

pub(super) fn unknown(key: &str, after_secret: bool) -> ConfigError {
    // A PEM block without backslashes turns into one key per line, and base64 has no dots.
    if after_secret && !key.contains('.') {
        return ConfigError::Syntax(
            "Unknown setting, not shown because it may be the rest of the secret before it. \
             Where a value goes on in the next line, end the line with a backslash"
                .into(),
        );
    }
    // The search for the nearest key is quadratic, so it gets no more than is shown.
    let nearest = table::nearest_node_key(&Shown(key).to_string());
    ConfigError::Unknown {
        key: key.into(),
        nearest,
    }
}

/// A secret may look like anything, but hardly like a config provider's variable.
fn check_secret(entry: &Entry) -> Result<(), ConfigError> {
    let variable = (entry.value.split_once("${")).and_then(|(_, rest)| rest.split_once('}'));
    if variable.is_some_and(|(inside, _)| inside.contains(':')) {
        let reason = "Config providers are not expanded. Write the value itself";
        return Err(ConfigError::invalid(&entry.key, "[hidden]", reason));
    }
    Ok(())
}

/// Stops at values that would be taken letter for letter although they were not meant so. As a
/// path, any of them would start a node on an empty directory.
fn check_literal(entry: &Entry) -> Result<(), ConfigError> {
    let value = &entry.value;
    let reason = if value.contains(char::REPLACEMENT_CHARACTER) {
        "It is not UTF-8. Save the file as UTF-8"
    } else if value.contains("${") && !entry.key.ends_with(".rules") {
        "Variables and config providers are not expanded. Write the value itself"
    } else if value.starts_with(['"', '\'', '“', '‘']) {
        "Quotes would be part of the value. Remove them"
    } else if value.contains(" #") || value.contains("\t#") {
        "A comment needs a line of its own"
    } else {
        return Ok(());
    };
    Err(ConfigError::invalid(&entry.key, value, reason))
}
