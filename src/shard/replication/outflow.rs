//! One stream at its leader, and the lanes in which a connection's streams take turns.
//!
//! A stream with something to send is in exactly one lane. Those that memory can serve never wait
//! for one that needs the disk, and neither kind for a throttled one.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::outlet::Outlet;
use crate::model::Offset;
use crate::partition::{Feed, Partition};
use crate::peer::{Marks, Pace, Stop, StreamId, ToFollower};
use crate::runtime::{self, Piece};
use crate::shard::replicas::SECOND_TRY_AFTER;
use crate::storage::{Found, Scrub, Unavailable, Want};

/// What a stream sends in its turn, but always a whole batch. Such a frame fits the follower's
/// standing buffer.
const TURN_BYTES: usize = 120 << 10;

type Lane = RefCell<VecDeque<Rc<Outflow>>>;

#[derive(Default)]
pub(super) struct Lanes {
    live: Lane,
    /// Cold streams that producers wait for.
    awaited: Lane,
    cold: Lane,
    throttled: Lane,
    /// The last batch may overdraw either.
    free_credit: Cell<i64>,
    throttled_credit: Cell<i64>,
    /// The most free credit that there has been.
    window: Cell<i64>,
}

pub(super) struct Outflow {
    id: StreamId,
    pub partition: Rc<Partition>,
    outlet: Rc<Outlet>,
    next: Cell<Offset>,
    told: Cell<Option<Marks>>,
    is_in_lane: Cell<bool>,
    has_ended: Cell<bool>,
}

impl Lanes {
    fn credit_of(&self, pace: Pace) -> &Cell<i64> {
        match pace {
            Pace::Free => &self.free_credit,
            Pace::Throttled => &self.throttled_credit,
        }
    }

    /// The lanes are polled after the reader that calls this, and so need no wake.
    pub fn credit(&self, pace: Pace, bytes: u32) {
        self.credit_of(pace)
            .update(|credit| credit.saturating_add(bytes.into()));
        self.window.update(|most| most.max(self.free_credit.get()));
    }

    pub fn has_live_work(&self) -> bool {
        self.free_credit.get() > 0 && !self.live.borrow().is_empty()
    }

    pub fn clear(&self) {
        for lane in [&self.live, &self.awaited, &self.cold, &self.throttled] {
            lane.take();
        }
    }
}

impl Outlet {
    pub fn read_live(&self) {
        let (lanes, mut pieces) = (&self.lanes, Vec::new());
        while lanes.has_live_work() {
            let stream = lanes.live.borrow_mut().pop_front().expect("just seen");
            let log = stream.partition.log();
            if stream.has_ended.get() {
                continue;
            } else if stream.next.get() >= log.end_offset() {
                // This tells the log where its reader waits.
                stream.partition.read_recent(stream.want(), &mut pieces);
                stream.send_marks();
            } else if self.shard.is_throttled(&stream.partition, self.caller.node) {
                lanes.throttled.borrow_mut().push_back(stream);
            } else if let Some(found) = stream.partition.read_recent(stream.want(), &mut pieces) {
                stream.send_records(found, &mut pieces, Pace::Free);
            } else if stream.partition.awaits(self.caller.node) {
                lanes.awaited.borrow_mut().push_back(stream);
            } else {
                lanes.cold.borrow_mut().push_back(stream);
            }
        }
    }

    /// Serves the other lanes. It is polled after the live one, and so needs no wake.
    pub async fn read_behind<T>(&self) -> T {
        let (lanes, credit) = (&self.lanes, &self.lanes.free_credit);
        let awaited = self.read_cold(&lanes.awaited, || credit.get() > 0);
        let cold = self.read_cold(&lanes.cold, || 2 * credit.get() > lanes.window.get());
        or(awaited, or(cold, self.read_throttled())).await
    }

    async fn read_cold<T>(&self, lane: &Lane, has_credit: impl Fn() -> bool) -> T {
        loop {
            let stream = self.next_in(lane, &has_credit).await;
            stream.read(Pace::Free).await;
        }
    }

    async fn read_throttled<T>(&self) -> T {
        let (lanes, throttle) = (&self.lanes, &self.shard.commons.leader_throttle);
        loop {
            let has_credit = || lanes.throttled_credit.get() > 0;
            let stream = self.next_in(&lanes.throttled, has_credit).await;
            let rate = || self.shard.leader_rate(&stream.partition, self.caller.node);
            throttle.wait(rate).await;
            throttle.charge(stream.read(Pace::Throttled).await);
        }
    }

