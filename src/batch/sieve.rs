//! Taking records out of a stored batch, as compaction does.
//!
//! What is left keeps the batch's offsets, producer, sequences and codec, and each record's bytes.

use super::builder::{put_varint, seal, varint_size};
use super::header::at;
use super::{Codec, Damage, HEADER_BYTES, Header, Record, decompress, record};
use crate::model::Timestamp;

/// Buffers that serve batch after batch.
#[derive(Default)]
pub struct Sieve {
    records: Vec<u8>,
    restamped: Vec<u8>,
    batch: Vec<u8>,
}

pub struct Sifted<'a> {
    /// Only a header, if no record is left.
    pub batch: &'a [u8],
    pub records: i32,
    /// When its tombstones may go, if it has any and a horizon was offered.
    pub horizon: Option<Timestamp>,
}

impl Sieve {
    /// `batch` is exactly one batch. It gets `horizon` if it keeps a tombstone or a marker, and has
    /// none yet.
    pub fn sift<'a>(
        &'a mut self,
        batch: &'a [u8],
        mut keep: impl FnMut(&Record) -> bool,
        horizon: Option<Timestamp>,
    ) -> Result<Sifted<'a>, Damage> {
        let mut header = Header::parse(batch)?;
        let mut rest = &batch[HEADER_BYTES..];
        let decompressed;
        if header.codec() != Codec::None {
            decompressed = decompress::with_stream(header.codec(), rest, |all| all.into_vec())?;
            rest = &decompressed;
        }
        self.records.clear();
        let (mut records, mut newest, mut tombstones) = (0, Timestamp(i64::MIN), false);
        for _ in 0..header.record_count() {
            let bytes = rest;
            let record = Record::of(&header, record::record(&mut rest)?);
            if keep(&record) {
                (records, newest) = (records + 1, newest.max(record.timestamp));
                tombstones |= record.value.is_none() || header.is_control();
                self.records.extend(&bytes[..bytes.len() - rest.len()]);
            }
        }
        if !rest.is_empty() {
            return Err(Damage::ExtraRecords);
        }
        let horizon = horizon.filter(|_| tombstones);
        let new_horizon = horizon.filter(|_| header.delete_horizon().is_none());
        let mut sifted = Sifted {
            batch,
            records,
            horizon: horizon.map(|new| header.delete_horizon().unwrap_or(new)),
        };
        if records == header.record_count() && new_horizon.is_none() {
            return Ok(sifted);
        }

        if let Some(horizon) = new_horizon {
            self.shift_times(header.base_timestamp().0.wrapping_sub(horizon.0))?;
            header.set_delete_horizon(horizon);
        }
        self.batch.clear();
        self.batch.extend([0; HEADER_BYTES]);
        if records == 0 {
            header.mark_empty();
        } else {
            header.set(at::MAX_TIMESTAMP, newest.0.to_be_bytes());
            let compressed = header.codec().compress(&self.records, &mut self.batch);
            compressed.expect("compressing less than 2 GiB into memory cannot fail");
        }
        let length = i32::try_from(self.batch.len() - at::LEADER_EPOCH);
        let length = length.map_err(|_| Damage::Expansion)?;
        header.set(at::LENGTH, length.to_be_bytes());
        header.set(at::RECORD_COUNT, records.to_be_bytes());
        seal(header, &mut self.batch);
        sifted.batch = &self.batch;
        Ok(sifted)
    }

    /// Adds `shift` to each record's timestamp delta.
    fn shift_times(&mut self, shift: i64) -> Result<(), Damage> {
        let (mut rest, out) = (&self.records[..], &mut self.restamped);
        out.clear();
        while !rest.is_empty() {
            let length = record::length(&mut rest)?;
            let (attributes, mut fields) = (rest[0], &rest[1..length]);
            let delta = record::varlong(&mut fields)?.wrapping_add(shift);
            put_varint(out, (1 + varint_size(delta) + fields.len()) as i64);
            out.push(attributes);
            put_varint(out, delta);
            out.extend(fields);
            rest = &rest[length..];
        }
        std::mem::swap(&mut self.records, &mut self.restamped);
        Ok(())
    }
}
