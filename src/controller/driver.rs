//! The controller's loop: decide what is waiting, commit it as one entry, then reply.

use tokio::sync::{mpsc, oneshot};

use super::MAX_QUEUED_REQUESTS;
use super::decide::{Decider, announce};
use super::handle::Asked;
use super::quorum::{Quorum, QuorumError};
use super::request::Response;
use crate::config::Config;
use crate::metadata::{Image, Record};

/// Once a commit holds this many records, further requests wait for the next.
const MAX_SHARED_RECORDS: usize = 10_000;

/// Returns when `stopping` resolves or the quorum fails.
pub async fn run(
    config: &Config,
    quorum: Quorum,
    inbox: mpsc::Receiver<Asked>,
    stopping: oneshot::Receiver<()>,
) {
    let outcome = tokio::select! {
        _ = stopping => Ok(()),
        outcome = serve(config, &quorum, inbox) => outcome,
        cause = quorum.failure() => Err(cause),
    };
    if let Err(cause) = outcome {
        tracing::error!("the controller stops: {cause}");
    }
    quorum.stop().await;
}

async fn serve(
    config: &Config,
    quorum: &Quorum,
    mut inbox: mpsc::Receiver<Asked>,
) -> Result<(), QuorumError> {
    while let Some(first) = inbox.recv().await {
        let mut batch = Batch {
            image: Image::clone(&quorum.images().borrow()),
            records: Vec::new(),
            replies: Vec::new(),
        };
        batch.decide(config, first);
        while batch.records.len() < MAX_SHARED_RECORDS
            && batch.replies.len() < MAX_QUEUED_REQUESTS
            && let Ok(request) = inbox.try_recv()
        {
            batch.decide(config, request);
        }
        if !batch.records.is_empty() {
            let before = quorum.images().borrow().clone();
            quorum.commit(batch.records.clone()).await?;
            announce(&before, &batch.image, &batch.records);
        }
        for (reply, response) in batch.replies {
            drop(reply.send(response));
        }
    }
    Ok(())
}

/// Decisions that are not yet committed.
struct Batch {
    /// With the records so far, so that each decision sees the earlier ones.
    image: Image,
    records: Vec<Record>,
    /// Refusals wait for the commit too: they may rest on a record that is in it.
    replies: Vec<(oneshot::Sender<Response>, Response)>,
}

impl Batch {
    fn decide(&mut self, config: &Config, (request, reply): Asked) {
        let image = &self.image;
        let decision = Decider { image, config }.decide(request);
        for record in decision.records {
            // Checked before it is logged: in the log, it would stop every later start.
            let fits = self.image.apply(record.clone());
            fits.expect("a decision fits the image it was made from");
            self.records.push(record);
        }
        self.replies.push((reply, decision.reply));
    }
}
