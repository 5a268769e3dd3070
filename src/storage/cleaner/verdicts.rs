//! What a pass needs to know of transactions: whose records go, and whose markers may.

use std::collections::BTreeSet;

use crate::batch::Header;
use crate::model::{Offset, ProducerId};
use crate::storage::aborts::Abort;

#[derive(Default)]
pub(super) struct Verdicts {
    /// By producer, and then in the log's order.
    aborts: Vec<Abort>,
    /// From here on there may be others.
    end: Offset,
    /// The producers that have kept a record since their last marker. Only a pass that copies the
    /// log from its start can tell.
    live: Option<BTreeSet<ProducerId>>,
}

impl Verdicts {
    /// For a pass from the log's start, with the aborts among the dirty offsets before `end`.
    pub fn new(mut aborts: Vec<Abort>, end: Offset) -> Self {
        aborts.sort_unstable_by_key(|abort| (abort.producer, abort.marker));
        let live = Some(BTreeSet::new());
        Self { aborts, end, live }
    }

    /// Whether [`Self::is_aborted`] can tell.
    pub fn covers(&self, header: Header) -> bool {
        header.base_offset() < self.end
    }

    /// Whether the batch has records of an aborted transaction.
    pub fn is_aborted(&self, header: &Header) -> bool {
        if !header.is_transactional() {
            return false;
        }
        let (producer, offset) = (header.producer_id(), header.base_offset());
        let next = (self.aborts).partition_point(|a| (a.producer, a.marker) < (producer, offset));
        (self.aborts.get(next)).is_some_and(|a| a.producer == producer && a.first <= offset)
    }

    pub fn note_kept(&mut self, header: &Header, records: i32) {
        if let Some(live) = &mut self.live
            && header.is_transactional()
            && records > 0
        {
            live.insert(header.producer_id());
        }
    }

    /// Whether no record is left of the transaction that this control batch ends.
    pub fn pass_marker(&mut self, header: &Header) -> bool {
        (self.live.as_mut()).is_some_and(|live| !live.remove(&header.producer_id()))
    }
}
