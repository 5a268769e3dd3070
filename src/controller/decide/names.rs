//! Which topic names are legal. A legal name is safe as part of a path.

use serde::{Deserialize, Serialize};

/// With a hyphen and five digits, a partition's directory name still fits in 255 bytes.
const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum InvalidName {
    #[error("A topic name cannot be empty.")]
    Empty,
    #[error("A topic cannot be named '.' or '..'.")]
    Dots,
    #[error("The topic name has {0} characters, and the most is {MAX_NAME_BYTES}.")]
    TooLong(usize),
    #[error("The topic name contains {0:?}; use only ASCII letters, digits, '.', '_' and '-'.")]
    Character(char),
}

pub fn check_name(name: &str) -> Result<(), InvalidName> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if let Some(illegal) = name.chars().find(|&c| !is_legal(c)) {
        return Err(InvalidName::Character(illegal));
    }
    match name {
        "" => Err(InvalidName::Empty),
        "." | ".." => Err(InvalidName::Dots),
        _ if name.len() > MAX_NAME_BYTES => Err(InvalidName::TooLong(name.len())),
        _ => Ok(()),
    }
}