    async fn next_in(&self, lane: &Lane, has_credit: impl Fn() -> bool) -> Rc<Outflow> {
        runtime::yield_if_due().await;
        self.work
            .until(|| !lane.borrow().is_empty() && has_credit())
            .await;
        lane.borrow_mut().pop_front().expect("waited for")
    }
}

impl Outflow {
    pub fn new(
        outlet: Rc<Outlet>,
        id: StreamId,
        partition: Rc<Partition>,
        next: Offset,
    ) -> Rc<Self> {
        Rc::new(Self {
            id,
            partition,
            outlet,
            next: Cell::new(next),
            told: Cell::new(None),
            is_in_lane: Cell::new(false),
            has_ended: Cell::new(false),
        })
    }

    fn want(&self) -> Want {
        Want {
            offset: self.next.get(),
            before: Offset::MAX,
            max_bytes: TURN_BYTES,
            at_least_one: true,
            files: true,
        }
    }

    /// Takes a turn that may need the disk. Returns the bytes sent.
    async fn read(self: Rc<Self>, pace: Pace) -> usize {
        let (partition, mut pieces) = (&self.partition, Vec::new());
        let read = async {
            let log = partition.log();
            if self.has_ended.get() || self.next.get() < log.start_offset() {
                return Err(Unavailable::Deleted);
            }
            log.commit(log.ticket_for(self.next.get())).await?;
            partition.read(self.want(), &mut pieces).await
        };
        let read = read.await;
        match read {
            _ if self.has_ended.get() => {}
            Ok(found) if found.next > self.next.get() => {
                self.outlet.work.notify();
                self.send_records(found, &mut pieces, pace);
                return found.bytes;
            }
            Err(Unavailable::Deleted) => self.stop(Stop::StartOver(partition.log().start_offset())),
            Err(Unavailable::Unreadable | Unavailable::Lost) => self.suspect(self.next.get()),
            _ => self.stop(Stop::NotNow),
        }
        0
    }

    /// Ends the stream, and looks at the batch that it could not pass. No follower gets past a
    /// damaged one before it is healed.
    pub fn suspect(&self, offset: Offset) {
        self.stop(Stop::NotNow);
        let (shard, partition) = (self.outlet.shard.clone(), self.partition.clone());
        runtime::spawn(async move {
            let log = partition.log();
            for pause in [Duration::ZERO, SECOND_TRY_AFTER] {
                runtime::sleep(pause).await;
                let is_stored = (log.start_offset()..log.committed_offset()).contains(&offset);
                if is_stored && Scrub::of(log, offset).is_some() {
                    // A scrub also finds what the checksum does not cover.
                    break;
                } else if !is_stored || partition.is_whole_at(offset).await {
                    return;
                }
            }
            shard.suspect(&partition, offset);
        });
    }

    /// Ends its turn.
    fn send_records(self: Rc<Self>, found: Found, pieces: &mut Vec<Piece>, pace: Pace) {
        let (outlet, marks) = (&self.outlet, self.partition.marks());
        outlet.say_with(&ToFollower::Records(self.id, marks, pace), pieces);
        (outlet.lanes.credit_of(pace)).update(|credit| credit - found.bytes as i64);
        outlet
            .shard
            .metrics
            .replication_bytes_out
            .add(found.bytes as u64);
        self.told.set(Some(marks));
        self.next.set(found.next);
        self.is_in_lane.set(false);
        if found.next < self.partition.log().end_offset() {
            self.stir();
        }
    }

    /// Ends its turn.
    fn send_marks(&self) {
        let marks = self.partition.marks();
        if self.told.replace(Some(marks)) != Some(marks) {
            self.outlet.say(&ToFollower::Marks(self.id, marks));
        }
        self.is_in_lane.set(false);
    }

    /// Returns whether it was still going.
    fn close(&self) -> bool {
        self.outlet.streams.borrow_mut().remove(&self.id);
        !self.has_ended.replace(true)
    }

    /// The follower has gone.
    pub fn leave(&self, silent_since: Instant) {
        if self.close() {
            self.partition.detach(self.outlet.caller.node, silent_since);
        }
    }

    fn stop(&self, stop: Stop) {
        self.leave(runtime::now());
        self.outlet.say_stop(self.id, stop, &self.partition);
    }
}

impl Feed for Outflow {
    fn stir(self: Rc<Self>) {
        if !self.has_ended.get() && !self.is_in_lane.replace(true) {
            let outlet = self.outlet.clone();
            outlet.lanes.live.borrow_mut().push_back(self);
            outlet.work.notify();
        }
    }

    fn end(&self) {
        if self.close() {
            self.outlet.say(&ToFollower::Stop(self.id, Stop::NotNow));
        }
    }
}
