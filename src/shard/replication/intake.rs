//! Following one partition: a stream from its leader, and another whenever that ends.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Context;
use std::time::Duration;

use super::link::Link;
use crate::model::{BrokerId, Guard, Offset, Timestamp};
use crate::partition::{CopyError, Feed, Partition};
use crate::peer::{Marks, Progress, Stop, StreamId, ToLeader};
use crate::runtime::{self, Signal};
use crate::shard::Shard;
use crate::storage::{Producers, Unavailable};

/// After a refusal. The pause doubles, up to the second value, while streams keep failing.
const RETRY_PAUSE: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(500)];

/// After a fault of this replica or of the leader's data, which is logged each time.
const FAULT_PAUSE: Duration = Duration::from_secs(5);

/// One stream, at its follower.
pub(super) struct Intake {
    pub id: StreamId,
    pub partition: Rc<Partition>,
    link: Rc<Link>,
    /// The log's start, as far as the leader may count on it.
    start: Cell<Offset>,
    /// Known once the leader has taken the stream.
    leaders_start: Cell<Option<Offset>>,
    told: Cell<Option<Progress>>,
    /// How far this log and the leader's high watermark had got when the first records came.
    outset: Cell<Option<(Offset, Offset)>>,
    /// Credit that goes back once the log is durable up to its offset.
    held: RefCell<VecDeque<(Offset, usize)>>,
    /// The link will look for progress to report.
    is_due: Cell<bool>,
    has_ended: Cell<bool>,
    outcome: Cell<Option<Outcome>>,
    news: Signal,
}

pub(super) enum Outcome {
    /// The partition has another epoch, or has left this core.
    Superseded,
    Stopped(Stop, Option<Producers>),
    Failed(CopyError),
}

impl Shard {
    /// Returns when the replica has no leader to follow, or its log turns out to be lost.
    pub(in crate::shard) async fn follow(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
    ) -> Result<(), Unavailable> {
        let ([mut pause, longest], mut resume) = (RETRY_PAUSE, None);
        while let Some(leader) = partition.leader_to_follow() {
            let epoch = partition.metadata().leader_epoch;
            let from = resume.take().filter(|&(of, _)| of == epoch);
            let intake = self.open_stream(partition, leader, from.map(|(_, offset)| offset));
            let outcome = intake.run().await;
            if intake.leaders_start.get().is_some() {
                pause = RETRY_PAUSE[0];
            }
            let cut = async |stop, handed| Ok(partition.cut(epoch, stop, handed).await?);
            let mended = match outcome {
                Outcome::Superseded => continue,
                Outcome::Stopped(Stop::NotNow, _) => Ok(()),
                Outcome::Stopped(stop, handed) => cut(stop, handed).await,
                // The leader's log starts inside this batch, and a log holds whole ones.
                Outcome::Failed(CopyError::Overlap(base)) if partition.log().size() == 0 => {
                    resume = Some((epoch, partition.log().end_offset()));
                    cut(Stop::StartOver(base), None).await
                }
                Outcome::Failed(cause @ CopyError::Unavailable(Unavailable::LowSpace)) => {
                    // Records that the leader has deleted may be all that it can free.
                    let start = intake.leaders_start.get().unwrap_or_default();
                    let deleted = partition.start_at(start).await;
                    deleted.map_err(CopyError::from).and(Err(cause))
                }
                Outcome::Failed(cause) => Err(cause),
            };
            if let Err(CopyError::Unavailable(cause @ Unavailable::Lost)) = mended {
                return Err(cause);
            }
            let is_outdated =
                || partition.is_retired() || partition.metadata().leader_epoch != epoch;
            let mut wait = pause;
            if let Err(cause) = mended
                && !is_outdated()
            {
                // A directory that fails or fills is logged once, and one that closes is no news.
                use Unavailable::{LowSpace, Offline};
                if !matches!(cause, CopyError::Unavailable(Offline | LowSpace)) {
                    let name = self.name_of(partition.id);
                    tracing::warn!("Cannot copy {name} from broker {leader}: {cause}");
                }
                wait = FAULT_PAUSE;
            }
            pause = match runtime::timeout(wait, partition.until(is_outdated)).await {
                Some(()) => RETRY_PAUSE[0],
                None => longest.min(2 * pause),
            };
        }
        Ok(())
    }

    fn open_stream(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        leader: BrokerId,
        from: Option<Offset>,
    ) -> Rc<Intake> {
        let link = self.link_to(leader);
        let intake = Rc::new(Intake {
            id: link.next_id(),
            partition: partition.clone(),
            link: link.clone(),
            start: Cell::new(partition.log().start_offset()),
            leaders_start: Cell::new(None),
            told: Cell::new(None),
            outset: Cell::new(None),
            held: RefCell::default(),
            is_due: Cell::new(false),
            has_ended: Cell::new(false),
            outcome: Cell::new(None),
            news: Signal::default(),
        });
        let mut position = partition.follow(intake.clone());
        position.end = from.unwrap_or(position.end);
        let progress = intake.progress();
        intake.told.set(Some(progress));
        link.add(intake.clone());
        link.say(ToLeader::Follow(
            intake.id,
            partition.id,
            position,
            progress,
        ));
        // The log's end may not be flushed yet.
        intake.clone().stir();
        intake
    }
}

