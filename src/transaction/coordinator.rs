//! The transactional ids of one partition: storing and loading them, their deadlines, and their
//! memory.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::record;
use super::state::{LAST_EPOCH, Member, Phase, Protocol, State, weight_of, weight_of_id};
use crate::batch::{self, Identity, Outcome, Spool};
use crate::group::Unreadable;
use crate::model::{ProducerId, Timestamp};
use crate::runtime::{Charge, Meter};

/// What the coordinators of one core may hold. At the limit, the ids that have been idle longest
/// expire early. A coordinator that has none refuses to grow, with `COORDINATOR_NOT_AVAILABLE`.
#[derive(Clone)]
pub struct Memory {
    pub used: Meter,
    pub limit: usize,
    /// Each coordinator may hold this much, whatever the others have taken.
    pub floor: usize,
}

/// A transaction whose outcome is decided. Once its record is committed, each partition gets a
/// marker, and then [`Coordinator::complete`] is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub id: Rc<str>,
    pub producer: Identity,
    pub outcome: Outcome,
    pub protocol: Protocol,
    pub partitions: Vec<Member>,
}

type Queue = BTreeSet<(Timestamp, Rc<str>)>;

pub struct Coordinator {
    pub(super) ids: BTreeMap<Rc<str>, State>,
    /// Each id is in one of these: by its timeout, its start, and its last change.
    ongoing: Queue,
    preparing: Queue,
    idle: Queue,
    memory: Memory,
    held: (usize, Charge),
    spare_id: Option<ProducerId>,
    wants_id: bool,
    pub spool: Spool,
    pub endings: Vec<Ending>,
}

impl Coordinator {
    pub fn new(memory: Memory) -> Self {
        Self {
            ids: BTreeMap::new(),
            ongoing: Queue::new(),
            preparing: Queue::new(),
            idle: Queue::new(),
            held: (0, memory.used.charge(0)),
            memory,
            spare_id: None,
            wants_id: false,
            spool: Spool::default(),
            endings: Vec::new(),
        }
    }

    /// Replays one batch of the log. After the last, call [`Self::resume`].
    pub fn load(&mut self, batch: &[u8]) -> Result<(), Unreadable> {
        // A marker here says nothing about any id.
        if batch::verify(batch)?.is_control() {
            return Ok(());
        }
        let mut result = Ok(());
        batch::for_each_record(batch, |record| {
            let replayed = record::decode_key(record.key.unwrap_or_default()).and_then(|id| {
                if let Some(id) = id {
                    self.replay(id, record.value.map(record::decode_value).transpose()?);
                }
                Ok(())
            });
            if let Err(cause) = replayed {
                result = Err(Unreadable::Record(record.offset, cause));
            }
        })?;
        result
    }

    /// Asks again for the markers of the transactions that an earlier coordinator decided.
    pub fn resume(&mut self, now: Timestamp) {
        for (_, id) in self.preparing.clone() {
            self.announce(&id, now);
        }
    }

    /// Every partition of an [`Ending`] has its marker.
    pub fn complete(&mut self, id: &str, now: Timestamp) {
        let mut state = self.ids[id].clone();
        let Phase::Prepare(outcome) = state.phase else {
            panic!("only a decided transaction has markers");
        };
        if state.next_id != ProducerId::NONE {
            state.previous_id = state.producer.id;
            state.producer = state.successor();
            state.next_id = ProducerId::NONE;
        }
        (state.phase, state.partitions) = (Phase::Complete(outcome), Vec::new());
        self.store(id, Some(state), now);
    }

    /// Aborts one transaction that is past its timeout, or forgets one id that has been idle for
    /// `idle_ms`. Returns whether there was one.
    pub fn expire(&mut self, idle_ms: i64, now: Timestamp) -> bool {
        let due = |queue: &Queue, after: i64| {
            let (time, id) = queue.first()?;
            (time.0.saturating_add(after) <= now.0).then(|| id.clone())
        };
        if let Some(id) = due(&self.ongoing, 0) {
            // It fails only for want of a producer id, and is repeated when that comes.
            return (self.decide(&id, Outcome::Abort, Protocol::V2, now)).is_ok();
        }
        (due(&self.idle, idle_ms).map(|id| self.store(&id, None, now))).is_some()
    }

