//! The producing side of a load. Each connection acts as a producer of its own.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use fastrand::Rng;

use super::{
    cluster::Cluster,
    keys::{Keys, digits_of},
    ledger::Ledger,
    link::Link,
    options::Produce,
    pace::Pace,
    poller::Readiness,
    routes::Route,
    stock::Stock,
    tally::Tally,
    transit::Transit,
};
use crate::{
    batch::{self, Identity, Producer},
    client::{
        Address, Error, MalformedReply, Topic,
        produce::{Acks, Format, Slot},
    },
    model::Offset,
};

/// Brokers remember only this many batches of a producer.
const MAX_IDEMPOTENT_IN_FLIGHT: u16 = 5;

/// Kafka's default `socket.request.max.bytes`; a broker hangs up on a larger request.
const MAX_REQUEST_BYTES: usize = 100 << 20;

struct Request {
    due: Instant,
    sent: Instant,
}

/// A batch of an unanswered request.
struct Pending {
    partition: i32,
    /// Its place in the stock.
    batch: usize,
    size: usize,
}

struct Lane {
    link: Link,
    format: Format,
    /// Written to in turn, each with the stamp of its next batch.
    partitions: Vec<(i32, Producer)>,
    turn: usize,
    sent: u64,
    requests: VecDeque<Request>,
    batches: VecDeque<Pending>,
}

pub struct Producers {
    lanes: Vec<Lane>,
    acks: Acks,
    idempotent: bool,
    paused: bool,
    in_flight: usize,
    batches_per_request: usize,
    rng: Rng,
    keys: Option<Keys>,
    /// Those of the request that is being written.
    slots: Vec<Slot>,
    pub pace: Pace,
    pub stock: Stock,
    pub ledger: Ledger,
    pub tally: Tally,
}

/// Refuses options that do not go together, before anything is asked of a broker.
pub fn check(options: &Produce) -> anyhow::Result<()> {
    if options.idempotent {
        ensure!(options.acks == Acks::All, "--idempotent needs --acks all");
        ensure!(
            options.in_flight <= MAX_IDEMPOTENT_IN_FLIGHT,
            "--idempotent needs --in-flight {MAX_IDEMPOTENT_IN_FLIGHT} or less"
        );
    }
    if let Some(keys) = options.keys {
        let digits = digits_of(keys - 1);
        ensure!(
            options.key_size as usize >= digits,
            "--keys {keys} needs --key-size {digits} or more"
        );
    }
    let batch_bytes = options
        .batch_size
        .max(options.record_size + options.key_size);
    let request_bytes = batch_bytes as usize * usize::from(options.batches_per_request);
    ensure!(
        request_bytes <= MAX_REQUEST_BYTES,
        "a request would have {request_bytes} bytes, and the limit is {MAX_REQUEST_BYTES}; lower \
         the sizes or --batches-per-request"
    );
    Ok(())
}

impl Producers {
    /// `ends` has the end of each partition's log.
    pub fn new(ends: &[Offset], options: &Produce) -> anyhow::Result<Self> {
        let batches_per_request = usize::from(options.batches_per_request);
        let mut rng = Rng::new();
        let stock = Stock::build(options, &mut rng).context("cannot build the batches")?;
        let per_request = u64::from(stock.records_per_batch) * batches_per_request as u64;
        let rate = options
            .rate
            .map(|rate| f64::from(rate) / per_request as f64);
        let allowed = options.records.map(|records| records.div_ceil(per_request));
        Ok(Self {
            pace: Pace::new(rate, allowed),
            lanes: Vec::new(),
            idempotent: options.idempotent,
            paused: false,
            acks: options.acks,
            in_flight: options.in_flight.into(),
            batches_per_request,
            rng,
            keys: Keys::new(options),
            slots: Vec::new(),
            ledger: Ledger::new(ends, stock.records_per_batch, options.acks != Acks::None),
            stock,
            tally: Tally::default(),
        })
    }

