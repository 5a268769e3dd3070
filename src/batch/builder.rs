//! Writing batches, as a producer does.

use super::{
    Codec, HEADER_BYTES, Header, Identity, NO_HEADERS,
    header::{CONTROL, MAGIC, TRANSACTIONAL, at},
};
use crate::model::{LeaderEpoch, Offset, ProducerId, Timestamp};

/// What an idempotent producer writes in a batch's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
    pub base_sequence: i32,
}

impl Producer {
    /// A producer without idempotence.
    pub const NONE: Self = Self {
        id: ProducerId::NONE,
        epoch: -1,
        base_sequence: -1,
    };

    /// For the batch that follows `count` records. Sequences go on from `i32::MAX` to 0.
    pub fn after(mut self, count: i32) -> Self {
        if self != Self::NONE {
            self.base_sequence = self.base_sequence.wrapping_add(count) & i32::MAX;
        }
        self
    }

    pub(super) fn write(self, header: &mut Header) {
        header.set(at::PRODUCER_ID, self.id.0.to_be_bytes());
        header.set(at::PRODUCER_EPOCH, self.epoch.to_be_bytes());
        header.set(at::BASE_SEQUENCE, self.base_sequence.to_be_bytes());
    }
}

/// A record that is about to be written.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// As they are in a batch, with their count.
    pub headers: &'a [u8],
}

/// A record with its place in a batch.
pub(super) struct Placed<'a> {
    entry: &'a Entry<'a>,
    timestamp_delta: i64,
    offset_delta: i64,
    /// What follows the record's own length.
    pub length: usize,
}

impl Entry<'_> {
    #[inline]
    pub(super) fn place(&self, timestamp_delta: i64, offset_delta: i32) -> Placed<'_> {
        let offset_delta = offset_delta.into();
        let size_of_field =
            |field: Option<&[u8]>| varint_size(length_of(field)) + field.map_or(0, <[u8]>::len);
        let length = size_of::<u8>()
            + varint_size(timestamp_delta)
            + varint_size(offset_delta)
            + size_of_field(self.key)
            + size_of_field(self.value)
            + self.headers.len();
        Placed {
            entry: self,
            timestamp_delta,
            offset_delta,
            length,
        }
    }
}

impl Placed<'_> {
    #[inline]
    pub fn size(&self) -> usize {
        varint_size(self.length as i64) + self.length
    }

    // As a call, it would take a small record's fields through memory.
    #[inline(always)]
    pub fn put(&self, out: &mut Vec<u8>) {
        let attributes = 0;
        put_varint(out, self.length as i64);
        out.push(attributes);
        put_varint(out, self.timestamp_delta);
        put_varint(out, self.offset_delta);
        put_field(out, self.entry.key);
        put_field(out, self.entry.value);
        match *self.entry.headers {
            [count] => out.push(count),
            ref headers => out.extend_from_slice(headers),
        }
    }
}

impl Header {
    /// For a batch of `size` bytes, without its producer and its checksum.
    pub(super) fn built(
        size: usize,
        attributes: u16,
        count: i32,
        [base_timestamp, max_timestamp]: [Timestamp; 2],
    ) -> Self {
        let length = i32::try_from(size - at::LEADER_EPOCH).expect("a batch is below 2 GiB");
        let mut header = Self([0; HEADER_BYTES]);
        header.stamp(Offset(0), LeaderEpoch::NONE);
        header.set(at::LENGTH, length.to_be_bytes());
        header.set(at::MAGIC, [MAGIC]);
        header.set(at::ATTRIBUTES, attributes.to_be_bytes());
        header.set(at::LAST_OFFSET_DELTA, (count - 1).to_be_bytes());
        header.set(at::BASE_TIMESTAMP, base_timestamp.0.to_be_bytes());
        header.set(at::MAX_TIMESTAMP, max_timestamp.0.to_be_bytes());
        header.set(at::RECORD_COUNT, count.to_be_bytes());
        header
    }
}

