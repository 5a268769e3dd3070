//! Incremental fetch sessions: a client names only the partitions whose position changed, and hears
//! only of those with news. A client without a session loses nothing but that saving.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};
use uuid::Uuid;

use crate::model::{HashMap, LeaderEpoch, Offset, TopicId};
use crate::protocol::{FetchedPartition, OwnedTopic, TopicKey};
use crate::runtime::{Charge, Meter};
use crate::security::Identity;

const FIRST_VERSION_WITH_IDS: i16 = 13;

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;

/// A session that was unused for this long gives way when the cache is full.
const STALE_AFTER: Duration = Duration::from_secs(120);

/// The partitions of a fetch, in the order in which they are served.
pub(super) type Wanted = IndexMap<(OwnedTopic, i32), Position, foldhash::fast::RandomState>;

pub(super) struct Position {
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_epoch: LeaderEpoch,
    pub last_epoch: LeaderEpoch,
    /// The high watermark and log start offset that the client was last told.
    told: Option<(Offset, Offset)>,
}

/// The sessions of one core.
pub struct Sessions {
    slots: usize,
    cache: RefCell<HashMap<i32, Session>>,
    cached_bytes: Meter,
    /// A session that would take the sum past this is dropped.
    max_bytes: usize,
}

struct Session {
    /// For anybody else it does not exist: they could learn its topics, or change what it fetches.
    owner: Identity,
    next_epoch: i32,
    by_id: bool,
    last_used: Instant,
    /// Absent while a fetch has it.
    wanted: Option<(Wanted, Charge)>,
}

/// A fetch under way.
pub(super) struct Fetch {
    pub wanted: Wanted,
    /// It counts even if the session is closed meanwhile.
    charge: Option<Charge>,
    kind: Kind,
    by_id: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Sessionless,
    Opening,
    Incremental(i32),
}

impl Sessions {
    pub fn new(slots: usize, max_bytes: usize) -> Self {
        Self {
            slots,
            cache: RefCell::default(),
            cached_bytes: Meter::default(),
            max_bytes,
        }
    }

    pub(super) fn begin(
        &self,
        caller: &Identity,
        request: &FetchRequest,
        version: i16,
        now: Instant,
    ) -> Result<Fetch, ResponseError> {
        let (id, by_id) = (request.session_id, version >= FIRST_VERSION_WITH_IDS);
        let is_own = |session: &Session| session.owner == *caller;
        let is_own = id != NO_SESSION && self.cache.borrow().get(&id).is_some_and(is_own);
        let id = if is_own { id } else { NO_SESSION };
        let (kind, (wanted, charge)) = match request.session_epoch {
            OPENING_EPOCH => (Kind::Opening, self.close(id)),
            CLOSING_EPOCH => (Kind::Sessionless, self.close(id)),
            epoch => (Kind::Incremental(id), self.resume(id, epoch, by_id, now)?),
        };
        let mut fetch = Fetch {
            wanted,
            charge,
            kind,
            by_id,
        };
        fetch.update(request);
        if fetch.wanted.is_empty() && matches!(kind, Kind::Incremental(_)) {
            self.close(id);
            fetch.kind = Kind::Sessionless;
        }
        Ok(fetch)
    }

    /// Returns the empty list with which a full fetch starts.
    fn close(&self, id: i32) -> (Wanted, Option<Charge>) {
        self.cache.borrow_mut().remove(&id);
        Default::default()
    }

