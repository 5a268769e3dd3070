//! A coordinator's effects: batches for its log, and replies to parked requests.

use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use super::record::Change;
use crate::batch::{Builder, Codec};
use crate::model::Timestamp;

/// Calls share a batch until it has this size. The records of one call stay together, so that a
/// crash keeps all of them or none.
const BATCH_BYTES: usize = 256 << 10;

/// Stands for a request that is answered by a later call, or the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waiter(pub u64);

#[derive(Debug)]
pub enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

pub struct Outbox {
    open: Builder,
    sealed: Vec<Vec<u8>>,
    written: u64,
    key: Vec<u8>,
    value: Vec<u8>,
    pub answers: Vec<(Waiter, Answer)>,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            open: Builder::new(Codec::None),
            sealed: Vec::new(),
            written: 0,
            key: Vec::new(),
            value: Vec::new(),
            answers: Vec::new(),
        }
    }

    /// How many records there have been, taken or not.
    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn has_records(&self) -> bool {
        self.open.record_count() > 0 || self.is_backed_up()
    }

    /// A full batch waits to be taken.
    pub fn is_backed_up(&self) -> bool {
        !self.sealed.is_empty()
    }

    pub fn take_batches(&mut self) -> Vec<Vec<u8>> {
        if self.open.record_count() > 0 {
            self.seal();
        }
        std::mem::take(&mut self.sealed)
    }

    pub(super) fn write(&mut self, group: &str, change: &Change, time: Timestamp) {
        self.key.clear();
        self.value.clear();
        change.encode(group, &mut self.key, &mut self.value);
        let value = Some(&self.value[..]).filter(|value| !value.is_empty());
        self.open.record(time, Some(&self.key), value);
        self.written += 1;
    }

    /// Marks a place where the log may end after a crash.
    pub(super) fn may_cut(&mut self) {
        if self.open.uncompressed_size() >= BATCH_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        let batch = self.open.finish();
        // A rare large batch does not get to keep its buffers.
        if batch.len() > BATCH_BYTES / 16 {
            self.open = Builder::new(Codec::None);
            self.value = Vec::new();
        }
        self.sealed.push(batch);
    }

    pub(super) fn answer_join(&mut self, waiter: Waiter, response: JoinGroupResponse) {
        self.answers.push((waiter, Answer::Join(response)));
    }

    pub(super) fn answer_sync(&mut self, waiter: Waiter, response: SyncGroupResponse) {
        self.answers.push((waiter, Answer::Sync(response)));
    }
}
