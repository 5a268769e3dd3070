//! Why settings were not accepted. Topic errors use Kafka's wording, since clients show them.

use std::fmt::{self, Write};
use std::io;
use std::path::PathBuf;

/// Longer text is cut short in a message, which must fit a log line and a protocol string.
const MAX_SHOWN_CHARS: usize = 200;

/// Each message is complete by itself, and none holds the value of a secret.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("Cannot read the settings in {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },

    #[error("{0}")]
    Syntax(String),

    #[error("Unknown setting {}; the nearest valid one is {nearest}", Shown(.key))]
    Unknown { key: String, nearest: String },

    #[error("Unknown topic config name: {}", Shown(.0))]
    UnknownForTopic(String),

    #[error("Unknown group config name: {}", Shown(.0))]
    UnknownForGroup(String),

    #[error("Cannot update {} dynamically: {reason}", Shown(.key))]
    NotDynamic { key: String, reason: &'static str },

    #[error("Cannot append to or subtract from {}: it is not a list", Shown(.0))]
    NotAList(String),

    #[error("The value of {} is longer than {max} bytes", Shown(.key))]
    TooLong { key: String, max: usize },

    #[error("Invalid value {} for configuration {}: {reason}", Shown(.value), Shown(.key))]
    Invalid {
        key: String,
        value: String,
        reason: String,
    },

    /// The setting is valid in Kafka, but asks for something that is not given.
    #[error("Cannot honour {}={}: {reason}", Shown(.key), Shown(.value))]
    Refused {
        key: String,
        value: String,
        reason: String,
    },

    /// Settings that are valid alone do not fit together.
    #[error("{0}")]
    Conflict(String),

    #[error("{path:?}, line {line}: {error}")]
    InFile {
        path: PathBuf,
        line: usize,
        error: Box<ConfigError>,
    },
}

impl ConfigError {
    pub(super) fn invalid(key: &str, value: &str, reason: impl Into<String>) -> Self {
        Self::Invalid {
            key: key.into(),
            value: value.into(),
            reason: reason.into(),
        }
    }

    pub(super) fn refused(key: &str, value: &str, reason: impl Into<String>) -> Self {
        Self::Refused {
            key: key.into(),
            value: value.into(),
            reason: reason.into(),
        }
    }
}

/// A user's text on one line and of bounded length, with invisible characters spelled out.
pub struct Shown<'a>(pub &'a str);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(MAX_SHOWN_CHARS) {
            match c {
                '"' | '\'' | '\\' => f.write_char(c)?,
                _ => write!(f, "{}", c.escape_debug())?,
            }
        }
        f.write_str(if chars.next().is_some() { "..." } else { "" })
    }
}
