//! One transactional producer: its connections, and the steps of each transaction.

use std::time::{Duration, Instant};

use anyhow::Context;
use kafka_protocol::{
    ResponseError::{
        ConcurrentTransactions, CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator,
        NotEnoughReplicas,
    },
    messages::{EndTxnRequest, TransactionalId},
};

use super::{clock::Alarm, load::Shared, stock::stamp, target::Target, transactors::Transactors};
use crate::{
    batch::{Identity, Outcome, Producer},
    client::{
        Address, Error, MalformedReply,
        net::{Link, Reply, Role, find_coordinator},
        produce::{Acks, Format, Slot},
        transaction::{self, DEFAULT_TIMEOUT_MS},
    },
    model::Timestamp,
};

/// Short, so that the figures show the broker and not this wait. With none, a refused producer
/// would take the broker's time from the work that it waits for.
const RETRY_BACKOFF: Duration = Duration::from_millis(1);

/// The version of the protocol, under which a batch adds its partition to the transaction.
const IS_V2: bool = true;

/// One batch of a transaction.
pub struct Share {
    pub partition: i32,
    /// The place of its leader among the brokers.
    pub broker: usize,
    /// Its place among the prepared batches.
    pub batch: usize,
}

pub struct Transactor {
    all: Shared<Transactors>,
    /// One for each broker.
    peers: Vec<(Link, Format)>,
    coordinator: usize,
    /// Without one, the producer is only idempotent.
    id: Option<TransactionalId>,
    identity: Identity,
    /// Those that are not acknowledged yet.
    shares: Vec<Share>,
    slots: Vec<Slot>,
    /// Each with its broker's place.
    replies: Vec<(usize, Reply)>,
    alarm: Alarm,
    timeout: Duration,
}

impl Transactor {
    pub async fn connect(
        all: Shared<Transactors>,
        brokers: &[Address],
        target: &Target,
    ) -> Result<Self, Error> {
        let mut peers = Vec::new();
        for address in brokers {
            let link = target.cluster.net.connect(address).await?;
            link.version::<EndTxnRequest>(transaction::versions(IS_V2, 0))?;
            let format = Format::negotiate(&link, &target.topic, Acks::All, target.timeout)?;
            peers.push((link, format));
        }
        Ok(Self {
            all,
            peers,
            coordinator: 0,
            id: None,
            identity: Identity::NONE,
            shares: Vec::new(),
            slots: Vec::new(),
            replies: Vec::new(),
            alarm: target.cluster.clock.alarm(),
            timeout: target.timeout,
        })
    }

    pub async fn run(mut self) -> anyhow::Result<()> {
        loop {
            let Some(outcome) = self.all.borrow_mut().begin(&mut self.shares) else {
                return Ok(());
            };
            if self.identity == Identity::NONE || self.all.borrow().options.short_lived {
                self.start_anew().await?;
            }
            let began = Instant::now();
            self.persist(Self::produce).await?;
            let mut last_step = began;
            if let Some(id) = self.id.clone() {
                last_step = Instant::now();
                let end = async |it: &mut Self| {
                    transaction::end(it.link(), &id, it.identity, outcome, IS_V2).await
                };
                self.identity = self.persist(end).await?;
            }
            match outcome {
                Outcome::Commit => self.all.borrow_mut().count_commit(began, last_step),
                Outcome::Abort => self.all.borrow_mut().aborts += 1,
            }
        }
    }

    /// Becomes another producer.
    async fn start_anew(&mut self) -> anyhow::Result<()> {
        let Some(name) = self.all.borrow_mut().name_producer() else {
            let init = async |it: &mut Self| transaction::new_identity(it.link()).await;
            self.identity = self.persist(init).await?;
            return Ok(());
        };
        (self.peers.iter_mut()).for_each(|(_, format)| format.set_transactional_id(&name));
        let id = TransactionalId(name.into());
        let find = async |it: &mut Self| find_coordinator(it.link(), Role::Transaction, &id).await;
        let (_, address) = self.persist(find).await?;
        let place = (self.peers.iter()).position(|(link, _)| *link.address() == address);
        self.coordinator = place.with_context(|| {
            format!("the coordinator {address} was not a broker when the run began")
        })?;
        let init = async |it: &mut Self| {
            transaction::raise_epoch(it.link(), &id, DEFAULT_TIMEOUT_MS, None).await
        };
        self.identity = self.persist(init).await?;
        self.id = Some(id);
        Ok(())
    }

    fn link(&self) -> &Link {
        &self.peers[self.coordinator].0
    }

    async fn persist<T>(
        &mut self,
        attempt: impl AsyncFn(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            match attempt(self).await {
                Err(error) if passes_soon(&error) && began.elapsed() < self.timeout => {}
                outcome => return outcome,
            }
            self.alarm.sleep(RETRY_BACKOFF).await;
            self.all.borrow_mut().retries += 1;
        }
    }

    async fn produce(&mut self) -> Result<(), Error> {
        self.send_shares();
        let mut outcome = Ok(());
        for (broker, reply) in self.replies.drain(..) {
            let (_, format) = &self.peers[broker];
            format.read(&reply.await?, |partition, offset| {
                match offset {
                    Ok(_) => self.shares.retain(|share| share.partition != partition),
                    Err(refusal) if passes_soon(&refusal) => outcome = Err(refusal),
                    Err(refusal) => return Err(refusal),
                }
                Ok(())
            })?;
        }
        outcome?;
        self.shares.first().map_or(Ok(()), |left_out| {
            let (link, _) = &self.peers[left_out.broker];
            Err(link.blame(MalformedReply::Mismatched))
        })
    }

    /// Each leader gets one request with all its partitions.
    fn send_shares(&mut self) {
        let (batches, now) = (&self.all.borrow().batches, Timestamp::now());
        let producer = Producer {
            id: self.identity.id,
            epoch: self.identity.epoch,
            base_sequence: 0,
        };
        for (broker, (link, format)) in self.peers.iter().enumerate() {
            let mut led = self.shares.iter().filter(|share| share.broker == broker);
            self.slots.clear();
            self.slots.extend(led.clone().map(|share| Slot {
                partition: share.partition,
                size: batches[share.batch].len(),
            }));
            if !self.slots.is_empty() {
                let reply = format.send(link, &self.slots, |_, out| {
                    let share = led.next().expect("a share for each slot");
                    stamp(&batches[share.batch], producer, now, out);
                });
                self.replies.push((broker, reply));
            }
        }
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
