//! The connection to one leader, and the Produce requests in flight on it.

use std::{
    collections::VecDeque,
    rc::Rc,
    task::{self, Poll},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::FutureExt;
use kafka_protocol::{ResponseError, messages::ProduceRequest};

use super::{
    Context, Errand,
    format::{self, Answers, Name, Slot},
    lanes::Lanes,
};
use crate::{
    client::{
        Error,
        net::{Link, Outbox, Reply},
        produce::{self, Acks},
        producer::{mailbox::Place, outcome::Stored},
    },
    model::{BrokerId, TopicId},
};

pub(super) struct Pipe {
    broker: BrokerId,
    link: Option<Link>,
    dialling: Errand<Link>,
    flights: VecDeque<Flight>,
    /// The end of the pause that the broker's quota asks for.
    paused_until: Option<Instant>,
    /// The lanes that this broker leads and that may send, gathered anew in each turn.
    pub candidates: Vec<Place>,
    batches: Vec<(Slot, Rc<Vec<u8>>)>,
}

struct Flight {
    reply: Reply,
    version: i16,
    queued: Instant,
    slots: Vec<Slot>,
    /// As they were named. A topic's id may change while the request is under way.
    topics: Vec<(usize, Option<TopicId>)>,
}

impl Pipe {
    pub fn new(broker: BrokerId) -> Self {
        Self {
            broker,
            link: None,
            dialling: Errand::default(),
            flights: VecDeque::new(),
            paused_until: None,
            candidates: Vec::new(),
            batches: Vec::new(),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Takes the replies that have come, and tells whether anything happened.
    pub fn poll(
        &mut self,
        lanes: &mut Lanes,
        context: &mut Context,
        cx: &mut task::Context,
    ) -> bool {
        let mut has_news = false;
        if let Some(dialled) = self.dialling.poll(cx) {
            has_news = true;
            match dialled {
                Ok(link) => self.link = Some(link),
                Err(error) => self.fail_to_connect(&error, lanes, context),
            }
        }
        while let Some(Poll::Ready(body)) =
            self.flights.front_mut().map(|it| it.reply.poll_unpin(cx))
        {
            has_news = true;
            let flight = self.flights.pop_front().expect("it was polled");
            if let Err(error) = body.and_then(|body| self.land(&flight, &body, lanes, context)) {
                (self.link, context.is_stale) = (None, true);
                let lost = [flight].into_iter().chain(self.flights.drain(..));
                for slot in lost.flat_map(|flight| flight.slots) {
                    lanes[slot.place].answer(slot.ticket, Err(error.clone()), context);
                }
            }
        }
        has_news
    }

    fn fail_to_connect(&mut self, error: &Error, lanes: &mut Lanes, context: &mut Context) {
        self.dialling.paused_until = Some(context.pause_after(error, 1));
        context.is_stale = true;
        lanes.for_each_active(|_, lane| {
            if lane.leader == Some(self.broker) {
                lane.suffer(error, context);
            }
        });
    }

    /// Sends what is ready of the candidates' batches.
    pub fn dispatch(&mut self, lanes: &mut Lanes, context: &mut Context) {
        if !self.candidates.is_empty() && context.has_passed(self.paused_until) {
            match self.link.clone().filter(Link::is_open) {
                Some(link) => {
                    let limit = context.shared.settings.max_in_flight;
                    while self.flights.len() < limit && self.gather(lanes, context) {
                        self.send(&link, lanes, context);
                    }
                }
                None if !self.is_busy() && self.dialling.is_free(context) => {
                    // With `acks=0`, closing the connection is a broker's only way to refuse.
                    context.is_stale |= self.link.take().is_some();
                    let (cluster, broker) = (context.cluster.clone(), self.broker);
                    (self.dialling).start(async move { cluster.open(broker).await });
                }
                None => {}
            }
        }
        self.candidates.clear();
    }

    /// Takes one batch from each lane that has one ready. Once one has lingered long enough, the
    /// other open ones go with it.
    fn gather(&mut self, lanes: &mut Lanes, context: &mut Context) -> bool {
        self.candidates.retain(|&place| {
            let lane = &lanes[place];
            lane.has_room(context) && (lane.has_unsent() || lane.open_since.is_some())
        });
        let takes_open = self.candidates.iter().any(|&place| {
            let lane = &lanes[place];
            !lane.has_unsent() && lane.open_since.is_some_and(|it| context.has_lingered(it))
        });
        // Where a request has no room for all, none is always the last.
        let start = fastrand::usize(..=self.candidates.len());
        self.candidates.rotate_left(start);
        let mut room = context.shared.settings.max_request_size;
        for &place in &self.candidates {
            let lane = &mut lanes[place];
            if takes_open && !lane.has_unsent() {
                lane.pull(true, context);
            }
            if lane.has_unsent() {
                let Some((bytes, ticket)) = lane.send(room, context) else {
                    break;
                };
                room -= bytes.len();
                self.batches.push((Slot { place, ticket }, bytes));
            }
        }
        self.batches.sort_unstable_by_key(|(slot, _)| slot.place);
        !self.batches.is_empty()
    }

    fn send(&mut self, link: &Link, lanes: &mut Lanes, context: &mut Context) {
        let slots: Vec<_> = self.batches.iter().map(|&(slot, _)| slot).collect();
        let runs = slots.chunk_by(|a, b| a.place.0 == b.place.0);
        let numbers = runs.map(|run| run[0].place.0);
        let topics: Vec<_> = numbers.map(|at| (at, lanes.topics[&at].id)).collect();
        let versions = format::versions(topics.iter().all(|(_, id)| id.is_some()), context);
        match link.version::<ProduceRequest>(versions) {
            Ok(version) => {
                let write =
                    |out: &mut Outbox| format::write(out, version, &self.batches, lanes, context);
                let reply = produce::send(link, version, context.shared.settings.acks, write);
                self.flights.push_back(Flight {
                    reply,
                    version,
                    queued: context.now,
                    slots,
                    topics,
                });
            }
            Err(error) => (slots.iter()).for_each(|slot| lanes[slot.place].fail(&error, context)),
        }
        self.batches.clear();
    }

    fn land(
        &mut self,
        flight: &Flight,
        body: &Bytes,
        lanes: &mut Lanes,
        context: &mut Context,
    ) -> Result<(), Error> {
        let latency = context.now - flight.queued;
        (context.shared.metrics.lock().request_latency).add_time(latency);
        if context.shared.settings.acks == Acks::None {
            for slot in &flight.slots {
                lanes[slot.place].answer(slot.ticket, Ok(Stored::default()), context);
            }
            return Ok(());
        }
        let answers = self.read(flight, body, lanes)?;
        if answers.throttle_ms > 0 {
            let pause = Duration::from_millis(answers.throttle_ms as u64);
            self.paused_until = Some(context.now + pause);
            context.shared.metrics.lock().throttle_time.add_time(pause);
        }
        for (broker, address) in answers.endpoints {
            context.cluster.metadata_mut().note_broker(broker, address);
        }
        for (slot, answer) in flight.slots.iter().zip(answers.batches) {
            let lane = &mut lanes[slot.place];
            let (topic, partition) = (&lane.topic.name, answer.partition);
            let hint = (answer.leader).filter(|&hint| {
                (context.cluster.metadata_mut()).note_leader(topic, partition, hint)
            });
            let stored = answer.outcome.map(|base_offset| Stored {
                base_offset: Some(base_offset).filter(|offset| offset.0 >= 0),
                append_time: answer.append_time,
            });
            let stored = stored.map_err(|refusal| {
                let is_busy = refusal.code == ResponseError::ConcurrentTransactions;
                context.is_stale |= !is_busy;
                refusal.of(format!("produce to {topic}-{partition}"))
            });
            lane.answer(slot.ticket, stored, context);
            if let Some(hint) = hint {
                lane.set_leader(hint.leader);
            }
        }
        Ok(())
    }

    fn read(&self, flight: &Flight, body: &[u8], lanes: &Lanes) -> Result<Answers, Error> {
        let find = |name: Name| {
            let found = flight.topics.iter().find(|&&(number, id)| match name {
                Name::Id(bytes) => id.is_some_and(|id| *id.0.as_bytes() == bytes),
                Name::Text(text) => lanes.topics[&number].topic.name.as_bytes() == text,
            });
            found.map(|&(number, _)| number)
        };
        let link = self.link.as_ref().expect("it stays while requests fly");
        format::read(body, flight.version, &flight.slots, find).map_err(|cause| link.blame(cause))
    }
}
