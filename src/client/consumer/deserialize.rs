//! Turning fetched bytes into an application's keys and values.

use super::Headers;
use crate::client::BoxError;

/// Reads a key or a value, for [`Record::deserialize`](super::Record::deserialize).
///
/// Any `Fn(&[u8]) -> Result<T, E>` is one.
pub trait Deserializer {
    /// It may borrow from the fetched buffer.
    type Output<'a>;

    /// Reads one key or value.
    fn deserialize<'a>(
        &self,
        topic: &str,
        headers: Headers<'a>,
        bytes: &'a [u8],
    ) -> Result<Self::Output<'a>, BoxError>;
}

impl<T, E: Into<BoxError>, F: Fn(&[u8]) -> Result<T, E>> Deserializer for F {
    type Output<'a> = T;

    fn deserialize(&self, _: &str, _: Headers, bytes: &[u8]) -> Result<T, BoxError> {
        self(bytes).map_err(Into::into)
    }
}

/// Gives text without a copy, and fails for what is not UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Utf8;

impl Deserializer for Utf8 {
    type Output<'a> = &'a str;

    fn deserialize<'a>(
        &self,
        _: &str,
        _: Headers<'a>,
        bytes: &'a [u8],
    ) -> Result<&'a str, BoxError> {
        Ok(str::from_utf8(bytes)?)
    }
}
