//! Carries out the effects of one loaded coordinator.
//!
//! A request changes the state at once and then only waits, so it may be dropped at any point.
//! The host's own task appends what the requests of one turn have written, as one batch.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use futures_lite::future::or;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use crate::group::{Answer, Coordinator, Waiter, World};
use crate::model::{HashMap, Timestamp};
use crate::partition::{Acks, Declined, Partition, Receipt, Term};
use crate::runtime::{Signal, sleep_until, yield_if_due};
use crate::shard::Shard;

/// Clients then look for the coordinator again, and retry.
const ENDED: ResponseError = ResponseError::NotCoordinator;

pub(super) struct Host {
    coordinator: RefCell<Coordinator>,
    partition: Rc<Partition>,
    /// The state is good for this term only.
    term: Term,
    /// How many of the coordinator's records are in the log, and the last append's receipt.
    appended: Cell<(u64, Option<Receipt>)>,
    has_ended: Cell<bool>,
    /// Either of those has changed.
    progress: Signal,
    /// There may be records to append, or an earlier deadline.
    work: Signal,
    parked: RefCell<HashMap<Waiter, oneshot::Sender<Answer>>>,
    waiters: Cell<u64>,
}

impl Host {
    pub fn new(coordinator: Coordinator, partition: Rc<Partition>, term: Term) -> Self {
        Self {
            coordinator: RefCell::new(coordinator),
            partition,
            term,
            appended: Cell::new((0, None)),
            has_ended: Cell::new(false),
            progress: Signal::default(),
            work: Signal::default(),
            parked: RefCell::default(),
            waiters: Cell::new(0),
        }
    }

    /// What it shows may not be committed yet.
    pub fn peek(&self) -> Ref<'_, Coordinator> {
        self.coordinator.borrow()
    }

    /// A write that the log is sure to refuse would end this host, and cost its groups a reload.
    pub fn check_writable(&self) -> Result<(), ResponseError> {
        match self.partition.accepts(Acks::InSync) {
            Ok(_) => Ok(()),
            Err(Declined::TooFewInSync) => Err(ResponseError::CoordinatorNotAvailable),
            Err(_) => Err(ENDED),
        }
    }

    /// Waits while the log is behind. Nothing of the result may be told before [`Self::settle`].
    pub async fn run<T>(
        &self,
        shard: &Shard,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        self.until(|| !self.peek().outbox.is_backed_up()).await?;
        let coordinator = &mut *self.coordinator.borrow_mut();
        let wake = coordinator.next_wake();
        let result = shard.in_world(|world| act(coordinator, world));
        for (waiter, answer) in coordinator.outbox.answers.drain(..) {
            let sender = self.parked.borrow_mut().remove(&waiter);
            // Its client may have left.
            let _ = sender.expect("answered once").send(answer);
        }
        if coordinator.outbox.has_records() || coordinator.next_wake() != wake {
            self.work.notify();
        }
        Ok(result)
    }

    /// Like [`Self::run`], and waits for the waiter's answer.
    pub async fn park(
        &self,
        shard: &Shard,
        act: impl FnOnce(&mut Coordinator, World, Waiter),
    ) -> Result<Answer, ResponseError> {
        let (sender, answer) = oneshot::channel();
        let parked = self.run(shard, |coordinator, world| {
            let waiter = Waiter(self.waiters.replace(self.waiters.get() + 1));
            self.parked.borrow_mut().insert(waiter, sender);
            act(coordinator, world, waiter);
        });
        parked.await?;
        answer.await.map_err(|_| ENDED)
    }

    /// Waits until all records so far are on the stable storage of all in-sync replicas.
    pub async fn settle(&self) -> Result<(), ResponseError> {
        let written = self.peek().outbox.written();
        self.until(|| self.appended.get().0 >= written).await?;
        let receipt = self.appended.get().1;
        let committed = match receipt {
            Some(receipt) => self.partition.committed(receipt).await,
            None => Ok(()),
        };
        committed.and(self.check()).map_err(|_| {
            self.work.notify();
            ENDED
        })
    }

    fn check(&self) -> Result<(), Declined> {
        if self.partition.term() != Some(self.term) {
            return Err(Declined::NotLeader);
        }
        Ok(self.partition.log().check()?)
    }

    async fn until(&self, condition: impl Fn() -> bool) -> Result<(), ResponseError> {
        (self.progress.until(|| self.has_ended.get() || condition())).await;
        (!self.has_ended.get()).then_some(()).ok_or(ENDED)
    }

    /// Fails all requests that wait. The state may be ahead of the log, and is not used again.
    pub fn end(&self) {
        self.has_ended.set(true);
        self.parked.take();
        self.progress.notify();
    }

    /// Runs until the log fails, or the term ends.
    pub async fn serve(&self, shard: &Shard) -> Declined {
        let deposed = async {
            let has_ended = || self.partition.term() != Some(self.term);
            self.partition.until(has_ended).await;
            Err(Declined::NotLeader)
        };
        let work = or(self.append_records(), self.keep_deadlines(shard));
        let Err(cause) = or(deposed, work).await;
        cause
    }

    async fn append_records(&self) -> Result<std::convert::Infallible, Declined> {
        loop {
            let is_due = || self.peek().outbox.has_records() || self.check().is_err();
            self.work.until(is_due).await;
            self.check()?;
            let written = self.peek().outbox.written();
            let batches = self.coordinator.borrow_mut().outbox.take_batches();
            let mut receipt = None;
            for batch in batches {
                let now = Timestamp::now();
                receipt = Some(self.partition.append_own(&batch, self.term, now).await?);
            }
            self.appended.set((written, receipt));
            self.progress.notify();
        }
    }

    async fn keep_deadlines<T>(&self, shard: &Shard) -> T {
        loop {
            let wake = self.peek().next_wake();
            let moved = self.work.until(|| self.peek().next_wake() != wake);
            match wake {
                Some(wake) => or(sleep_until(wake), moved).await,
                None => moved.await,
            }
            while self.run(shard, Coordinator::expire).await == Ok(true) {
                yield_if_due().await;
            }
        }
    }
}