    /// Replaces the connections, which must have no request under way.
    pub fn connect(
        &mut self,
        cluster: &Cluster,
        topic: &Topic,
        routes: &[Route],
        timeout: Duration,
    ) -> anyhow::Result<()> {
        let batches_per_request = self.batches_per_request;
        self.lanes.clear();
        for route in routes {
            ensure!(
                batches_per_request <= route.partitions.len(),
                "--batches-per-request {batches_per_request} needs as many partitions on each \
                 connection, and one has {}; use more partitions or fewer connections",
                route.partitions.len()
            );
            let mut producer = Producer::NONE;
            if self.idempotent {
                let Identity { id, epoch } = cluster.admin.new_producer().wait()?;
                producer = Producer {
                    id,
                    epoch,
                    base_sequence: 0,
                };
            }
            let link = Link::new(cluster.open(route.address)?)?;
            self.lanes.push(Lane {
                format: Format::negotiate(&link.session, topic, self.acks, timeout)?,
                link,
                partitions: route
                    .partitions
                    .iter()
                    .map(|&index| (index, producer))
                    .collect(),
                turn: 0,
                sent: 0,
                requests: VecDeque::new(),
                batches: VecDeque::new(),
            });
        }

        self.pace.deal(self.lanes.len());
        self.paused = false;
        Ok(())
    }

    /// Nothing more is sent on these connections.
    pub fn pause(&mut self) {
        self.paused = true;
    }

    /// Gives up on the requests of a connection that has failed.
    fn abandon(&mut self, index: usize) {
        let lane = &mut self.lanes[index];
        lane.requests.clear();
        for sent in lane.batches.drain(..) {
            self.ledger.doubt(sent.partition);
        }
    }

    pub fn links(&self) -> impl ExactSizeIterator<Item = &Link> {
        self.lanes.iter().map(|lane| &lane.link)
    }

    pub fn records_per_request(&self) -> u64 {
        u64::from(self.stock.records_per_batch) * self.batches_per_request as u64
    }

    /// With `acks=0` nobody can say what a change of leader has lost.
    pub fn can_follow_leaders(&self) -> bool {
        self.acks != Acks::None
    }

    pub fn is_done(&self) -> bool {
        self.pace.is_exhausted() && self.oldest().is_none()
    }

    /// When the oldest unanswered request was sent, and to whom.
    pub fn oldest(&self) -> Option<(Instant, &Address)> {
        let waiting = self
            .lanes
            .iter()
            .filter_map(|lane| Some((lane.requests.front()?.sent, lane.link.session.address())));
        waiting.min_by_key(|&(sent, _)| sent)
    }

    /// Sends what is due on every connection. Returns when more is, unless that takes a reply.
    pub fn send_all(
        &mut self,
        now: Instant,
        mut transit: Option<&mut Transit>,
    ) -> anyhow::Result<Option<Instant>> {
        let mut next = None;
        for index in 0..self.lanes.len() {
            if self.next_due(index, now).is_some_and(|due| due <= now) {
                (self.send(index, Instant::now(), transit.as_deref_mut()))
                    .inspect_err(|_| self.abandon(index))?;
            }
            next = next.into_iter().chain(self.next_due(index, now)).min();
        }
        Ok(next)
    }

    /// Reads one connection's replies, and at once sends what they make room for. A refusal
    /// fails the call only after the replies that came with it are counted.
    pub fn serve(
        &mut self,
        index: usize,
        readiness: Readiness,
        transit: Option<&mut Transit>,
    ) -> anyhow::Result<()> {
        let mut refusal = None;
        let served = self.receive(index, readiness, &mut refusal).and_then(|()| {
            self.paused |= refusal.is_some();
            self.send(index, Instant::now(), transit)
        });
        if served.is_err() {
            self.abandon(index);
        }
        refusal.map_or(served, |refusal| Err(refusal.into()))
    }

    fn receive(
        &mut self,
        index: usize,
        readiness: Readiness,
        refusal: &mut Option<Error>,
    ) -> anyhow::Result<()> {
        let Lane {
            link,
            format,
            requests,
            batches,
            ..
        } = &mut self.lanes[index];
        link.receive(readiness, |session, frame| {
            let mut left = self.batches_per_request.min(batches.len());
            let mut strange = left == 0;
            format.read(session, frame, |partition, offset| {
                // Brokers answer a request's partitions in any order.
                match batches
                    .range(..left)
                    .position(|sent| sent.partition == partition)
                {
                    Some(place) => {
                        let sent = batches.swap_remove_front(place).expect("it was found");
                        match offset {
                            Ok(offset) => {
                                enter(sent, offset, &self.stock, &mut self.ledger, &mut self.tally)
                            }
                            Err(error) => {
                                self.ledger.doubt(partition);
                                refusal.get_or_insert(error);
                            }
                        }
                        left -= 1;
                    }
                    None => strange = true,
                }
                anyhow::Ok(())
            })?;
            ensure!(
                left == 0 && !strange,
                session.blame(MalformedReply::Mismatched)
            );
            let request = requests.pop_front().expect("its batches were pending");
            self.tally.count_request(request.due);
            Ok(())
        })
    }

