//! What producers ask of their coordinator: to begin, to add partitions, and to end.

use kafka_protocol::ResponseError::{
    self, ConcurrentTransactions, InvalidProducerIdMapping, InvalidTxnState, ProducerFenced,
};

use super::Coordinator;
use super::state::{LAST_EPOCH, Member, NO_EPOCH, Phase, Protocol, State, weight_of, weight_of_id};
use crate::batch::{Identity, Outcome};
use crate::model::{Guard, ProducerId, Timestamp};

/// Each change writes all of a transaction's partitions again. More get `POLICY_VIOLATION`.
pub(super) const MAX_PARTITIONS: usize = 50_000;

impl Coordinator {
    /// Gives the id a new producer, which fences the last one. A producer that only needs another
    /// epoch says who it was, in `claimed`.
    pub fn init(
        &mut self,
        id: &str,
        timeout_ms: i32,
        claimed: Option<Identity>,
        now: Timestamp,
    ) -> Result<Identity, ResponseError> {
        let Some(old) = self.ids.get(id) else {
            let producer = Identity::new(self.take_id()?.0, 0);
            self.make_room(id, weight_of_id(id), now)?;
            self.store(id, Some(State::new(producer, timeout_ms, now)), now);
            return Ok(producer);
        };
        let is_retry = claimed.is_some() && claimed == old.predecessor();
        let is_holder = claimed.is_none_or(|claimed| claimed == old.producer);
        match old.phase {
            Phase::Prepare(_) => return Err(ConcurrentTransactions),
            Phase::Ongoing if is_holder => {
                self.decide(id, Outcome::Abort, Protocol::V2, now)?;
                return Err(ConcurrentTransactions);
            }
            Phase::Empty | Phase::Complete(_) if is_holder || is_retry => {}
            _ => return Err(ProducerFenced),
        }

        let mut state = State::new(old.producer, timeout_ms, now);
        if is_retry {
            (state.last_epoch, state.previous_id) = (old.last_epoch, old.previous_id);
        } else {
            state.last_epoch = claimed.map_or(NO_EPOCH, |claimed| claimed.epoch);
            if state.producer.epoch < LAST_EPOCH {
                state.producer.epoch += 1;
            } else {
                state.previous_id = state.producer.id;
                state.producer = Identity::new(self.take_id()?.0, 0);
            }
        }
        let producer = state.producer;
        self.store(id, Some(state), now);
        Ok(producer)
    }

    /// Puts the partitions in the producer's transaction, which begins with the first.
    pub fn add(
        &mut self,
        id: &str,
        producer: Identity,
        partitions: &[Member],
        now: Timestamp,
    ) -> Result<(), ResponseError> {
        let old = self.settled(id)?;
        old.check(producer)?;
        let mut new: Vec<_> = partitions.iter().filter(|m| !old.has(m)).cloned().collect();
        if old.phase == Phase::Ongoing && new.is_empty() {
            return Ok(());
        }
        new.sort_unstable();
        new.dedup();
        if old.partitions.len() + new.len() > MAX_PARTITIONS {
            return Err(ResponseError::PolicyViolation);
        }
        let mut state = old.clone();
        self.make_room(id, weight_of(&new), now)?;
        if state.phase != Phase::Ongoing {
            (state.phase, state.started) = (Phase::Ongoing, now);
        }
        state.partitions.extend(new);
        // Two sorted runs, which the stable sort only merges.
        state.partitions.sort();
        self.store(id, Some(state), now);
        Ok(())
    }

    /// Whether each of the partitions is in the producer's transaction.
    pub fn verify(
        &self,
        id: &str,
        producer: Identity,
        partitions: &[Member],
    ) -> Result<Vec<bool>, ResponseError> {
        self.known(id)?.check(producer)?;
        let state = self.settled(id)?;
        Ok(partitions.iter().map(|member| state.has(member)).collect())
    }

    /// Commits or aborts. Returns who the producer is from now on.
    pub fn end(
        &mut self,
        id: &str,
        producer: Identity,
        outcome: Outcome,
        protocol: Protocol,
        now: Timestamp,
    ) -> Result<Identity, ResponseError> {
        if protocol == Protocol::V1 {
            self.known(id)?.check(producer)?;
        }
        let state = self.settled(id)?;
        // Under V1 a retry cannot be told from the end of a transaction that added nothing.
        let may_be_retry = protocol == Protocol::V1
            || (state.protocol == Protocol::V2 && state.predecessor() == Some(producer));
        if may_be_retry && let Phase::Complete(decided) = state.phase {
            return (decided == outcome)
                .then_some(state.producer)
                .ok_or(InvalidTxnState);
        }
        state.check(producer)?;
        // A producer that aborts may not know whether a write has added its partition. The new
        // epoch keeps out one that is still on its way.
        if state.phase != Phase::Ongoing && (protocol, outcome) != (Protocol::V2, Outcome::Abort) {
            return Err(InvalidTxnState);
        }
        match Guard::EpochPerTransaction.holds() {
            true => self.decide(id, outcome, protocol, now),
            false => self.decide(id, outcome, Protocol::V1, now),
        }
    }

    /// Under V2 this raises the epoch, which is also how the coordinator fences a producer.
    pub(super) fn decide(
        &mut self,
        id: &str,
        outcome: Outcome,
        protocol: Protocol,
        now: Timestamp,
    ) -> Result<Identity, ResponseError> {
        let mut state = self.ids[id].clone();
        if protocol == Protocol::V2 {
            if state.producer.epoch >= LAST_EPOCH {
                state.next_id = self.take_id()?;
            }
            (state.last_epoch, state.previous_id) = (state.producer.epoch, ProducerId::NONE);
            state.producer.epoch = state.producer.epoch.saturating_add(1);
        }
        if state.phase != Phase::Ongoing {
            state.started = now;
        }
        (state.phase, state.protocol) = (Phase::Prepare(outcome), protocol);
        let successor = state.successor();
        self.store(id, Some(state), now);
        self.announce(id, now);
        Ok(successor)
    }

    fn known(&self, id: &str) -> Result<&State, ResponseError> {
        self.ids.get(id).ok_or(InvalidProducerIdMapping)
    }

    /// The state, unless markers are on their way.
    fn settled(&self, id: &str) -> Result<&State, ResponseError> {
        let state = self.known(id)?;
        match state.phase {
            Phase::Prepare(_) => Err(ConcurrentTransactions),
            _ => Ok(state),
        }
    }
}

impl State {
    fn check(&self, producer: Identity) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            return Err(InvalidProducerIdMapping);
        }
        (producer == self.producer)
            .then_some(())
            .ok_or(ProducerFenced)
    }
}