    /// How many transactions have begun and lack markers, and when the oldest began.
    pub fn open(&self) -> (usize, Option<Timestamp>) {
        let ids = self.ongoing.iter().chain(&self.preparing);
        let oldest = ids.map(|(_, id)| self.ids[id].started).min();
        (self.ongoing.len() + self.preparing.len(), oldest)
    }

    /// Whether a call about the id could get `CONCURRENT_TRANSACTIONS` again.
    pub fn must_wait(&self, id: &str) -> bool {
        let state = self.ids.get(id);
        let may_need_id = state.is_none_or(|state| state.producer.epoch >= LAST_EPOCH);
        (self.wants_id && may_need_id) || matches!(state.map(|s| s.phase), Some(Phase::Prepare(_)))
    }

    /// A call waits for [`Self::supply_id`].
    pub fn wants_id(&self) -> bool {
        self.wants_id
    }

    /// `id` is one that no producer has had.
    pub fn supply_id(&mut self, id: ProducerId) {
        (self.spare_id, self.wants_id) = (Some(id), false);
    }

    pub(super) fn take_id(&mut self) -> Result<ProducerId, ResponseError> {
        self.wants_id = self.spare_id.is_none();
        (self.spare_id.take()).ok_or(ResponseError::ConcurrentTransactions)
    }

    /// Asks for the markers of a transaction that is decided.
    pub(super) fn announce(&mut self, id: &str, now: Timestamp) {
        let (id, state) = self.ids.get_key_value(id).expect("a known id");
        let Phase::Prepare(outcome) = state.phase else {
            panic!("only a decided transaction has markers");
        };
        let ending = Ending {
            id: id.clone(),
            producer: state.producer,
            outcome,
            protocol: state.protocol,
            partitions: state.partitions.clone(),
        };
        match ending.partitions.is_empty() {
            true => self.complete(&ending.id, now),
            false => self.endings.push(ending),
        }
    }

    /// Lets other idle ids expire early, until `id` can grow by `bytes`.
    pub(super) fn make_room(
        &mut self,
        id: &str,
        bytes: usize,
        now: Timestamp,
    ) -> Result<(), ResponseError> {
        // After a load the core may be far over its limit, and one call does not pay for all that.
        let goal = self.held.0.saturating_sub(2 * bytes);
        while self.memory.used.get() + bytes > self.memory.limit
            && self.held.0 + bytes > self.memory.floor
            && (self.held.0 > goal || goal == 0)
        {
            let oldest = self.idle.iter().find(|(_, other)| **other != *id).cloned();
            let (_, oldest) = oldest.ok_or(ResponseError::CoordinatorNotAvailable)?;
            self.store(&oldest, None, now);
        }
        Ok(())
    }

    /// Every change goes through here.
    pub(super) fn store(&mut self, id: &str, mut state: Option<State>, now: Timestamp) {
        if let Some(state) = &mut state {
            state.updated = now;
        }
        let encode = |key: &mut _, value: &mut _| record::encode(id, state.as_ref(), key, value);
        self.spool.write(now, encode);
        self.spool.may_cut();
        self.replay(id, state);
    }

    fn replay(&mut self, id: &str, state: Option<State>) {
        let weight = |state: &State| weight_of_id(id) + weight_of(&state.partitions);
        let mut held = self.held.0;
        let id = match self.ids.remove_entry(id) {
            Some((id, old)) => {
                let (queue, time) = self.place_of(&old);
                queue.remove(&(time, id.clone()));
                held -= weight(&old);
                id
            }
            None => id.into(),
        };
        if let Some(state) = state {
            let (queue, time) = self.place_of(&state);
            queue.insert((time, id.clone()));
            held += weight(&state);
            self.ids.insert(id, state);
        }
        self.held = (held, self.memory.used.charge(held));
    }

    fn place_of(&mut self, state: &State) -> (&mut Queue, Timestamp) {
        match state.phase {
            Phase::Ongoing => {
                let timeout = state.started.0.saturating_add(state.timeout_ms.into());
                (&mut self.ongoing, Timestamp(timeout))
            }
            Phase::Prepare(_) => (&mut self.preparing, state.started),
            Phase::Empty | Phase::Complete(_) => (&mut self.idle, state.updated),
        }
    }
}
