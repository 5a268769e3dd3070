//! A follower's connection to one leader: it takes in records, and reports what is durable.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_lite::future::or;

use super::intake::{Intake, Outcome};
use super::{Broken, Silence};
use crate::model::{BrokerId, Guard, PartitionId, Timestamp};
use crate::peer::{self, Pace, Stop, StreamId, ToFollower, ToLeader};
use crate::runtime::{self, Frames, Signal, Socket};
use crate::shard::Shard;

/// The credit of all throttled streams. That much may pass a throttle at once.
const THROTTLED_CREDIT: u32 = 256 << 10;

/// A connection without streams is closed after this many pings.
const IDLE_PINGS: u32 = 60;

#[derive(Default)]
pub(super) struct Link {
    intakes: RefCell<BTreeMap<StreamId, Rc<Intake>>>,
    serial: Cell<u64>,
    /// Messages that wait for the socket.
    out: RefCell<Vec<u8>>,
    /// The streams with appends that are not reported yet.
    watched: RefCell<Vec<Rc<Intake>>>,
    /// Bytes that are in the logs, and whose credit the leader has not got back.
    owed: Cell<usize>,
    /// Credit that streams which catch up keep until they have flushed, so that the live ones'
    /// commits do not queue behind long writes. Half of all credit stops the leader's cold lane.
    held: Cell<usize>,
    /// Like `owed` for throttled streams, with the last one's partition.
    owed_throttled: Cell<Option<(usize, PartitionId)>>,
    is_answered: Cell<bool>,
    /// The socket is not being read, so the leader cannot be heard.
    is_appending: Cell<bool>,
    silence: Silence,
    work: Signal,
}

impl Shard {
    pub(super) fn link_to(self: &Rc<Self>, leader: BrokerId) -> Rc<Link> {
        let mut links = self.links.by_leader.borrow_mut();
        let link = links.entry(leader).or_insert_with(|| {
            let link = Rc::<Link>::default();
            runtime::spawn(self.clone().keep_link(leader, link.clone()));
            link
        });
        link.clone()
    }

    async fn keep_link(self: Rc<Self>, leader: BrokerId, link: Rc<Link>) {
        let mut idle_pings = 0;
        let pings = link
            .silence
            .outlast(self.config.broker_session_timeout, || {
                idle_pings = (idle_pings + 1) * u32::from(link.intakes.borrow().is_empty());
                if link.is_appending.get() {
                    link.silence.reset();
                }
                // Without pings, the leader closes it.
                if idle_pings < IDLE_PINGS {
                    link.say(ToLeader::Ping);
                }
            });
        let Err(cause) = or(link.run(&self, leader), async { Err(pings.await) }).await;
        self.links.by_leader.borrow_mut().remove(&leader);
        link.watched.take();
        let intakes = link.intakes.take();
        let (mut troubles, cause) = (self.links.troubles.borrow_mut(), cause.to_string());
        let is_news = troubles.insert(leader, cause.clone()).as_ref() != Some(&cause);
        if !intakes.is_empty() && (is_news || link.is_answered.get()) {
            tracing::info!(
                "Broker {} cannot follow broker {leader}: {cause}",
                self.broker_id()
            );
        }
        for intake in intakes.into_values() {
            intake.finish(Outcome::Stopped(Stop::NotNow, None));
        }
    }
}

impl Link {
    pub fn next_id(&self) -> StreamId {
        StreamId(self.serial.replace(self.serial.get() + 1))
    }

    pub fn add(&self, intake: Rc<Intake>) {
        self.intakes.borrow_mut().insert(intake.id, intake);
    }

    pub fn remove(&self, id: StreamId) {
        self.intakes.borrow_mut().remove(&id);
    }

    pub fn watch(&self, intake: Rc<Intake>) {
        self.watched.borrow_mut().push(intake);
        self.work.notify();
    }

    pub fn release(&self, bytes: usize) {
        self.held.update(|held| held - bytes);
        self.owed.update(|owed| owed + bytes);
    }

    pub fn say(&self, message: ToLeader) {
        peer::encode(&mut self.out.borrow_mut(), &message, 0);
        self.work.notify();
    }

    async fn run(&self, shard: &Shard, leader: BrokerId) -> Result<Infallible, Broken> {
        let socket = shard.greet(leader, peer::REPLICATION_KEY).await?;

        let window = shard.memory.stream_credit;
        self.say(ToLeader::Credit(Pace::Free, window));
        self.say(ToLeader::Credit(Pace::Throttled, THROTTLED_CREDIT));
        let talk = or(self.report(&socket, window), self.pay_throttled(shard));
        let outcome = or(self.receive(shard, &socket), talk).await;
        socket.close();
        outcome
    }

