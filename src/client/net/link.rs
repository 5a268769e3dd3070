//! The handle to one connection, through which requests are queued.

use std::{
    cell::RefCell,
    collections::VecDeque,
    mem,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use kafka_protocol::protocol::{HeaderVersion, Request, VersionRange};
use slab::Slab;
use tokio::{task::AbortHandle, time::Instant};

use super::{Outbox, dial::Dialled, wire};
use crate::{
    client::{Address, Error, MalformedReply, Session},
    protocol::decode_reply,
};

/// Most requests that are not for records fit in this.
const USUAL_BODY_BYTES: usize = 256;

/// A connection that is ready for requests. Once it has failed, every request on it fails in the
/// same way. It closes when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct Link(Rc<Owner>);

#[derive(Debug)]
struct Owner {
    address: Address,
    request_timeout: Duration,
    queue: Rc<RefCell<Queue>>,
    task: AbortHandle,
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.task.abort();
        self.queue.borrow_mut().fail(Error::Stopped);
    }
}

/// What the handles share with the task that drives the socket.
#[derive(Debug)]
pub(super) struct Queue {
    pub session: Session,
    pub outbox: Outbox,
    /// One for each request that is queued or unanswered, the oldest first.
    pub waiters: VecDeque<Waiter>,
    /// One for each [`Reply`]. Their places are used again, so a request allocates nothing.
    outcomes: Slab<Outcome>,
    failure: Option<Error>,
    pub task: Option<Waker>,
}

#[derive(Debug)]
pub(super) struct Waiter {
    /// Whether the reply's header ends in tagged fields, unless no reply is due.
    pub tagged: Option<bool>,
    pub queued: Instant,
    pub timeout: Duration,
    outcome: usize,
}

#[derive(Debug)]
enum Outcome {
    Awaited(Option<Waker>),
    Known(Result<Bytes, Error>),
    Unwanted,
}

impl Queue {
    /// Ends the oldest request.
    pub fn finish(&mut self, result: Result<Bytes, Error>) {
        let key = self.waiters.pop_front().expect("a request waits").outcome;
        match mem::replace(&mut self.outcomes[key], Outcome::Known(result)) {
            Outcome::Awaited(waker) => waker.into_iter().for_each(Waker::wake),
            _ => _ = self.outcomes.remove(key),
        }
    }

    /// Ends every request, and all later ones.
    pub fn fail(&mut self, failure: Error) {
        self.outbox = Outbox::default();
        while !self.waiters.is_empty() {
            self.finish(Err(failure.clone()));
        }
        self.failure = Some(failure);
    }
}

/// The body of a reply, after its header. Dropping it leaves the request under way.
#[derive(Debug)]
pub struct Reply {
    queue: Rc<RefCell<Queue>>,
    outcome: usize,
}

impl Future for Reply {
    type Output = Result<Bytes, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        match &mut self.queue.borrow_mut().outcomes[self.outcome] {
            Outcome::Known(result) => Poll::Ready(mem::replace(result, Err(Error::Stopped))),
            Outcome::Awaited(Some(waker)) if waker.will_wake(context.waker()) => Poll::Pending,
            awaited => {
                *awaited = Outcome::Awaited(Some(context.waker().clone()));
                Poll::Pending
            }
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let outcomes = &mut self.queue.borrow_mut().outcomes;
        if let Outcome::Known(_) = mem::replace(&mut outcomes[self.outcome], Outcome::Unwanted) {
            outcomes.remove(self.outcome);
        }
    }
}

impl Link {
    pub(super) fn start(dialled: Dialled, session: Session) -> Self {
        let address = session.address().clone();
        let queue = Rc::new(RefCell::new(Queue {
            session,
            outbox: Outbox::default(),
            waiters: VecDeque::new(),
            outcomes: Slab::new(),
            failure: None,
            task: None,
        }));
        Self(Rc::new(Owner {
            address,
            request_timeout: dialled.settings.request_timeout,
            task: tokio::task::spawn_local(wire::drive(dialled, queue.clone())).abort_handle(),
            queue,
        }))
    }

