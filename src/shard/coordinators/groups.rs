//! A core's group coordinators: their deadlines, and the requests that wait for other members.

use std::convert::Infallible;
use std::ops::Deref;
use std::rc::Rc;

use futures_lite::future::or;
use kafka_protocol::ResponseError;
use tokio::sync::oneshot;

use super::host::ENDED;
use super::{Host, Machine, Seats};
use crate::batch::Spool;
use crate::config::Config;
use crate::group::{
    Answer, Coordinator, MAX_NAME_BYTES, Memory, Name, OFFSETS_TOPIC, Unreadable, Waiter, World,
};
use crate::model::{HashMap, Timestamp, random_uuid};
use crate::runtime::{self, sleep_until, yield_if_due};
use crate::shard::Shard;

pub(in crate::shard) struct Coordinators {
    pub(super) memory: Memory,
    pub(super) seats: Seats<Groups>,
}

/// One partition's.
pub(in crate::shard) struct Groups {
    coordinator: Coordinator,
    parked: HashMap<Waiter, oneshot::Sender<Answer>>,
    waiters: u64,
}

impl Coordinators {
    pub fn new(config: &Config) -> Self {
        Self {
            memory: Memory::new(config.groups.memory_bytes_per_core),
            seats: Seats::default(),
        }
    }
}

impl Deref for Groups {
    type Target = Coordinator;

    fn deref(&self) -> &Coordinator {
        &self.coordinator
    }
}

impl Machine for Groups {
    const TOPIC: &str = OFFSETS_TOPIC;

    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.coordinators.seats
    }

    fn new(shard: &Shard) -> Self {
        let seed = random_uuid().as_u64_pair();
        Self {
            coordinator: Coordinator::new(shard.coordinators.memory.clone(), seed.0 ^ seed.1),
            parked: HashMap::default(),
            waiters: 0,
        }
    }

    fn load(&mut self, batch: &[u8]) -> Result<(), Unreadable> {
        self.coordinator.load(batch)
    }

    async fn resume(&mut self, shard: &Shard) {
        for id in self.coordinator.group_ids() {
            shard.in_world(|world| self.coordinator.resume(world, &id));
            yield_if_due().await;
        }
    }

    fn spool(&self) -> &Spool {
        &self.coordinator.outbox.spool
    }

    fn spool_mut(&mut self) -> &mut Spool {
        &mut self.coordinator.outbox.spool
    }

    async fn work(host: &Rc<Host<Self>>, shard: &Rc<Shard>) -> Infallible {
        loop {
            let wake = host.peek().next_wake();
            let moved = host.work.until(|| host.peek().next_wake() != wake);
            match wake {
                Some(wake) => or(sleep_until(wake), moved).await,
                None => moved.await,
            }
            while host.run(shard, Coordinator::expire).await == Ok(true) {
                yield_if_due().await;
            }
        }
    }

    fn end(&mut self) {
        self.parked.clear();
    }
}

impl Host<Groups> {
    /// Like [`Self::change`], and passes on the answers to parked requests.
    pub async fn run<T>(
        &self,
        shard: &Shard,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        let act = |groups: &mut Groups, world: World| act(&mut groups.coordinator, world);
        self.run_with_parked(shard, act).await
    }

    async fn run_with_parked<T>(
        &self,
        shard: &Shard,
        act: impl FnOnce(&mut Groups, World) -> T,
    ) -> Result<T, ResponseError> {
        let changed = self.change(|groups| {
            let wake = groups.next_wake();
            let result = shard.in_world(|world| act(groups, world));
            for (waiter, answer) in groups.coordinator.outbox.answers.drain(..) {
                let sender = groups.parked.remove(&waiter);
                // Its client may have left.
                let _ = sender.expect("answered once").send(answer);
            }
            if groups.next_wake() != wake {
                self.work.notify();
            }
            result
        });
        changed.await
    }

    /// Like [`Self::run`], and waits for the waiter's answer.
    async fn park(
        &self,
        shard: &Shard,
        act: impl FnOnce(&mut Coordinator, World, Waiter),
    ) -> Result<Answer, ResponseError> {
        let (sender, answer) = oneshot::channel();
        let parked = self.run_with_parked(shard, |groups, world| {
            groups.waiters += 1;
            groups.parked.insert(Waiter(groups.waiters), sender);
            act(&mut groups.coordinator, world, Waiter(groups.waiters));
        });
        parked.await?;
        answer.await.map_err(|_| ENDED)
    }
}

impl Shard {
    pub(in crate::shard) fn start_coordinators(self: &Rc<Self>) {
        runtime::spawn(self.clone().follow_topic::<Groups>());
        runtime::spawn(self.clone().expire_offsets());
        runtime::spawn(self.clone().drop_offsets_of_deleted_topics());
        runtime::spawn(self.clone().measure_lag());
    }

    /// Runs `act` on the group's coordinator, and returns once all that it saw is committed.
    pub async fn coordinate<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        let host = self.groups_of(group).await?;
        let result = host.run(self, act).await?;
        host.settle().await.map(|()| result)
    }

    /// Like [`Self::coordinate`], for offsets, which are refused unless they can be written.
    pub async fn coordinate_write<T>(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World) -> T,
    ) -> Result<T, ResponseError> {
        self.groups_of(group).await?.check_commits()?;
        self.coordinate(group, act).await
    }

    /// Deletes a large group's offsets in steps. Nobody can join it in between.
    pub async fn delete_group(&self, id: &Name) -> Result<(), ResponseError> {
        let host = self.groups_of(id).await?;
        let shed = |groups: &mut Groups| self.in_world(|world| groups.coordinator.shed(world, id));
        host.change_in_steps(shed).await?;
        let result = host.run(self, |all, world| all.delete(world, id)).await?;
        host.settle().await.and(result)
    }

    /// Like [`Self::coordinate`], for a request that is answered through the outbox.
    pub async fn park(
        &self,
        group: &str,
        act: impl FnOnce(&mut Coordinator, World, Waiter),
    ) -> Result<Answer, ResponseError> {
        let host = self.groups_of(group).await?;
        let answer = host.park(self, act).await?;
        host.settle().await.map(|()| answer)
    }

    /// Like [`Self::coordinate`], for each of this core's coordinators. One that is out of service
    /// fails the call.
    pub async fn coordinate_all(
        &self,
        mut act: impl FnMut(&Coordinator),
    ) -> Result<(), ResponseError> {
        self.inspect_all(|groups: &Groups| act(groups)).await
    }

    pub(in crate::shard) async fn groups_of(
        &self,
        group: &str,
    ) -> Result<Rc<Host<Groups>>, ResponseError> {
        if group.len() > MAX_NAME_BYTES {
            return Err(ResponseError::InvalidGroupId);
        }
        self.host_of(group).await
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
}
