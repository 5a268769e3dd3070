//! Getting a call to the broker that it is for: this core, another of this node, or another node's.
//!
//! A call may be carried out although its caller was told that it failed, and long afterwards.

use std::rc::Rc;
use std::sync::{Arc, Mutex};

use kafka_protocol::ResponseError;
use tokio::sync::{mpsc, oneshot};

use crate::model::BrokerId;
use crate::peer::{Call, Codes};
use crate::runtime;
use crate::shard::Shard;

/// What each partition of a call gets that was not answered in time.
const UNANSWERED: ResponseError = ResponseError::NetworkException;

/// With the batches, if any were asked for.
pub(super) type Answer = (Codes, Vec<u8>);

type Letter = (Call, oneshot::Sender<Codes>);

/// One for each core. A connection or a transaction has one call under way to a core, so those
/// bound what waits here.
#[derive(Clone)]
pub(in crate::shard) struct Mailboxes {
    senders: Vec<mpsc::UnboundedSender<Letter>>,
    /// Each core takes its own when it starts.
    receivers: Arc<Mutex<Vec<Option<mpsc::UnboundedReceiver<Letter>>>>>,
}

impl Mailboxes {
    pub fn new(cores: usize) -> Self {
        let channels = (0..cores).map(|_| mpsc::unbounded_channel());
        let (senders, receivers) = channels.map(|(to, from)| (to, Some(from))).unzip();
        let receivers = Arc::new(Mutex::new(receivers));
        Self { senders, receivers }
    }
}

pub(super) fn code(result: Result<(), ResponseError>) -> i64 {
    result.err().map_or(0, |error| error.code().into())
}

impl Shard {
    /// The outcome for each of the call's partitions.
    pub(super) async fn call(&self, to: BrokerId, call: Call) -> Vec<Result<(), ResponseError>> {
        let count = call.partition_count();
        let outcome = |code| ResponseError::try_from_code(code as i16).map_or(Ok(()), Err);
        match self.ask(to, call).await {
            Some(codes) => codes.into_iter().map(outcome).collect(),
            None => vec![Err(UNANSWERED); count],
        }
    }

    /// One answer for each of the call's partitions, unless there is none in time.
    pub(in crate::shard) async fn ask(&self, to: BrokerId, call: Call) -> Option<Codes> {
        let count = call.partition_count();
        let codes = match to.split() {
            _ if to == self.broker_id() => Some(self.answer(call).await.0),
            Some((node, core)) if node == self.config.node_id => {
                let (sender, codes) = oneshot::channel();
                if let Some(mailbox) = self.commons.mailboxes.senders.get(usize::from(core.0)) {
                    // The core may have stopped.
                    let _ = mailbox.send((call, sender));
                } else {
                    drop(sender);
                }
                codes.await.ok()
            }
            _ => self.call_node(to, &call).await.map(|answer| answer.0),
        };
        codes.filter(|codes| codes.len() == count)
    }

    /// It gives up after `broker.session.timeout.ms`, by when a leader that is stuck has a successor.
    pub(super) async fn answer(&self, call: Call) -> Answer {
        self.catch_up();
        let work = async {
            let codes = match call {
                Call::Enlist(enlist) => self.answer_enlist(enlist).await,
                Call::Mark(mark) => self.answer_mark(mark).await,
                Call::HighWatermarks(ids) => self.answer_high_watermarks(ids).await,
                Call::Batches(id, offset, max_bytes) => {
                    let batches = self.answer_batches(id, offset, max_bytes).await;
                    return (Codes::new(), batches.unwrap_or_default());
                }
            };
            (codes, Vec::new())
        };
        let answer = runtime::timeout(self.config.broker_session_timeout, work).await;
        answer.unwrap_or_default()
    }

    pub(super) async fn answer_other_cores(self: Rc<Self>) {
        let receivers = &self.commons.mailboxes.receivers;
        let letters = receivers.lock().expect("no panic")[usize::from(self.core.0)].take();
        let mut letters = letters.expect("a core starts once");
        while let Some((call, reply)) = letters.recv().await {
            let shard = self.clone();
            // Its caller may have left.
            runtime::spawn(async move { drop(reply.send(shard.answer(call).await.0)) });
            runtime::yield_if_due().await;
        }
    }
}
