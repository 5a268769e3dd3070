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
    /// A record without key, value or headers.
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

    /// Names the partition, so that no partitioner is asked.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Replaces the time of sending.
    pub fn timestamp(mut self, timestamp: Timestamp) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// By default the key also chooses the partition.
    pub fn key(mut self, key: &'a K) -> Self {
        self.key = Some(key);
        self
    }

    /// A record without a value is a tombstone.
    pub fn value(mut self, value: &'a V) -> Self {
        self.value = Some(value);
        self
    }

    /// They are sent in this order.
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
