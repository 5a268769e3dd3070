//! How a `read_committed` consumer tells which records of a fetch to skip, as Kafka's own does.

use std::collections::BTreeSet;

use kafka_protocol::messages::fetch_response::{AbortedTransaction, PartitionData};

use crate::batch::{HEADER_BYTES, Header, Marker, Outcome};

pub struct Isolation {
    /// Those that the batches so far have not reached.
    ahead: Vec<AbortedTransaction>,
    aborting: BTreeSet<i64>,
}

impl Isolation {
    pub fn new(reply: &PartitionData) -> Self {
        Self {
            ahead: reply.aborted_transactions.clone().unwrap_or_default(),
            aborting: BTreeSet::new(),
        }
    }

    /// Takes each batch of a transaction in turn. A marker gives `None`.
    pub fn judge(&mut self, header: &Header, batch: &[u8]) -> Option<Outcome> {
        let (producer, last) = (header.producer_id().0, header.last_offset().0);
        let reached = (self.ahead).extract_if(.., |abort| abort.first_offset <= last);
        (self.aborting).extend(reached.map(|abort| abort.producer_id.0));
        let marker = Marker::read(header, &batch[HEADER_BYTES..]);
        if marker.is_some_and(|marker| marker.outcome == Outcome::Abort) {
            self.aborting.remove(&producer);
        }
        (!header.is_control()).then(|| Outcome::commit_if(!self.aborting.contains(&producer)))
    }
}
