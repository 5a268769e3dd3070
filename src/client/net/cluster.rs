//! Finds brokers and coordinators, shares the connections to them, and retries.

use std::{
    cell::{Ref, RefCell, RefMut},
    rc::Rc,
    time::Duration,
};

use kafka_protocol::{
    ResponseError,
    messages::{
        FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName,
        metadata_request::MetadataRequestTopic,
    },
    protocol::{Message, Request, StrBytes, VersionRange},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Link, Settings, dial::dial};
use crate::{
    client::{Address, Error, MalformedReply, Refusal, metadata::Metadata},
    model::{BrokerId, HashMap},
};

/// Version 0 knows only groups, and later ones ask about several keys.
const FIND_VERSIONS: VersionRange = VersionRange { min: 1, max: 3 };

/// Earlier versions create every topic that they ask about.
const METADATA_VERSIONS: VersionRange = VersionRange {
    min: 4,
    ..MetadataRequest::VERSIONS
};

/// Whom a request is for. Each target has a connection of its own, so a request that a
/// coordinator holds back delays only those for the same kind of coordinator there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    Any,
    Broker(BrokerId),
    /// The coordinator of this group.
    Group(&'a str),
    /// The coordinator of this transactional id.
    Transaction(&'a str),
}

/// As FindCoordinator numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Group = 0,
    Transaction = 1,
}

/// Locked while it connects, so that callers share one attempt.
type Slot = Rc<Mutex<Option<Link>>>;

/// A cheap handle. Its clones share everything.
#[derive(Clone, Debug)]
pub struct Cluster(Rc<Inner>);

