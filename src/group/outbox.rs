//! A coordinator's effects: batches for its log, and replies to parked requests.

use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};

use crate::batch::Spool;

/// Stands for a request that is answered by a later call, or the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waiter(pub u64);

#[derive(Debug)]
pub enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

#[derive(Default)]
pub struct Outbox {
    pub spool: Spool,
    pub answers: Vec<(Waiter, Answer)>,
}

impl Outbox {
    pub(super) fn answer_join(&mut self, waiter: Waiter, response: JoinGroupResponse) {
        self.answers.push((waiter, Answer::Join(response)));
    }

    pub(super) fn answer_sync(&mut self, waiter: Waiter, response: SyncGroupResponse) {
        self.answers.push((waiter, Answer::Sync(response)));
    }
}
