//! Reads keys and values from a properties file and from the command line.

use std::path::Path;

use super::ConfigError;
use crate::properties;

/// One `key=value` as it was given. It has no `Debug`, since the value may be a secret.
pub(super) struct Entry<'a> {
    pub key: String,
    pub value: String,
    place: Option<(&'a Path, usize)>,
}

impl<'a> Entry<'a> {
    pub fn new(key: &str, value: &str) -> Self {
        Self {
            key: key.trim().into(),
            value: value.trim().into(),
            place: None,
        }
    }

    /// Parses the argument of `--set`.
    pub fn from_argument(argument: &str) -> Result<Self, ConfigError> {
        let is_in_key = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let argument = argument.trim();
        let (key, rest) =
            argument.split_at(argument.find(|c| !is_in_key(c)).unwrap_or(argument.len()));
        match rest.trim_start().strip_prefix('=') {
            Some(value) if !key.is_empty() => Ok(Self::new(key, value)),
            // What follows the key may be a secret.
            _ => Err(ConfigError::Syntax(format!(
                "--set takes KEY=VALUE, but {}",
                match key {
                    "" => "one has no key".into(),
                    _ => format!("{key} is not followed by ="),
                }
            ))),
        }
    }

    pub fn from_file(path: &'a Path) -> Result<Vec<Self>, ConfigError> {
        let entries = properties::read(path).map_err(|error| match error {
            properties::Error::Read(cause) => ConfigError::Read {
                path: path.into(),
                cause,
            },
            properties::Error::Syntax(error) => ConfigError::Syntax(format!("{path:?}: {error}")),
        })?;
        let placed = entries.into_iter().map(|entry| Self {
            place: Some((path, entry.line)),
            ..Self::new(&entry.key, &entry.value)
        });
        Ok(placed.collect())
    }

    /// Adds the file and line to an error about this entry.
    pub fn locate(&self, error: ConfigError) -> ConfigError {
        match self.place {
            Some((path, line)) => ConfigError::InFile {
                path: path.into(),
                line,
                error: Box::new(error),
            },
            None => error,
        }
    }
}
