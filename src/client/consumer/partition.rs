//! One assigned partition: where it stands, what to ask next, and what answers change. No I/O.
//!
//! The position moves only when a poll returns records, and it alone is ever committed. Fetching
//! runs ahead of it with a cursor of its own.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use bytes::Bytes;
use kafka_protocol::ResponseError::OffsetOutOfRange;

use super::{
    ConsumeError, Seek,
    chunk::{Charge, Chunk, Harvest, Place},
    retry::Retry,
    settings::{Reset, Settings},
};
use crate::{
    batch::Damage,
    client::{Aborted, Error, TopicPartition},
    model::{BrokerId, LeaderEpoch, Offset, Timestamp, TopicId},
};

/// One chunk is read while the next arrives. With both here, the partition's broker is not asked.
const MAX_CHUNKS: usize = 2;

/// What ListOffsets takes for the two ends of a log.
pub const LATEST: Timestamp = Timestamp(-1);
pub const EARLIEST: Timestamp = Timestamp(-2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Position {
    /// Wherever the group has committed.
    Committed,
    /// One end of the log.
    Edge(Timestamp),
    /// The first record at or after a time, or else the log's end. That is looked up first, so
    /// that a record which arrives between the two questions is not skipped.
    Time(Timestamp, Option<Offset>),
    At(Place),
}

/// A partition's leader, as the metadata has it.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub topic_id: Option<TopicId>,
    pub leader: BrokerId,
    pub epoch: LeaderEpoch,
}

/// One request, about one or more partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Errand {
    Committed,
    List(BrokerId),
    /// Asks a new leader whether its log has all that was read.
    Validate(BrokerId),
    Fetch(BrokerId),
}

/// A partition's part in an errand.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub partition: TopicPartition,
    /// The answer counts only if the partition still has this.
    pub stamp: u64,
    pub route: Route,
    pub cursor: Place,
    pub time: Timestamp,
}

#[derive(Debug)]
pub enum Answer {
    Committed(Option<Place>),
    Listed(Option<Offset>),
    /// Where the leader's log leaves the cursor's epoch, if it knows that epoch.
    EpochEnd(Option<Place>),
    Fetched(Fetched),
    /// A fetch session has no news, or the reply has named another leader.
    Nothing,
}

#[derive(Debug)]
pub struct Fetched {
    pub records: Bytes,
    pub aborted: Aborted,
    pub charge: Arc<Charge>,
    /// How far this consumer may read.
    pub end: Offset,
    pub replica: Option<BrokerId>,
}

#[derive(Debug)]
pub struct Partition {
    pub name: TopicPartition,
    position: Position,
    /// Where the chunks end.
    cursor: Place,
    chunks: VecDeque<Chunk>,
    /// Reported once the chunks have been read. Until then nothing more is asked.
    pub error: Option<Error>,
    stamp: u64,
    /// A ticket with this stamp is out.
    pub is_asking: bool,
    pub is_paused: bool,
    pub retry: Retry,
    topic_id: Option<TopicId>,
    /// The last leader epoch under which the cursor was found to be in the log.
    validated: LeaderEpoch,
    /// Until when metadata is awaited that is as new as the cursor.
    patience: Option<Instant>,
    /// The follower to fetch from, under which leader epoch, and until when.
    replica: Option<(BrokerId, LeaderEpoch, Instant)>,
    end: Option<Offset>,
    /// When records last came. A broker fills its reply in the order of the request.
    pub served: Option<Instant>,
}

impl Partition {
    pub fn new(name: TopicPartition, settings: &Settings) -> Self {
        let mut partition = Self {
            name,
            position: Position::Committed,
            cursor: Place::at(Offset::NONE),
            chunks: VecDeque::new(),
            error: None,
            stamp: 0,
            is_asking: false,
            is_paused: false,
            retry: Retry::default(),
            topic_id: None,
            validated: LeaderEpoch::NONE,
            patience: None,
            replica: None,
            end: None,
            served: None,
        };
        partition.start(settings);
        partition
    }

    pub fn position(&self) -> Option<Place> {
        match self.position {
            Position::At(place) => Some(place),
            _ => None,
        }
    }

    pub fn lag(&self) -> Option<u64> {
        let behind = self.end?.0.saturating_sub(self.position()?.offset.0);
        Some(behind.max(0) as u64)
    }

    pub fn is_full(&self) -> bool {
        self.chunks.len() >= MAX_CHUNKS
    }

