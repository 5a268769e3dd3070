//! Takes a load through warm-up, measurement and drain. Each connection is a task on this thread.

use std::{
    cell::RefCell,
    rc::Rc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{bail, ensure};
use rustix::time::{ClockId, clock_gettime};
use tokio::{task::JoinSet, time::sleep_until};

use super::{
    committers::Committers,
    consumers::Consumers,
    producers::Producers,
    progress::Progress,
    tally::Counts,
    target::{Target, may_be_leader_change},
    transactors::Transactors,
    transit::Transit,
};
use crate::{
    client::Error,
    model::{Offset, Timestamp},
};

/// How often progress is shown and stalls are looked for.
const TICK: Duration = Duration::from_millis(200);

/// Between the tasks of one side of a load.
pub type Shared<T> = Rc<RefCell<T>>;

pub type Tasks = JoinSet<anyhow::Result<()>>;

pub fn shared<T>(side: T) -> Shared<T> {
    Rc::new(RefCell::new(side))
}

/// Producers, consumers, or both with the batches in transit between them; or else committers
/// or transactors.
#[derive(Default)]
pub struct Load {
    pub producers: Option<Shared<Producers>>,
    pub consumers: Option<Shared<Consumers>>,
    pub transit: Option<Shared<Transit>>,
    pub committers: Option<Shared<Committers>>,
    pub transactors: Option<Shared<Transactors>>,
    /// Each ends once it may send no more and has its replies.
    pub writers: Tasks,
    /// The consumers' tasks, which can be given up at any time.
    readers: Tasks,
    /// How often the connections were replaced because leaders had changed.
    pub leader_changes: u64,
    /// The first failure that may mean such a change. The writers' requests are awaited.
    interruption: Option<anyhow::Error>,
}

/// Where a phase ends, unless the records run out before.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub time: Option<Duration>,
    /// Produced since the run began. They are counted at each tick.
    pub records: Option<u64>,
}

pub struct Timing {
    pub warm_up: Limit,
    pub duration: Option<Duration>,
}

/// The clocks and counters at one moment.
pub struct Snapshot {
    pub at: Instant,
    pub wall: SystemTime,
    /// Of this process, in user and kernel mode.
    pub cpu: Duration,
    pub produced: Counts,
    pub consumed: Counts,
    /// Offsets or transactions.
    pub committed: Counts,
}

pub struct Outcome {
    /// The start and end of the measured time.
    pub window: [Snapshot; 2],
    /// The start of the warm-up and the end of the drain.
    pub whole: [Snapshot; 2],
    /// Due by the end of the window, but never sent.
    pub unsent_records: u64,
}

impl Load {
    /// Starts the producers and consumers on connections to the leaders. `ends` are those of the
    /// logs. No producer sends before this thread next waits.
    pub async fn connect(&mut self, target: &Target, ends: &[Offset]) -> anyhow::Result<()> {
        let transit = self.transit.as_ref();
        if let Some(consumers) = &self.consumers {
            if let Some(transit) = transit {
                (transit.borrow_mut()).restart(ends, consumers.borrow().groups());
            }
            Consumers::start(consumers, transit, target, &mut self.readers).await?;
        }
        if let Some(producers) = &self.producers {
            Producers::start(producers, transit, target, &mut self.writers).await?;
        }
        Ok(())
    }

    pub async fn run(
        &mut self,
        target: &mut Target,
        timing: &Timing,
        progress: &mut Progress,
    ) -> anyhow::Result<Outcome> {
        let first = self.snapshot();
        if let Some(producers) = &self.producers {
            (producers.borrow_mut().pace).start(first.at, Timestamp::now());
        }
        if timing.warm_up.time != Some(Duration::ZERO) {
            progress.begin("warming up");
            self.drive(target, timing.warm_up, progress).await?;
            ensure!(!self.is_done(), "the records ran out during the warm-up");
            self.forget_latencies();
        }

        progress.begin("measuring");
        let (start, time, records) = (self.snapshot(), timing.duration, None);
        self.drive(target, Limit { time, records }, progress)
            .await?;
        let end = self.snapshot();

        let stop = |all: &Shared<Producers>| all.borrow_mut().stop(end.at);
        let unsent_records = self.producers.as_ref().map_or(0, stop);
        (self.committers.iter()).for_each(|all| all.borrow_mut().is_stopped = true);
        (self.transactors.iter()).for_each(|all| all.borrow_mut().stop());
        if self.producers.is_some() || self.consumers.is_none() {
            progress.begin("draining");
            // Latencies still count, or a stall at the end of the window would go unseen.
            self.drive(target, Limit::default(), progress).await?;
        }
        self.readers = Tasks::new();
        Ok(Outcome {
            window: [start, end],
            whole: [first, self.snapshot()],
            unsent_records,
        })
    }

