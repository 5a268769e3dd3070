//! The controller's loop: decide what is waiting, commit it as one entry, then reply.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Office, RETRY_PAUSE};
use crate::config::Config;
use crate::controller::decide::{Decider, Decision, Upkeep, announce};
use crate::controller::net::message::Answer;
use crate::controller::quorum::NotCommitted;
use crate::controller::{FeatureError, MAX_QUEUED_REQUESTS, Request, Response};
use crate::metadata::{Image, NodeState, Record};
use crate::runtime::{now, unpinned};

/// Once a commit holds this many records, further requests wait for the next.
const MAX_SHARED_RECORDS: usize = 10_000;

/// The requests of one node.
pub struct Job {
    pub requests: Arc<Vec<Request>>,
    pub reply: oneshot::Sender<Answer>,
}

impl Office {
    pub(super) async fn drive(&self, inbox: &mut mpsc::Receiver<Job>) -> Infallible {
        let (mut upkeep, mut upkeep_at) = (Upkeep::default(), Some(now() + Upkeep::INTERVAL));
        let mut next = None;
        loop {
            let mut batch = Batch {
                config: &self.config,
                image: Image::clone(&self.feed.image()),
                records: Vec::new(),
                replies: Vec::new(),
            };
            self.decide_states(&mut batch);
            while batch.records.len() < MAX_SHARED_RECORDS
                && batch.replies.len() < MAX_QUEUED_REQUESTS
                && let Some(job) = next.take().or_else(|| inbox.try_recv().ok())
            {
                self.decide_job(&mut batch, job);
            }
            if upkeep_at.take_if(|at| *at <= now()).is_some() {
                batch.add(batch.decider().upkeep(&mut upkeep, now()));
            }
            let changes = !batch.records.is_empty();
            // With one node, time alone gives upkeep nothing to do.
            if upkeep_at.is_none() && (changes || batch.image.nodes().len() > 1) {
                upkeep_at = Some(now() + Upkeep::INTERVAL);
            }
            if changes || !batch.replies.is_empty() {
                self.commit(batch).await;
                continue;
            }
            tokio::select! {
                biased;
                () = self.driver.notified() => {}
                job = inbox.recv() => next = job,
                () = unpinned::sleep_until(upkeep_at.unwrap_or_else(now)), if upkeep_at.is_some() => {}
            }
        }
    }

    fn decide_states(&self, batch: &mut Batch) {
        let mut sessions = self.sessions();
        for (caller, state) in sessions.due(&batch.image) {
            if state == NodeState::Fenced {
                sessions.begin_fence(caller.node);
            }
            batch.add(
                batch
                    .decider()
                    .set_state(caller.node, caller.incarnation, state),
            );
        }
    }

    fn decide_job(&self, batch: &mut Batch, job: Job) {
        let decide = |request: &Request| match self.check_controllers(request) {
            Ok(()) => batch.add(batch.decider().decide(request.clone())),
            Err(refusal) => Response::FeaturesUpdated(Err(refusal)),
        };
        let responses = job.requests.iter().map(decide).collect();
        batch.replies.push((job.reply, responses));
    }

    /// Nodes that are only controllers are not in the image, and must understand a level too. One
    /// that this controller has not heard is taken to know just the present level.
    fn check_controllers(&self, request: &Request) -> Result<(), FeatureError> {
        let Request::UpdateFeatures { updates, .. } = request else {
            return Ok(());
        };
        let (image, standing, sessions) =
            (self.feed.image(), self.quorum.standing(), self.sessions());
        let members = standing.members.values().map(|member| member.node);
        for node in members.filter(|&node| image.node(node).is_none()) {
            let holder = sessions
                .get(node)
                .and_then(|session| session.holder.as_ref());
            for update in updates {
                let present = image.feature(&update.name);
                let supported = holder.map_or((present, present), |holder| {
                    holder
                        .beat
                        .features
                        .get(&update.name)
                        .copied()
                        .unwrap_or_default()
                });
                if !(supported.0..=supported.1).contains(&update.level) {
                    let (name, level) = (update.name.clone(), update.level);
                    return Err(FeatureError::Unsupported {
                        name,
                        level,
                        node,
                        supported,
                    });
                }
            }
        }
        Ok(())
    }

    async fn commit(&self, batch: Batch<'_>) {
        let before = self.feed.image();
        let outcome = match batch.records.is_empty() {
            // Even an answer that changes nothing must not come from a deposed controller's image.
            true => self
                .quorum
                .confirm()
                .await
                .then_some(())
                .ok_or(NotCommitted::Rejected),
            false => self.quorum.commit(self.term, batch.records.clone()).await,
        };
        if outcome == Err(NotCommitted::Unknown) {
            // The term is over, and the image may lack what was just proposed.
            drop(batch);
            return std::future::pending().await;
        }
        let applied = self.feed.applied();
        self.sessions().end_fences(applied);
        if outcome.is_ok() {
            announce(&before, &batch.image, &batch.records);
        }
        for (reply, responses) in batch.replies {
            let answer =
                outcome.map_or(Answer::NotLeader, |()| Answer::Decided(applied, responses));
            drop(reply.send(answer));
        }
        if outcome.is_err() {
            unpinned::sleep(RETRY_PAUSE).await;
        }
    }
}

/// Decisions that are not yet committed.
struct Batch<'a> {
    config: &'a Config,
    /// With the records so far, so that each decision sees the earlier ones.
    image: Image,
    records: Vec<Record>,
    /// Refusals wait for the commit too: they may rest on a record that is in it.
    replies: Vec<(oneshot::Sender<Answer>, Vec<Response>)>,
}

impl Batch<'_> {
    fn decider(&self) -> Decider<'_> {
        let (image, config) = (&self.image, self.config);
        Decider { image, config }
    }

    fn add<T>(&mut self, decision: Decision<T>) -> T {
        for record in decision.records {
            // Checked before it is logged: in the log, it would stop every later start.
            let fits = self.image.apply(record.clone());
            fits.expect("a decision fits the image it was made from");
            self.records.push(record);
        }
        decision.reply
    }
}