    pub fn address(&self) -> &Address {
        &self.0.address
    }

    pub fn is_open(&self) -> bool {
        self.0.queue.borrow().failure.is_none()
    }

    /// The newest of the `wanted` versions of `R` that the broker serves.
    pub fn version<R: Request>(&self, wanted: VersionRange) -> Result<i16, Error> {
        self.0.queue.borrow().session.version::<R>(wanted)
    }

    /// The cluster's level of a feature such as `transaction.version` when this link was opened.
    pub fn feature_level(&self, name: &str) -> i16 {
        self.0.queue.borrow().session.feature_level(name)
    }

    /// Names this link's broker as the sender of a malformed reply.
    pub fn blame(&self, cause: impl Into<MalformedReply>) -> Error {
        Error::Malformed(self.address().clone(), cause.into())
    }

    /// Sends `request` at the newest of the `wanted` versions that the broker serves.
    pub async fn call_in<R: Request>(
        &self,
        request: &R,
        wanted: VersionRange,
    ) -> Result<R::Response, Error> {
        let version = self.version::<R>(wanted)?;
        self.call_at(request, version, Duration::ZERO).await
    }

    /// `wait` is how long the broker may hold the request, on top of `request.timeout.ms`.
    pub async fn call_at<R: Request>(
        &self,
        request: &R,
        version: i16,
        wait: Duration,
    ) -> Result<R::Response, Error> {
        let mut body = Vec::with_capacity(USUAL_BODY_BYTES);
        let encoded = request.encode(&mut body, version);
        encoded.map_err(|cause| Error::Unencodable(cause.to_string()))?;
        let reply = self.send::<R>(version, wait, |outbox| outbox.bytes.extend(body));
        decode_reply(reply.await?, version).map_err(|cause| self.blame(cause))
    }

    /// Queues at once a request whose body `write` appends; `write` must not use this link.
    /// `wait` is as for [`Self::call_at`].
    pub fn send<R: Request>(
        &self,
        version: i16,
        wait: Duration,
        write: impl FnOnce(&mut Outbox),
    ) -> Reply {
        let tagged = R::Response::header_version(version) >= 1;
        self.queue::<R>(version, Some(tagged), wait, write)
    }

    /// For a link on which the broker answers nothing. The empty reply comes once the request has
    /// been written.
    pub fn send_unanswered<R: Request>(
        &self,
        version: i16,
        write: impl FnOnce(&mut Outbox),
    ) -> Reply {
        self.queue::<R>(version, None, Duration::ZERO, write)
    }

    fn queue<R: Request>(
        &self,
        version: i16,
        tagged: Option<bool>,
        wait: Duration,
        write: impl FnOnce(&mut Outbox),
    ) -> Reply {
        let queue = &mut *self.0.queue.borrow_mut();
        let outcome = queue.outcomes.insert(match &queue.failure {
            Some(failure) => Outcome::Known(Err(failure.clone())),
            None => Outcome::Awaited(None),
        });
        let reply = Reply {
            queue: self.0.queue.clone(),
            outcome,
        };
        if queue.failure.is_some() {
            return reply;
        }
        let (outbox, session) = (&mut queue.outbox, &mut queue.session);
        let (start, before) = (outbox.bytes.len(), outbox.len());
        session.write_header::<R>(version, 0, &mut outbox.bytes);
        write(outbox);
        let len = (outbox.len() - before - size_of::<i32>()) as i32;
        outbox.bytes[start..][..size_of::<i32>()].copy_from_slice(&len.to_be_bytes());
        queue.waiters.push_back(Waiter {
            tagged,
            queued: Instant::now(),
            timeout: self.0.request_timeout + wait,
            outcome,
        });
        if let Some(task) = queue.task.take() {
            task.wake();
        }
        reply
    }
}