    /// Whether a poll would get records or an error.
    pub fn is_ready(&self) -> bool {
        !self.is_paused && (!self.chunks.is_empty() || self.error.is_some())
    }

    pub fn has_chunks(&self) -> bool {
        !self.chunks.is_empty()
    }

    pub fn seek(&mut self, to: Seek) {
        self.move_to(match to {
            Seek::Beginning => Position::Edge(EARLIEST),
            Seek::End => Position::Edge(LATEST),
            Seek::Offset(offset) => Position::At(Place::at(offset)),
            Seek::Time(time) => Position::Time(time.max(Timestamp(0)), None),
        });
        self.error = None;
        self.retry.succeed();
    }

    /// Forgets what has been fetched beyond the position.
    pub fn rewind(&mut self) {
        self.move_to(self.position);
    }

    fn move_to(&mut self, position: Position) {
        // Shared by all partitions, since one may be revoked and assigned again under a request.
        static STAMPS: AtomicU64 = AtomicU64::new(0);
        self.stamp = STAMPS.fetch_add(1, Ordering::Relaxed);
        self.position = position;
        self.cursor = self.position().unwrap_or(Place::at(Offset::NONE));
        self.chunks.clear();
        self.is_asking = false;
        self.validated = LeaderEpoch::NONE;
        self.patience = None;
    }

    fn start(&mut self, settings: &Settings) {
        self.move_to(Position::Committed);
        if settings.group.is_none() {
            self.reset(settings);
        }
    }

    /// Follows `auto.offset.reset`, and tells whether that names a place.
    fn reset(&mut self, settings: &Settings) -> bool {
        self.seek(match settings.reset {
            Reset::Earliest => Seek::Beginning,
            Reset::Latest => Seek::End,
            Reset::Ago(span) => {
                let span = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
                Seek::Time(Timestamp(Timestamp::now().0.saturating_sub(span)))
            }
            Reset::None => return false,
        });
        true
    }

    /// What the partition needs next.
    pub fn errand(&mut self, route: Route, now: Instant, settings: &Settings) -> Errand {
        if let Some(id) = route.topic_id
            && self.topic_id.replace(id).is_some_and(|old| old != id)
        {
            tracing::warn!(partition = %self.name, "the topic has been created anew");
            self.start(settings);
        }
        // A leader's own epoch needs no check: it never loses what it has written.
        let is_doubtful = self.cursor.epoch != LeaderEpoch::NONE
            && ![LeaderEpoch::NONE, self.validated, self.cursor.epoch].contains(&route.epoch);
        self.replica
            .take_if(|(_, epoch, until)| *epoch != route.epoch || *until <= now);
        match self.position {
            Position::Committed => Errand::Committed,
            Position::Edge(_) | Position::Time(..) => Errand::List(route.leader),
            Position::At(_) if is_doubtful => Errand::Validate(route.leader),
            Position::At(_) => Errand::Fetch(self.replica.map_or(route.leader, |it| it.0)),
        }
    }

    /// Until when the leader of `route` is not asked to validate, if it is older than the cursor.
    ///
    /// It may have been replaced without knowing, and would then deny a sound position. The wait
    /// has an end because an offset of a deleted topic can have an epoch that never comes.
    pub fn awaits_metadata(
        &mut self,
        route: Route,
        now: Instant,
        settings: &Settings,
    ) -> Option<Instant> {
        let is_behind = route.epoch < self.cursor.epoch;
        let until = is_behind.then(|| *self.patience.get_or_insert(now + settings.api_timeout));
        until.filter(|&until| until > now)
    }

    pub fn ticket(&mut self, route: Route) -> Ticket {
        self.is_asking = true;
        Ticket {
            partition: self.name.clone(),
            stamp: self.stamp,
            route,
            cursor: self.cursor,
            time: match self.position {
                Position::Edge(time) | Position::Time(time, Some(_)) => time,
                _ => LATEST,
            },
        }
    }

    pub fn answer(
        &mut self,
        ticket: &Ticket,
        answer: Result<Answer, Error>,
        now: Instant,
        settings: &Settings,
    ) {
        if ticket.stamp != self.stamp {
            return;
        }
        self.is_asking = false;
        let outcome = match answer {
            Ok(answer) => self.accept(answer, ticket.route, now, settings),
            Err(error) if error.code() == Some(OffsetOutOfRange) => {
                // A follower may only be behind, and what was fetched is read before any reset.
                if self.replica.take().is_some() || self.has_chunks() {
                    self.retry.pause(now, settings);
                    return;
                }
                self.fall_out(settings)
            }
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => self.retry.succeed(),
            Err(error) => self.fail(error, now, settings),
        }
    }

