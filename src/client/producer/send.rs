//! The ways to send a record, and its path through interceptors and serializers.

use std::{cell::Cell, sync::Arc, time::SystemTime};

use super::{
    Delivered, Delivery, Producer, Record,
    accumulator::Admission,
    clock::Clock,
    interceptor::{self, Owned},
    outcome::{Listeners, Seat},
};
use crate::{
    batch::{Entry, NO_HEADERS, put_header, put_header_count},
    client::{Error, Serializer, driver::block_on},
};

/// A thread keeps its buffers for the next record unless they have grown beyond this.
const MAX_KEPT_BYTES: usize = 2 << 20;

#[derive(Default)]
struct Buffers {
    key: Vec<u8>,
    value: Vec<u8>,
    headers: Vec<u8>,
    added_headers: Vec<u8>,
    clock: Clock,
}

thread_local! {
    static BUFFERS: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

impl Buffers {
    #[inline]
    fn take() -> Box<Self> {
        let kept = BUFFERS.try_with(Cell::take);
        kept.ok().flatten().unwrap_or_default()
    }

    #[inline]
    fn keep(mut self: Box<Self>) {
        self.added_headers.clear();
        if self.key.capacity() + self.value.capacity() + self.headers.capacity() <= MAX_KEPT_BYTES {
            _ = BUFFERS.try_with(|kept| kept.set(Some(self)));
        }
    }
}

/// Tells the interceptors if it is dropped with the topic of a record that they have seen.
struct Waiting<'a, K: ?Sized + 'static, V: ?Sized + 'static> {
    producer: &'a Producer<K, V>,
    topic: Option<&'a str>,
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Drop for Waiting<'_, K, V> {
    fn drop(&mut self) {
        if let Some(topic) = self.topic {
            self.producer.note_refusal(topic, &Error::Cancelled);
        }
    }
}

/// Each of these either fails, and then the record is not sent, or takes the record, which then
/// gets exactly one outcome. A record may have to wait for its topic's metadata or for room in
/// `buffer.memory`, in all for up to `max.block.ms`.
impl<K: ?Sized + 'static, V: ?Sized + 'static> Producer<K, V> {
    /// Returns the record's outcome, to wait for or to `.await`. While the record has to wait,
    /// this blocks the thread; [`Self::send_async`] does not.
    #[inline]
    pub fn send(&self, record: Record<'_, K, V>) -> Result<Delivery, Error> {
        self.submit(record, |listeners, seat, _| listeners.add_delivery(seat))
    }

    /// Sends a record whose outcome nobody asks for. If it fails, so does the next
    /// [`flush`](Self::flush) or [`close`](Self::close).
    #[inline]
    pub fn send_and_forget(&self, record: Record<'_, K, V>) -> Result<(), Error> {
        self.submit(record, |listeners, _, _| listeners.has_forgotten = true)
    }

    /// Calls `callback` with the outcome, unless this call fails. Callbacks run on the producer's
    /// thread, those of a partition in the order of its records, and must not block it.
    #[inline]
    pub fn send_with(
        &self,
        record: Record<'_, K, V>,
        callback: impl FnOnce(Result<Delivered, Error>) + Send + 'static,
    ) -> Result<(), Error> {
        self.submit(record, |listeners, seat, expected| {
            listeners.add_callback(seat, expected, callback);
        })
    }

    /// [`Self::send`] for a task. If the future is dropped before it ends, the record is not sent,
    /// and interceptors that have seen it are told [`Error::Cancelled`].
    pub async fn send_async(&self, record: Record<'_, K, V>) -> Result<Delivery, Error> {
        let (mut record, mut buffers) = (record, Buffers::take());
        let owned = self.intercept(&mut record, &mut buffers);
        let listen = |listeners: &mut Listeners, seat, _| listeners.add_delivery(seat);
        let taken = async {
            let mut admission = self.serialize(record, &owned, &mut buffers, listen)?;
            match self.shared.try_append(&mut admission)? {
                Ok(delivery) => Ok(delivery),
                Err(obstacle) => self.shared.append(admission, obstacle).await,
            }
        };
        let mut waiting = Waiting {
            producer: self,
            topic: Some(record.topic),
        };
        let taken = taken.await;
        waiting.topic = None;
        buffers.keep();
        taken.inspect_err(|error| self.note_refusal(record.topic, error))
    }

    #[inline]
    fn submit<T>(
        &self,
        record: Record<'_, K, V>,
        listen: impl FnOnce(&mut Listeners, Seat, usize) -> T,
    ) -> Result<T, Error> {
        let (mut record, mut buffers) = (record, Buffers::take());
        let owned = self.intercept(&mut record, &mut buffers);
        // An error is large, and a result that could hold one is slow to move.
        let taken = match self.serialize(record, &owned, &mut buffers, listen) {
            Ok(mut admission) => match self.shared.try_append(&mut admission) {
                Ok(Ok(listener)) => Ok(listener),
                Ok(Err(obstacle)) => {
                    block_on(self.shared.append(admission, obstacle)).map_err(Box::new)
                }
                Err(error) => Err(Box::new(error)),
            },
            Err(error) => Err(Box::new(error)),
        };
        buffers.keep();
        drop(owned);
        taken.map_err(|error| {
            self.note_refusal(record.topic, &error);
            *error
        })
    }

    #[inline]
    fn intercept<'a>(
        &'a self,
        record: &mut Record<'a, K, V>,
        buffers: &mut Buffers,
    ) -> Owned<K, V> {
        if self.interceptors.is_empty() {
            return Owned::NOTHING;
        }
        interceptor::on_send(&self.interceptors, record, &mut buffers.added_headers)
    }

    fn note_refusal(&self, topic: &str, error: &Error) {
        interceptor::on_acknowledgement(&self.interceptors, topic, Err(error));
    }

    #[inline]
    fn serialize<'a, L>(
        &'a self,
        record: Record<'a, K, V>,
        owned: &'a Owned<K, V>,
        buffers: &'a mut Buffers,
        listen: L,
    ) -> Result<Admission<'a, L>, Error> {
        let (topic, keys, values) = (record.topic, &*self.key_serializer, &*self.value_serializer);
        let key = owned.key.as_deref().or(record.key);
        let value = owned.value.as_deref().or(record.value);
        let headers = match record.headers.len() + owned.header_count {
            0 => NO_HEADERS,
            count => {
                let out = &mut buffers.headers;
                out.clear();
                put_header_count(out, count);
                (record.headers.iter()).for_each(|&(key, value)| put_header(out, key, value));
                out.extend_from_slice(&buffers.added_headers);
                out
            }
        };
        let entry = Entry {
            timestamp: (record.timestamp)
                .unwrap_or_else(|| buffers.clock.timestamp(SystemTime::now())),
            key: bytes_of(keys, "key", topic, key, &mut buffers.key)?,
            value: bytes_of(values, "value", topic, value, &mut buffers.value)?,
            headers,
        };
        (self.shared).admission(topic, record.partition, entry, listen)
    }
}

#[inline]
fn bytes_of<'a, T: ?Sized + 'static>(
    serializer: &dyn Serializer<T>,
    part: &'static str,
    topic: &str,
    item: Option<&'a T>,
    buffer: &'a mut Vec<u8>,
) -> Result<Option<&'a [u8]>, Error> {
    buffer.clear();
    let bytes = item.map(move |item| serializer.serialize(topic, item, buffer));
    (bytes.transpose()).map_err(|cause| Error::Serialize(part, Arc::from(cause)))
}