    /// Returns at the limit, or when nothing is left to do. It follows changes of leader.
    pub async fn drive(
        &mut self,
        target: &mut Target,
        limit: Limit,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        let until = limit.time.map(|time| Instant::now() + time);
        let mut next_tick = Instant::now() + TICK;
        let emptied = self.transit.as_ref().map(|it| it.borrow().emptied.clone());
        let emptied = emptied.unwrap_or_default();
        loop {
            if let Some(cause) = self.interruption.take_if(|_| self.writers.is_empty()) {
                let ends = target.follow(cause).await?;
                self.connect(target, &ends).await?;
                self.leader_changes += 1;
            }
            let now = Instant::now();
            if self.is_done() || until.is_some_and(|until| now >= until) {
                return Ok(());
            }
            if now >= next_tick {
                next_tick = now + TICK;
                self.check_transit(now, target.timeout)?;
                let counts = self.snapshot();
                match (&self.producers, &self.consumers) {
                    (Some(_), _) => progress.show_load(counts.produced),
                    (None, Some(_)) => progress.show_load(counts.consumed),
                    (None, None) => progress.show_commits(counts.committed.requests),
                }
                if (limit.records).is_some_and(|most| counts.produced.records >= most) {
                    return Ok(());
                }
            }
            let is_written = self.writers.is_empty();
            let ended = tokio::select! {
                Some(ended) = self.writers.join_next() => ended,
                Some(ended) = self.readers.join_next() => ended,
                () = emptied.notified(), if is_written => continue,
                () = sleep_until(next_tick.min(until.unwrap_or(next_tick)).into()) => continue,
            };
            ended?.or_else(|error| self.interrupt(error))?;
        }
    }

    /// Fails unless the load can go on after `error`.
    fn interrupt(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        let can_follow = match &self.producers {
            Some(producers) => producers.borrow().can_follow_leaders(),
            None => self.consumers.is_some(),
        };
        // What other connections meet after the first failure follows from it.
        let follows = self.interruption.is_some() && error.is::<Error>();
        if !(can_follow && (follows || may_be_leader_change(&error))) {
            return Err(error);
        }
        (self.producers.iter()).for_each(|all| all.borrow_mut().pause());
        self.readers = Tasks::new();
        self.interruption.get_or_insert(error);
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.writers.is_empty()
            && match &self.transit {
                Some(transit) => transit.borrow().is_empty(),
                None => self.readers.is_empty(),
            }
    }

    fn check_transit(&self, now: Instant, timeout: Duration) -> anyhow::Result<()> {
        let transit = self.transit.as_ref().filter(|_| !self.readers.is_empty());
        if let Some((sent, partition)) = transit.and_then(|transit| transit.borrow().oldest())
            && now - sent >= timeout
        {
            bail!(
                "a batch sent to partition {partition} was not fetched within {timeout:?}; \
                 it is held up or lost, or retention or compaction has removed it"
            );
        }
        Ok(())
    }

    fn forget_latencies(&self) {
        (self.producers.iter()).for_each(|all| all.borrow_mut().tally.latencies.reset());
        (self.consumers.iter()).for_each(|all| all.borrow_mut().tally.latencies.reset());
        (self.committers.iter()).for_each(|all| all.borrow_mut().tally.latencies.reset());
        (self.transit.iter()).for_each(|all| all.borrow_mut().latencies.reset());
        if let Some(all) = &self.transactors {
            all.borrow_mut().tally.latencies.reset();
            all.borrow_mut().whole_latencies.reset();
        }
    }

    fn snapshot(&self) -> Snapshot {
        let produced = self.producers.as_ref().map(|all| all.borrow().tally.counts);
        let consumed = self.consumers.as_ref().map(|all| all.borrow().tally.counts);
        let offsets = self
            .committers
            .as_ref()
            .map(|all| all.borrow().tally.counts);
        let transactions = (self.transactors.as_ref()).map(|all| all.borrow().tally.counts);
        let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into();
        Snapshot {
            at: Instant::now(),
            wall: SystemTime::now(),
            cpu: cpu.unwrap_or_default(),
            produced: produced.unwrap_or_default(),
            consumed: consumed.unwrap_or_default(),
            committed: offsets.or(transactions).unwrap_or_default(),
        }
    }
}
