//! What the application's threads and the client's own thread share, under one lock.

use std::{collections::BTreeSet, future::pending, sync::Arc, time::Instant};

use parking_lot::{Mutex, RwLock};
use regex::Regex;
use tokio::sync::Notify;

use super::{Interceptor, assignment::Assignment, group::Handover, settings::Settings};
use crate::client::Error;

/// Kafka's limit.
pub const MAX_TOPIC_BYTES: usize = 249;

pub type Topics = BTreeSet<Arc<str>>;

pub struct Shared {
    pub settings: Settings,
    pub state: Mutex<State>,
    pub interceptors: RwLock<Vec<Box<dyn Interceptor>>>,
    /// Wakes every call of the application that waits for the state to change.
    pub application: Notify,
    /// Each wakes one task on the client's thread.
    pub fetcher: Notify,
    pub member: Notify,
}

#[derive(Debug, Default)]
pub struct State {
    pub subscription: Option<Subscription>,
    pub assignment: Assignment,
    pub group: Handover,
    /// A failure that belongs to no partition, for the next poll. Only the latest is kept.
    pub error: Option<Error>,
    pub wants_metadata: bool,
    /// The next poll, or the one that waits, returns at once.
    pub is_woken: bool,
    pub is_closed: bool,
}

#[derive(Debug)]
pub struct Subscription {
    pub pattern: Option<Regex>,
    /// With a pattern, `None` until it has been matched against the cluster's topics.
    pub topics: Option<Topics>,
}

impl Shared {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            state: Mutex::default(),
            interceptors: RwLock::default(),
            application: Notify::new(),
            fetcher: Notify::new(),
            member: Notify::new(),
        }
    }

    /// Changes the state, and has both tasks look at it again.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.fetcher.notify_one();
        self.member.notify_one();
        result
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.application.notified();
            if let Some(found) = look(&mut self.state.lock()) {
                return found;
            }
            changed.await;
        }
    }
}

impl State {
    pub fn topics(&self) -> Option<&Topics> {
        self.subscription.as_ref()?.topics.as_ref()
    }
}

/// Never ends without a time.
pub async fn alarm(at: Option<Instant>) {
    match at {
        Some(at) => tokio::time::sleep_until(at.into()).await,
        None => pending().await,
    }
}
