//! A core's group coordinators: one for each partition of `__consumer_offsets` that it leads.

mod host;
mod lag;
mod load;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use host::Host;
use kafka_protocol::ResponseError;
pub use lag::LagBoard;

use super::Shard;
use crate::config::Config;
use crate::group::{
    Answer, Coordinator, MAX_NAME_BYTES, Memory, OFFSETS_TOPIC, Waiter, World, place_of,
};
use crate::metadata::{Image, Topic};
use crate::model::{PartitionId, Timestamp};
use crate::partition::Declined;
use crate::runtime::{self, Signal};

/// Most loads are over sooner than a client would try again, so a request waits this long for one.
const LOAD_PATIENCE: Duration = Duration::from_millis(250);

/// After a failure. The pause doubles, up to the second value, while loads keep failing.
const RELOAD_PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

/// After the partition has lacked replicas or its lease, which is no fault of this core.
const REPLICAS_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Coordinators {
    memory: Memory,
    /// The offsets topic that `seats` follows.
    topic: RefCell<Option<Arc<Topic>>>,
    seats: RefCell<BTreeMap<i32, Rc<Seat>>>,
    /// A seat has been added, or its state has changed.
    changed: Signal,
}

/// A partition that this core leads.
struct Seat {
    id: PartitionId,
    state: RefCell<Result<Rc<Host>, ResponseError>>,
    is_retired: Cell<bool>,
    retired: Signal,
}

impl Coordinators {
    pub fn new(config: &Config) -> Self {
        Self {
            memory: Memory::new(config.groups.memory_bytes_per_core),
            topic: RefCell::default(),
            seats: RefCell::default(),
            changed: Signal::default(),
        }
    }

    fn follows(&self, image: &Image) -> bool {
        self.topic.borrow().as_ref().map(Arc::as_ptr) == image.topic(OFFSETS_TOPIC).map(Arc::as_ptr)
    }

    fn loaded(&self) -> Vec<Rc<Host>> {
        let seats = self.seats.borrow();
        (seats.values().flat_map(|seat| seat.state.borrow().clone())).collect()
    }
}

impl Shard {
    pub(super) fn start_coordinators(self: &Rc<Self>, board: LagBoard) {
        runtime::spawn(self.clone().follow_offsets_topic());
        runtime::spawn(self.clone().expire_offsets());
        runtime::spawn(self.clone().drop_offsets_of_deleted_topics());
        runtime::spawn(self.clone().post_commits(board.clone()));
        runtime::spawn(self.clone().measure_lag(board));
    }

