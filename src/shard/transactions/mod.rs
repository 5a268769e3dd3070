//! A core's part in transactions: its coordinators, one for each partition of
//! `__transaction_state` that it leads, and the calls between those and the partitions' leaders.

mod calls;
mod enlist;
mod line;
mod markers;
mod upkeep;

use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

pub(super) use calls::Mailboxes;
use futures_lite::future::or;
use kafka_protocol::ResponseError::{self, ConcurrentTransactions};

use super::Shard;
use super::coordinators::{Host, Machine, Seats};
use crate::batch::Spool;
use crate::group::{MAX_NAME_BYTES, Unreadable};
use crate::model::{Guard, ProducerId, Timestamp};
use crate::runtime::{self, Meter};
use crate::transaction::{Coordinator, Memory, STATE_TOPIC};

/// A request waits this long for its producer's last markers. Then it gets
/// `CONCURRENT_TRANSACTIONS`, and its client tries again after a pause.
const MARKER_PATIENCE: Duration = Duration::from_millis(500);

/// After the controller has not answered a request for producer ids.
const SUPPLY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Transactions {
    seats: Seats<Coordinator>,
    memory: Meter,
    /// What is left of the block that the controller last gave this core.
    producer_ids: tokio::sync::Mutex<Range<i64>>,
    lines: line::Lines,
}

impl Machine for Coordinator {
    const TOPIC: &str = STATE_TOPIC;

    fn seats(shard: &Shard) -> &Seats<Self> {
        &shard.transactions.seats
    }

    fn new(shard: &Shard) -> Self {
        let count = (shard.image().topic(STATE_TOPIC)).map_or(1, |topic| topic.partitions.len());
        // A quarter of the share is kept for the floors.
        let share = shard.memory.transactional_ids;
        Self::new(Memory {
            used: shard.transactions.memory.clone(),
            limit: share - share / 4,
            floor: share / 4 / count,
        })
    }

    fn load(&mut self, batch: &[u8]) -> Result<(), Unreadable> {
        self.load(batch)
    }

    async fn resume(&mut self, _: &Shard) {
        if Guard::MarkersResume.holds() {
            self.resume(Timestamp::now());
        }
    }

    fn spool(&self) -> &Spool {
        &self.spool
    }

    fn spool_mut(&mut self) -> &mut Spool {
        &mut self.spool
    }

    fn has_work(&self) -> bool {
        self.spool.has_records() || self.wants_id() || !self.endings.is_empty()
    }

    async fn work(host: &Rc<Host<Self>>, shard: &Rc<Shard>) -> Infallible {
        or(shard.send_markers(host), shard.supply_ids(host)).await
    }
}

impl Shard {
    pub(super) fn start_transactions(self: &Rc<Self>) {
        runtime::spawn(self.clone().follow_topic::<Coordinator>());
        runtime::spawn(self.clone().answer_other_cores());
        runtime::spawn(self.clone().expire_transactions());
        runtime::spawn(self.clone().watch_producers());
    }

    /// Runs `act` on the id's coordinator, and returns once all that it saw is committed. While it
    /// fails with `CONCURRENT_TRANSACTIONS`, it is repeated for a short time.
    pub async fn transact<T>(
        &self,
        id: &str,
        mut act: impl FnMut(&mut Coordinator, Timestamp) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let host = self.coordinator_of(id).await?;
        let mut deadline = None;
        loop {
            host.check_writable()?;
            let result = host.change(|all| act(all, Timestamp::now())).await?;
            if matches!(result, Err(ConcurrentTransactions)) {
                let deadline = *deadline.get_or_insert_with(|| runtime::now() + MARKER_PATIENCE);
                // A new producer's abort of a transaction without partitions is over at once.
                let is_clear = host.until(|| !host.peek().must_wait(id));
                let patience = deadline.saturating_duration_since(runtime::now());
                if !patience.is_zero() && runtime::timeout(patience, is_clear).await.is_some() {
                    continue;
                }
            }
            return host.settle().await.and(result);
        }
    }

    /// Like [`Self::transact`], for a request that changes nothing and does not wait for markers.
    pub async fn inspect_transaction<T>(
        &self,
        id: &str,
        look: impl FnOnce(&Coordinator) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        let host = self.coordinator_of(id).await?;
        let result = look(&host.peek());
        host.settle().await.and(result)
    }

    /// Looks at each of this core's coordinators. One that is out of service fails the call.
    pub async fn inspect_transactions(
        &self,
        look: impl FnMut(&Coordinator),
    ) -> Result<(), ResponseError> {
        self.inspect_all(look).await
    }

    async fn coordinator_of(&self, id: &str) -> Result<Rc<Host<Coordinator>>, ResponseError> {
        if id.is_empty() || id.len() > MAX_NAME_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        self.host_of(id).await
    }

    /// One that no producer has had. It fails while the controller cannot give more.
    pub async fn next_producer_id(&self) -> Option<ProducerId> {
        let mut block = self.transactions.producer_ids.lock().await;
        if block.is_empty() {
            *block = self.controller.allocate_producer_ids().await.ok()?;
        }
        block.next().map(ProducerId)
    }

    async fn supply_ids(&self, host: &Host<Coordinator>) -> Infallible {
        loop {
            host.work.until(|| host.peek().wants_id()).await;
            match self.next_producer_id().await {
                Some(id) => host.advance(|all| {
                    all.supply_id(id);
                    // A timeout that needs it must not lose it to new producers again and again.
                    all.expire(i64::MAX, Timestamp::now());
                }),
                None => runtime::sleep(SUPPLY_PAUSE).await,
            }
        }
    }
}
