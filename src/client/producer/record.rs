//! What an application sends.

use crate::model::Timestamp;

/// A header's key and value.
pub type Header<'a> = (&'a str, Option<&'a [u8]>);

/// A record to send. It only borrows: sending copies it into a batch.
///
/// ```
/// use bobbin::client::producer::Record;
///
/// let record: Record = Record::to("orders").key("customer-7".as_bytes()).value(b"3 spools");
/// ```
#[derive(Debug)]
pub struct Record<'a, K: ?Sized = [u8], V: ?Sized = [u8]> {
    pub topic: &'a str,
    /// Without one, the partitioner chooses.
    pub partition: Option<i32>,
    /// Without one, it is the time of sending.
    pub timestamp: Option<Timestamp>,
    pub key: Option<&'a K>,
    /// Without one, the record is a tombstone.
    pub value: Option<&'a V>,
    pub headers: &'a [Header<'a>],
}

impl<'a, K: ?Sized, V: ?Sized> Record<'a, K, V> {
    pub fn to(topic: &'a str) -> Self {
        Self {
            topic,
            partition: None,
            timestamp: None,
            key: None,
            value: None,
            headers: &[],
        }
    }

    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    pub fn timestamp(mut self, timestamp: Timestamp) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    pub fn key(mut self, key: &'a K) -> Self {
        self.key = Some(key);
        self
    }

    pub fn value(mut self, value: &'a V) -> Self {
        self.value = Some(value);
        self
    }

    pub fn headers(mut self, headers: &'a [Header<'a>]) -> Self {
        self.headers = headers;
        self
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Record<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: ?Sized, V: ?Sized> Copy for Record<'_, K, V> {}
