//! The task behind a link: it writes what is queued, hands out replies and watches the time.

use std::{
    cell::RefCell,
    future::poll_fn,
    mem,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{Outbox, dial::Dialled, link::Queue};
use crate::client::{Error, MalformedReply};

struct Wire {
    dialled: Dialled,
    /// Whole requests that have been taken from the queue.
    writing: Outbox,
    /// How many of the waiters have had their requests taken.
    taken: usize,
    /// When the last request ended. The one behind it could not be served before.
    progress: Instant,
    timer: Pin<Box<Sleep>>,
}

pub(super) async fn drive(dialled: Dialled, queue: Rc<RefCell<Queue>>) {
    let now = Instant::now();
    let mut wire = Wire {
        dialled,
        writing: Outbox::default(),
        taken: 0,
        progress: now,
        timer: Box::pin(sleep_until(now)),
    };
    let failure = loop {
        let served = poll_fn(|context| wire.poll(&mut queue.borrow_mut(), context)).await;
        if let Err(failure) = served {
            break failure;
        }
        let session = queue.borrow().session.fork();
        if let Err(failure) = wire.dialled.log_in_again(session).await {
            break failure;
        }
        // These go out even if the login took so long that it is due again.
        wire.take(&mut queue.borrow_mut());
    };
    queue.borrow_mut().fail(failure);
}

impl Wire {
    /// Ends well when the login must be renewed, and nothing is under way.
    fn poll(&mut self, queue: &mut Queue, context: &mut Context) -> Poll<Result<(), Error>> {
        queue.task = Some(context.waker().clone());
        while let Poll::Ready(frame) = self.dialled.poll_frame(context)? {
            self.answer(queue, &frame)?;
        }
        if self.poll_write(queue, context)?.is_ready() && self.taken == 0 && queue.outbox.len() > 0
        {
            return Poll::Ready(Ok(()));
        }
        self.poll_timeout(queue, context).map(Err)
    }

    fn answer(&mut self, queue: &mut Queue, frame: &Bytes) -> Result<(), Error> {
        let due = queue.waiters.front().filter(|_| self.taken > 0);
        let body = match due.and_then(|waiter| waiter.tagged) {
            Some(tagged) => queue.session.read_header(tagged, frame),
            None => Err(MalformedReply::Mismatched),
        };
        let body = body.map_err(|cause| queue.session.blame(cause))?;
        self.finish(queue, frame.slice_ref(body));
        Ok(())
    }

    fn finish(&mut self, queue: &mut Queue, body: Bytes) {
        queue.finish(Ok(body));
        self.taken -= 1;
        self.progress = Instant::now();
    }

    /// Leaves requests in the queue only if the login must be renewed first.
    fn poll_write(&mut self, queue: &mut Queue, context: &mut Context) -> Poll<Result<(), Error>> {
        loop {
            if self.writing.len() > 0 {
                let stream = Pin::new(&mut *self.dialled.stream);
                ready!(self.writing.poll_write(stream, context))
                    .map_err(|cause| Error::of_socket(queue.session.address(), cause))?;
                while self.taken > 0 && queue.waiters[0].tagged.is_none() {
                    self.finish(queue, Bytes::new());
                }
            }
            if queue.outbox.len() == 0 || self.dialled.must_log_in_again() {
                return Poll::Ready(Ok(()));
            }
            self.take(queue);
        }
    }

    fn take(&mut self, queue: &mut Queue) {
        mem::swap(&mut self.writing, &mut queue.outbox);
        self.taken = queue.waiters.len();
    }

    /// The timer is only ever moved forward when it fires, which spares most requests the cost.
    fn poll_timeout(&mut self, queue: &Queue, context: &mut Context) -> Poll<Error> {
        let (since, limit) = match queue.waiters.front() {
            Some(waiter) => (waiter.queued.max(self.progress), waiter.timeout),
            None => (self.progress, self.dialled.settings.max_idle),
        };
        let deadline = since + limit;
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(context));
            if deadline <= self.timer.deadline() {
                let address = queue.session.address().clone();
                return Poll::Ready(match queue.waiters.front() {
                    Some(_) => Error::Timeout(address, limit),
                    None => Error::Closed(address),
                });
            }
            self.timer.as_mut().reset(deadline);
        }
    }
}
