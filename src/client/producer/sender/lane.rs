//! The batches of one partition from the accumulator to their outcomes, in order. No I/O.
//!
//! Only the reply for the oldest batch counts. If that must be sent again, so are all behind it,
//! and the broker knows by their sequences which it has already.

use std::{collections::VecDeque, mem, rc::Rc, sync::Arc, sync::atomic::Ordering, time::Instant};

use kafka_protocol::ResponseError;

use super::{Context, parcel::Parcel};
use crate::{
    batch::{self, Identity},
    client::{
        Error,
        produce::Acks,
        producer::{
            outcome::{Stored, Verdict},
            topics::Topic,
        },
    },
    model::{BrokerId, ProducerId},
};

pub(super) struct Lane {
    pub topic: Arc<Topic>,
    pub index: usize,
    pub leader: Option<BrokerId>,
    /// When the batch that the accumulator still fills was opened.
    pub open_since: Option<Instant>,
    /// The end of the pause after a failure.
    pub paused_until: Option<Instant>,
    /// The last transaction that the partition was added to.
    pub transaction: Option<u64>,
    /// What an expired batch is told as the cause.
    pub last_error: Option<Error>,
    pub is_listed: bool,
    queue: VecDeque<Parcel>,
    /// How many from the front of the queue are in flight, and to whom.
    sent: usize,
    sent_to: Option<BrokerId>,
    /// The producer as the sender last gave it, and as this partition knows it.
    adopted: Option<Identity>,
    identity: Identity,
    next_sequence: i32,
    /// Until a batch is acknowledged, only one is in flight. A broker that does not know the
    /// producer takes any sequence, so it could refuse the first batch and take the second.
    is_known: bool,
    /// Gathers the pieces of a batch that was split.
    verdict: Verdict,
}

impl Lane {
    pub fn new(topic: Arc<Topic>, index: usize) -> Self {
        Self {
            topic,
            index,
            leader: None,
            open_since: None,
            paused_until: None,
            transaction: None,
            last_error: None,
            is_listed: false,
            queue: VecDeque::new(),
            sent: 0,
            sent_to: None,
            adopted: None,
            identity: Identity::NONE,
            next_sequence: 0,
            is_known: false,
            verdict: Verdict {
                partition: index as i32,
                pieces: Vec::new(),
            },
        }
    }

    pub fn set_leader(&mut self, leader: Option<BrokerId>) {
        if mem::replace(&mut self.leader, leader) != leader {
            self.paused_until = None;
        }
        let partition = self.topic.partition(self.index);
        (partition.is_available).store(leader.is_some(), Ordering::Relaxed);
    }

    /// Takes the full batches from the accumulator, and if `even_open` the last one too.
    pub fn pull(&mut self, even_open: bool, context: &mut Context) {
        let mut source = self.topic.partition(self.index).queue.lock();
        let open = source.open.take_if(|_| even_open);
        let batches = source.full.drain(..).chain(open);
        (self.queue).extend(batches.map(|batch| Parcel::new(batch, context.next_serial())));
        self.open_since = source.open.as_ref().map(|batch| batch.opened);
    }

    /// When the oldest record without an outcome was taken, unless there is none.
    pub fn oldest(&self) -> Option<Instant> {
        self.queue.front().map(|it| it.opened).or(self.open_since)
    }

    pub fn has_batch_before(&self, serial: u64) -> bool {
        self.queue.front().is_some_and(|it| it.serial < serial)
    }

    pub fn has_unsent(&self) -> bool {
        self.sent < self.queue.len()
    }

    /// Whether another batch may go to the leader now, if there is one.
    pub fn has_room(&self, context: &Context) -> bool {
        let settings = &context.shared.settings;
        let may_overlap = match settings.is_idempotent {
            true => self.is_known,
            // A batch that is sent again would be stored after those behind it.
            false => settings.retries == 0 || settings.acks == Acks::None,
        };
        let window = if may_overlap {
            settings.max_in_flight
        } else {
            1
        };
        self.sent < window
            && (self.sent == 0 || self.sent_to == self.leader)
            && self.paused_until.is_none_or(|end| end <= context.now)
    }

    /// The next batch and the ticket for its reply, unless it is larger than `room`.
    pub fn send(&mut self, room: usize, context: &mut Context) -> Option<(Rc<Vec<u8>>, u64)> {
        let has_sequences = self.queue.front()?.producer.is_some();
        let parcel = self.queue.get_mut(self.sent)?;
        if parcel.finish(context) > room {
            return None;
        }
        if parcel.producer.is_none() {
            if let Some(identity) = context.term.identity
                && !has_sequences
                && self.adopted.replace(identity) != Some(identity)
            {
                (self.identity, self.next_sequence, self.is_known) = (identity, 0, false);
            }
            parcel.producer = Some(match self.identity.id {
                ProducerId::NONE => batch::Producer::NONE,
                id => batch::Producer {
                    id,
                    epoch: self.identity.epoch,
                    base_sequence: self.next_sequence,
                },
            });
            self.next_sequence = self.next_sequence.wrapping_add(parcel.count) & i32::MAX;
        }
        (self.sent, self.sent_to) = (self.sent + 1, self.leader);
        Some((parcel.send(context), parcel.ticket))
    }

