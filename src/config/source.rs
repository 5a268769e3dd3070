//! Reads keys and values from a properties file and from the command line.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::ConfigError;

/// A larger file stops the start: it is something else, such as a segment.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
        let bytes = read(path).map_err(|cause| ConfigError::Read {
            path: path.into(),
            cause,
        })?;
        // The parser drops a last line that ends in a backslash, unless a line break follows.
        let text = UTF_8.decode(&bytes).0 + "\n";
        let mut entries = Vec::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            match line {
                Ok(line) => {
                    if let LineContent::KVPair(key, value) = line.content() {
                        entries.push(Self {
                            place: Some((path, line.line_number())),
                            ..Self::new(key, value)
                        });
                    }
                }
                // Unlike Java, the parser looks for escapes in comments too, as in `# C:\users`.
                Err(error) if error.line_number().is_some_and(|n| is_comment(&text, n)) => {}
                Err(error) => return Err(ConfigError::Syntax(format!("{path:?}: {error}"))),
            }
        }
        Ok(entries)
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

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let problem = format!("a properties file has at most {MAX_FILE_BYTES} bytes");
        return Err(std::io::Error::other(problem));
    }
    Ok(bytes)
}

fn is_comment(text: &str, line_number: usize) -> bool {
    let line = text.lines().nth(line_number - 1);
    line.is_some_and(|line| line.trim_start().starts_with(['#', '!']))
}