    fn resume(
        &self,
        id: i32,
        epoch: i32,
        by_id: bool,
        now: Instant,
    ) -> Result<(Wanted, Option<Charge>), ResponseError> {
        let mut cache = self.cache.borrow_mut();
        let session = cache
            .get_mut(&id)
            .ok_or(ResponseError::FetchSessionIdNotFound)?;
        if session.next_epoch != epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if session.by_id != by_id {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        let (wanted, charge) = session
            .wanted
            .take()
            .ok_or(ResponseError::InvalidFetchSessionEpoch)?;
        session.next_epoch = epoch.checked_add(1).unwrap_or(1);
        session.last_used = now;
        Ok((wanted, Some(charge)))
    }

    /// Like [`Self::finish`], for a fetch that is not served. It opens no session.
    pub(super) fn put_off(&self, caller: &Identity, fetch: Fetch, now: Instant) -> i32 {
        match fetch.kind {
            Kind::Incremental(_) => self.finish(caller, fetch, now),
            _ => NO_SESSION,
        }
    }

    /// Keeps the fetch's session if it has one and there is room, and returns the reply's id.
    pub(super) fn finish(&self, caller: &Identity, fetch: Fetch, now: Instant) -> i32 {
        let id = match fetch.kind {
            Kind::Sessionless => return NO_SESSION,
            Kind::Incremental(id) => id,
            Kind::Opening => match self.open(caller, fetch.by_id, now) {
                Some(id) => id,
                None => return NO_SESSION,
            },
        };
        drop(fetch.charge);
        // With the result that each fetch of the session makes for it.
        let entry_bytes = size_of::<((OwnedTopic, i32), Position, FetchedPartition<OwnedTopic>)>();
        let bytes = fetch
            .wanted
            .keys()
            .map(|(topic, _)| entry_bytes + topic.name().len())
            .sum();
        if let Some(session) = self.cache.borrow_mut().get_mut(&id) {
            session.wanted = Some((fetch.wanted, self.cached_bytes.charge(bytes)));
        }
        if self.cached_bytes.get() > self.max_bytes {
            // The client learns of it with its next fetch, and starts again.
            self.close(id);
            self.close_stale(now);
            if let Kind::Opening = fetch.kind {
                return NO_SESSION;
            }
        }
        id
    }

    fn open(&self, owner: &Identity, by_id: bool, now: Instant) -> Option<i32> {
        if self.cache.borrow().len() >= self.slots {
            self.close_stale(now);
        }
        let mut cache = self.cache.borrow_mut();
        if cache.len() >= self.slots {
            return None;
        }
        let id =
            std::iter::repeat_with(|| fastrand::i32(1..)).find(|id| !cache.contains_key(id))?;
        let session = Session {
            owner: owner.clone(),
            next_epoch: 1,
            by_id,
            last_used: now,
            wanted: None,
        };
        cache.insert(id, session);
        Some(id)
    }

    fn close_stale(&self, now: Instant) {
        let mut cache = self.cache.borrow_mut();
        cache.retain(|_, session| now.saturating_duration_since(session.last_used) < STALE_AFTER);
    }
}

impl Fetch {
    fn update(&mut self, request: &FetchRequest) {
        let by_id = self.by_id;
        let owned = |name: &TopicName, id: Uuid| match by_id {
            true => OwnedTopic::Id(TopicId(id)),
            false => OwnedTopic::Name(name.as_str().into()),
        };
        for named in &request.topics {
            let topic = owned(&named.topic, named.topic_id);
            for asked in &named.partitions {
                let key = (topic.clone(), asked.partition);
                let position = Position {
                    offset: Offset(asked.fetch_offset),
                    max_bytes: asked.partition_max_bytes.max(0) as usize,
                    current_epoch: LeaderEpoch(asked.current_leader_epoch).max(LeaderEpoch::NONE),
                    last_epoch: LeaderEpoch(asked.last_fetched_epoch).max(LeaderEpoch::NONE),
                    told: self.wanted.get(&key).and_then(|known| known.told),
                };
                self.wanted.insert(key, position);
            }
        }
        if matches!(self.kind, Kind::Incremental(_)) && !request.forgotten_topics_data.is_empty() {
            let mut forgotten = foldhash::HashSet::default();
            for named in &request.forgotten_topics_data {
                let topic = owned(&named.topic, named.topic_id);
                forgotten.extend(named.partitions.iter().map(|&index| (topic.clone(), index)));
            }
            self.wanted.retain(|key, _| !forgotten.contains(key));
        }
    }

    /// Notes what the client is told, and drops the `results` that are no news to it.
    pub(super) fn report(&mut self, results: &mut Vec<FetchedPartition<OwnedTopic>>) {
        let incremental = matches!(self.kind, Kind::Incremental(_));
        let mut positions = self.wanted.values_mut();
        let mut served = Vec::with_capacity(results.len());
        results.retain(|result| {
            let position = positions.next().expect("a result for each partition");
            let telling = (result.high_watermark, result.log_start_offset);
            let told = std::mem::replace(
                &mut position.told,
                result.error.is_none().then_some(telling),
            );
            served.push(result.records_bytes > 0);
            !incremental
                || result.records_bytes > 0
                || result.error.is_some()
                || result.diverging_epoch.is_some()
                || told != Some(telling)
        });
        // Those that had records go last, so that under a byte limit each gets its turn.
        if incremental && !served.is_sorted() {
            let mut served = served.into_iter();
            self.wanted.sort_by_cached_key(|_, _| served.next());
        }
    }
}
