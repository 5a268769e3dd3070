//! The task that runs the partitions' errands and keeps the metadata fresh.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::Pin,
    sync::Arc,
    time::Instant,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use kafka_protocol::messages::FetchRequest;

use super::{
    ConsumeError,
    chunk::{Place, Prefetched},
    offsets::{self, Each},
    partition::{Answer, Errand, Ticket},
    retry::sooner,
    session::{self, Exchange, FetchSession},
    state::{Shared, State, alarm},
    watch::{Question, Watch},
};
use crate::{
    client::{
        Error, OffsetAndMetadata,
        net::{Cluster, Link},
    },
    model::BrokerId,
};

/// A connection that carries only fetches, since the broker holds those back, and its session.
#[derive(Default)]
struct Lane {
    link: Option<Link>,
    session: FetchSession,
}

enum Done {
    Refreshed(Question, Result<(), Error>),
    Errand(Errand, Vec<Ticket>, Each<Answer>, Lane),
}

struct Fetcher<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    watch: Watch,
    idle: BTreeMap<BrokerId, Lane>,
    fetching: BTreeSet<BrokerId>,
    running: FuturesUnordered<Pin<Box<dyn Future<Output = Done> + 'a>>>,
}

pub async fn run(shared: Arc<Shared>, cluster: Cluster) {
    let mut fetcher = Fetcher {
        shared: &shared,
        cluster: &cluster,
        watch: Watch::default(),
        idle: BTreeMap::new(),
        fetching: BTreeSet::new(),
        running: FuturesUnordered::new(),
    };
    let mut done = None;
    loop {
        let (next, has_news) = {
            let (state, now) = (&mut *shared.state.lock(), Instant::now());
            if state.is_closed {
                return;
            }
            let has_news = done.is_some_and(|done| fetcher.finish(done, state, now));
            let next = fetcher.start(state, now);
            (next, has_news || state.assignment.has_turns())
        };
        if has_news {
            shared.application.notify_waiters();
        }
        done = tokio::select! {
            biased;
            Some(done) = fetcher.running.next() => Some(done),
            () = shared.fetcher.notified() => None,
            () = alarm(next) => None,
        };
    }
}

impl<'a> Fetcher<'a> {
    /// Returns when to look again if nothing happens.
    fn start(&mut self, state: &mut State, now: Instant) -> Option<Instant> {
        let (shared, cluster) = (self.shared, self.cluster);
        let settings = &shared.settings;
        let plan = (state.assignment).plan(&cluster.metadata(), &self.fetching, now, settings);
        for (errand, tickets) in plan.errands {
            let mut lane = Lane::default();
            if let Errand::Fetch(broker) = errand {
                self.fetching.insert(broker);
                lane = self.idle.remove(&broker).unwrap_or(lane);
            }
            let prefetched = state.assignment.prefetched.clone();
            self.running.push(Box::pin(async move {
                let work = Work {
                    shared,
                    cluster,
                    tickets: &tickets,
                };
                let answers = work.run(errand, &mut lane, &prefetched).await;
                Done::Errand(errand, tickets, answers, lane)
            }));
        }
        state.wants_metadata |= plan.wants_metadata;
        if let Some(question) = self.watch.question(state, now) {
            if plan.doubts_metadata {
                cluster.forget_any();
            }
            self.running.push(Box::pin(async move {
                let creates = settings.creates_topics && question.is_some();
                let reply = cluster.refresh(question.as_deref(), creates).await;
                Done::Refreshed(question, reply.map(drop))
            }));
        }
        sooner(plan.next, self.watch.next(state, now))
    }

    /// Tells whether the application may care, apart from records.
    fn finish(&mut self, done: Done, state: &mut State, now: Instant) -> bool {
        let settings = &self.shared.settings;
        let (errand, tickets, answers, lane) = match done {
            Done::Errand(errand, tickets, answers, lane) => (errand, tickets, answers, lane),
            Done::Refreshed(question, outcome) => {
                let metadata = self.cluster.metadata();
                let learnt = outcome.map(|()| &*metadata);
                self.watch.answer(&question, learnt, state, now, settings);
                self.shared.member.notify_one();
                return true;
            }
        };
        if let Errand::Fetch(broker) = errand {
            self.fetching.remove(&broker);
            self.idle.insert(broker, lane);
        }
        let answers = answers
            .unwrap_or_else(|error| Vec::from_iter(tickets.iter().map(|_| Err(error.clone()))));
        for (ticket, answer) in tickets.iter().zip(answers) {
            match (&answer, errand) {
                (Err(error), Errand::Committed) => self.cluster.note_failure(error),
                (Err(error), _) => state.wants_metadata |= error.may_pass(),
                (Ok(_), _) => {}
            }
            state.assignment.answer(ticket, answer, now, settings);
        }
        !matches!(errand, Errand::Fetch(_))
    }
}

struct Work<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    tickets: &'a [Ticket],
}

impl Work<'_> {
    async fn run(&self, errand: Errand, lane: &mut Lane, prefetched: &Prefetched) -> Each<Answer> {
        let (cluster, settings) = (self.cluster, &self.shared.settings);
        match errand {
            Errand::Committed => self.committed().await,
            Errand::List(leader) => {
                let asked = self.tickets.iter();
                let asked =
                    Vec::from_iter(asked.map(|it| (&it.partition, it.route.epoch, it.time)));
                let found = offsets::list(cluster, leader, &asked, settings.isolation).await?;
                Ok(each(found, Answer::Listed))
            }
            Errand::Validate(leader) => {
                let ends = offsets::epoch_ends(cluster, leader, self.tickets).await?;
                Ok(each(ends, Answer::EpochEnd))
            }
            Errand::Fetch(broker) => self.fetch(broker, lane, prefetched).await,
        }
    }

    async fn committed(&self) -> Each<Answer> {
        let names = self.tickets.iter().map(|ticket| &ticket.partition);
        let Some(group) = &self.shared.settings.group else {
            let none = names.map(|name| Err(ConsumeError::NoOffset(name.clone()).into()));
            return Ok(none.collect());
        };
        let stored = offsets::committed(self.cluster, group, &Vec::from_iter(names)).await?;
        let place = |stored: OffsetAndMetadata| Place {
            offset: stored.offset,
            epoch: stored.leader_epoch,
        };
        Ok(each(stored, |it| Answer::Committed(it.map(place))))
    }

    async fn fetch(
        &self,
        broker: BrokerId,
        lane: &mut Lane,
        prefetched: &Prefetched,
    ) -> Each<Answer> {
        let (settings, tickets) = (&self.shared.settings, self.tickets);
        let link = match lane.link.take().filter(Link::is_open) {
            Some(link) => link,
            None => self.cluster.open(broker).await?,
        };
        let link = lane.link.insert(link);
        let version = link.version::<FetchRequest>(session::versions(tickets))?;
        let request = lane.session.request(tickets, settings);
        let exchange = Exchange {
            version,
            epoch: request.session_epoch,
            reply: link.call_at(&request, version, settings.fetch_wait).await?,
        };
        let metadata = &mut self.cluster.metadata_mut();
        (lane.session).answers(exchange, tickets, metadata, prefetched, settings)
    }
}

fn each<T>(
    found: Vec<Result<T, Error>>,
    answer: impl Fn(T) -> Answer,
) -> Vec<Result<Answer, Error>> {
    found.into_iter().map(|it| it.map(&answer)).collect()
}