    /// Runs `act` on the group's coordinator, and returns once all that it saw is committed.
    pub async fn coordinate<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        let host = self.host_of(group).await?;
        let result = host.run(self, act).await?;
        host.settle().await.map(|()| result)
    }

    /// Like [`Self::coordinate`], for a request that is refused unless it can be written.
    pub async fn coordinate_write<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        self.host_of(group).await?.check_writable()?;
        self.coordinate(group, act).await
    }

    /// Like [`Self::coordinate`], for a request that is answered through the outbox.
    pub async fn park(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World, Waiter),
    ) -> Result<Answer, ResponseError> {
        let host = self.host_of(group).await?;
        let answer = host.park(self, act).await?;
        host.settle().await.map(|()| answer)
    }

    /// Like [`Self::coordinate`], for each of this core's coordinators. One that is out of service
    /// fails the call.
    pub async fn coordinate_all(
        &self,
        mut act: impl FnMut(&Coordinator),
    ) -> Result<(), ResponseError> {
        let topic = self.image().topic(OFFSETS_TOPIC).cloned();
        let led = topic.iter().flat_map(|topic| self.led(topic));
        for id in led.collect::<Vec<_>>() {
            let host = self.host(id).await?;
            host.run(self, |coordinator, _| act(coordinator)).await?;
            host.settle().await?;
            runtime::yield_if_due().await;
        }
        Ok(())
    }

    fn led(&self, topic: &Topic) -> impl Iterator<Item = PartitionId> {
        let (partitions, broker) = (topic.partitions_with_ids(), Some(self.broker_id()));
        partitions.filter_map(move |(id, p)| (p.leader_broker() == broker).then_some(id))
    }

    async fn host_of(&self, group: &str) -> Result<Rc<Host>, ResponseError> {
        if group.len() > MAX_NAME_BYTES {
            return Err(ResponseError::InvalidGroupId);
        }
        let id = self.image().topic(OFFSETS_TOPIC).and_then(|topic| {
            let index = place_of(group, topic.partitions.len())?;
            let is_led = topic.partitions[index].leader_broker() == Some(self.broker_id());
            let (topic, index) = (topic.id, index as i32);
            is_led.then_some(PartitionId { topic, index })
        });
        self.host(id.ok_or(ResponseError::NotCoordinator)?).await
    }

    async fn host(&self, id: PartitionId) -> Result<Rc<Host>, ResponseError> {
        const LOADING: ResponseError = ResponseError::CoordinatorLoadInProgress;
        let state = || match self.coordinators.seats.borrow().get(&id.index) {
            Some(seat) if seat.id == id => seat.state.borrow().clone(),
            _ => Err(LOADING),
        };
        let is_known = || !matches!(state(), Err(LOADING));
        if !is_known() {
            let known = self.coordinators.changed.until(is_known);
            Box::pin(runtime::timeout(LOAD_PATIENCE, known)).await;
        }
        state()
    }

    fn in_world<T>(&self, act: impl FnOnce(World) -> T) -> T {
        act(World {
            now: runtime::now(),
            wall: Timestamp::now(),
            config: &self.config,
            live: &self.live(),
            image: &self.image(),
        })
    }

    async fn follow_offsets_topic(self: Rc<Self>) {
        let all = &self.coordinators;
        while self.wait_for_image(|image| !all.follows(image)).await {
            let topic = self.image().topic(OFFSETS_TOPIC).cloned();
            let mut before = all.seats.take();
            for id in topic.iter().flat_map(|topic| self.led(topic)) {
                let is_kept = before.get(&id.index).is_some_and(|seat| seat.id == id);
                let kept = is_kept.then(|| before.remove(&id.index)).flatten();
                let seat = kept.unwrap_or_else(|| self.take_seat(id));
                all.seats.borrow_mut().insert(id.index, seat);
            }
            for seat in before.into_values() {
                seat.is_retired.set(true);
                seat.retired.notify();
            }
            all.topic.replace(topic);
        }
    }

    fn take_seat(self: &Rc<Self>, id: PartitionId) -> Rc<Seat> {
        let seat = Rc::new(Seat {
            id,
            state: RefCell::new(Err(ResponseError::CoordinatorLoadInProgress)),
            is_retired: Cell::new(false),
            retired: Signal::default(),
        });
        let (shard, taken) = (self.clone(), seat.clone());
        runtime::spawn(async move {
            let retirement = taken.retired.until(|| taken.is_retired.get());
            or(retirement, shard.occupy(&taken)).await;
            shard.set_state(&taken, Err(ResponseError::NotCoordinator));
        });
        seat
    }

    /// Loads the partition and serves it, and after a failure starts over.
    async fn occupy(&self, seat: &Seat) {
        let [mut pause, longest] = RELOAD_PAUSE;
        loop {
            let cause = match self.load_coordinator(seat.id).await {
                Ok(host) => {
                    pause = RELOAD_PAUSE[0];
                    self.set_state(seat, Ok(host.clone()));
                    anyhow::Error::from(host.serve(self).await)
                }
                Err(cause) => cause,
            };
            self.set_state(seat, Err(ResponseError::CoordinatorNotAvailable));
            if let Some(Declined::NotLeader | Declined::TooFewInSync) = cause.downcast_ref() {
                runtime::sleep(REPLICAS_PAUSE).await;
            } else {
                let index = seat.id.index;
                tracing::error!(
                    "The groups of {OFFSETS_TOPIC}-{index} are out of service: {cause:#}"
                );
                runtime::sleep(pause).await;
                pause = longest.min(2 * pause);
            }
            self.set_state(seat, Err(ResponseError::CoordinatorLoadInProgress));
        }
    }

    fn set_state(&self, seat: &Seat, state: Result<Rc<Host>, ResponseError>) {
        if let Ok(host) = seat.state.replace(state) {
            host.end();
        }
        self.coordinators.changed.notify();
    }
}
