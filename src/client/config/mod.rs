//! A client's settings, under the names that Kafka's Java client gives them.

mod keys;

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use crate::properties;

/// Longer times are cut to this, about a century, so that adding one to an instant cannot overflow.
const MAX_MILLIS: u64 = 1 << 42;

/// Settings for any kind of client. Each kind reads those that concern it, and checks their values
/// when it is created.
///
/// ```
/// use bobbin::client::Config;
///
/// let config = Config::new("localhost:9092").with("linger.ms", 20)?;
/// assert!(config.with("lingre.ms", 20).is_err());
/// # Ok::<(), bobbin::client::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Config {
    values: BTreeMap<&'static str, String>,
}

/// Why settings were refused.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("{key:?} is not a client setting{}", suggest(*similar))]
    Unknown {
        key: String,
        similar: Option<&'static str>,
    },
    #[error("{0} must be set")]
    Missing(&'static str),
    #[error("{key} cannot be {value:?}: {problem}")]
    Invalid {
        key: &'static str,
        value: String,
        problem: String,
    },
    /// Settings that do not go together, or that name a file that cannot be used.
    #[error("{0}")]
    Unusable(String),
    #[error("{path:?}, line {line}: {error}")]
    InFile {
        path: PathBuf,
        line: usize,
        error: Box<ConfigError>,
    },
}

fn suggest(similar: Option<&str>) -> String {
    similar.map_or(String::new(), |key| format!("; did you mean {key}?"))
}

impl Config {
    /// `bootstrap_servers` lists `HOST:PORT`, separated by commas.
    pub fn new(bootstrap_servers: &str) -> Self {
        let values = [("bootstrap.servers", bootstrap_servers.to_owned())].into();
        Self { values }
    }

    /// Reads a Java properties file, such as Kafka's tools take.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), Err)
    }

    /// As [`Self::from_file`], for a file that other programs read too. A key that is no client
    /// setting, and does not look like a misspelt one, is shown to `ignored` and left out.
    pub fn from_shared_file(
        path: impl AsRef<Path>,
        mut ignored: impl FnMut(ConfigError),
    ) -> Result<Self, ConfigError> {
        Self::read(path.as_ref(), |foreign| {
            ignored(foreign);
            Ok(())
        })
    }

    fn read(
        path: &Path,
        mut on_foreign: impl FnMut(ConfigError) -> Result<(), ConfigError>,
    ) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        let entries = properties::read(path).map_err(|cause| match cause {
            properties::Error::Read(cause) => format!("cannot read {path:?}: {cause}"),
            properties::Error::Syntax(cause) => format!("{path:?}: {cause}"),
        });
        for entry in entries.map_err(ConfigError::Unusable)? {
            let locate = |error| ConfigError::InFile {
                path: path.into(),
                line: entry.line,
                error: Box::new(error),
            };
            match config.set(&entry.key, &entry.value) {
                Err(error @ ConfigError::Unknown { similar: None, .. }) => {
                    on_foreign(locate(error))?
                }
                set => _ = set.map_err(locate)?,
            }
        }
        Ok(config)
    }

    /// Fails if no kind of client knows `key`.
    pub fn set(&mut self, key: &str, value: impl Display) -> Result<&mut Self, ConfigError> {
        let key = key.trim();
        let Some(known) = keys::all().find(|known| known.eq_ignore_ascii_case(key)) else {
            let distance = |known: &&str| strsim::damerau_levenshtein(known, key);
            let similar = keys::all().min_by_key(distance);
            return Err(ConfigError::Unknown {
                key: key.to_owned(),
                similar: similar.filter(|known| distance(known) <= 3),
            });
        };
        let value = value.to_string().trim().to_owned();
        self.values.insert(known, value);
        Ok(self)
    }

    /// [`Self::set`], for a chain of calls.
    pub fn with(mut self, key: &str, value: impl Display) -> Result<Self, ConfigError> {
        self.set(key, value)?;
        Ok(self)
    }

    /// The value that was set, never a default.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub(super) fn invalid(&self, key: &'static str, problem: impl Display) -> ConfigError {
        ConfigError::Invalid {
            key,
            value: self.get(key).unwrap_or_default().to_owned(),
            problem: problem.to_string(),
        }
    }

    /// Text that goes into requests. An empty one counts as not set.
    pub(super) fn name(&self, key: &'static str) -> Result<Option<String>, ConfigError> {
        match self.get(key).filter(|text| !text.is_empty()) {
            Some(text) if text.len() > i16::MAX as usize => Err(ConfigError::Unusable(format!(
                "{key} has more than {} bytes",
                i16::MAX
            ))),
            text => Ok(text.map(str::to_owned)),
        }
    }

    pub(super) fn number<N: FromStr + PartialOrd + Display>(
        &self,
        key: &'static str,
        default: N,
        allowed: RangeInclusive<N>,
    ) -> Result<N, ConfigError> {
        let Some(text) = self.get(key) else {
            return Ok(default);
        };
        let number = text.parse().ok().filter(|number| allowed.contains(number));
        let (min, max) = allowed.into_inner();
        number.ok_or_else(|| self.invalid(key, format!("expected a number from {min} to {max}")))
    }

    pub(super) fn millis(&self, key: &'static str, default: u64) -> Result<Duration, ConfigError> {
        let millis = self.number(key, default, 0..=i64::MAX as u64)?;
        Ok(Duration::from_millis(millis.min(MAX_MILLIS)))
    }

    pub(super) fn flag(&self, key: &'static str, default: bool) -> Result<bool, ConfigError> {
        self.choice(key, default, &[("true", true), ("false", false)])
    }

    /// One of `choices`, in any letter case.
    pub(super) fn choice<T: Copy>(
        &self,
        key: &'static str,
        default: T,
        choices: &[(&str, T)],
    ) -> Result<T, ConfigError> {
        let Some(text) = self.get(key) else {
            return Ok(default);
        };
        let chosen = (choices.iter()).find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.invalid(key, format!("expected one of {}", names.join(", ")))
        })
    }
}

/// Shows only the keys, since values may be secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}