    /// Requests are added only to an empty outbox, which therefore stays small.
    fn next_due(&self, index: usize, now: Instant) -> Option<Instant> {
        let lane = &self.lanes[index];
        if self.paused || lane.requests.len() == self.in_flight || !lane.link.outbox.is_empty() {
            return None;
        }
        self.pace.due(index, lane.sent, now)
    }

    fn send(
        &mut self,
        index: usize,
        now: Instant,
        mut transit: Option<&mut Transit>,
    ) -> anyhow::Result<()> {
        if !self.flush(index)? || self.paused {
            return Ok(());
        }
        while self.lanes[index].requests.len() < self.in_flight
            && let Some(due) = self.pace.due(index, self.lanes[index].sent, now)
            && due <= now
        {
            self.write_request(index, Request { due, sent: now });
            if let Some(transit) = &mut transit {
                self.slots
                    .iter()
                    .for_each(|slot| transit.sent(slot.partition, due, now));
            }
        }
        self.flush(index)?;
        Ok(())
    }

    /// Returns whether the outbox is now empty.
    fn flush(&mut self, index: usize) -> anyhow::Result<bool> {
        let lane = &mut self.lanes[index];
        lane.link.flush(&self.stock.batches)?;
        let flushed = lane.link.outbox.is_empty();
        if flushed && self.acks == Acks::None {
            for sent in lane.batches.drain(..) {
                enter(
                    sent,
                    Offset::NONE,
                    &self.stock,
                    &mut self.ledger,
                    &mut self.tally,
                );
            }
            for request in lane.requests.drain(..) {
                self.tally.count_request(request.due);
            }
        }
        Ok(flushed)
    }

    fn write_request(&mut self, index: usize, request: Request) {
        let lane = &mut self.lanes[index];
        let Stock {
            batches: stock,
            records_per_batch,
        } = &mut self.stock;
        let (first_turn, first_pending) = (lane.turn, lane.batches.len());
        self.slots.clear();
        for slot in 0..self.batches_per_request {
            let (partition, _) = lane.partitions[lane.turn];
            let batch = self.rng.usize(..stock.len());
            let size = match &mut self.keys {
                Some(keys) => keys.rekey(slot, &stock[batch].bytes, &mut self.rng),
                None => stock[batch].bytes.len(),
            };
            self.slots.push(Slot { partition, size });
            lane.batches.push_back(Pending {
                partition,
                batch,
                size,
            });
            lane.turn = (lane.turn + 1) % lane.partitions.len();
        }

        let timestamp = self.pace.timestamp(request.due);
        let Link {
            session, outbox, ..
        } = &mut lane.link;
        lane.format
            .write(session, &self.slots, outbox, |slot, outbox| {
                let batch = lane.batches[first_pending + slot].batch;
                let turn = (first_turn + slot) % lane.partitions.len();
                let (_, producer) = &mut lane.partitions[turn];
                if let Some(keys) = &mut self.keys {
                    batch::restamp(&mut keys.batches[slot], *producer, timestamp);
                    outbox.as_mut().extend_from_slice(&keys.batches[slot]);
                } else {
                    batch::restamp(&mut stock[batch].bytes, *producer, timestamp);
                    outbox.push_batch(stock, batch);
                }
                if *producer != Producer::NONE {
                    // Sequences go on from `i32::MAX` to 0.
                    let next = producer
                        .base_sequence
                        .wrapping_add_unsigned(*records_per_batch);
                    producer.base_sequence = next & i32::MAX;
                }
            });
        lane.requests.push_back(request);
        lane.sent += 1;
        self.pace.count_sent();
    }
}

fn enter(sent: Pending, offset: Offset, stock: &Stock, ledger: &mut Ledger, tally: &mut Tally) {
    let batch = &stock.batches[sent.batch];
    ledger.enter(sent.partition, offset, batch.fingerprint);
    tally.count_batch(stock.records_per_batch.into(), sent.size);
}
