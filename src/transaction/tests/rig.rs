//! A coordinator with a clock and a log of its own.

use kafka_protocol::ResponseError;

use crate::batch::{Identity, Outcome};
use crate::model::{ProducerId, Timestamp};
use crate::runtime::Meter;
use crate::transaction::{Coordinator, Ending, Member, Memory, Protocol};

pub const TIMEOUT_MS: i32 = 60_000;
pub const IDLE_MS: i64 = 1_000_000;

pub type Answer<T> = Result<T, ResponseError>;

pub struct Rig {
    pub now: Timestamp,
    pub memory: Memory,
    pub coordinator: Coordinator,
    /// The batches that are committed.
    pub log: Vec<Vec<u8>>,
    next_id: i64,
}

/// Of the topic `t`.
pub fn members(indexes: &[i32]) -> Vec<Member> {
    indexes.iter().map(|&index| ("t".into(), index)).collect()
}

impl Rig {
    pub fn new() -> Self {
        Self::with_memory(usize::MAX / 2)
    }

    pub fn with_memory(limit: usize) -> Self {
        let (used, floor) = (Meter::default(), 0);
        let memory = Memory { used, limit, floor };
        Self {
            now: Timestamp(1_700_000_000_000),
            coordinator: Coordinator::new(memory.clone()),
            memory,
            log: Vec::new(),
            next_id: 0,
        }
    }

    /// Supplies a producer id if the call needs one. They count from 0.
    pub fn act<T>(&mut self, act: impl Fn(&mut Coordinator, Timestamp) -> T) -> T {
        let result = act(&mut self.coordinator, self.now);
        if !self.coordinator.wants_id() {
            return result;
        }
        self.coordinator.supply_id(ProducerId(self.next_id));
        self.next_id += 1;
        act(&mut self.coordinator, self.now)
    }

    pub fn init_as(&mut self, id: &str, claimed: Option<Identity>) -> Answer<Identity> {
        self.act(|all, now| all.init(id, TIMEOUT_MS, claimed, now))
    }

    /// This and the following are for the id `a`.
    pub fn init(&mut self) -> Answer<Identity> {
        self.init_as("a", None)
    }

    pub fn add(&mut self, producer: Identity, indexes: &[i32]) -> Answer<()> {
        self.act(|all, now| all.add("a", producer, &members(indexes), now))
    }

    pub fn end(&mut self, producer: Identity, outcome: Outcome, by: Protocol) -> Answer<Identity> {
        self.act(|all, now| all.end("a", producer, outcome, by, now))
    }

    /// The state's name, and the producer.
    pub fn state(&self) -> (String, Identity) {
        let state = self.coordinator.describe("a").unwrap();
        let producer = Identity::new(state.producer_id.0, state.producer_epoch);
        (state.transaction_state.to_string(), producer)
    }

    /// Returns the transactions whose markers were due.
    pub fn deliver(&mut self) -> Vec<Ending> {
        self.flush();
        let endings = std::mem::take(&mut self.coordinator.endings);
        for ending in &endings {
            self.coordinator.complete(&ending.id, self.now);
        }
        endings
    }

    pub fn pass(&mut self, ms: impl Into<i64>) {
        self.now.0 += ms.into();
        while self.act(|all, now| all.expire(IDLE_MS, now)) {}
    }

    pub fn flush(&mut self) {
        self.log.extend(self.coordinator.spool.take_batches());
    }

    /// Loses what is not flushed, and loads the rest.
    pub fn crash(&mut self) {
        self.coordinator = Coordinator::new(self.memory.clone());
        assert_eq!(self.memory.used.get(), 0, "memory that nothing holds");
        for batch in &self.log {
            self.coordinator.load(batch).unwrap();
        }
        self.coordinator.resume(self.now);
    }

    pub fn restart(&mut self) {
        self.flush();
        let before = self.coordinator.ids.clone();
        self.crash();
        assert_eq!(self.coordinator.ids, before, "the log holds the state");
    }
}
