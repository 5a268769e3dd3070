//! Turning an application's keys and values into bytes.

use super::BoxError;

/// Turns a key or a value of type `T` into bytes.
///
/// Any `Fn(&T, &mut Vec<u8>) -> Result<(), E>` that appends to the vector is one.
pub trait Serializer<T: ?Sized>: Send + Sync + 'static {
    /// Returns bytes that `item` holds already, or writes them to `buffer` and returns that.
    /// `buffer` comes empty, and keeps its room from one record to the next.
    fn serialize<'a>(
        &self,
        topic: &str,
        item: &'a T,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], BoxError>;
}

impl<T: ?Sized, E: Into<BoxError>, F> Serializer<T> for F
where
    F: Fn(&T, &mut Vec<u8>) -> Result<(), E> + Send + Sync + 'static,
{
    fn serialize<'a>(
        &self,
        _: &str,
        item: &'a T,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], BoxError> {
        self(item, buffer).map_err(Into::into)?;
        Ok(buffer)
    }
}

/// Takes bytes and text as they are.
#[derive(Clone, Copy, Debug)]
pub struct Verbatim;

impl<T: AsRef<[u8]> + ?Sized> Serializer<T> for Verbatim {
    fn serialize<'a>(
        &self,
        _: &str,
        item: &'a T,
        _: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], BoxError> {
        Ok(item.as_ref())
    }
}
