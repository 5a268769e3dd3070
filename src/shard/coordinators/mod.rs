//! A core's coordinators, of groups and of transactions alike: one for each partition of their
//! topic that it leads.

mod groups;
mod host;
mod lag;
mod load;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
pub(super) use groups::{Coordinators, Groups};
pub(super) use host::Host;
use kafka_protocol::ResponseError;

use super::Shard;
use crate::batch::Spool;
use crate::group::{Unreadable, place_of};
use crate::metadata::{Image, Topic};
use crate::model::PartitionId;
use crate::partition::Declined;
use crate::runtime::{self, Signal};

/// Most loads are over sooner than a client would try again, so a request waits this long for one.
const LOAD_PATIENCE: Duration = Duration::from_millis(250);

/// After a failure. The pause doubles, up to the second value, while loads keep failing.
const RELOAD_PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

/// After the partition has lacked replicas or its lease, which is no fault of this core.
const REPLICAS_PAUSE: Duration = Duration::from_millis(200);

/// The state of one partition, as a [`Host`] runs it.
pub(super) trait Machine: Sized + 'static {
    const TOPIC: &str;

    fn seats(shard: &Shard) -> &Seats<Self>;

    fn new(shard: &Shard) -> Self;

    /// Replays one batch of the log.
    fn load(&mut self, batch: &[u8]) -> Result<(), Unreadable>;

    /// Follows the last [`Self::load`].
    async fn resume(&mut self, shard: &Shard);

    fn spool(&self) -> &Spool;

    fn spool_mut(&mut self) -> &mut Spool;

    /// Whether there are records, or [`Self::work`] has something to do.
    fn has_work(&self) -> bool {
        self.spool().has_records()
    }

    /// Carries out the effects other than records, for as long as the host serves.
    async fn work(host: &Rc<Host<Self>>, shard: &Rc<Shard>) -> Infallible;

    /// Fails the requests that it holds.
    fn end(&mut self) {}
}

pub(super) struct Seats<M> {
    /// The topic that `seats` follows.
    topic: RefCell<Option<Arc<Topic>>>,
    seats: RefCell<BTreeMap<i32, Rc<Seat<M>>>>,
    /// A seat has been added, or its state has changed.
    changed: Signal,
}

/// A partition that this core leads.
struct Seat<M> {
    id: PartitionId,
    state: RefCell<Result<Rc<Host<M>>, ResponseError>>,
    is_retired: Cell<bool>,
    retired: Signal,
}

impl<M> Default for Seats<M> {
    fn default() -> Self {
        Self {
            topic: RefCell::default(),
            seats: RefCell::default(),
            changed: Signal::default(),
        }
    }
}

impl<M: Machine> Seats<M> {
    fn follows(&self, image: &Image) -> bool {
        self.topic.borrow().as_ref().map(Arc::as_ptr) == image.topic(M::TOPIC).map(Arc::as_ptr)
    }

    pub fn loaded(&self) -> Vec<Rc<Host<M>>> {
        let seats = self.seats.borrow();
        (seats.values().flat_map(|seat| seat.state.borrow().clone())).collect()
    }
}

impl Shard {
    /// Looks at each of this core's coordinators of one kind, and returns once all that it saw is
    /// committed. One that is out of service fails the call.
    pub(super) async fn inspect_all<M: Machine>(
        &self,
        mut look: impl FnMut(&M),
    ) -> Result<(), ResponseError> {
        let topic = self.image().topic(M::TOPIC).cloned();
        let led = topic.iter().flat_map(|topic| self.led(topic));
        for id in led.collect::<Vec<_>>() {
            let host = self.host(id).await?;
            look(&host.peek());
            host.settle().await?;
            runtime::yield_if_due().await;
        }
        Ok(())
    }

    fn led(&self, topic: &Topic) -> impl Iterator<Item = PartitionId> {
        let (partitions, broker) = (topic.partitions_with_ids(), Some(self.broker_id()));
        partitions.filter_map(move |(id, p)| (p.leader_broker() == broker).then_some(id))
    }

    pub(super) async fn host_of<M: Machine>(
        &self,
        key: &str,
    ) -> Result<Rc<Host<M>>, ResponseError> {
        let id = self.image().topic(M::TOPIC).and_then(|topic| {
            let index = place_of(key, topic.partitions.len())?;
            let is_led = topic.partitions[index].leader_broker() == Some(self.broker_id());
            let (topic, index) = (topic.id, index as i32);
            is_led.then_some(PartitionId { topic, index })
        });
        self.host(id.ok_or(ResponseError::NotCoordinator)?).await
    }

    pub(super) async fn host<M: Machine>(
        &self,
        id: PartitionId,
    ) -> Result<Rc<Host<M>>, ResponseError> {
        const LOADING: ResponseError = ResponseError::CoordinatorLoadInProgress;
        let state = || match M::seats(self).seats.borrow().get(&id.index) {
            Some(seat) if seat.id == id => seat.state.borrow().clone(),
            _ => Err(LOADING),
        };
        let is_known = || !matches!(state(), Err(LOADING));
        if !is_known() {
            let known = M::seats(self).changed.until(is_known);
            Box::pin(runtime::timeout(LOAD_PATIENCE, known)).await;
        }
        state()
    }

    pub(super) async fn follow_topic<M: Machine>(self: Rc<Self>) {
        let all = M::seats(&self);
        while self.wait_for_image(|image| !all.follows(image)).await {
            let topic = self.image().topic(M::TOPIC).cloned();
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

    fn take_seat<M: Machine>(self: &Rc<Self>, id: PartitionId) -> Rc<Seat<M>> {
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
    async fn occupy<M: Machine>(self: &Rc<Self>, seat: &Seat<M>) {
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
                let (topic, index) = (M::TOPIC, seat.id.index);
                tracing::error!("The coordinator of {topic}-{index} is out of service: {cause:#}");
                runtime::sleep(pause).await;
                pause = longest.min(2 * pause);
            }
            self.set_state(seat, Err(ResponseError::CoordinatorLoadInProgress));
        }
    }

    fn set_state<M: Machine>(&self, seat: &Seat<M>, state: Result<Rc<Host<M>>, ResponseError>) {
        if let Ok(host) = seat.state.replace(state) {
            host.end();
        }
        M::seats(self).changed.notify();
    }
}
