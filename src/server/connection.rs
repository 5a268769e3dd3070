//! One client connection: a task that reads requests and answers them in order.
//!
//! Produce requests are pipelined: the next is appended while earlier ones wait for their commit.
//! Any other request runs alone. The task's future counts towards what an idle connection costs, so
//! whatever is large and rare is boxed.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::answers::{Answers, InFlight};
use super::handshake::shake_hands;
use super::login::log_in;
use super::patience::{Patience, Verdict};
use super::throttle::Throttle;
use super::timeline::Origin;
use crate::api::{self, Appends, Caller, Context, Reply, Request, Route, Work};
use crate::metrics::Stage;
use crate::peer::{CALLS_KEY, REPLICATION_KEY};
use crate::protocol::{Malformed, RequestHeader, set_throttle, throttle_ms};
use crate::runtime::{self, BadLength, Frames, Piece, Reservation, Signal, Socket, sleep, timed};
use crate::security::Identity;
use crate::shard::{Broken, Memory};

/// A peer is dropped that has come beyond a limit on connections, and does not say within this time
/// that it is a node.
const MAX_GREETING_TIME: Duration = Duration::from_secs(5);

/// A request that takes longer also watches for its client to leave.
const WATCH_PEER_AFTER: Duration = Duration::from_secs(1);

/// A connection that is silent for longer gives its read buffer back.
const BUFFER_KEPT_FOR: Duration = Duration::from_secs(2);

/// What a connection may remember of refused batches without counting it.
const FREE_REFUSAL_BYTES: usize = 1024;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub enum End {
    #[error("the client left")]
    Left,
    #[error("the node is at a limit on connections")]
    Crowded,
    #[error(
        "its reply of {0} bytes finds no room beside others that are unread. Raise memory.bytes"
    )]
    NoRoom(usize),
    #[error("its login has failed")]
    Login,
    #[error("its SASL session has expired")]
    Expired,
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
    pub(super) fn without_reply(error: anyhow::Error) -> Self {
        error
            .downcast()
            .map_or_else(Self::Encoding, Self::Malformed)
    }
}

pub struct Connection {
    socket: Socket,
    /// It came when the node had no room for another client, and has not said that it is a node.
    is_guest: Cell<bool>,
    peer: IpAddr,
    patience: Patience,
    answers: Answers,
    /// Of a request other than Produce.
    stage: Cell<Option<Stage>>,
    is_closed: Cell<bool>,
    closing: Signal,
}

/// What lasts from one of a connection's requests to the next.
struct Client {
    appends: Appends,
    throttle: Throttle,
    /// When the request at hand came, or the last one ended.
    arrived: Instant,
}

impl Connection {
    pub fn new(socket: Socket, peer: IpAddr, is_guest: bool) -> Self {
        Self {
            socket,
            is_guest: Cell::new(is_guest),
            peer,
            patience: Patience::default(),
            answers: Answers::default(),
            stage: Cell::new(None),
            is_closed: Cell::new(false),
            closing: Signal::default(),
        }
    }

    pub async fn serve(&self, context: &Context) -> End {
        let requests = pin!(async {
            let Err(end) = self.read_requests(context).await;
            self.patience.frame.take();
            // What came before the end is still answered.
            self.all_answered(context).await;
            Err(end)
        });
        // Each is polled after those before it, so it needs no wake for what they do.
        let Err(end) = or(requests, pin!(self.answers.run(context, &self.socket))).await;
        self.close();
        end
    }

    pub fn is_guest(&self) -> bool {
        self.is_guest.get()
    }

    /// How many requests are not answered, and whether replies wait for the socket.
    pub fn backlog(&self) -> (usize, bool) {
        let (waiting, is_sending) = self.answers.backlog();
        match self.stage.get() {
            None => (waiting, is_sending),
            Some(Stage::Send) => (waiting, true),
            Some(_) => (waiting + 1, is_sending),
        }
    }

    pub fn close(&self) {
        self.socket.close();
        self.is_closed.set(true);
        self.closing.notify();
    }

    /// Whether it is to be closed. The core has served its ring since `at`, so a core that was held
    /// up does not blame its clients.
    pub fn review(&self, at: Instant, memory: &Memory) -> Option<Verdict> {
        self.answers.tidy();
        if self.patience.handshake.get().is_none() {
            self.socket.interrupt_receive(at, BUFFER_KEPT_FOR);
        }
        let is_behind = self.patience.is_behind(at) || self.answers.is_behind(at);
        if self.is_closed.get() {
            None
        } else if self.patience.has_expired(at) {
            Some(Verdict::Expired)
        } else {
            let is_in_the_way = self.patience.holds_others_up(is_behind, at)
                || is_behind && self.answers.hold_others_up(at)
                || is_behind && self.patience.records.borrow().is_some() && memory.is_exceeded();
            is_in_the_way.then_some(Verdict::Evicted)
        }
    }

    /// What a login needs of it.
    fn link(&self) -> (&Socket, IpAddr, &Patience) {
        (&self.socket, self.peer, &self.patience)
    }

