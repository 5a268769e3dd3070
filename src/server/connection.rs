//! One client connection: a task that reads requests and answers them in order.
//!
//! Produce requests are pipelined: the next is appended while earlier ones wait for their commit.
//! Any other request runs alone.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use kafka_protocol::ResponseError;

use super::handshake::shake_hands;
use crate::api::{self, Appends, Caller, Context, Produced, Reply, Request, Route};
use crate::peer::{CALLS_KEY, REPLICATION_KEY};
use crate::protocol::Malformed;
use crate::runtime::{self, BadLength, Frames, Signal, Socket, sleep};
use crate::security::Identity;
use crate::shard::Broken;

/// At this depth the socket is no longer read, and TCP slows the client.
const MAX_REQUESTS_IN_FLIGHT: usize = 64;

/// Likewise at this many partitions in the requests in flight.
const MAX_PARTITIONS_IN_FLIGHT: usize = 16_384;

/// A peer is dropped that takes longer to send a large request or to receive records: others may
/// be waiting for that memory. Clients give up on a request well before.
const MAX_TRANSFER_TIME: Duration = Duration::from_secs(60);

/// Likewise a peer that sends nothing for this long in the middle of a large request.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// Likewise one that has come beyond `max.connections`, and does not say at once that it is a node.
const MAX_GREETING_TIME: Duration = Duration::from_secs(1);

/// A request that takes longer also watches for its client to leave.
const WATCH_PEER_AFTER: Duration = Duration::from_secs(1);

