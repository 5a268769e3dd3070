//! The Produce requests of a connection that wait for their commit, and their replies.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::connection::End;
use super::patience::reply_due;
use super::timeline::Origin;
use crate::api::{Context, Produced};
use crate::metrics::Stage;
use crate::runtime::{self, Reservation, Signal, Socket, sleep};

/// At this depth the socket is no longer read, and TCP slows the client.
const MAX_REQUESTS_IN_FLIGHT: usize = 64;

/// Likewise at this many partitions in the requests in flight.
const MAX_PARTITIONS_IN_FLIGHT: usize = 16_384;

/// The least and the most time between two looks at the deadline of a Produce request.
const DEADLINE_CHECK: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

/// The room for replies that a busy connection keeps.
const MAX_KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Answers {
    in_flight: RefCell<VecDeque<InFlight>>,
    partitions: Cell<usize>,
    /// For replies on their way out: when the peer has fallen behind, and their memory.
    sending: RefCell<Option<(Instant, Reservation)>>,
    /// The replies' buffer between two writes.
    spare: Cell<Vec<u8>>,
    was_used: Cell<bool>,
    answered: Signal,
    /// When the requests' deadlines were last looked at.
    checked: Cell<Option<Instant>>,
    /// Known from the first request on.
    pub origin: OnceCell<Origin>,
}

pub struct InFlight {
    pub produced: Produced,
    pub api: usize,
    pub arrived: Instant,
    /// When its append began and ended.
    pub append: Range<Instant>,
    pub held: Reservation,
}

impl InFlight {
    fn deadline(&self) -> Option<Instant> {
        Some(self.arrived + self.produced.timeout()?)
    }
}

/// Replies that leave together.
struct Replies {
    bytes: Vec<u8>,
    count: u64,
    since: Instant,
    outcome: Result<(), ResponseError>,
}

impl Answers {
    /// How many requests wait for their commit, and whether replies wait for the socket.
    pub fn backlog(&self) -> (usize, bool) {
        (
            self.in_flight.borrow().len(),
            self.sending.borrow().is_some(),
        )
    }

    /// It needs no wake: [`Self::run`] is polled after the caller.
    pub fn push(&self, request: InFlight) {
        (self.partitions).update(|count| count + request.produced.partitions());
        self.in_flight.borrow_mut().push_back(request);
        self.was_used.set(true);
    }

    pub async fn room(&self) {
        let has_room = || {
            self.in_flight.borrow().len() < MAX_REQUESTS_IN_FLIGHT
                && self.partitions.get() < MAX_PARTITIONS_IN_FLIGHT
        };
        self.answered.until(has_room).await;
    }

    pub fn are_sent(&self) -> bool {
        self.in_flight.borrow().is_empty() && self.sending.borrow().is_none()
    }

    pub async fn sent(&self) {
        self.answered.until(|| self.are_sent()).await;
    }

    pub fn is_behind(&self, at: Instant) -> bool {
        self.sending.borrow().iter().any(|(due, _)| *due < at)
    }

    pub fn hold_others_up(&self, at: Instant) -> bool {
        let (in_flight, sending) = (self.in_flight.borrow(), self.sending.borrow());
        let waiting =
            (in_flight.iter()).flat_map(|each| each.produced.lists.iter().chain([&each.held]));
        (waiting.chain(sending.iter().map(|(_, held)| held)))
            .any(|held| held.queue().is_pressing(at))
    }

    /// Frees the buffers if no request has come since the last call.
    pub fn tidy(&self) {
        if !self.was_used.take() {
            self.spare.take();
            self.in_flight.borrow_mut().shrink_to_fit();
        }
    }

    pub async fn run(&self, context: &Context, socket: &Socket) -> Result<Infallible, End> {
        or(self.watch_deadlines(), self.send_replies(context, socket)).await
    }

    /// One timer serves all requests that wait for followers, since hardly any waits that long.
    async fn watch_deadlines<T>(&self) -> T {
        let [soonest, latest] = DEADLINE_CHECK;
        loop {
            let first = |_: &mut std::task::Context| {
                let deadline = self.in_flight.borrow().front().and_then(InFlight::deadline);
                deadline.map_or(Poll::Pending, Poll::Ready)
            };
            let left = poll_fn(first)
                .await
                .saturating_duration_since(runtime::now());
            sleep(left.clamp(soonest, latest)).await;
            self.checked.set(Some(runtime::now()));
        }
    }

    /// Sends the replies to all committed requests at the front with one write, again and again.
    async fn send_replies(&self, context: &Context, socket: &Socket) -> Result<Infallible, End> {
        loop {
            let replies = poll_fn(|task| self.poll_replies(context, task)).await;
            let metrics = &context.shard.metrics;
            metrics.reply_bytes.add(replies.bytes.len() as u64);
            let mut out = socket.send(replies.bytes).await?;
            let took = runtime::lately() - replies.since;
            (metrics.stages).record(ApiKey::Produce, Stage::Send, took, replies.count);
            replies.outcome.map_err(End::Unanswerable)?;
            out.shrink_to(MAX_KEPT_BYTES);
            self.spare.set(out);
            self.sending.take();
            self.answered.notify();
        }
    }

    fn poll_replies(&self, context: &Context, task: &std::task::Context) -> Poll<Replies> {
        let mut in_flight = self.in_flight.borrow_mut();
        let Some(first) = in_flight.front_mut() else {
            return Poll::Pending;
        };
        let poll = |next: &mut InFlight| {
            let is_late = next
                .deadline()
                .is_some_and(|at| Some(at) <= self.checked.get());
            next.produced.poll_commits(&context.shard, is_late, task)
        };
        ready!(poll(first));
        let (now, mut out, mut outcome) = (runtime::lately(), self.spare.take(), Ok(()));
        let (origin, before) = (self.origin.get().expect("a request came"), in_flight.len());
        while outcome.is_ok() && (in_flight.front_mut()).is_some_and(|next| poll(next).is_ready()) {
            let InFlight {
                produced,
                api,
                arrived,
                append,
                ..
            } = in_flight.pop_front().expect("just seen");
            (self.partitions).update(|count| count - produced.partitions());
            context.shard.metrics.record_request(api, now - arrived);
            let flushed = produced.flushed.map(|at| at.min(now));
            let times = [
                (Stage::Queue, Some(append.start - arrived)),
                (Stage::Local, Some(append.end - append.start)),
                (Stage::Flush, Some(flushed.unwrap_or(now) - append.end)),
                (Stage::Followers, flushed.map(|at| now - at)),
            ];
            origin.record(&context.shard, ApiKey::Produce, times, || {
                produced.first_partition()
            });
            outcome = produced.answer(context, &mut out);
        }
        let held = context.shard.memory.results.overdraw(out.len());
        (self.sending).replace(Some((reply_due(now, out.len()), held)));
        Poll::Ready(Replies {
            bytes: out,
            count: (before - in_flight.len()) as u64,
            since: now,
            outcome,
        })
    }
}
