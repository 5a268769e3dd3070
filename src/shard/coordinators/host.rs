//! Carries out the effects of one loaded coordinator.
//!
//! A request changes the state at once and then only waits, so it may be dropped at any point.
//! The host's own task appends what the requests of one turn have written, as one batch.

use std::cell::{Cell, Ref, RefCell};
use std::convert::Infallible;
use std::rc::Rc;

use futures_lite::future::or;
use kafka_protocol::ResponseError;

use super::Machine;
use crate::batch::Spool;
use crate::model::{LeaderEpoch, Timestamp};
use crate::partition::{Acks, Declined, Partition, Receipt, Term};
use crate::runtime::{Signal, yield_if_due};
use crate::shard::Shard;

/// Clients then look for the coordinator again, and retry.
pub(super) const ENDED: ResponseError = ResponseError::NotCoordinator;

pub(in crate::shard) struct Host<M> {
    machine: RefCell<M>,
    pub partition: Rc<Partition>,
    /// Higher than that of any earlier coordinator on another broker.
    pub epoch: LeaderEpoch,
    /// The state is good for this term only.
    term: Term,
    /// How many of the coordinator's records are in the log, and the last append's receipt.
    appended: Cell<(u64, Option<Receipt>)>,
    has_ended: Cell<bool>,
    /// A change is under way in steps.
    is_taken: Cell<bool>,
    /// One of those has changed.
    progress: Signal,
    /// There may be records to append, or something for [`Machine::work`].
    pub work: Signal,
}

struct Taken<'a, M>(&'a Host<M>);

impl<M> Drop for Taken<'_, M> {
    fn drop(&mut self) {
        self.0.is_taken.set(false);
        self.0.progress.notify();
    }
}

impl<M: Machine> Host<M> {
    pub fn new(machine: M, partition: Rc<Partition>, term: Term) -> Self {
        Self {
            machine: RefCell::new(machine),
            epoch: partition.epoch(),
            partition,
            term,
            appended: Cell::new((0, None)),
            has_ended: Cell::new(false),
            is_taken: Cell::new(false),
            progress: Signal::default(),
            work: Signal::default(),
        }
    }

    /// What it shows may not be committed yet.
    pub fn peek(&self) -> Ref<'_, M> {
        self.machine.borrow()
    }

    /// A write that the log is sure to refuse would end this host, and cost a reload.
    pub fn check_writable(&self) -> Result<(), ResponseError> {
        match self.partition.accepts(Acks::InSync) {
            Ok(_) => Ok(()),
            Err(Declined::TooFewInSync) => Err(ResponseError::CoordinatorNotAvailable),
            Err(_) => Err(ENDED),
        }
    }

    /// Like [`Self::check_writable`], for offsets. They leave the last space to groups' members.
    pub fn check_commits(&self) -> Result<(), ResponseError> {
        self.check_writable()?;
        let has_space = self.partition.store().takes_commits();
        has_space
            .then_some(())
            .ok_or(ResponseError::CoordinatorNotAvailable)
    }

    /// Waits while the log is behind. Nothing of the result may be told before [`Self::settle`].
    pub async fn change<T>(&self, act: impl FnOnce(&mut M) -> T) -> Result<T, ResponseError> {
        self.until(|| self.is_free()).await?;
        let result = act(&mut self.machine.borrow_mut());
        if self.peek().has_work() {
            self.work.notify();
        }
        Ok(result)
    }

    /// Repeats `step` while it returns `true`. The core serves others meanwhile, but no other
    /// change comes between the steps, nor before the caller's next.
    pub async fn change_in_steps(
        &self,
        mut step: impl FnMut(&mut M) -> bool,
    ) -> Result<(), ResponseError> {
        self.until(|| self.is_free()).await?;
        self.is_taken.set(true);
        let _taken = Taken(self);
        while step(&mut self.machine.borrow_mut()) {
            self.work.notify();
            yield_if_due().await;
            self.until(|| !self.peek().spool().is_backed_up()).await?;
        }
        Ok(())
    }

    fn is_free(&self) -> bool {
        !self.is_taken.get() && !self.peek().spool().is_backed_up()
    }

    /// For a change that does not wait, and that requests may be waiting for.
    pub fn advance<T>(&self, act: impl FnOnce(&mut M) -> T) -> T {
        let result = act(&mut self.machine.borrow_mut());
        self.work.notify();
        self.progress.notify();
        result
    }

    /// Waits until the partition has all markers and transactional records, and so can judge more.
    /// The next [`Self::change`] then does not wait.
    pub async fn in_step(&self) -> Result<(), ResponseError> {
        let is_in_step =
            |spool: &Spool| self.is_free() && self.appended.get().0 >= spool.last_transactional();
        self.until(|| is_in_step(self.peek().spool())).await
    }

    /// Waits until all records so far are on the stable storage of all in-sync replicas.
    pub async fn settle(&self) -> Result<(), ResponseError> {
        let written = self.peek().spool().written();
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

    pub async fn until(&self, condition: impl Fn() -> bool) -> Result<(), ResponseError> {
        (self.progress.until(|| self.has_ended.get() || condition())).await;
        (!self.has_ended.get()).then_some(()).ok_or(ENDED)
    }

    /// Fails all requests that wait. The state may be ahead of the log, and is not used again.
    pub fn end(&self) {
        self.has_ended.set(true);
        self.machine.borrow_mut().end();
        self.progress.notify();
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    /// Runs until the log fails, or the term ends.
    pub async fn serve(self: &Rc<Self>, shard: &Rc<Shard>) -> Declined {
        let deposed = async {
            let has_ended = || self.partition.term() != Some(self.term);
            self.partition.until(has_ended).await;
            Err(Declined::NotLeader)
        };
        let work = or(self.append_records(), async {
            Ok(M::work(self, shard).await)
        });
        let Err(cause) = or(deposed, work).await;
        cause
    }

    async fn append_records(&self) -> Result<Infallible, Declined> {
        loop {
            let is_due = || self.peek().spool().has_records() || self.check().is_err();
            self.work.until(is_due).await;
            self.check()?;
            let written = self.peek().spool().written();
            let batches = self.machine.borrow_mut().spool_mut().take_batches();
            let mut receipt = None;
            for batch in batches {
                let now = Timestamp::now();
                receipt = Some(self.partition.append_own(&batch, self.term, now).await?);
            }
            self.appended.set((written, receipt));
            self.progress.notify();
        }
    }
}
