//! How a batch's outcome reaches those who sent its records, with no allocation for each.

use std::{
    any::Any,
    mem,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;

use crate::{
    client::{Error, driver::block_on, hook::survive},
    model::{Offset, Timestamp},
};

/// Where a record was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivered {
    pub partition: i32,
    /// Unknown with `acks=0`.
    pub offset: Option<Offset>,
    /// The broker's if the topic has `LogAppendTime`, or else the record's own.
    pub timestamp: Timestamp,
}

/// A record, within its batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Seat {
    pub index: i32,
    pub timestamp: Timestamp,
}

/// What a broker says of a batch that it has stored.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stored {
    pub base_offset: Option<Offset>,
    pub append_time: Option<Timestamp>,
}

/// The outcome of a batch, or of each piece of one that was split, with its number of records.
#[derive(Clone, Debug, Default)]
pub(super) struct Verdict {
    pub partition: i32,
    pub pieces: Vec<(i32, Result<Stored, Error>)>,
}

impl Verdict {
    fn of(&self, seat: Seat) -> Result<Delivered, &Error> {
        let mut index = seat.index;
        for (count, outcome) in &self.pieces {
            if index < *count {
                let stored = outcome.as_ref()?;
                let offset = |base: Offset| Offset(base.0.saturating_add(index.into()));
                return Ok(Delivered {
                    partition: self.partition,
                    offset: stored.base_offset.map(offset),
                    timestamp: stored.append_time.unwrap_or(seat.timestamp),
                });
            }
            index -= count;
        }
        unreachable!("the pieces cover the batch")
    }
}

/// Tells the interceptors of a record's outcome.
pub(super) type Observer = dyn Fn(&str, Result<Delivered, &Error>) + Send + Sync;

/// Everybody who wants to know how a batch ends.
#[derive(Default)]
pub(super) struct Listeners {
    /// Whether a record has nobody, so that the next flush must report its failure.
    pub has_forgotten: bool,
    /// Every record, if there are interceptors.
    pub observed: Vec<Seat>,
    /// Runs of callbacks of one type, in the order of their records. Most batches have only one.
    earlier_runs: Vec<Box<dyn Callbacks>>,
    last_run: Option<Box<dyn Callbacks>>,
    board: Option<Arc<Board>>,
}

trait Callbacks: Any + Send {
    fn call(self: Box<Self>, verdict: &Verdict);
}

impl<F: FnOnce(Result<Delivered, Error>) + Send + 'static> Callbacks for Vec<(Seat, F)> {
    fn call(self: Box<Self>, verdict: &Verdict) {
        for (seat, callback) in *self {
            survive("a callback", || {
                callback(verdict.of(seat).map_err(Error::clone));
                Ok(())
            });
        }
    }
}

#[derive(Debug, Default)]
struct Board {
    verdict: OnceLock<Verdict>,
    wakers: Mutex<Vec<Waker>>,
}

impl Listeners {
    /// `expected` is about how many more like it will follow.
    #[inline]
    pub fn add_callback<F>(&mut self, seat: Seat, expected: usize, callback: F)
    where
        F: FnOnce(Result<Delivered, Error>) + Send + 'static,
    {
        let last = self.last_run.as_mut();
        match last.and_then(|run| (&mut **run as &mut dyn Any).downcast_mut::<Vec<(Seat, F)>>()) {
            Some(run) => run.push((seat, callback)),
            None => {
                let mut run = Vec::with_capacity(expected);
                run.push((seat, callback));
                self.earlier_runs
                    .extend(self.last_run.replace(Box::new(run)));
            }
        }
    }

    #[inline]
    pub fn add_delivery(&mut self, seat: Seat) -> Delivery {
        Delivery {
            board: self.board.get_or_insert_default().clone(),
            seat,
            waker: None,
        }
    }

    pub fn tell(self, topic: &str, verdict: &Verdict, observer: Option<&Observer>) {
        if let Some(observer) = observer {
            for seat in self.observed {
                observer(topic, verdict.of(seat));
            }
        }
        for run in self.earlier_runs.into_iter().chain(self.last_run) {
            run.call(verdict);
        }
        if let Some(board) = self.board.filter(|board| Arc::strong_count(board) > 1) {
            _ = board.verdict.set(verdict.clone());
            let wakers = mem::take(&mut *board.wakers.lock());
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

/// The outcome of one record: `.await` it under any executor, or [`wait`](Self::wait) for it. It
/// comes within `delivery.timeout.ms`. Dropping this does not hold the record back.
#[derive(Debug)]
#[must_use = "the record may fail; `send_and_forget` leaves that to `flush`"]
pub struct Delivery {
    board: Arc<Board>,
    seat: Seat,
    /// Its place among the board's wakers.
    waker: Option<usize>,
}

impl Delivery {
    /// Blocks this thread until the outcome is there.
    pub fn wait(self) -> Result<Delivered, Error> {
        block_on(self)
    }
}

impl Future for Delivery {
    type Output = Result<Delivered, Error>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let Self { board, seat, waker } = self.get_mut();
        let outcome = |verdict: &Verdict| Poll::Ready(verdict.of(*seat).map_err(Error::clone));
        if let Some(verdict) = board.verdict.get() {
            return outcome(verdict);
        }
        let mut wakers = board.wakers.lock();
        // The verdict is set before the wakers are taken.
        if let Some(verdict) = board.verdict.get() {
            return outcome(verdict);
        }
        match *waker {
            Some(place) => wakers[place].clone_from(context.waker()),
            None => {
                *waker = Some(wakers.len());
                wakers.push(context.waker().clone());
            }
        }
        Poll::Pending
    }
}
