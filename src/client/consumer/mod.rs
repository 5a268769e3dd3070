//! Reads records, from partitions of the application's choice or as a member of a group.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use bobbin::client::{Config, Consumer};
//!
//! let config = Config::new("localhost:9092").with("group.id", "billing")?;
//! let mut consumer = Consumer::new(&config)?;
//! consumer.subscribe(["orders"])?;
//! for _ in 0..100 {
//!     // Or `.await` in place of `.wait()`.
//!     for record in &consumer.poll(Duration::from_secs(1)).wait()? {
//!         println!("{} {}: {:?}", record.partition, record.offset, record.value);
//!     }
//! }
//! consumer.close().wait()?;
//! # Ok::<(), bobbin::client::Error>(())
//! ```
//!
//! The client's own thread fetches ahead and sends heartbeats. Checksums, decompression,
//! [`Listener`]s and [`Interceptor::on_consume`] run within [`Consumer::poll`].

mod assignment;
mod chunk;
mod control;
mod deserialize;
mod error;
mod fetcher;
mod group;
mod hooks;
pub(super) mod offsets;
mod partition;
mod poll;
mod records;
mod retry;
mod session;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    collections::BTreeSet,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use regex::Regex;
use tokio::{runtime::Handle, task::spawn_local};

pub use self::{
    control::{Control, Seek},
    deserialize::{Deserializer, Utf8},
    error::ConsumeError,
    hooks::{Interceptor, Listener},
    poll::Polling,
    records::{Iter, Record, Records},
};
use self::{
    group::{Activity, Change},
    settings::Settings,
    state::{MAX_TOPIC_BYTES, Shared, Subscription},
};
use super::{Config, Error, Pending, TopicPartition, driver::Driver};
pub use crate::batch::Headers;

/// A consumer. See the [module](self) for an example, and [`Control`] for seeking and committing.
///
/// End it with [`close`](Self::close). One that is only dropped leaves its group in the background
/// and commits nothing more, since a panic may have cut the work on its last records short.
pub struct Consumer {
    control: Control,
    /// The client's own, whose timers serve polls under any executor.
    runtime: Handle,
    listener: Option<Box<dyn Listener>>,
    /// When the next automatic commit is due.
    commit_at: Option<Instant>,
    is_closing: bool,
}

