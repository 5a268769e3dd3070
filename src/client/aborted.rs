//! Tells which batches of a fetched partition belong to aborted transactions.

use std::cmp::Reverse;

use crate::{
    batch::{HEADER_BYTES, Header, Marker, Outcome},
    model::{HashSet, Offset, ProducerId},
};

/// The aborted transactions that one reply lists for one partition.
#[derive(Debug)]
pub struct Aborted {
    /// The first offsets of those that have not begun yet, the earliest last.
    ahead: Vec<(Offset, ProducerId)>,
    open: HashSet<ProducerId>,
}

impl Aborted {
    pub fn new(mut listed: Vec<(Offset, ProducerId)>) -> Self {
        listed.sort_unstable_by_key(|&(first, _)| Reverse(first));
        Self {
            ahead: listed,
            open: HashSet::default(),
        }
    }

    /// Whether an application gets the records of `batch`. Must see every batch, in order.
    pub fn shows(&mut self, header: &Header, batch: &[u8]) -> bool {
        let last = header.last_offset();
        while let Some((_, producer)) = self.ahead.pop_if(|(first, _)| *first <= last) {
            self.open.insert(producer);
        }
        let is_aborted = header.is_transactional() && self.open.contains(&header.producer_id());
        if is_aborted
            && header.is_control()
            && Marker::read(header, &batch[HEADER_BYTES..])
                .is_some_and(|marker| marker.outcome == Outcome::Abort)
        {
            self.open.remove(&header.producer_id());
        }
        !is_aborted && !header.is_control()
    }
}
