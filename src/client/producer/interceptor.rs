//! An application's hooks before a record is serialized and after it has its outcome.

use super::{Delivered, Record};
use crate::{
    batch::put_header,
    client::{BoxError, Error, hook::survive},
};

/// Sees every record of a producer. Interceptors run in the order in which they were added. One
/// that fails or panics is logged, and the record goes on as if it had not run.
pub trait Interceptor<K: ?Sized = [u8], V: ?Sized = [u8]>: Send + Sync + 'static {
    /// Runs on the thread that sends.
    fn on_send<'a>(&'a self, _draft: &mut Draft<'a, '_, K, V>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Runs once for each record that [`Self::on_send`] saw, before its callback. That is on the
    /// producer's thread, which it must not block, unless the call that sends fails or is dropped.
    fn on_acknowledgement(
        &self,
        _topic: &str,
        _outcome: Result<Delivered, &Error>,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

/// A record that an interceptor may change.
pub struct Draft<'a, 'b, K: ?Sized = [u8], V: ?Sized = [u8]> {
    /// Its `headers` do not show those that were added.
    pub record: Record<'a, K, V>,
    earlier: &'b Owned<K, V>,
    own: Owned<K, V>,
    headers: &'b mut Vec<u8>,
}

/// What interceptors have put in the place of the borrowed key and value, or added.
pub(super) struct Owned<K: ?Sized, V: ?Sized> {
    pub key: Option<Box<K>>,
    pub value: Option<Box<V>>,
    pub header_count: usize,
}

impl<K: ?Sized, V: ?Sized> Owned<K, V> {
    pub const NOTHING: Self = Self {
        key: None,
        value: None,
        header_count: 0,
    };
}

impl<K: ?Sized, V: ?Sized> Draft<'_, '_, K, V> {
    /// The last replacement, or else the record's key.
    pub fn key(&self) -> Option<&K> {
        let replaced = self.own.key.as_deref().or(self.earlier.key.as_deref());
        replaced.or(self.record.key)
    }

    /// The last replacement, or else the record's value.
    pub fn value(&self) -> Option<&V> {
        let replaced = self.own.value.as_deref().or(self.earlier.value.as_deref());
        replaced.or(self.record.value)
    }

    /// Later interceptors and the serializer get this key instead.
    pub fn replace_key(&mut self, key: impl Into<Box<K>>) {
        self.own.key = Some(key.into());
    }

    /// Likewise for the value.
    pub fn replace_value(&mut self, value: impl Into<Box<V>>) {
        self.own.value = Some(value.into());
    }

    /// It goes after the record's own.
    pub fn add_header(&mut self, key: &str, value: Option<&[u8]>) {
        put_header(self.headers, key, value);
        self.own.header_count += 1;
    }
}

pub(super) type Chain<K, V> = [Box<dyn Interceptor<K, V>>];

/// Appends the added headers to `headers`.
pub(super) fn on_send<'a, K: ?Sized + 'static, V: ?Sized + 'static>(
    chain: &'a Chain<K, V>,
    record: &mut Record<'a, K, V>,
    headers: &mut Vec<u8>,
) -> Owned<K, V> {
    let mut owned = Owned::NOTHING;
    for interceptor in chain {
        let kept = headers.len();
        let mut draft = Draft {
            record: *record,
            earlier: &owned,
            own: Owned::NOTHING,
            headers,
        };
        if survive("an interceptor", || interceptor.on_send(&mut draft)) {
            let own = draft.own;
            *record = draft.record;
            owned.key = own.key.or(owned.key);
            owned.value = own.value.or(owned.value);
            owned.header_count += own.header_count;
        } else {
            headers.truncate(kept);
        }
    }
    owned
}

pub(super) fn on_acknowledgement<K: ?Sized + 'static, V: ?Sized + 'static>(
    chain: &Chain<K, V>,
    topic: &str,
    outcome: Result<Delivered, &Error>,
) {
    for interceptor in chain {
        survive("an interceptor", || {
            interceptor.on_acknowledgement(topic, outcome)
        });
    }
}
