//! Writing batches, as a producer does.

use super::{
    Codec, HEADER_BYTES, Header, Identity,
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

    fn write(self, header: &mut Header) {
        header.set(at::PRODUCER_ID, self.id.0.to_be_bytes());
        header.set(at::PRODUCER_EPOCH, self.epoch.to_be_bytes());
        header.set(at::BASE_SEQUENCE, self.base_sequence.to_be_bytes());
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
        let offset_delta = i64::from(self.count);
        let (attributes, header_count) = (0, 0);

        let numbers = [
            timestamp_delta,
            offset_delta,
            length_of(key),
            length_of(value),
            header_count,
        ];
        let length = size_of::<u8>()
            + numbers.into_iter().map(varint_size).sum::<usize>()
            + key.map_or(0, <[u8]>::len)
            + value.map_or(0, <[u8]>::len);

        let out = &mut self.records;
        put_varint(out, length as i64);
        out.push(attributes);
        put_varint(out, timestamp_delta);
        put_varint(out, offset_delta);
        for field in [key, value] {
            put_varint(out, length_of(field));
            out.extend_from_slice(field.unwrap_or_default());
        }
        put_varint(out, header_count);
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
        let length = i32::try_from(batch.len() - at::LEADER_EPOCH).expect("a batch is below 2 GiB");

        let mut header = Header([0; HEADER_BYTES]);
        header.stamp(Offset(0), LeaderEpoch::NONE);
        header.set(at::LENGTH, length.to_be_bytes());
        header.set(at::MAGIC, [MAGIC]);
        header.set(
            at::ATTRIBUTES,
            (self.codec as u16 | self.flags).to_be_bytes(),
        );
        header.set(at::LAST_OFFSET_DELTA, (self.count - 1).to_be_bytes());
        header.set(at::BASE_TIMESTAMP, self.base_timestamp.0.to_be_bytes());
        header.set(at::MAX_TIMESTAMP, self.max_timestamp.0.to_be_bytes());
        header.set(at::RECORD_COUNT, self.count.to_be_bytes());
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
    let mut header = Header::parse(batch).expect("a built batch");
    assert_eq!(header.size(), batch.len());
    let span = header.max_timestamp().0 - header.base_timestamp().0;
    header.set(at::BASE_TIMESTAMP, timestamp.0.to_be_bytes());
    header.set(at::MAX_TIMESTAMP, (timestamp.0 + span).to_be_bytes());
    producer.write(&mut header);
    seal(header, batch);
}

pub(super) fn seal(mut header: Header, batch: &mut [u8]) {
    let (front, body) = batch.split_at_mut(HEADER_BYTES);
    header.seal(body);
    front.copy_from_slice(header.as_bytes());
}

fn length_of(field: Option<&[u8]>) -> i64 {
    field.map_or(-1, |bytes| bytes.len() as i64)
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(super) fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

pub(super) fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
