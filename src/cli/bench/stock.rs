//! The batches that producers send: built once, and then only stamped.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    rc::Rc,
};

use fastrand::Rng;
use foldhash::quality::FixedState;

use super::options::Produce;
use crate::{
    batch::{self, Builder, Codec, Damage, HEADER_BYTES, Header, Producer},
    client::net::Outbox,
    model::Timestamp,
};

/// Small enough to stay in the CPU's cache, as a real producer's newly written batches do.
const STOCK_BYTES: usize = 256 << 10;

/// With fewer kinds of batch, one that is in the wrong place would too often look right.
const MIN_BATCHES: usize = 4;

pub struct Batch {
    pub bytes: Rc<Vec<u8>>,
    pub fingerprint: u64,
}

/// Batches of equally many records, with random contents that differ from run to run.
pub struct Stock {
    pub batches: Vec<Batch>,
    pub records_per_batch: u32,
}

impl Stock {
    pub fn build(options: &Produce, rng: &mut Rng) -> Result<Self, Damage> {
        let mut key = vec![0; options.key_size as usize];
        let mut value = vec![0; options.record_size as usize];
        let mut add_record = |builder: &mut Builder| {
            rng.fill(&mut key);
            rng.fill(&mut value);
            if options.codec != Codec::None {
                // Repeating the first half lets every codec save about half.
                let half = value.len() / 2;
                value.copy_within(..half, half);
            }
            builder.record(
                Timestamp(0),
                (!key.is_empty()).then_some(&key),
                Some(&value),
            );
        };

        let mut trial = Builder::new(Codec::None);
        while trial.uncompressed_size() <= options.batch_size as usize {
            add_record(&mut trial);
        }
        let records_per_batch = (trial.record_count() - 1).max(1) as u32;

        let mut builder = Builder::new(options.codec);
        let mut batches = Vec::new();
        let mut total = 0;
        while batches.len() < MIN_BATCHES || total < STOCK_BYTES {
            (0..records_per_batch).for_each(|_| add_record(&mut builder));
            total += builder.uncompressed_size();
            let bytes = Rc::new(builder.finish());
            let fingerprint = fingerprint(&bytes)?;
            batches.push(Batch { bytes, fingerprint });
        }
        Ok(Self {
            batches,
            records_per_batch,
        })
    }
}

/// Appends `batch` under a new header, and returns that. Large records are sent from where they lie.
pub fn stamp(batch: &Rc<Vec<u8>>, producer: Producer, time: Timestamp, out: &mut Outbox) -> Header {
    let header = batch::restamped(batch, producer, time);
    out.bytes.extend_from_slice(header.as_bytes());
    out.splice(batch, HEADER_BYTES);
    header
}

/// A hash of the keys and values in order, so the same after a broker recompresses the batch or
/// gives it its own timestamp.
pub fn fingerprint(batch: &[u8]) -> Result<u64, Damage> {
    let mut hasher = FixedState::default().build_hasher();
    batch::for_each_record(batch, |record| (record.key, record.value).hash(&mut hasher))?;
    Ok(hasher.finish())
}
