//! Batches that a producer writes in place, in buffers that it supplies.

use super::{
    Codec, Compression, HEADER_BYTES, Header, Producer,
    builder::{Entry, put_field, put_varint},
    crc32c, decompress,
    header::{TRANSACTIONAL, at},
    record,
};
use crate::model::Timestamp;

/// The headers of a record that has none.
pub const NO_HEADERS: &[u8] = &[0];

/// Starts a record's headers. [`put_header`] then appends each.
pub fn put_header_count(out: &mut Vec<u8>, count: usize) {
    put_varint(out, count as i64);
}

pub fn put_header(out: &mut Vec<u8>, key: &str, value: Option<&[u8]>) {
    put_field(out, Some(key.as_bytes()));
    put_field(out, value);
}

/// A batch that takes records. Its header is written by [`Self::finish`] and [`assign`].
#[derive(Debug)]
pub struct Filling {
    bytes: Vec<u8>,
    count: i32,
    base_timestamp: Timestamp,
    max_timestamp: Timestamp,
}

impl Filling {
    /// The size of a batch that holds only `entry`.
    pub fn size_for(entry: &Entry) -> usize {
        HEADER_BYTES + entry.place(0, 0).size()
    }

    /// Overwrites `bytes`.
    pub fn new(mut bytes: Vec<u8>, first: &Entry) -> Self {
        bytes.clear();
        bytes.resize(HEADER_BYTES, 0);
        first.place(0, 0).put(&mut bytes);
        Self {
            bytes,
            count: 1,
            base_timestamp: first.timestamp,
            max_timestamp: first.timestamp,
        }
    }

    /// Appends `entry` and returns its size, unless the batch would grow beyond `limit`.
    #[inline]
    pub fn push(&mut self, entry: &Entry, limit: usize) -> Option<usize> {
        let delta = entry.timestamp.0.wrapping_sub(self.base_timestamp.0);
        let placed = entry.place(delta, self.count);
        if self.bytes.len() + placed.size() > limit {
            return None;
        }
        placed.put(&mut self.bytes);
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(entry.timestamp);
        Some(placed.size())
    }

    pub fn record_count(&self) -> i32 {
        self.count
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Compresses by way of `scratch`, unless that would not make the batch smaller.
    pub fn finish(mut self, compression: Compression, scratch: &mut Vec<u8>) -> Vec<u8> {
        let mut codec = compression.codec;
        if codec != Codec::None {
            let records = &self.bytes[HEADER_BYTES..];
            scratch.clear();
            if compression.compress(records, scratch).is_ok() && scratch.len() < records.len() {
                self.bytes.truncate(HEADER_BYTES);
                self.bytes.extend_from_slice(scratch);
            } else {
                codec = Codec::None;
            }
        }
        let times = [self.base_timestamp, self.max_timestamp];
        let header = Header::built(self.bytes.len(), codec as u16, self.count, times);
        self.bytes[..HEADER_BYTES].copy_from_slice(header.as_bytes());
        self.bytes
    }
}

/// Gives a finished batch its producer and its checksum, for the first time or anew.
pub fn assign(batch: &mut [u8], producer: Producer, is_transactional: bool) {
    let mut header = Header::parse(batch).expect("a finished batch");
    let flags = if is_transactional { TRANSACTIONAL } else { 0 };
    let attributes = header.codec() as u16 | flags;
    header.set(at::ATTRIBUTES, attributes.to_be_bytes());
    producer.write(&mut header);
    batch[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    let crc = crc32c(&batch[at::ATTRIBUTES..]);
    batch[at::CRC..at::ATTRIBUTES].copy_from_slice(&crc.to_be_bytes());
}

/// The first and the second half of the records of a finished batch that has two or more.
pub fn halve(batch: &[u8]) -> [Filling; 2] {
    const OWN: &str = "a finished batch";
    let header = Header::parse(batch).expect(OWN);
    let mut rest = &batch[HEADER_BYTES..];
    let plain;
    if header.codec() != Codec::None {
        plain = decompress::with_stream(header.codec(), rest, |all| all.into_vec()).expect(OWN);
        rest = &plain;
    }
    let mut next = || {
        let start = rest;
        let fields = record::record(&mut rest).expect(OWN);
        let mut entry = Entry {
            timestamp: header.timestamp_at(fields.timestamp_delta),
            key: fields.key,
            value: fields.value,
            headers: &[],
        };
        let length_bytes = 1 + start.iter().take_while(|&&byte| byte >= 0x80).count();
        let placed = entry.place(fields.timestamp_delta, fields.offset_delta);
        entry.headers = &start[length_bytes + placed.length..start.len() - rest.len()];
        entry
    };
    let count = header.record_count();
    [count / 2, count - count / 2].map(|count| {
        let mut half = Filling::new(Vec::new(), &next());
        for _ in 1..count {
            half.push(&next(), usize::MAX);
        }
        half
    })
}

#[cfg(test)]
mod tests {
    use kafka_protocol::records::RecordBatchDecoder;

    use super::*;
    use crate::batch::verify;

    fn entry<'a>(number: i64, value: &'a [u8], headers: &'a [u8]) -> Entry<'a> {
        Entry {
            timestamp: Timestamp(1_000 - number * 70),
            key: (number % 2 == 0).then_some(b"key"),
            value: Some(value),
            headers,
        }
    }

    fn finished(filling: Filling, codec: Codec) -> Vec<u8> {
        let mut batch = filling.finish(codec.into(), &mut Vec::new());
        assign(&mut batch, Producer::NONE, false);
        batch
    }

    #[test]
    fn halves_keep_each_record_s_time_key_value_and_headers() {
        let mut headers = Vec::new();
        put_header_count(&mut headers, 2);
        put_header(&mut headers, "a", Some(b"1"));
        put_header(&mut headers, "b", None);
        for codec in Codec::ALL {
            let mut whole = Filling::new(Vec::new(), &entry(0, &[0; 200], &headers));
            for number in 1..5 {
                whole.push(&entry(number, &[number as u8; 200], &headers), usize::MAX);
            }
            let whole = finished(whole, codec);
            assert_eq!(verify(&whole).unwrap().codec(), codec);

            let halves = halve(&whole).map(|half| finished(half, Codec::None));
            let decode = |half: &Vec<u8>| RecordBatchDecoder::decode(&mut &half[..]).unwrap();
            let records = halves.each_ref().map(|half| decode(half).records);
            assert_eq!(records.each_ref().map(Vec::len), [2, 3]);
            for (number, record) in (0..).zip(records.concat()) {
                assert_eq!(record.timestamp, 1_000 - number * 70);
                assert_eq!(record.key.is_some(), number % 2 == 0);
                assert_eq!(record.value.unwrap(), [number as u8; 200][..]);
                assert_eq!(record.headers.len(), 2);
            }
        }
    }

    #[test]
    fn a_batch_fills_up_to_its_limit_to_the_byte() {
        let entry = entry(0, b"value", NO_HEADERS);
        let mut filling = Filling::new(Vec::new(), &entry);
        assert_eq!(filling.size(), Filling::size_for(&entry));
        let limit = 2 * filling.size() - HEADER_BYTES;
        assert_eq!(filling.push(&entry, limit - 1), None);
        assert!(filling.push(&entry, limit).is_some());
        assert_eq!(filling.size(), limit);
    }
}
