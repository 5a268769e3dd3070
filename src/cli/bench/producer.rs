//! One producing connection: it sends what is due, and enters the replies in the ledger.

use std::{
    collections::VecDeque,
    future::poll_fn,
    task::{Context, Poll},
    time::Instant,
};

use bytes::Bytes;
use futures_util::FutureExt;

use super::{
    clock::Alarm, load::Shared, pace::Turns, picker::Picker, producers::Producers, stock::stamp,
    transit::Transit,
};
use crate::{
    batch::Producer,
    client::{
        Error, MalformedReply,
        net::{Link, Reply},
        produce::{Acks, Format, Slot},
    },
    model::Offset,
};

/// A batch of an unanswered request.
pub struct Pending {
    pub partition: i32,
    /// Its place in the stock.
    pub batch: usize,
    pub size: usize,
}

pub struct Lane {
    pub link: Link,
    pub format: Format,
    /// Each with the stamp of its next batch.
    pub partitions: Vec<(i32, Producer)>,
    pub picker: Picker,
    pub turns: Turns,
    pub alarm: Alarm,
    pub transit: Option<Shared<Transit>>,
    pub flights: Flights,
}

/// The unanswered requests of a connection.
#[derive(Default)]
pub struct Flights {
    /// Each with the time at which it was due.
    requests: VecDeque<(Instant, Reply)>,
    batches: VecDeque<Pending>,
    /// These two are of the request that is being written.
    places: Vec<usize>,
    slots: Vec<Slot>,
    /// The first. Those of later sequences and the like follow from it.
    failure: Option<Error>,
}

impl Lane {
    /// Ends when nothing more may be sent, and every request has its outcome.
    pub async fn run(mut self, all: Shared<Producers>) -> anyhow::Result<()> {
        poll_fn(|context| self.poll(&mut all.borrow_mut(), context)).await;
        self.flights
            .failure
            .map_or(Ok(()), |cause| Err(cause.into()))
    }

    fn poll(&mut self, all: &mut Producers, context: &mut Context) -> Poll<()> {
        loop {
            while let Some((due, reply)) = self.flights.requests.front_mut()
                && let Poll::Ready(body) = reply.poll_unpin(context)
            {
                let due = *due;
                self.flights.requests.pop_front();
                self.land(body, due, all);
            }
            let was_idle = self.flights.requests.is_empty();
            self.send_due(all, context);
            match (was_idle, self.flights.requests.is_empty()) {
                (_, true) if all.is_paused || all.pace.is_exhausted() => return Poll::Ready(()),
                // The first reply has yet to learn whom to wake.
                (true, false) => {}
                _ => return Poll::Pending,
            }
        }
    }

    fn send_due(&mut self, all: &mut Producers, context: &Context) {
        let now = Instant::now();
        while !all.is_paused
            && self.flights.requests.len() < all.in_flight
            && let Some(due) = all.pace.due(&self.turns, now)
        {
            if due > now {
                return self.alarm.set(due, now, context);
            }
            self.send(due, now, all);
            all.pace.count_sent(&mut self.turns);
            if all.pace.is_exhausted() {
                all.clock.wake_all();
            }
        }
    }

    fn send(&mut self, due: Instant, now: Instant, all: &mut Producers) {
        let Flights {
            requests,
            batches,
            places,
            slots,
            ..
        } = &mut self.flights;
        let (stock, first) = (&all.stock, batches.len());
        (self.picker).pick(all.batches_per_request, &mut all.rng, places);
        slots.clear();
        for (slot, &place) in places.iter().enumerate() {
            let (partition, _) = self.partitions[place];
            let batch = all.rng.usize(..stock.batches.len());
            let size = match &mut all.keys {
                Some(keys) => keys.rekey(slot, &stock.batches[batch].bytes, &mut all.rng),
                None => stock.batches[batch].bytes.len(),
            };
            slots.push(Slot { partition, size });
            batches.push_back(Pending {
                partition,
                batch,
                size,
            });
        }

        let timestamp = all.pace.timestamp(due);
        let reply = self.format.send(&self.link, slots, |slot, out| {
            let (partition, producer) = &mut self.partitions[places[slot]];
            let header = match &all.keys {
                Some(keys) => keys.stamp(slot, *producer, timestamp, out),
                None => {
                    let bytes = &stock.batches[batches[first + slot].batch].bytes;
                    stamp(bytes, *producer, timestamp, out)
                }
            };
            *producer = producer.after(header.record_count());
            if let Some(transit) = &self.transit {
                transit.borrow_mut().sent(*partition, &header, due, now);
            }
        });
        requests.push_back((due, reply));
    }

    /// The batches that the oldest request's reply does not acknowledge are doubtful.
    fn land(&mut self, body: Result<Bytes, Error>, due: Instant, all: &mut Producers) {
        let Flights {
            batches, failure, ..
        } = &mut self.flights;
        let mismatched = || self.link.blame(MalformedReply::Mismatched);
        let mut left = all.batches_per_request;
        let read = body.and_then(|body| {
            if all.acks == Acks::None {
                let sent = batches.drain(..std::mem::take(&mut left));
                sent.for_each(|sent| all.enter(&sent, Offset::NONE));
                return Ok(());
            }
            self.format.read(&body, |partition, offset| {
                // Brokers answer a request's partitions in any order.
                let place = (batches.range(..left)).position(|sent| sent.partition == partition);
                let sent = place.and_then(|place| batches.swap_remove_front(place));
                let sent = sent.ok_or_else(mismatched)?;
                left -= 1;
                match offset {
                    Ok(offset) => all.enter(&sent, offset),
                    Err(refusal) => {
                        all.ledger.doubt(partition);
                        failure.get_or_insert(refusal);
                    }
                }
                Ok(())
            })
        });
        match read {
            Ok(()) if left == 0 => all.tally.count_request(due),
            read => {
                failure.get_or_insert(read.err().unwrap_or_else(mismatched));
                (batches.drain(..left)).for_each(|sent| all.ledger.doubt(sent.partition));
            }
        }
        all.is_paused |= failure.is_some();
    }
}
