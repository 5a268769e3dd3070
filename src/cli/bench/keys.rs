//! Gives the stock's records new keys, of which a run has an exact number of different ones.

use std::io::Write;

use fastrand::Rng;

use super::options::Produce;
use crate::{
    batch::{self, Builder, HEADER_BYTES, Header, Producer},
    client::net::Outbox,
    model::Timestamp,
};

/// Uses every key once and then picks at random, so that a key's last record can be anywhere.
pub struct Keys {
    count: u64,
    used: u64,
    digits: usize,
    builder: Builder,
    /// Those of the request that is being written.
    batches: Vec<Vec<u8>>,
}

impl Keys {
    pub fn new(options: &Produce) -> Option<Self> {
        Some(Self {
            count: options.keys?,
            used: 0,
            digits: options.key_size as usize,
            builder: Builder::new(options.codec),
            batches: vec![Vec::new(); options.batches_per_request.into()],
        })
    }

    /// Makes the batch for `slot` of the values in `model`, and returns its size.
    pub fn rekey(&mut self, slot: usize, model: &[u8], rng: &mut Rng) -> usize {
        let mut key = vec![b'0'; self.digits];
        let rekeyed = batch::for_each_record(model, |record| {
            let number = if self.used < self.count {
                self.used
            } else {
                rng.u64(..self.count)
            };
            self.used += 1;
            let (zeros, mut rest) = key.split_at_mut(self.digits - digits_of(number));
            zeros.fill(b'0');
            write!(rest, "{number}").expect("its digits were counted");
            self.builder.record(Timestamp(0), Some(&key), record.value);
        });
        rekeyed.expect("the stock's batches are sound");
        let batch = &mut self.batches[slot];
        batch.clear();
        self.builder.finish_into(batch);
        batch.len()
    }

    /// Appends a copy of the batch for `slot`, since the next request's takes its place.
    pub fn stamp(
        &self,
        slot: usize,
        producer: Producer,
        time: Timestamp,
        out: &mut Outbox,
    ) -> Header {
        let header = batch::restamped(&self.batches[slot], producer, time);
        out.bytes.extend_from_slice(header.as_bytes());
        out.bytes
            .extend_from_slice(&self.batches[slot][HEADER_BYTES..]);
        header
    }
}

pub fn digits_of(number: u64) -> usize {
    number.max(1).ilog10() as usize + 1
}