/// The least and the most time between two looks at the deadline of a Produce request.
const DEADLINE_CHECK: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(500)];

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum End {
    #[error("the client left")]
    Left,
    #[error("the node is at max.connections")]
    Crowded,
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Length(#[from] BadLength),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("a request with acks=0 failed with {0}")]
    Unanswerable(ResponseError),
    #[error("too many of its producers' batches were refused")]
    Refused,
    #[error("a reply cannot be encoded: {0}")]
    Encoding(anyhow::Error),
    #[error("a follower: {0}")]
    Follower(#[from] Broken),
}

impl End {
    fn without_reply(error: anyhow::Error) -> Self {
        error
            .downcast()
            .map_or_else(Self::Encoding, Self::Malformed)
    }
}

pub struct Connection {
    socket: Socket,
    /// It came when the node had no room for another client.
    peers_only: bool,
    peer: IpAddr,
    /// Since when it waits for its peer, and how long it may. `None` while the wait is ours.
    patience: Cell<Option<(Instant, Duration)>>,
    in_flight: RefCell<VecDeque<InFlight>>,
    partitions_in_flight: Cell<usize>,
    /// Replies to Produce requests are on their way out.
    sending: Cell<bool>,
    answered: Signal,
    /// When the requests' deadlines were last looked at.
    checked: Cell<Option<Instant>>,
}

struct InFlight {
    produced: Produced,
    api: usize,
    arrived: Instant,
}

impl InFlight {
    fn deadline(&self) -> Option<Instant> {
        Some(self.arrived + self.produced.timeout()?)
    }
}

impl Connection {
    pub fn new(socket: Socket, peer: IpAddr, peers_only: bool) -> Self {
        Self {
            socket,
            peers_only,
            peer,
            patience: Cell::new(None),
            in_flight: RefCell::default(),
            partitions_in_flight: Cell::new(0),
            sending: Cell::new(false),
            answered: Signal::default(),
            checked: Cell::new(None),
        }
    }

    pub async fn serve(&self, context: &Context) -> End {
        let requests = async {
            let Err(end) = self.read_requests(context).await;
            // What came before the end is still answered.
            self.all_answered(context).await;
            Err(end)
        };
        // Each is polled after those before it, so it needs no wake for what they do.
        let answers = or(
            self.watch_deadlines(),
            self.answer_produce_requests(context),
        );
        let Err(end) = or(requests, answers).await;
        self.socket.close();
        end
    }

    /// Closes the connection if it has waited too long for its peer.
    pub fn check_patience(&self, now: Instant) {
        if let Some((since, limit)) = self.patience.get()
            && now.saturating_duration_since(since) > limit
        {
            self.socket.close();
        }
    }

    fn wait_while_idle(&self, context: &Context, since: Instant) {
        let limit = match self.peers_only {
            true => MAX_GREETING_TIME,
            false => Duration::from_millis(context.shard.config.connections_max_idle_ms),
        };
        self.patience.set(Some((since, limit)));
    }

    async fn read_requests(&self, context: &Context) -> Result<std::convert::Infallible, End> {
        let shard = &context.shard;
        self.wait_while_idle(context, runtime::now());
        let principal = shake_hands(context, &self.socket, self.peer).await?;
        let caller = Caller::new(Identity {
            principal,
            host: self.peer,
        });
        let mut input = Frames::new(
            &shard.memory.requests,
            shard.config.socket_request_max_bytes,
        );
        let mut appends = Appends::default();
        let mut arrived = runtime::now();
        let (mut transfer_began, mut is_first) = (arrived, true);
        loop {
            while let Some(frame) = input.frame()? {
                if std::mem::take(&mut is_first)
                    && let Some(&key @ (REPLICATION_KEY | CALLS_KEY)) = frame.first_chunk()
                {
                    self.patience.set(None);
                    let (socket, listener) = (&self.socket, context.cluster.listener());
                    return Ok(match key {
                        CALLS_KEY => Box::pin(shard.serve_calls(socket, input, listener)).await?,
                        _ => Box::pin(shard.serve_follower(socket, input, listener)).await?,
                    });
                }
                if self.peers_only {
                    return Err(End::Crowded);
                }
                let length = frame.len();
                let Route { api, request } = api::route(context, frame, &caller)?;
                match request {
                    Request::Produce(header, request) => {
                        self.wait_while_idle(context, arrived);
                        self.answered.until(|| self.has_room()).await;
                        self.patience.set(None);
                        shard.catch_up();
                        let produced = appends.append(context, &caller, header, request).await;
                        self.partitions_in_flight
                            .update(|count| count + produced.partitions());
                        self.in_flight.borrow_mut().push_back(InFlight {
                            produced,
                            api,
                            arrived,
                        });
                        input.advance(length);
                        if appends.is_exhausted() {
                            return Err(End::Refused);
                        }
                    }
                    Request::Other(work) => {
                        input.advance(length);
                        self.all_answered(context).await;
                        shard.catch_up();
                        let reply = or(
                            async { work.await.map_err(End::without_reply) },
                            self.departure(),
                        )
                        .await?;
                        let answered = runtime::now();
                        shard.metrics.record_request(api, answered - arrived);
                        self.send(context, reply, answered).await?;
                        arrived = runtime::now();
                    }
                }
            }
            let receiving = input.holds_memory();
            input.make_room().await?;
            if !input.holds_memory() {
                self.wait_while_idle(context, arrived);
            } else {
                let now = runtime::now();
                if !receiving {
                    transfer_began = now;
                }
                let left = MAX_TRANSFER_TIME.saturating_sub(now - transfer_began);
                self.patience.set(Some((now, left.min(MAX_SILENCE))));
            }
            if !input.fill(&self.socket).await? {
                return Err(End::Left);
            }
            arrived = runtime::now();
        }
    }

    fn has_room(&self) -> bool {
        self.in_flight.borrow().len() < MAX_REQUESTS_IN_FLIGHT
            && self.partitions_in_flight.get() < MAX_PARTITIONS_IN_FLIGHT
    }

    async fn all_answered(&self, context: &Context) {
        let done = || self.in_flight.borrow().is_empty() && !self.sending.get();
        if !done() {
            self.wait_while_idle(context, runtime::now());
            self.answered.until(done).await;
        }
        self.patience.set(None);
    }

    async fn departure(&self) -> Result<Reply, End> {
        sleep(WATCH_PEER_AFTER).await;
        self.socket.closed().await;
        Err(End::Left)
    }

    async fn send(&self, context: &Context, reply: Reply, now: Instant) -> io::Result<()> {
        match reply {
            Reply::Bytes(bytes) => {
                self.wait_while_idle(context, now);
                self.socket.send(bytes).await.map(drop)
            }
            Reply::Pieces(pieces, _held) => {
                self.patience.set(Some((now, MAX_TRANSFER_TIME)));
                self.socket.send_pieces(pieces).await
            }
        }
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
    async fn answer_produce_requests(
        &self,
        context: &Context,
    ) -> Result<std::convert::Infallible, End> {
        let mut out = Vec::new();
        loop {
            let failure = poll_fn(|task| self.poll_replies(context, &mut out, task)).await;
            self.sending.set(true);
            out = self.socket.send(out).await?;
            failure.map_err(End::Unanswerable)?;
            out.shrink_to(16 << 10);
            self.sending.set(false);
            self.answered.notify();
        }
    }

    fn poll_replies(
        &self,
        context: &Context,
        out: &mut Vec<u8>,
        task: &std::task::Context,
    ) -> Poll<Result<(), ResponseError>> {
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
        let now = runtime::now();
        while in_flight
            .front_mut()
            .is_some_and(|next| poll(next).is_ready())
        {
            let InFlight {
                produced,
                api,
                arrived,
            } = in_flight.pop_front().expect("just seen");
            self.partitions_in_flight
                .update(|count| count - produced.partitions());
            context.shard.metrics.record_request(api, now - arrived);
            produced.answer(context, out)?;
        }
        Poll::Ready(Ok(()))
    }
}
