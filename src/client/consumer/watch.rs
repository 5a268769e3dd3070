//! When a consumer asks for metadata, about which topics, and what it makes of the answer. No I/O.

use std::{collections::BTreeSet, time::Instant};

use super::{
    retry::Retry,
    settings::Settings,
    state::{MAX_TOPIC_BYTES, State},
};
use crate::client::{Error, metadata::Metadata};

/// The topics to ask about, or `None` for all.
pub type Question = Option<Vec<String>>;

#[derive(Debug, Default)]
pub struct Watch {
    is_asking: bool,
    /// When the last answer is `metadata.max.age.ms` old.
    expiry: Option<Instant>,
    failures: Retry,
    /// Spaces out questions whose answers do not help.
    pace: Retry,
    /// A question after this time starts the pace afresh.
    calm: Option<Instant>,
}

impl Watch {
    /// The question to ask now, if there is one.
    pub fn question(&mut self, state: &mut State, now: Instant) -> Option<Question> {
        state.wants_metadata |= self.expiry.take_if(|expiry| *expiry <= now).is_some();
        if self.is_asking || !state.wants_metadata || self.pace.waits(now).is_some() {
            return None;
        }
        state.wants_metadata = false;
        if self.calm.is_some_and(|calm| calm <= now) {
            self.pace.succeed();
        }
        let assigned = state.assignment.iter().map(|it| &*it.name.topic);
        let subscribed = state.topics().into_iter().flatten().map(|name| &**name);
        let led = state.group.led.keys().map(String::as_str);
        let named = BTreeSet::from_iter(assigned.chain(subscribed).chain(led));
        let wants_all = (state.subscription.as_ref()).is_some_and(|it| it.pattern.is_some());
        self.is_asking = wants_all || !named.is_empty();
        let names = || named.into_iter().map(str::to_owned).collect();
        self.is_asking.then(|| (!wants_all).then(names))
    }

    /// When [`Self::question`] may have one, if nothing else happens.
    pub fn next(&self, state: &State, now: Instant) -> Option<Instant> {
        match state.wants_metadata {
            _ if self.is_asking => None,
            true => self.pace.waits(now),
            false => self.expiry,
        }
    }

    pub fn answer(
        &mut self,
        question: &Question,
        learnt: Result<&Metadata, Error>,
        state: &mut State,
        now: Instant,
        settings: &Settings,
    ) {
        self.is_asking = false;
        self.calm = Some(self.pace.pause(now, settings) + settings.backoff.longest * 2);
        let metadata = match learnt {
            Ok(metadata) => metadata,
            Err(error) => {
                let action = || "get the cluster's metadata".into();
                let reported = self.failures.fail(error, action, now, settings);
                state.error = reported.or(state.error.take());
                state.wants_metadata = true;
                return;
            }
        };
        self.failures.succeed();
        self.expiry = Some(now + settings.metadata_max_age);
        let Some(subscription) = &mut state.subscription else {
            return;
        };
        if let (Some(pattern), None) = (&subscription.pattern, question) {
            let matching = metadata.topics().filter(|(name, layout)| {
                let is_hidden = layout.is_internal && settings.excludes_internal;
                !is_hidden && name.len() <= MAX_TOPIC_BYTES && pattern.is_match(name)
            });
            subscription.topics = Some(matching.map(|(name, _)| name.into()).collect());
        }
        // A topic that is missing may be created at any moment, so the questions go on.
        for name in subscription.topics.iter().flatten() {
            if let Some(Err(refusal)) = metadata.topic(name) {
                state.wants_metadata = true;
                if !refusal.code.is_retriable() {
                    state.error = Some(refusal.clone().of(format!("subscribe to {name:?}")));
                }
            }
        }
    }
}