    fn wait_while_idle(&self, context: &Context, since: Instant) {
        let limit = match self.is_guest() {
            true => MAX_GREETING_TIME,
            false => Duration::from_millis(context.shard.config.connections_max_idle_ms),
        };
        self.patience.wait_until(since + limit);
    }

    async fn read_requests(&self, context: &Context) -> Result<Infallible, End> {
        let (shard, config) = (&context.shard, &context.shard.config);
        let handshake_timeout = match self.is_guest() {
            true => config.limits.handshake_timeout.min(MAX_GREETING_TIME),
            false => config.limits.handshake_timeout,
        };
        (self.patience.handshake).set(Some(runtime::now() + handshake_timeout));
        let principal = shake_hands(context, &self.socket, self.peer).await?;
        let max_frame = (config.socket_request_max_bytes).min(config.request_memory().bytes);
        let mut input = Frames::new(&shard.memory.requests, max_frame);
        let mut session = log_in(context, self.link(), &mut input, None).await?;
        let caller = Caller::new(Identity {
            principal: (session.as_ref()).map_or(principal, |own| own.principal.clone()),
            host: self.peer,
        });
        self.patience.handshake.set(None);
        let mut client = Client {
            appends: Appends::default(),
            throttle: Throttle::default(),
            arrived: runtime::now(),
        };
        let (mut upload, mut is_first) = (None, true);
        loop {
            while let Some(frame) = input.frame()? {
                self.patience.rest();
                if std::mem::take(&mut is_first)
                    && let Some(&key @ (REPLICATION_KEY | CALLS_KEY)) = frame.first_chunk()
                {
                    self.is_guest.set(false);
                    let (socket, listener) = (&self.socket, context.cluster.listener());
                    let who = caller.identity();
                    return Ok(match key {
                        CALLS_KEY => {
                            Box::pin(shard.serve_calls(socket, input, listener, who)).await?
                        }
                        _ => Box::pin(shard.serve_follower(socket, input, listener, who)).await?,
                    });
                }
                if self.is_guest() {
                    return Err(End::Crowded);
                }
                if let Some(last) = &session
                    && last.is_renewal(context, frame, client.arrived)?
                {
                    self.all_answered(context).await;
                    (self.patience.handshake).set(Some(runtime::now() + handshake_timeout));
                    session = log_in(context, self.link(), &mut input, Some(last)).await?;
                    self.patience.handshake.set(None);
                    upload = None;
                    continue;
                }
                let throttle = self
                    .serve_request(context, &caller, &mut input, &mut client)
                    .await?;
                if !throttle.is_zero() {
                    Box::pin(self.mute(context, throttle)).await?;
                    client.arrived = runtime::now();
                }
                upload = None;
            }
            self.patience.rest();
            self.unless_closed(input.make_room()).await??;
            if input.holds_memory() {
                (self.patience).wait_for_upload(&mut upload, &input, runtime::lately());
            } else {
                self.wait_while_idle(context, client.arrived);
            }
            if !input.fill(&self.socket).await? {
                return Err(End::Left);
            }
            client.arrived = runtime::lately();
        }
    }

    /// Serves the next frame, and returns how long the client is then throttled.
    async fn serve_request(
        &self,
        context: &Context,
        caller: &Caller,
        input: &mut Frames<'_>,
        client: &mut Client,
    ) -> Result<Duration, End> {
        let (shard, mut granted) = (&context.shard, None);
        loop {
            let frame = input.frame()?.expect("the caller has seen it");
            let length = frame.len();
            shard.catch_up();
            let (throttle, user) = (&mut client.throttle, &caller.identity().principal);
            let terms = throttle.begin(shard, user, frame, client.arrived)?;
            let Route {
                api,
                key,
                version,
                weight,
                request,
            } = throttle.time(|| api::route(context, frame, caller, terms))?;
            if self.answers.origin.get().is_none() {
                let origin = Origin::new(self.peer, RequestHeader::parse(frame)?.0.client_id);
                self.answers.origin.get_or_init(|| origin);
            }
            let budget = match request {
                Request::Produce(..) => &shard.memory.results,
                Request::Other(_) => &shard.memory.decoded,
            };
            let Some(mut held) = granted.take().or_else(|| budget.try_reserve(weight)) else {
                // A request that waits takes no more than its frame, so it is decoded again.
                drop(request);
                granted = Some(self.unless_closed(budget.reserve(weight)).await?);
                continue;
            };
            shard.metrics.request_bytes.add(4 + length as u64);
            let (header, request) = match request {
                Request::Produce(header, request) => (header, request),
                Request::Other(work) => {
                    self.pass(input, length);
                    held.resize(weight);
                    self.patience.request.replace(Some(held));
                    return (self.serve_other(context, caller, client, (api, key, version), work))
                        .await;
                }
            };
            self.patience.request.replace(Some(held));
            self.wait_while_idle(context, client.arrived);
            self.answers.room().await;
            self.patience.rest();
            shard.catch_up();
            let (acks, began) = (request.acks, runtime::now());
            let mut produced = {
                let append = pin!(client.appends.append(context, caller, header, request));
                timed(append, throttle.effort()).await
            };
            self.pass(input, length);
            let throttle = throttle.end_produce(shard, length, acks, client.arrived);
            produced.throttle_ms = throttle_ms(throttle);
            if !throttle.is_zero() {
                (shard.metrics.stages).record(key, Stage::Throttle, throttle, 1);
            }
            let held = self.patience.request.take().expect("just put there");
            self.answers.push(InFlight {
                produced,
                api,
                arrived: client.arrived,
                append: began..runtime::lately(),
                held,
            });
            let refusals = Some(client.appends.weight()).filter(|&all| all > FREE_REFUSAL_BYTES);
            self.patience.refusals.take();
            (self.patience.refusals).replace(refusals.map(|bytes| budget.overdraw(bytes)));
            return match client.appends.is_exhausted() {
                true => Err(End::Refused),
                false => Ok(throttle),
            };
        }
    }