#[derive(Debug)]
struct Inner {
    settings: Rc<Settings>,
    metadata: RefCell<Metadata>,
    any: Slot,
    links: RefCell<HashMap<(BrokerId, Option<Role>), Slot>>,
    coordinators: RefCell<HashMap<(Role, String), BrokerId>>,
    /// The failures in a row to connect, and when to try again.
    outages: RefCell<HashMap<Address, (u32, Instant)>>,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self(Rc::new(Inner {
            settings: Rc::new(settings),
            metadata: RefCell::default(),
            any: Slot::default(),
            links: RefCell::default(),
            coordinators: RefCell::default(),
            outages: RefCell::default(),
        }))
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// What is known so far. Not to be held across an `.await`.
    pub fn metadata(&self) -> Ref<'_, Metadata> {
        self.0.metadata.borrow()
    }

    /// For noting the leaders that replies name.
    pub fn metadata_mut(&self) -> RefMut<'_, Metadata> {
        self.0.metadata.borrow_mut()
    }

    /// Asks once about `topics`, or about all, and brings [`Self::metadata`] up to date. With
    /// `create`, a broker that is set to do so creates those that are missing.
    pub async fn refresh(
        &self,
        topics: Option<&[String]>,
        create: bool,
    ) -> Result<MetadataResponse, Error> {
        let named = |name: &String| {
            let name = TopicName(StrBytes::from_string(name.clone()));
            MetadataRequestTopic::default().with_name(Some(name))
        };
        let request = MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(named).collect()))
            .with_allow_auto_topic_creation(create);
        let link = self.any().await?;
        let reply = link.call_in(&request, METADATA_VERSIONS).await?;
        let updated = self.metadata_mut().update(&reply, topics.is_none());
        updated.map_err(|cause| link.blame(cause))?;
        Ok(reply)
    }

    /// One attempt, at the newest version that both sides know.
    pub async fn call<R: Request>(
        &self,
        target: Target<'_>,
        request: &R,
    ) -> Result<R::Response, Error> {
        self.call_in(target, request, R::VERSIONS).await
    }

    /// One attempt, at the newest of the `wanted` versions that the broker serves.
    pub async fn call_in<R: Request>(
        &self,
        target: Target<'_>,
        request: &R,
        wanted: VersionRange,
    ) -> Result<R::Response, Error> {
        self.link(target).await?.call_in(request, wanted).await
    }

    /// Repeats `attempt`, with pauses, while it fails in a way that [may pass](Error::may_pass).
    /// After `limit` the error is [`Error::Expired`], with the last failure as its cause. `action`
    /// completes "cannot ...".
    pub async fn persist<T>(
        &self,
        action: &str,
        limit: Duration,
        mut attempt: impl AsyncFnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut last = None;
        let attempts = async {
            let mut failures = 0;
            loop {
                let error = match attempt().await {
                    Err(error) if error.may_pass() => last.insert(error),
                    outcome => return outcome,
                };
                self.note_failure(error);
                failures += 1;
                sleep(self.settings().pause_after(error, failures)).await;
            }
        };
        let outcome = timeout(limit, attempts).await;
        outcome.unwrap_or_else(|_| Err(Error::expired(action, limit, last)))
    }

    /// Forgets the coordinators if `error` suggests that one has moved. [`Self::persist`] calls it.
    pub fn note_failure(&self, error: &Error) {
        use ResponseError::{CoordinatorNotAvailable, NotCoordinator};
        if let None | Some(NotCoordinator | CoordinatorNotAvailable) = error.code() {
            self.0.coordinators.borrow_mut().clear();
        }
    }

    /// Has the broker for [`Target::Any`] chosen anew, unless that is happening already.
    pub fn forget_any(&self) {
        if let Ok(mut link) = self.0.any.try_lock() {
            *link = None;
        }
    }

    /// The shared connection to `target`, which is opened if need be.
    pub async fn link(&self, target: Target<'_>) -> Result<Link, Error> {
        let (broker, role) = match target {
            Target::Any => return self.any().await,
            Target::Broker(broker) => (broker, None),
            Target::Group(key) => (self.find(Role::Group, key).await?, Some(Role::Group)),
            Target::Transaction(key) => {
                let role = Role::Transaction;
                (self.find(role, key).await?, Some(role))
            }
        };
        let slot = (self.0.links.borrow_mut().entry((broker, role)).or_default()).clone();
        let link = fill(&slot, self.open(broker)).await;
        link.inspect_err(|error| self.note_failure(error))
    }

    /// A connection for the caller alone, as for Produce or Fetch. After a failure to connect, the
    /// next attempt first waits for `reconnect.backoff.ms`.
    pub async fn open(&self, broker: BrokerId) -> Result<Link, Error> {
        if self.metadata().address(broker).is_none() {
            self.refresh(Some(&[]), false).await?;
        }
        let address = self.metadata().address(broker).cloned();
        (self.connect(&address.ok_or(Error::UnknownBroker(broker))?)).await
    }

    /// The coordinator of a group.
    pub async fn coordinator(&self, group: &str) -> Result<BrokerId, Error> {
        self.find(Role::Group, group).await
    }

    async fn find(&self, role: Role, key: &str) -> Result<BrokerId, Error> {
        let entry = (role, key.to_owned());
        if let Some(&known) = self.0.coordinators.borrow().get(&entry) {
            return Ok(known);
        }
        let (broker, address) = find_coordinator(&self.any().await?, role, key).await?;
        self.metadata_mut().note_broker(broker, address);
        self.0.coordinators.borrow_mut().insert(entry, broker);
        Ok(broker)
    }

    /// Tries the known brokers and the bootstrap servers, those that failed lately last.
    async fn any(&self) -> Result<Link, Error> {
        let search = async {
            let mut candidates = self.settings().bootstrap.clone();
            candidates.extend(self.metadata().brokers().map(|(_, at)| at.clone()));
            fastrand::shuffle(&mut candidates);
            candidates.sort_by_key(|address| self.next_attempt(address));
            let mut failure = None;
            for address in &candidates {
                match self.connect(address).await {
                    // A refused login says more than a broker that is down.
                    Err(error) if failure.as_ref().is_none_or(Error::may_pass) => {
                        failure = Some(error);
                    }
                    Err(_) => {}
                    Ok(link) => return Ok(link),
                }
            }
            Err(failure.expect("there is a bootstrap server"))
        };
        fill(&self.0.any, search).await
    }

    fn next_attempt(&self, address: &Address) -> Option<Instant> {
        self.0.outages.borrow().get(address).map(|&(_, due)| due)
    }

    /// As [`Self::open`], for a caller that knows the address.
    pub async fn connect(&self, address: &Address) -> Result<Link, Error> {
        if let Some(due) = self.next_attempt(address) {
            sleep_until(due).await;
        }
        let link = dial(address, &self.0.settings).await;
        let mut outages = self.0.outages.borrow_mut();
        let failures = outages.remove(address).map_or(0, |(count, _)| count) + 1;
        if link.is_err() {
            let due = Instant::now() + self.settings().reconnect_backoff.after(failures);
            outages.insert(address.clone(), (failures, due));
        }
        link
    }
}

/// One attempt, of which nothing is remembered.
pub async fn find_coordinator(
    link: &Link,
    role: Role,
    key: &str,
) -> Result<(BrokerId, Address), Error> {
    let request = FindCoordinatorRequest::default()
        .with_key_type(role as i8)
        .with_key(StrBytes::from_string(key.to_owned()));
    let reply = link.call_in(&request, FIND_VERSIONS).await?;
    Refusal::check(reply.error_code, reply.error_message.as_deref())
        .map_err(|refusal| refusal.of(format!("find the coordinator of {key:?}")))?;
    let address = Address::of(&reply.host, reply.port);
    let address = address.ok_or_else(|| link.blame(MalformedReply::Mismatched))?;
    Ok((BrokerId(reply.node_id.0), address))
}

async fn fill(slot: &Slot, open: impl Future<Output = Result<Link, Error>>) -> Result<Link, Error> {
    let mut slot = slot.lock().await;
    match slot.as_ref().filter(|link| link.is_open()) {
        Some(link) => Ok(link.clone()),
        None => Ok(slot.insert(open.await?).clone()),
    }
}
