//! The batches that a coordinator has written, and that its log has yet to take.

use super::{Builder, Codec, Identity, Marker};
use crate::model::Timestamp;

/// Calls share a batch until it has this size. The records of one call stay together, so that a
/// crash keeps all of them or none.
const BATCH_BYTES: usize = 256 << 10;

pub struct Spool {
    open: Builder,
    sealed: Vec<Vec<u8>>,
    written: u64,
    last_transactional: u64,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Default for Spool {
    fn default() -> Self {
        Self {
            open: Builder::new(Codec::None),
            sealed: Vec::new(),
            written: 0,
            last_transactional: 0,
            key: Vec::new(),
            value: Vec::new(),
        }
    }
}

impl Spool {
    /// How many records there have been, taken or not.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// What [`Self::written`] was after the last marker, or record of a transaction.
    pub fn last_transactional(&self) -> u64 {
        self.last_transactional
    }

    pub fn has_records(&self) -> bool {
        self.open.record_count() > 0 || self.is_backed_up()
    }

    /// A finished batch waits to be taken.
    pub fn is_backed_up(&self) -> bool {
        !self.sealed.is_empty()
    }

    pub fn take_batches(&mut self) -> Vec<Vec<u8>> {
        self.seal();
        std::mem::take(&mut self.sealed)
    }

    /// `encode` fills in the key and the value. Without a value, the record is a tombstone.
    pub fn write(&mut self, time: Timestamp, encode: impl FnOnce(&mut Vec<u8>, &mut Vec<u8>)) {
        self.key.clear();
        self.value.clear();
        encode(&mut self.key, &mut self.value);
        let value = Some(&self.value[..]).filter(|value| !value.is_empty());
        self.open.record(time, Some(&self.key), value);
        self.written += 1;
    }

    /// What `write` writes becomes one batch of the producer's transaction.
    pub fn in_transaction(&mut self, producer: Identity, write: impl FnOnce(&mut Self)) {
        self.seal();
        self.open.transactional(producer, 0);
        write(self);
        self.seal();
        self.open = Builder::new(Codec::None);
        self.last_transactional = self.written;
    }

    pub fn mark(&mut self, marker: Marker, time: Timestamp) {
        self.seal();
        self.sealed.push(marker.to_batch(time));
        self.written += 1;
        self.last_transactional = self.written;
    }

    /// Marks a place where the log may end after a crash.
    pub fn may_cut(&mut self) {
        if self.open.uncompressed_size() >= BATCH_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if self.open.record_count() == 0 {
            return;
        }
        let batch = self.open.finish();
        // A rare large batch does not get to keep its buffers.
        if batch.len() > BATCH_BYTES / 16 {
            self.open = Builder::new(Codec::None);
            self.value = Vec::new();
        }
        self.sealed.push(batch);
    }
}
