//! The event loop: one thread drives every connection through warm-up, measurement and drain.

use std::{
    io,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{bail, ensure};
use rustix::time::{ClockId, clock_gettime};

use super::{
    committers::Committers,
    consumers::Consumers,
    poller::Poller,
    producers::Producers,
    progress::Progress,
    routes::{Surplus, routes},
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

/// Producers, consumers, or both with the batches in transit between them; or else committers
/// or transactors.
#[derive(Default)]
pub struct Load {
    pub producers: Option<Producers>,
    pub consumers: Option<Consumers>,
    pub transit: Option<Transit>,
    pub committers: Option<Committers>,
    pub transactors: Option<Transactors>,
    /// How often the connections were replaced because leaders had changed.
    pub leader_changes: u64,
    /// The first failure that may mean such a change. The requests under way are awaited.
    interruption: Option<anyhow::Error>,
}

pub struct Timing {
    pub warm_up: Duration,
    /// Without one, the load runs until its records run out.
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
    /// Gives the producers and consumers connections to the leaders. `ends` are those of the logs.
    pub fn connect(&mut self, target: &mut Target, ends: &[Offset]) -> anyhow::Result<()> {
        let surplus = match self.consumers {
            Some(_) => Surplus::FewerConnections,
            None => Surplus::SharePartitions,
        };
        let Target {
            cluster,
            topic,
            connections,
            timeout,
        } = target;
        let routes = routes(topic, *connections, surplus);
        if let Some(producers) = &mut self.producers {
            producers.connect(cluster, topic, &routes, *timeout)?;
        }
        if let Some(consumers) = &mut self.consumers {
            consumers.connect(cluster, topic, &routes)?;
        }
        if let Some(transit) = &mut self.transit {
            transit.restart(ends);
        }
        Ok(())
    }

    fn poller(&self) -> io::Result<Poller> {
        let poller = Poller::new()?;
        let producing = self.producers.iter().flat_map(Producers::links);
        let consuming = self.consumers.iter().flat_map(Consumers::links);
        let committing = self.committers.iter().flat_map(Committers::links);
        let transacting = self.transactors.iter().flat_map(Transactors::links);
        let links = producing
            .chain(consuming)
            .chain(committing)
            .chain(transacting);
        for (token, link) in links.enumerate() {
            poller.watch(link, token)?;
        }
        Ok(poller)
    }

    pub fn run(
        &mut self,
        target: &mut Target,
        timing: &Timing,
        progress: &mut Progress,
    ) -> anyhow::Result<Outcome> {
        let mut poller = self.poller()?;
        let mut drive = |load: &mut Self, phase, length: Option<Duration>| {
            progress.begin(phase);
            let until = length.map(|length| Instant::now() + length);
            load.persist(&mut poller, target, until, progress)
        };

        let first = self.snapshot();
        if let Some(producers) = &mut self.producers {
            producers.pace.start(first.at, Timestamp::now());
        }
        if !timing.warm_up.is_zero() {
            drive(self, "warming up", Some(timing.warm_up))?;
            ensure!(!self.is_done(), "the records ran out during the warm-up");
            self.forget_latencies();
        }

        let start = self.snapshot();
        drive(self, "measuring", timing.duration)?;
        let end = self.snapshot();

        let mut unsent_records = 0;
        if let Some(producers) = &mut self.producers {
            unsent_records = producers.pace.stop(end.at) * producers.records_per_request();
            // Latencies still count, or a stall at the end of the window would go unseen.
            drive(self, "draining", None)?;
        }
        if let Some(committers) = &mut self.committers {
            committers.stop();
            drive(self, "draining", None)?;
        }
        if let Some(transactors) = &mut self.transactors {
            transactors.stop();
            drive(self, "draining", None)?;
        }
        Ok(Outcome {
            window: [start, end],
            whole: [first, self.snapshot()],
            unsent_records,
        })
    }

    /// Runs unmeasured until nothing is left to do.
    pub fn finish(&mut self, target: &mut Target, progress: &mut Progress) -> anyhow::Result<()> {
        self.persist(&mut self.poller()?, target, None, progress)
    }

    /// Drives the load through changes of leader.
    fn persist(
        &mut self,
        poller: &mut Poller,
        target: &mut Target,
        until: Option<Instant>,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        while let Some(cause) = self.drive(poller, until, target.timeout, progress)? {
            let ends = target.follow(cause)?;
            self.connect(target, &ends)?;
            self.leader_changes += 1;
            *poller = self.poller()?;
        }
        Ok(())
    }

    /// Returns at `until`, when nothing is left to do, or with what has interrupted the load.
    fn drive(
        &mut self,
        poller: &mut Poller,
        until: Option<Instant>,
        timeout: Duration,
        progress: &mut Progress,
    ) -> anyhow::Result<Option<anyhow::Error>> {
        let first_consumer = self.producers.as_ref().map_or(0, |all| all.links().len());
        let mut next_tick = Instant::now() + TICK;
        loop {
            let now = Instant::now();
            if until.is_some_and(|until| now >= until) {
                return Ok(None);
            }
            if now >= next_tick {
                next_tick = now + TICK;
                self.check_stalls(now, timeout)?;
                let Snapshot {
                    produced,
                    consumed,
                    committed,
                    ..
                } = self.snapshot();
                match (&self.producers, &self.consumers) {
                    (Some(_), _) => progress.show_load(produced),
                    (None, Some(_)) => progress.show_load(consumed),
                    (None, None) => progress.show_commits(committed.requests),
                }
            }
            let sent = self
                .producers
                .as_mut()
                .map(|all| all.send_all(now, self.transit.as_mut()));
            let next_due = match sent.unwrap_or(Ok(None)) {
                Ok(next_due) => next_due,
                Err(error) => self.interrupt(error).map(|()| None)?,
            };
            if self.interruption.is_some() {
                if self
                    .producers
                    .as_ref()
                    .and_then(Producers::oldest)
                    .is_none()
                {
                    return Ok(self.interruption.take());
                }
            } else if self.is_done() {
                return Ok(None);
            }

            let next_retry = self.transactors.as_mut().map(|all| all.retry(now));
            let deadline = next_due
                .into_iter()
                .chain(next_retry.transpose()?.flatten())
                .chain(until)
                .fold(next_tick, Instant::min);
            for (token, readiness) in poller.wait(deadline)? {
                if let Some(committers) = &mut self.committers {
                    committers.serve(token, readiness)?;
                    continue;
                }
                if let Some(transactors) = &mut self.transactors {
                    transactors.serve(token, readiness)?;
                    continue;
                }
                let transit = self.transit.as_mut();
                let served = match (
                    token.checked_sub(first_consumer),
                    &mut self.producers,
                    &mut self.consumers,
                ) {
                    (None, Some(producers), _) => producers.serve(token, readiness, transit),
                    (Some(_), ..) if self.interruption.is_some() => Ok(()),
                    (Some(index), _, Some(consumers)) => consumers.serve(index, readiness, transit),
                    _ => unreachable!("every token is a link's"),
                };
                served.or_else(|error| self.interrupt(error))?;
            }
        }
    }

    /// Fails unless the load can go on after `error`.
    fn interrupt(&mut self, error: anyhow::Error) -> anyhow::Result<()> {
        // After the first refusal, those of later sequences and the like follow from it.
        let follows = self.interruption.is_some() && error.is::<Error>();
        let can_follow = self
            .producers
            .as_ref()
            .is_none_or(Producers::can_follow_leaders);
        if !(can_follow && (follows || may_be_leader_change(&error))) {
            return Err(error);
        }
        self.producers.iter_mut().for_each(Producers::pause);
        self.interruption.get_or_insert(error);
        Ok(())
    }

    fn is_done(&self) -> bool {
        match &self.producers {
            Some(producers) => {
                producers.is_done() && self.transit.as_ref().and_then(Transit::oldest).is_none()
            }
            None => {
                self.consumers.as_ref().is_none_or(Consumers::is_done)
                    && self.committers.as_ref().is_none_or(Committers::is_done)
                    && self.transactors.as_ref().is_none_or(Transactors::is_done)
            }
        }
    }

    fn check_stalls(&self, now: Instant, timeout: Duration) -> anyhow::Result<()> {
        let produce = self.producers.as_ref().and_then(Producers::oldest);
        let commit = self.committers.as_ref().and_then(Committers::oldest);
        let transact = self.transactors.as_ref().and_then(Transactors::oldest);
        if let Some((sent, address)) = produce.or(commit).or(transact) {
            ensure!(
                now - sent < timeout,
                Error::Timeout(address.clone(), timeout)
            );
        }
        // Consumers that follow a slow producer are rightly left waiting.
        if let Some(transit) = &self.transit {
            if let Some((sent, partition)) = transit.oldest()
                && now - sent >= timeout
            {
                bail!("a batch sent to partition {partition} was not fetched within {timeout:?}");
            }
        } else if let Some((since, address)) = self.consumers.as_ref().and_then(Consumers::oldest) {
            ensure!(
                now - since < timeout,
                "{address} sent no records within {timeout:?}"
            );
        }
        Ok(())
    }

    fn forget_latencies(&mut self) {
        let produce = self.producers.as_mut().map(|all| &mut all.tally.latencies);
        let fetch = self.consumers.as_mut().map(|all| &mut all.tally.latencies);
        let transit = self.transit.as_mut().map(|all| &mut all.latencies);
        let commit = self.committers.as_mut().map(|all| &mut all.tally.latencies);
        for latencies in [produce, fetch, transit, commit].into_iter().flatten() {
            latencies.reset();
        }
        if let Some(transactors) = &mut self.transactors {
            transactors.tally.latencies.reset();
            transactors.whole_latencies.reset();
        }
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            at: Instant::now(),
            wall: SystemTime::now(),
            cpu: clock_gettime(ClockId::ProcessCPUTime)
                .try_into()
                .unwrap_or_default(),
            produced: self
                .producers
                .as_ref()
                .map(|all| all.tally.counts)
                .unwrap_or_default(),
            committed: self
                .committers
                .as_ref()
                .map(|all| all.tally.counts)
                .or(self.transactors.as_ref().map(|all| all.tally.counts))
                .unwrap_or_default(),
            consumed: self
                .consumers
                .as_ref()
                .map(|all| all.tally.counts)
                .unwrap_or_default(),
        }
    }
}