/// Collects records and writes them as a batch; it is then empty, and can be used again.
///
/// ```
/// use bobbin::batch::{Builder, Codec, verify};
/// use bobbin::model::Timestamp;
///
/// let batch = Builder::new(Codec::Lz4)
///     .record(Timestamp(1_000), Some(b"key"), Some(b"value"))
///     .finish();
/// assert_eq!(verify(&batch).unwrap().record_count(), 1);
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    codec: Codec,
    producer: Producer,
    /// The attributes, besides the codec.
    flags: u16,
    records: Vec<u8>,
    count: i32,
    base_timestamp: Timestamp,
    max_timestamp: Timestamp,
}

impl Builder {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            producer: Producer::NONE,
            flags: 0,
            records: Vec::new(),
            count: 0,
            base_timestamp: Timestamp::NONE,
            max_timestamp: Timestamp::NONE,
        }
    }

    /// Holds for every batch that is finished from now on.
    pub fn producer(&mut self, producer: Producer) -> &mut Self {
        self.producer = producer;
        self
    }

    /// Like [`Self::producer`], for the batches of a transaction.
    pub fn transactional(&mut self, producer: Identity, base_sequence: i32) -> &mut Self {
        self.flags |= TRANSACTIONAL;
        self.producer(Producer {
            id: producer.id,
            epoch: producer.epoch,
            base_sequence,
        })
    }

    pub(super) fn control(&mut self, producer: Identity) -> &mut Self {
        self.flags |= CONTROL;
        self.transactional(producer, Producer::NONE.base_sequence)
    }

    pub fn record(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> &mut Self {
        if self.count == 0 {
            self.base_timestamp = timestamp;
            self.max_timestamp = timestamp;
        }
        self.max_timestamp = self.max_timestamp.max(timestamp);
        let timestamp_delta = timestamp.0.wrapping_sub(self.base_timestamp.0);
        let entry = Entry {
            timestamp,
            key,
            value,
            headers: NO_HEADERS,
        };
        (entry.place(timestamp_delta, self.count)).put(&mut self.records);
        self.count += 1;
        self
    }

    pub fn record_count(&self) -> i32 {
        self.count
    }

    /// The size that the batch would have now, without compression.
    pub fn uncompressed_size(&self) -> usize {
        HEADER_BYTES + self.records.len()
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let mut batch = Vec::with_capacity(self.uncompressed_size());
        self.finish_into(&mut batch);
        batch
    }

    /// Appends the batch to `out`.
    pub fn finish_into(&mut self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        self.codec
            .compress(&self.records, out)
            .expect("compressing less than 2 GiB into memory cannot fail");
        let batch = &mut out[start..];
        let times = [self.base_timestamp, self.max_timestamp];
        let attributes = self.codec as u16 | self.flags;
        let mut header = Header::built(batch.len(), attributes, self.count, times);
        self.producer.write(&mut header);
        seal(header, batch);

        self.records.clear();
        self.count = 0;
    }
}

/// Makes a built batch fit to be sent again, for the price of its checksum: it gets another
/// producer or sequence, and its records move in time so that the first has `timestamp`.
///
/// # Panics
///
/// If `batch` is not exactly one batch.
pub fn restamp(batch: &mut [u8], producer: Producer, timestamp: Timestamp) {
    let header = restamped(batch, producer, timestamp);
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
}

/// The header that [`restamp`] would give `batch`.
pub fn restamped(batch: &[u8], producer: Producer, timestamp: Timestamp) -> Header {
    let mut header = Header::parse(batch).expect("a built batch");
    assert_eq!(header.size(), batch.len());
    let span = header.max_timestamp().0 - header.base_timestamp().0;
    header.set(at::BASE_TIMESTAMP, timestamp.0.to_be_bytes());
    header.set(at::MAX_TIMESTAMP, (timestamp.0 + span).to_be_bytes());
    producer.write(&mut header);
    header.seal(&batch[HEADER_BYTES..]);
    header
}

pub(super) fn seal(mut header: Header, batch: &mut [u8]) {
    let (front, body) = batch.split_at_mut(HEADER_BYTES);
    header.seal(body);
    front.copy_from_slice(header.as_bytes());
}

#[inline]
pub(super) fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, length_of(field));
    if let Some(bytes) = field {
        out.extend_from_slice(bytes);
    }
}

#[inline]
fn length_of(field: Option<&[u8]>) -> i64 {
    field.map_or(-1, |bytes| bytes.len() as i64)
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub(super) fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
pub(super) fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
