//! Listing and describing transactions.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{self as describe, TopicData};
use kafka_protocol::messages::{ListTransactionsRequest, list_transactions_response as list};
use regex::bytes::Regex;

use super::Coordinator;
use super::state::{Phase, State};
use crate::group::{MAX_PATTERN_BYTES, Name, compile_pattern};
use crate::model::Timestamp;

/// Kafka knows these too, and never lists a transaction in either.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// Which transactions a list is to have.
pub struct Filter {
    phases: Vec<Phase>,
    producers: BTreeSet<i64>,
    /// Only those that began longer ago, unless this is negative.
    duration_ms: i64,
    pattern: Option<Regex>,
    pub unknown_states: Vec<Name>,
}

impl Filter {
    pub fn new(request: ListTransactionsRequest) -> Result<Self, ResponseError> {
        let pattern = request.transactional_id_pattern.filter(|p| !p.is_empty());
        let pattern = pattern.map(|pattern| {
            let compiled = (pattern.len() <= MAX_PATTERN_BYTES).then(|| compile_pattern(&pattern));
            (compiled.and_then(Result::ok)).ok_or(ResponseError::InvalidRegularExpression)
        });
        let mut asked = BTreeSet::from_iter(request.state_filters);
        let is_open = asked.is_empty();
        let mut phases = Vec::from(Phase::ALL.map(|(phase, _)| phase));
        phases.retain(|phase| asked.remove(&Name::from(phase.name())) || is_open);
        asked.retain(|name| !PASSING_STATES.contains(&name.as_str()));
        Ok(Self {
            phases,
            producers: request.producer_id_filters.iter().map(|id| id.0).collect(),
            duration_ms: request.duration_filter,
            pattern: pattern.transpose()?,
            unknown_states: asked.into_iter().collect(),
        })
    }

    fn admits(&self, id: &str, state: &State, now: Timestamp) -> bool {
        self.phases.contains(&state.phase)
            && (self.producers.is_empty() || self.producers.contains(&state.producer.id.0))
            && (self.duration_ms < 0 || now.0.saturating_sub(state.started.0) > self.duration_ms)
            && (self.pattern.as_ref()).is_none_or(|pattern| pattern.is_match(id.as_bytes()))
    }
}

impl Coordinator {
    pub fn list(
        &self,
        filter: &Filter,
        now: Timestamp,
    ) -> impl Iterator<Item = list::TransactionState> {
        let admitted = (self.ids.iter()).filter(move |(id, state)| filter.admits(id, state, now));
        admitted.map(|(id, state)| {
            list::TransactionState::default()
                .with_transactional_id(Name::from(id.to_string()).into())
                .with_producer_id(state.producer.id.0.into())
                .with_transaction_state(state.phase.name().into())
        })
    }

    /// Without the id.
    pub fn describe(&self, id: &str) -> Result<describe::TransactionState, ResponseError> {
        let state = (self.ids.get(id)).ok_or(ResponseError::TransactionalIdNotFound)?;
        let topics = state.topics().map(|(name, indexes)| {
            let topic = TopicData::default().with_topic(Name::from(name.to_owned()).into());
            topic.with_partitions(indexes)
        });
        Ok(describe::TransactionState::default()
            .with_transaction_state(state.phase.name().into())
            .with_transaction_timeout_ms(state.timeout_ms)
            .with_transaction_start_time_ms(state.started.0)
            .with_producer_id(state.producer.id.0.into())
            .with_producer_epoch(state.producer.epoch)
            .with_topics(topics.collect()))
    }
}
