//! Keeping a new producer's order across a retriable refusal.
//!
//! A partition lets a producer that it does not know start at any sequence. So if the first batch is
//! refused and the cause passes, the second, which is already on its way, would get in before the
//! first one's retry. The connection therefore remembers the gap.

use foldhash::HashMap;

use crate::batch::Header;
use crate::model::ProducerId;
use crate::partition::{Partition, SequenceError};
use crate::protocol::{OwnedTopic, TopicKey};

/// At this many open gaps the connection is closed. Its producers then send everything again, in
/// order.
const MAX_GAPS: usize = 10_000;

/// About what a gap takes, with the name of its topic.
const GAP_BYTES: usize = 128;

/// No topic has a longer name, so no retry to such a one can succeed.
const MAX_TOPIC_NAME: usize = 249;

/// The epoch and sequence of each producer's first refused batch.
#[derive(Default)]
pub(super) struct Gaps(HashMap<(OwnedTopic, i32, ProducerId), (i16, i32)>);

impl Gaps {
    pub fn note_refusal(&mut self, topic: &OwnedTopic, index: i32, records: &[u8]) {
        let Some(header) = Header::parse(records).ok().filter(Header::has_producer_id) else {
            return;
        };
        if topic.name().len() <= MAX_TOPIC_NAME {
            let refused = (header.producer_epoch(), header.base_sequence());
            let first = self
                .0
                .entry((topic.clone(), index, header.producer_id()))
                .or_insert(refused);
            if refused.0 != first.0 {
                *first = refused;
            }
        }
    }

    pub fn check(
        &mut self,
        partition: &Partition,
        topic: &OwnedTopic,
        index: i32,
        records: &[u8],
    ) -> Result<(), SequenceError> {
        if self.0.is_empty() {
            return Ok(());
        }
        let Ok(header) = Header::parse(records) else {
            return Ok(());
        };
        let key = (topic.clone(), index, header.producer_id());
        if let Some(&(epoch, expected)) = self.0.get(&key)
            && epoch == header.producer_epoch()
            && expected < header.base_sequence()
            && !partition.knows_producer(header.producer_id())
        {
            let sent = header.base_sequence();
            return Err(SequenceError::OutOfOrder { sent, expected });
        }
        self.0.remove(&key);
        if self.0.is_empty() {
            self.0.shrink_to_fit();
        }
        Ok(())
    }

    pub fn weight(&self) -> usize {
        self.0.capacity() * GAP_BYTES
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_GAPS
    }
}