    async fn receive(&self, shard: &Shard, socket: &Socket) -> Result<Infallible, Broken> {
        let memory = match Guard::OwnMemory.holds() {
            true => &shard.memory.replication,
            false => &shard.memory.requests,
        };
        // A batch is as large as the leader's settings allow.
        let mut frames = Frames::new(memory, i32::MAX as usize);
        loop {
            self.is_appending.set(true);
            let now = Timestamp::now();
            while let Some(frame) = frames.frame()? {
                let (message, batches) = peer::decode(frame)?;
                self.take(shard, message, batches, now).await?;
                frames.advance(frame.len());
                runtime::yield_if_due().await;
            }
            frames.make_room().await?;
            self.is_appending.set(false);
            if !frames.fill(socket).await? {
                return Err(Broken::Closed);
            }
            self.silence.reset();
        }
    }

    async fn take(
        &self,
        shard: &Shard,
        message: ToFollower,
        batches: &[u8],
        now: Timestamp,
    ) -> Result<(), Broken> {
        // What comes for a stream that has ended is from a leader that no longer counts.
        let intake = |id| self.intakes.borrow().get(&id).cloned();
        match message {
            ToFollower::Answer(answer) => {
                answer.map_err(Broken::Refused)?;
                self.is_answered.set(true);
            }
            ToFollower::Ping => {}
            ToFollower::Records(id, marks, pace) => {
                let intake = intake(id);
                if let Some(intake) = intake.clone() {
                    intake.receive(marks, batches, now).await;
                }
                #[cfg(test)]
                crate::sim::observer::count("copied frames");
                shard.metrics.replication_bytes_in.add(batches.len() as u64);
                match (pace, intake) {
                    (Pace::Free, Some(intake)) if intake.is_gaining(marks) => {
                        let room = shard.memory.stream_credit as usize / 2 - self.held.get();
                        let kept = room.min(batches.len());
                        intake.hold_credit(kept);
                        self.held.update(|held| held + kept);
                        self.owed.update(|owed| owed + batches.len() - kept);
                    }
                    (Pace::Free, _) => self.owed.update(|owed| owed + batches.len()),
                    (Pace::Throttled, None) => {
                        self.say(ToLeader::Credit(pace, batches.len() as u32))
                    }
                    (Pace::Throttled, Some(intake)) => {
                        let owed = self.owed_throttled.get().map_or(0, |(owed, _)| owed);
                        self.owed_throttled
                            .set(Some((owed + batches.len(), intake.partition.id)));
                    }
                }
                self.work.notify();
            }
            ToFollower::Marks(id, marks) => {
                if let Some(intake) = intake(id) {
                    intake.receive(marks, &[], now).await;
                }
            }
            ToFollower::Stop(id, stop) => {
                let producers = match stop {
                    Stop::StartOver(_) => Some(peer::decode(batches)?.0),
                    _ => None,
                };
                if let Some(intake) = intake(id) {
                    intake.finish(Outcome::Stopped(stop, producers));
                }
            }
        }
        Ok(())
    }

    async fn report(&self, socket: &Socket, window: u32) -> Result<Infallible, Broken> {
        let mut spare = Vec::new();
        loop {
            poll_fn(|task| self.poll_news(task, window)).await;
            let messages = self.out.replace(spare);
            spare = socket.send(messages).await?;
        }
    }

    fn poll_news(&self, task: &Context, window: u32) -> Poll<()> {
        if self.is_answered.get() {
            let out = &mut *self.out.borrow_mut();
            (self.watched.borrow_mut()).retain(|intake| {
                intake.poll_progress(task, |report| peer::encode(out, &report, 0))
            });
            // Credit travels with the reports, unless the leader could run short before the next.
            let least = if out.is_empty() {
                window as usize / 4
            } else {
                1
            };
            if self.owed.get() >= least {
                peer::encode(
                    out,
                    &ToLeader::Credit(Pace::Free, self.owed.take() as u32),
                    0,
                );
            }
            if !out.is_empty() {
                return Poll::Ready(());
            }
        }
        // It is polled after `receive`, and so needs no wake for the answer.
        self.work.register(task.waker());
        Poll::Pending
    }

    /// The follower's throttle works by holding credit back.
    async fn pay_throttled<T>(&self, shard: &Shard) -> T {
        loop {
            self.work
                .until(|| self.owed_throttled.get().is_some())
                .await;
            let (bytes, partition) = self.owed_throttled.take().expect("waited for");
            let throttle = &shard.commons.follower_throttle;
            throttle.charge(bytes);
            throttle.wait(|| shard.follower_rate(partition)).await;
            self.say(ToLeader::Credit(Pace::Throttled, bytes as u32));
        }
    }
}
