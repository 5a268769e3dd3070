//! One batch in the sender's hands.

use std::{mem, rc::Rc, time::Instant};

use super::Context;
use crate::{
    batch::{self, Filling},
    client::producer::{accumulator::Batch, outcome::Listeners, pool::Lease},
};

pub(super) struct Parcel {
    pub count: i32,
    pub opened: Instant,
    /// Rises in the order in which the sender took the batches.
    pub serial: u64,
    /// Names the last attempt.
    pub ticket: u64,
    pub attempts: u32,
    /// With the sequence, which it keeps from its first attempt on.
    pub producer: Option<batch::Producer>,
    /// Until it is first due to be sent, when it is compressed into `bytes`.
    filling: Option<Filling>,
    bytes: Rc<Vec<u8>>,
    /// Whether `bytes` have `producer` and the checksum.
    is_assigned: bool,
    /// The last piece of a batch that was split has these for all.
    owner: Option<(Lease, Listeners)>,
}

impl Parcel {
    pub fn new(batch: Batch, serial: u64) -> Self {
        Self {
            owner: Some((batch.lease, batch.listeners)),
            ..Self::piece(batch.filling, batch.opened, serial)
        }
    }

    fn piece(filling: Filling, opened: Instant, serial: u64) -> Self {
        Self {
            count: filling.record_count(),
            opened,
            serial,
            ticket: 0,
            attempts: 0,
            producer: None,
            filling: Some(filling),
            bytes: Rc::default(),
            is_assigned: false,
            owner: None,
        }
    }

    /// Its size on the wire.
    pub fn finish(&mut self, context: &mut Context) -> usize {
        if let Some(filling) = self.filling.take() {
            let (plain, how) = (filling.size(), context.shared.settings.compression);
            *Rc::make_mut(&mut self.bytes) = filling.finish(how, &mut context.scratch);
            let mut metrics = context.shared.metrics.lock();
            metrics.batch_size.add(self.bytes.len() as u64);
            metrics.uncompressed_bytes += plain as u64;
            metrics.queue_time.add_time(context.now - self.opened);
        }
        self.bytes.len()
    }

    /// Starts an attempt. It must be finished, and have its producer.
    pub fn send(&mut self, context: &mut Context) -> Rc<Vec<u8>> {
        if !mem::replace(&mut self.is_assigned, true) {
            let producer = self.producer.expect("the lane has set it");
            let is_transactional = context.shared.settings.transactional_id.is_some();
            let bytes: &mut Vec<u8> = Rc::make_mut(&mut self.bytes);
            batch::assign(bytes, producer, is_transactional);
        }
        if self.attempts > 0 {
            context.shared.metrics.lock().retries += self.count as u64;
        }
        self.attempts = self.attempts.saturating_add(1);
        self.ticket = context.next_serial();
        self.bytes.clone()
    }

    pub fn unassign(&mut self) {
        (self.producer, self.is_assigned) = (None, false);
    }

    /// The halves share the sequences of the whole, so the batches behind keep theirs.
    pub fn halve(self) -> [Self; 2] {
        let halves = batch::halve(&self.bytes);
        let [mut first, mut second] = halves.map(|it| Self::piece(it, self.opened, self.serial));
        first.producer = self.producer;
        second.producer = self.producer.map(|producer| producer.after(first.count));
        second.owner = self.owner;
        [first, second]
    }

    /// Gives the memory back, unless a later piece still needs it.
    pub fn release(self) -> Option<Listeners> {
        let (mut lease, listeners) = self.owner?;
        lease.buffer = Rc::try_unwrap(self.bytes).unwrap_or_default();
        Some(listeners)
    }
}
