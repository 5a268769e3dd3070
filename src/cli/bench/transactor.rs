//! One transactional producer: its connections, and the requests of each step.

use std::time::{Duration, Instant};

use anyhow::Context;
use kafka_protocol::{
    ResponseError::{
        ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator,
        NotEnoughReplicas,
    },
    messages::TransactionalId,
};

use super::{cluster::Cluster, link::Link, poller::Readiness};
use crate::{
    batch::{self, Identity, Outcome, Producer},
    client::{
        Address, Error, MalformedReply, Topic,
        produce::{Acks, Format, Slot},
        transaction,
    },
    model::Timestamp,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Idle,
    Find,
    Init,
    Produce,
    End,
}

/// One batch of a transaction.
pub struct Share {
    pub partition: i32,
    /// The place of its leader among the brokers.
    pub broker: usize,
    /// Its place among the prepared batches.
    pub batch: usize,
}

struct Peer {
    link: Link,
    format: Format,
    /// When the one unanswered request was sent.
    asked: Option<Instant>,
}

pub struct Transactor {
    /// One for each broker.
    peers: Vec<Peer>,
    coordinator: usize,
    /// Without one, the producer is only idempotent.
    id: Option<TransactionalId>,
    identity: Identity,
    slots: Vec<Slot>,
    pub step: Step,
    pub step_began: Instant,
    /// When the transaction's first request was sent.
    pub began: Instant,
    pub outcome: Outcome,
    /// Those that are not acknowledged yet.
    pub shares: Vec<Share>,
    /// Why the step has to be tried again.
    pub refusal: Option<Error>,
}

impl Transactor {
    pub fn connect(
        cluster: &Cluster,
        brokers: &[Address],
        topic: &Topic,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let mut peers = Vec::new();
        for address in brokers {
            let link = Link::new(cluster.open(address)?)?;
            transaction::check_served(&link.session)?;
            peers.push(Peer {
                format: Format::negotiate(&link.session, topic, Acks::All, timeout)?,
                link,
                asked: None,
            });
        }
        let now = Instant::now();
        Ok(Self {
            peers,
            coordinator: 0,
            id: None,
            identity: Identity::NONE,
            slots: Vec::new(),
            step: Step::Idle,
            step_began: now,
            began: now,
            outcome: Outcome::Commit,
            shares: Vec::new(),
            refusal: None,
        })
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.peers.iter().map(|peer| &peer.link)
    }

    /// When each unanswered request was sent, and to whom.
    pub fn unanswered(&self) -> impl Iterator<Item = (Instant, &Address)> {
        (self.peers.iter()).filter_map(|peer| Some((peer.asked?, peer.link.session.address())))
    }

    pub fn has_identity(&self) -> bool {
        self.identity != Identity::NONE
    }

    pub fn rename(&mut self, id: String) {
        for peer in &mut self.peers {
            peer.format.set_transactional_id(&id);
        }
        self.id = Some(TransactionalId(id.into()));
    }

    /// Sends the step's requests, or those of them that were refused.
    pub fn send(&mut self, batches: &mut [Vec<u8>]) -> Result<(), Error> {
        if self.step == Step::Produce {
            return self.produce(batches);
        }
        let Peer { link, asked, .. } = &mut self.peers[self.coordinator];
        let (session, out) = (&mut link.session, link.outbox.as_mut());
        match (self.step, &self.id) {
            (Step::Find, Some(id)) => transaction::write_find(session, id, out)?,
            (Step::Init, id) => transaction::write_init(session, id.as_ref(), out)?,
            (Step::End, Some(id)) => {
                transaction::write_end(session, id, self.identity, self.outcome, out)?;
            }
            _ => unreachable!("this producer has no such step"),
        }
        *asked = Some(Instant::now());
        link.flush(&[])
    }

    /// Each leader gets one request with all its partitions.
    fn produce(&mut self, batches: &mut [Vec<u8>]) -> Result<(), Error> {
        let now = Timestamp::now();
        let producer = Producer {
            id: self.identity.id,
            epoch: self.identity.epoch,
            base_sequence: 0,
        };
        for (broker, peer) in self.peers.iter_mut().enumerate() {
            let mut led = self.shares.iter().filter(|share| share.broker == broker);
            self.slots.clear();
            self.slots.extend(led.clone().map(|share| Slot {
                partition: share.partition,
                size: batches[share.batch].len(),
            }));
            if self.slots.is_empty() {
                continue;
            }
            let Link {
                session, outbox, ..
            } = &mut peer.link;
            peer.format.write(session, &self.slots, outbox, |_, out| {
                let batch = &mut batches[led.next().expect("a share for each slot").batch];
                batch::restamp(batch, producer, now);
                out.as_mut().extend_from_slice(batch);
            });
            peer.asked = Some(Instant::now());
            peer.link.flush(&[])?;
        }
        Ok(())
    }

    /// Takes in a change of one connection, and says whether it brought the last awaited reply.
    pub fn receive(&mut self, broker: usize, readiness: Readiness) -> anyhow::Result<bool> {
        let Peer {
            link,
            format,
            asked,
        } = &mut self.peers[broker];
        let (was_waiting, mut found) = (asked.is_some(), None);
        link.receive(readiness, |session, frame| {
            (asked.take()).ok_or_else(|| session.blame(MalformedReply::Mismatched))?;
            let mut note = |outcome: Result<(), Error>| match outcome {
                Err(error) if passes_soon(&error) => {
                    self.refusal = Some(error);
                    Ok(())
                }
                outcome => outcome,
            };
            let identity = &mut self.identity;
            match self.step {
                Step::Idle => unreachable!("an idle producer has asked nothing"),
                Step::Find => {
                    note(transaction::read_find(session, frame).map(|at| found = Some(at)))
                }
                Step::Init => {
                    note(transaction::read_init(session, frame).map(|new| *identity = new))
                }
                Step::End => note(transaction::read_end(session, frame).map(|new| *identity = new)),
                Step::Produce => format.read(session, frame, |partition, offset| {
                    note(offset.map(|_| self.shares.retain(|share| share.partition != partition)))
                }),
            }?;
            Ok(())
        })?;
        link.flush(&[])?;
        if let Some(address) = found {
            let place = (self.links()).position(|link| *link.session.address() == address);
            self.coordinator = place.with_context(|| {
                format!("the coordinator {address} was not a broker when the run began")
            })?;
        }
        Ok(was_waiting && self.unanswered().next().is_none())
    }
}

/// The last transaction is still ending, or a coordinator is still starting.
fn passes_soon(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(
            ConcurrentTransactions
                | CoordinatorLoadInProgress
                | CoordinatorNotAvailable
                | NotCoordinator
                | NotEnoughReplicas
        )
    )
}