impl Consumer {
    /// Checks the settings and starts the client's thread. Nothing connects yet.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let driver = Arc::new(Driver::start("consumer", config)?);
        let config = config.clone();
        let started = driver.run(async move |cluster| {
            let common = cluster.settings();
            let settings = Settings::read(&config, common.retry_backoff, common.metadata_max_age)?;
            let shared = Arc::new(Shared::new(settings));
            if let Some(group) = shared.settings.group.clone() {
                spawn_local(group::run(shared.clone(), cluster.clone(), group));
            }
            spawn_local(fetcher::run(shared.clone(), cluster));
            Ok((shared, Handle::current()))
        });
        let (shared, runtime) = started.wait()?;
        Ok(Self {
            commit_at: (shared.settings.auto_commit).map(|interval| Instant::now() + interval),
            control: Control { shared, driver },
            runtime,
            listener: None,
            is_closing: false,
        })
    }

    /// Replaces the listener that hears of rebalances.
    pub fn with_listener(mut self, listener: impl Listener + 'static) -> Self {
        self.listener = Some(Box::new(listener));
        self
    }

    /// Adds an interceptor after the others.
    pub fn with_interceptor(self, interceptor: impl Interceptor + 'static) -> Self {
        (self.shared.interceptors.write()).push(Box::new(interceptor));
        self
    }

    /// A handle for other threads.
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Has the group that `group.id` names share out `topics`, in place of any earlier ones. The
    /// consumer joins at its next poll.
    pub fn subscribe<T: AsRef<str>>(
        &mut self,
        topics: impl IntoIterator<Item = T>,
    ) -> Result<(), Error> {
        let topics = BTreeSet::from_iter(topics.into_iter().map(|name| Arc::from(name.as_ref())));
        topics
            .iter()
            .try_for_each(|name: &Arc<str>| check_name(name))?;
        if topics.is_empty() {
            return Err(Error::Usage("a subscription needs a topic"));
        }
        self.subscribe_to(Subscription {
            pattern: None,
            topics: Some(topics),
        })
    }

    /// Like [`Self::subscribe`], for every topic whose whole name matches the regular expression.
    /// New topics are found within `metadata.max.age.ms`.
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), Error> {
        // By itself first, or a stray parenthesis could close the group around it.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        self.subscribe_to(Subscription {
            pattern: Some(whole.map_err(ConsumeError::Pattern)?),
            topics: None,
        })
    }

    fn subscribe_to(&mut self, subscription: Subscription) -> Result<(), Error> {
        self.shared.settings.group()?;
        self.shared.update(|state| {
            if state.subscription.is_none() {
                if !state.assignment.is_empty() {
                    return Err(Error::Usage("unsubscribe from assigned partitions first"));
                }
                state.group.activity = Activity::Absent;
            }
            state.subscription = Some(subscription);
            state.wants_metadata = true;
            Ok(())
        })
    }

    /// Reads exactly `partitions`, without joining a group. Those that were assigned before keep
    /// their positions. The others start at the offsets of `group.id`, or by `auto.offset.reset`.
    pub fn assign(&mut self, partitions: &[TopicPartition]) -> Result<(), Error> {
        (partitions.iter()).try_for_each(|name| check_name(&name.topic))?;
        self.shared.update(|state| {
            if state.subscription.is_some() {
                return Err(Error::Usage("unsubscribe before assigning partitions"));
            }
            let (mut dropped, kept) = (state.assignment.names(), BTreeSet::from_iter(partitions));
            dropped.retain(|name| !kept.contains(name));
            self.auto_commit(state, &dropped);
            state.assignment.remove(&dropped);
            state.assignment.add(partitions, &self.shared.settings);
            Ok(())
        })
    }

    /// Gives up all partitions as in a rebalance, and then leaves the group in the background.
    pub fn unsubscribe(&mut self) {
        self.release();
    }

    /// Returns the automatic commit.
    fn release(&mut self) -> Option<Pending<()>> {
        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        self.apply_changes(&mut state);
        let partitions = state.assignment.names();
        if state.subscription.is_some() && !partitions.is_empty() {
            self.announce(&mut state, Change::Revoke, &partitions);
        }
        let commit = self.auto_commit(&mut state, &partitions);
        state.assignment.remove(&partitions);
        state.group.is_resigning |= state.subscription.take().is_some();
        state.error = None;
        shared.member.notify_one();
        commit
    }

    /// Up to `max.poll.records` records, as soon as there are any. The result is empty after
    /// `timeout`, after [`Control::wake`], or if only markers and aborted records were passed.
    ///
    /// An error loses no record, and the next poll tries again. Failures that may pass are
    /// reported only once they have lasted for `default.api.timeout.ms`.
    pub fn poll(
        &mut self,
        timeout: Duration,
    ) -> Polling<impl Future<Output = Result<Records, Error>> + Send> {
        Polling(self.next_records(timeout))
    }

    /// Gives up all partitions as in a rebalance, finishes the commits under way, and leaves the
    /// group. The result is that of the last automatic commit.
    pub fn close(mut self) -> Pending<()> {
        let commit = self.release();
        self.finish(commit)
    }

    fn finish(&mut self, commit: Option<Pending<()>>) -> Pending<()> {
        self.is_closing = true;
        let control = self.control();
        self.shared.update(|state| {
            state.subscription = None;
            state.assignment = Default::default();
            state.group.is_resigning = control.shared.settings.group.is_some();
        });
        // The clone keeps the thread alive until the member has left.
        self.driver.run(async move |_| {
            let Control { shared, driver } = control;
            let left = shared.until(|state| (!state.group.is_resigning).then_some(()));
            let left = tokio::time::timeout(shared.settings.api_timeout, left);
            let committed = match commit {
                Some(commit) => commit.await,
                None => Ok(()),
            };
            _ = left.await;
            shared.update(|state| {
                state.is_closed = true;
                state.group = Default::default();
            });
            drop(driver);
            committed
        })
    }
}

impl Deref for Consumer {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if !self.is_closing {
            drop(self.finish(None));
        }
    }
}

fn check_name(topic: &str) -> Result<(), ConsumeError> {
    match topic.len() {
        1..=MAX_TOPIC_BYTES => Ok(()),
        _ => Err(ConsumeError::TopicName(topic.to_owned())),
    }
}