    pub fn answer(&mut self, ticket: u64, answer: Result<Stored, Error>, context: &mut Context) {
        use ResponseError::*;
        let in_flight = self.queue.front().filter(|_| self.sent > 0);
        let Some(parcel) = in_flight.filter(|parcel| parcel.ticket == ticket) else {
            return;
        };
        let error = match answer {
            Err(error) if error.code() != Some(DuplicateSequenceNumber) => error,
            stored => {
                (self.is_known, self.last_error) = (true, None);
                return self.settle(Ok(stored.unwrap_or_default()), context);
            }
        };
        let settings = &context.shared.settings;
        let (attempts, code) = (parcel.attempts, error.code());
        let is_out_of_step = matches!(code, Some(OutOfOrderSequenceNumber | UnknownProducerId));
        let may_renumber = settings.is_idempotent && settings.transactional_id.is_none();
        // Without sequences, the halves could be stored after the batches behind them.
        let may_resend = settings.is_idempotent || self.sent == 1;
        if code == Some(MessageTooLarge) && parcel.count > 1 && may_resend {
            let [first, second] = self.queue.pop_front().expect("it is there").halve();
            self.queue.push_front(second);
            self.queue.push_front(first);
            context.shared.metrics.lock().splits += 1;
        } else if attempts > settings.retries {
            return self.settle(Err(error), context);
        } else if is_out_of_step && may_renumber {
            self.renumber(context);
            // The first time, the cause is a batch before it that failed.
            self.paused_until = (attempts > 1).then(|| context.pause_after(&error, attempts));
        } else if error.may_pass() {
            self.paused_until = Some(context.pause_after(&error, attempts));
        } else {
            return self.settle(Err(error), context);
        }
        (self.sent, self.is_known, self.last_error) = (0, false, Some(error));
    }

    /// The broker lacks the oldest batch, and so all behind it. They start again in a new epoch,
    /// which a producer without transactions may declare by itself, one partition at a time.
    fn renumber(&mut self, context: &mut Context) {
        self.queue.iter_mut().for_each(Parcel::unassign);
        self.next_sequence = 0;
        match self.identity.epoch.checked_add(1) {
            Some(epoch) if epoch < i16::MAX => self.identity.epoch = epoch,
            _ => context.give_up_identity(),
        }
    }

    /// Fails the batches whose `delivery.timeout.ms` is over, even those in flight.
    pub fn expire(&mut self, context: &mut Context) {
        let limit = context.shared.settings.delivery_timeout;
        while (self.oldest()).is_some_and(|since| since + limit <= context.now) {
            if self.queue.is_empty() {
                self.pull(true, context);
            }
            let action = format!("deliver to {}-{}", self.topic.name, self.index);
            let error = Error::expired(action, limit, self.last_error.clone());
            self.settle(Err(error), context);
        }
    }

    /// Fails every batch unless `error` may pass.
    pub fn suffer(&mut self, error: &Error, context: &mut Context) {
        if error.may_pass() {
            self.last_error = Some(error.clone());
        } else {
            self.fail(error, context);
        }
    }

    pub fn fail(&mut self, error: &Error, context: &mut Context) {
        self.pull(true, context);
        while !self.queue.is_empty() {
            self.settle(Err(error.clone()), context);
        }
    }

    /// Gives the oldest batch its outcome. If it leaves a gap in the sequences, the broker refuses
    /// the next one, which is then renumbered.
    fn settle(&mut self, outcome: Result<Stored, Error>, context: &mut Context) {
        let parcel = self.queue.pop_front().expect("there is a batch");
        self.sent = self.sent.saturating_sub(1);
        context.note_outcome(parcel.count, outcome.as_ref().err());
        self.verdict.pieces.push((parcel.count, outcome));
        let Some(listeners) = parcel.release() else {
            return;
        };
        let partition = self.topic.partition(self.index);
        partition.backlog.fetch_sub(1, Ordering::Relaxed);
        if listeners.has_forgotten && context.unreported.is_none() {
            let mut outcomes = self.verdict.pieces.iter();
            context.unreported = outcomes.find_map(|(_, it)| it.as_ref().err().cloned());
        }
        let observer = context.shared.observer.as_deref();
        listeners.tell(&self.topic.name, &self.verdict, observer);
        self.verdict.pieces.clear();
    }
}