    pub fn fail(&mut self, error: Error, now: Instant, settings: &Settings) {
        self.replica = None;
        let action = || format!("read {}", self.name);
        self.error = (self.retry.fail(error, action, now, settings)).or(self.error.take());
    }

    fn accept(
        &mut self,
        answer: Answer,
        route: Route,
        now: Instant,
        settings: &Settings,
    ) -> Result<(), Error> {
        match (answer, self.position) {
            (Answer::Nothing, _) => {}
            (Answer::Committed(Some(place)), _) => self.move_to(Position::At(place)),
            (Answer::Committed(None), _) => {
                if !self.reset(settings) {
                    return Err(ConsumeError::NoOffset(self.name.clone()).into());
                }
            }
            (Answer::Listed(Some(end)), Position::Time(time, None)) => {
                self.position = Position::Time(time, Some(end));
            }
            (Answer::Listed(Some(offset)), _)
            | (Answer::Listed(None), Position::Time(_, Some(offset))) => {
                self.seek(Seek::Offset(offset));
            }
            (Answer::Listed(None), _) => return Err(super::offsets::no_edge(&self.name)),
            (Answer::EpochEnd(end), _) => self.validate(end, route.epoch, settings)?,
            (Answer::Fetched(fetched), _) => self.keep(fetched, route, now, settings)?,
        }
        Ok(())
    }

    fn validate(
        &mut self,
        end: Option<Place>,
        epoch: LeaderEpoch,
        settings: &Settings,
    ) -> Result<(), Error> {
        match end {
            Some(end) if end.offset >= self.cursor.offset => self.validated = epoch,
            // Perhaps only what nobody has seen is gone. The position is checked next.
            _ if self.has_chunks() => self.rewind(),
            None => self.fall_out(settings)?,
            Some(end) => {
                let truncated = ConsumeError::Truncated {
                    partition: self.name.clone(),
                    position: self.cursor.offset,
                    end: end.offset,
                };
                if settings.reset == Reset::None {
                    return Err(truncated.into());
                }
                tracing::warn!("{truncated}; reading goes on from there");
                self.move_to(Position::At(end));
            }
        }
        Ok(())
    }

    /// The position is not in the log.
    fn fall_out(&mut self, settings: &Settings) -> Result<(), Error> {
        let (partition, offset) = (self.name.clone(), self.cursor.offset);
        if !self.reset(settings) {
            return Err(ConsumeError::OutOfRange { partition, offset }.into());
        }
        tracing::warn!(%partition, %offset, "the offset is out of range, and is reset");
        Ok(())
    }

    fn keep(
        &mut self,
        fetched: Fetched,
        route: Route,
        now: Instant,
        settings: &Settings,
    ) -> Result<(), Error> {
        self.end = Some(fetched.end).filter(|end| end.0 >= 0).or(self.end);
        if let Some(replica) = fetched.replica {
            self.replica = Some((replica, route.epoch, now + settings.metadata_max_age));
        }
        if !fetched.records.is_empty() {
            let cursor = &mut self.cursor;
            let chunk = Chunk::new(fetched.records, fetched.aborted, fetched.charge, cursor);
            let chunk = chunk.map_err(|damage| self.damaged(damage))?;
            self.chunks.push_back(chunk);
            // The broker has checked the epoch that the request named.
            self.validated = route.epoch;
            self.served = Some(now);
        }
        Ok(())
    }

    /// Reads from the first chunk, and tells whether that is gone.
    pub fn read(&mut self, harvest: &mut Harvest, now: Instant, settings: &Settings) -> bool {
        let (Some(chunk), Position::At(position)) = (self.chunks.front_mut(), &mut self.position)
        else {
            return false;
        };
        match chunk.read(&self.name, position, harvest) {
            Ok(()) if !chunk.is_done() => return false,
            Ok(()) => drop(self.chunks.pop_front()),
            Err(damage) => {
                self.rewind();
                self.fail(self.damaged(damage), now, settings);
            }
        }
        true
    }

    fn damaged(&self, damage: Damage) -> Error {
        Error::from(ConsumeError::Damaged {
            partition: self.name.clone(),
            offset: self.cursor.offset,
            damage,
        })
    }
}