impl Intake {
    /// Moves the log's start after the leader's, until the stream ends.
    async fn run(self: &Rc<Self>) -> Outcome {
        let log = self.partition.log();
        let later_start = || {
            let start = self.leaders_start.get()?.min(log.end_offset());
            (start > self.start.get()).then_some(start)
        };
        loop {
            let is_due = || self.has_ended.get() || later_start().is_some();
            self.news.until(is_due).await;
            if let Some(outcome) = self.outcome.take() {
                return outcome;
            }
            let start = later_start().expect("waited for");
            match self.partition.start_at(start).await {
                Ok(()) => self.start.set(start),
                Err(cause) => self.finish(Outcome::Failed(cause.into())),
            }
            self.clone().stir();
        }
    }

    pub fn finish(&self, outcome: Outcome) {
        if self.has_ended.replace(true) {
            return;
        }
        self.link.remove(self.id);
        self.release_credit(Offset::MAX);
        if !matches!(outcome, Outcome::Stopped(..)) {
            self.link.say(ToLeader::Leave(self.id));
        }
        self.outcome.set(Some(outcome));
        self.news.notify();
    }

    pub async fn receive(self: Rc<Self>, marks: Marks, batches: &[u8], now: Timestamp) {
        let is_wanted = || !self.has_ended.get();
        let copied = self.partition.copy(batches, is_wanted, now).await;
        let has_no_space = matches!(copied, Err(CopyError::Unavailable(Unavailable::LowSpace)));
        if is_wanted() && (copied.is_ok() || has_no_space) {
            self.partition.take_marks(marks);
            self.leaders_start.set(Some(marks.start));
            if marks.start > self.start.get() {
                self.news.notify();
            }
        }
        let log = self.partition.log();
        match copied {
            Ok(()) | Err(CopyError::Unavailable(_)) => {}
            Err(CopyError::Overlap(_)) if log.size() == 0 => {}
            Err(_) => self.link.say(ToLeader::Damaged(self.id, log.end_offset())),
        }
        match copied {
            Ok(()) => self.stir(),
            Err(cause) => self.finish(Outcome::Failed(cause)),
        }
    }

    /// Whether the records just appended are old ones, and it is well on its way to the newest.
    pub fn is_gaining(&self, marks: Marks) -> bool {
        let (end, goal) = (self.partition.log().end_offset(), marks.high_watermark);
        let (first_end, first_goal) = self.outset.get().unwrap_or((end, goal));
        self.outset.set(Some((first_end, first_goal)));
        !self.has_ended.get() && end < goal && end.0 - first_end.0 >= 2 * (goal.0 - first_goal.0)
    }

    pub fn hold_credit(&self, bytes: usize) {
        let end = self.partition.log().end_offset();
        self.held.borrow_mut().push_back((end, bytes));
    }

    fn release_credit(&self, durable: Offset) {
        let mut held = self.held.borrow_mut();
        let flushed = held.partition_point(|&(end, _)| end <= durable);
        (self.link).release(held.drain(..flushed).map(|(_, bytes)| bytes).sum());
    }

    fn progress(&self) -> Progress {
        let log = self.partition.log();
        Progress {
            durable: match Guard::DurableReports.holds() {
                true => log.acknowledged_offset(),
                false => log.end_offset(),
            },
            start: self.start.get(),
            cleaned: log.cleaned_offset(),
        }
    }

    /// Passes any progress to `report`. Returns whether more is to come, and then wakes `task`.
    pub fn poll_progress(&self, task: &Context, report: impl FnOnce(ToLeader)) -> bool {
        if self.has_ended.get() {
            return false;
        }
        let progress = self.progress();
        if self.told.replace(Some(progress)) != Some(progress) {
            report(ToLeader::Report(self.id, progress));
        }
        let log = self.partition.log();
        // With `write.behind`, the last append may be committed before one that needs a flush.
        let next = log.acknowledged_offset();
        let is_due =
            next < log.end_offset() && log.poll_commit(log.ticket_for(next), task).is_pending();
        self.release_credit(if is_due { next } else { Offset::MAX });
        self.is_due.set(is_due);
        is_due
    }
}

impl Feed for Intake {
    fn stir(self: Rc<Self>) {
        if !self.has_ended.get() && !self.is_due.replace(true) {
            self.link.clone().watch(self);
        }
    }

    fn end(&self) {
        self.finish(Outcome::Superseded);
    }
}
