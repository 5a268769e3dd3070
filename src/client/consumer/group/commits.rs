//! The commits that wait for the coordinator. They go one at a time, so none overtakes another.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use kafka_protocol::{messages::OffsetCommitRequest, protocol::StrBytes};
use tokio::sync::oneshot;

use crate::client::{
    Error, OffsetAndMetadata, Pending, TopicPartition, consumer::settings::Settings,
    offsets::commit_request,
};

pub type Offsets = Vec<(TopicPartition, OffsetAndMetadata)>;

#[derive(Debug, Default)]
pub struct Commits {
    queue: VecDeque<Commit>,
    /// How many have ever left the queue, which is also the number of the first one in it.
    ended: u64,
    /// Those with lower numbers must end before a rebalance goes on.
    owed: u64,
    /// The first is with the coordinator, or has been.
    is_sent: bool,
    /// Why the coordinator is out of reach, if it is.
    pub last_failure: Option<Error>,
}

#[derive(Debug)]
struct Commit {
    offsets: BTreeMap<TopicPartition, OffsetAndMetadata>,
    as_member: bool,
    deadline: Instant,
    done: oneshot::Sender<Result<(), Error>>,
}

/// One try at the oldest commit.
#[derive(Debug)]
pub struct Attempt {
    pub number: u64,
    pub offsets: Offsets,
    pub as_member: bool,
}

impl Commits {
    /// A waiting commit whose result nobody wants is merged with the next. So the queue is never
    /// much longer than the number of results that the application holds.
    pub fn push(&mut self, offsets: Offsets, as_member: bool, deadline: Instant) -> Pending<()> {
        if offsets.is_empty() {
            return Ok(()).into();
        }
        let (done, pending) = Pending::new();
        // One that has been sent stays as it is, and so does one that a rebalance waits for.
        let fixed = (self.ended + u64::from(self.is_sent)).max(self.owed);
        let is_open = self.ended + self.queue.len() as u64 > fixed;
        match self.queue.back_mut() {
            Some(last) if is_open && last.done.is_closed() && last.as_member == as_member => {
                last.offsets.extend(offsets);
                (last.deadline, last.done) = (deadline, done);
            }
            _ => self.queue.push_back(Commit {
                offsets: offsets.into_iter().collect(),
                as_member,
                deadline,
                done,
            }),
        }
        pending
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn owe_all(&mut self) {
        self.owed = self.ended + self.queue.len() as u64;
    }

    pub fn owes(&self) -> bool {
        self.ended < self.owed
    }

    pub fn attempt(&mut self) -> Option<Attempt> {
        let first = self.queue.front()?;
        self.is_sent = true;
        Some(Attempt {
            number: self.ended,
            offsets: first.offsets.clone().into_iter().collect(),
            as_member: first.as_member,
        })
    }

    /// Does nothing if that commit has run out of time meanwhile.
    pub fn end(&mut self, number: u64, outcome: Result<(), Error>) {
        if number == self.ended
            && let Some(commit) = self.queue.pop_front()
        {
            (self.ended, self.is_sent) = (number + 1, false);
            if let Err(Err(error)) = commit.done.send(outcome) {
                tracing::warn!(?error, "a commit failed");
            }
        }
    }

    /// Fails those whose time is up, and returns the earliest time at which another's can be.
    pub fn expire(&mut self, now: Instant, limit: Duration) -> Instant {
        while self.queue.front().is_some_and(|it| it.deadline <= now) {
            let expired = Error::expired("commit offsets", limit, self.last_failure.clone());
            self.end(self.ended, Err(expired));
        }
        self.queue.front().map_or(now + limit, |it| it.deadline)
    }
}

impl Attempt {
    pub fn request(
        &self,
        group: &StrBytes,
        member: Option<(StrBytes, i32)>,
        settings: &Settings,
    ) -> OffsetCommitRequest {
        let request = commit_request(group.clone(), &self.offsets);
        match member {
            Some((id, generation)) => request
                .with_member_id(id)
                .with_generation_id_or_member_epoch(generation)
                .with_group_instance_id(settings.instance.clone()),
            None => request,
        }
    }
}