    fn pass(&self, input: &mut Frames<'_>, length: usize) {
        input.advance(length);
        self.patience.frame.take();
    }

    async fn serve_other(
        &self,
        context: &Context,
        caller: &Caller,
        client: &mut Client,
        (api, key, version): (usize, ApiKey, i16),
        mut work: Work<'_>,
    ) -> Result<Duration, End> {
        let shard = &context.shard;
        self.stage.set(Some(Stage::Queue));
        self.all_answered(context).await;
        shard.catch_up();
        let began = runtime::now();
        if matches!(key, ApiKey::Fetch | ApiKey::JoinGroup | ApiKey::SyncGroup) {
            self.patience.park(began);
        }
        let reply = async {
            let reply = timed(work.as_mut(), client.throttle.effort()).await;
            reply.map_err(End::without_reply)
        };
        let reply = or(reply, self.departure()).await?;
        drop(work);
        let answered = runtime::now();
        shard.metrics.record_request(api, answered - client.arrived);
        let size = match &reply {
            Reply::Bytes(bytes) => bytes.len(),
            Reply::Pieces(pieces, _) => pieces.iter().map(Piece::size).sum(),
        };
        let throttle = client.throttle.end(shard, key, size, answered);
        self.patience.wait_for_download(size, answered);
        shard.metrics.reply_bytes.add(size as u64);
        self.stage.set(Some(Stage::Send));
        match reply {
            Reply::Bytes(mut bytes) => {
                if !throttle.is_zero() {
                    set_throttle(&mut bytes, key, version, throttle);
                }
                let held = self.hold_reply(context, bytes.capacity());
                self.patience.request.replace(Some(held?));
                self.socket.send(bytes).await?;
            }
            Reply::Pieces(pieces, (records, _files)) => {
                self.patience.records.replace(Some(records));
                self.socket.send_pieces(pieces).await?;
                self.patience.records.take();
            }
        }
        self.patience.request.take();
        self.stage.take();
        let (sent, fetched) = (runtime::now(), caller.fetched.take());
        let waited = match key {
            ApiKey::JoinGroup | ApiKey::SyncGroup => Some(answered - began),
            _ => fetched.waited,
        };
        let times = [
            (Stage::Queue, Some(began - client.arrived)),
            (
                Stage::Local,
                Some((answered - began).saturating_sub(waited.unwrap_or_default())),
            ),
            (Stage::Wait, waited),
            (Stage::Send, Some(sent - answered)),
            (
                Stage::Throttle,
                Some(throttle).filter(|time| !time.is_zero()),
            ),
        ];
        let origin = self.answers.origin.get().expect("a request came");
        origin.record(shard, key, times, || fetched.partition);
        client.arrived = sent;
        Ok(throttle)
    }

    /// A short request can have a long reply, whose size nobody knew when it was let in.
    fn hold_reply(&self, context: &Context, bytes: usize) -> Result<Reservation, End> {
        match self.patience.request.take() {
            Some(mut held) if bytes <= held.bytes() => {
                held.resize(bytes);
                Ok(held)
            }
            held => {
                drop(held);
                let budget = &context.shard.memory.decoded;
                budget.try_overdraw(bytes).ok_or(End::NoRoom(bytes))
            }
        }
    }

    async fn all_answered(&self, context: &Context) {
        if !self.answers.are_sent() {
            self.wait_while_idle(context, runtime::now());
            self.answers.sent().await;
        }
        self.patience.rest();
    }

    /// Reads nothing for a while. A client that leaves meanwhile may have sent more, with `acks=0`.
    async fn mute(&self, context: &Context, throttle: Duration) -> Result<(), End> {
        self.wait_while_idle(context, runtime::now());
        self.unless_closed(sleep(throttle)).await
    }

    /// For a wait that does not touch the socket. An evicted connection must end even then: what it
    /// waits for may be the very memory that it holds.
    async fn unless_closed<T>(&self, wait: impl Future<Output = T>) -> Result<T, End> {
        let closed = async {
            self.closing.until(|| self.is_closed.get()).await;
            Err(End::Left)
        };
        or(async { Ok(wait.await) }, closed).await
    }

    async fn departure(&self) -> Result<Reply, End> {
        sleep(WATCH_PEER_AFTER).await;
        self.socket.closed().await;
        Err(End::Left)
    }
}
