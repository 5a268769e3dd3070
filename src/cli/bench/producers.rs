//! The producing side of a load. Each connection acts as a producer of its own.

use std::{rc::Rc, time::Instant};

use anyhow::{Context, ensure};
use fastrand::Rng;

use super::{
    clock::Clock,
    keys::{Keys, digits_of},
    ledger::Ledger,
    load::{Shared, Tasks},
    options::Produce,
    pace::{Pace, Turns},
    picker::{Picker, weight},
    producer::{Flights, Lane, Pending},
    routes::{Dealing, Route, routes},
    stock::Stock,
    tally::Tally,
    target::Target,
    transit::Transit,
};
use crate::{
    batch::{Identity, Producer},
    client::produce::{Acks, Format},
    model::Offset,
};

/// Brokers remember only this many batches of a producer.
const MAX_IDEMPOTENT_IN_FLIGHT: u16 = 5;

/// Kafka's default `socket.request.max.bytes`; a broker hangs up on a larger request.
const MAX_REQUEST_BYTES: usize = 100 << 20;

/// What the connections share.
pub struct Producers {
    pub acks: Acks,
    idempotent: bool,
    skew: f64,
    /// Nothing more is sent on the present connections.
    pub is_paused: bool,
    pub in_flight: usize,
    pub batches_per_request: usize,
    pub connections: usize,
    pub rng: Rng,
    pub keys: Option<Keys>,
    pub clock: Rc<Clock>,
    pub pace: Pace,
    pub stock: Stock,
    pub ledger: Ledger,
    pub tally: Tally,
}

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
    pub fn new(ends: &[Offset], options: &Produce, clock: &Rc<Clock>) -> anyhow::Result<Self> {
        let batches_per_request = usize::from(options.batches_per_request);
        let mut rng = Rng::new();
        let stock = Stock::build(options, &mut rng).context("cannot build the batches")?;
        let per_request = u64::from(stock.records_per_batch) * batches_per_request as u64;
        let rate = options
            .rate
            .map(|rate| f64::from(rate) / per_request as f64);
        let allowed = options.records.map(|records| records.div_ceil(per_request));
        Ok(Self {
            pace: Pace::new(rate, allowed, options.skew > 0.0),
            connections: 0,
            skew: options.skew,
            idempotent: options.idempotent,
            is_paused: false,
            acks: options.acks,
            in_flight: options.in_flight.into(),
            batches_per_request,
            rng,
            keys: Keys::new(options),
            clock: clock.clone(),
            ledger: Ledger::new(ends, stock.records_per_batch, options.acks != Acks::None),
            stock,
            tally: Tally::default(),
        })
    }

    /// Opens new connections. Earlier ones must have no request under way.
    pub async fn start(
        all: &Shared<Self>,
        transit: Option<&Shared<Transit>>,
        target: &Target,
        tasks: &mut Tasks,
    ) -> anyhow::Result<()> {
        let Target { cluster, topic, .. } = target;
        let Self {
            acks,
            idempotent,
            skew,
            batches_per_request,
            ..
        } = *all.borrow();
        let dealing = if skew > 0.0 {
            Dealing::All
        } else {
            Dealing::Spread
        };
        let routes = routes(topic, target.connections, dealing);
        let weigh = |route: &Route| match dealing {
            Dealing::All => route.partitions.iter().map(|&it| weight(it, skew)).sum(),
            _ => 1.0,
        };
        let weights = Vec::from_iter(routes.iter().map(weigh));
        let mut lanes = Vec::new();
        for (route, turns) in routes.iter().zip(Turns::deal(&weights)) {
            ensure!(
                batches_per_request <= route.partitions.len(),
                "--batches-per-request {batches_per_request} needs as many partitions on each \
                 connection, and one has {}; use more partitions or fewer connections",
                route.partitions.len()
            );
            let mut producer = Producer::NONE;
            if idempotent {
                let Identity { id, epoch } = cluster.new_producer().await?;
                (producer.id, producer.epoch, producer.base_sequence) = (id, epoch, 0);
            }
            let link = cluster.net.connect(route.address).await?;
            lanes.push(Lane {
                format: Format::negotiate(&link, topic, acks, target.timeout)?,
                link,
                partitions: route.partitions.iter().map(|&it| (it, producer)).collect(),
                picker: Picker::new(&route.partitions, skew),
                turns,
                alarm: cluster.clock.alarm(),
                transit: transit.cloned(),
                flights: Flights::default(),
            });
        }

        let mut own = all.borrow_mut();
        own.pace.resume();
        (own.connections, own.is_paused) = (lanes.len(), false);
        for lane in lanes {
            tasks.spawn_local(lane.run(all.clone()));
        }
        Ok(())
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
        self.clock.wake_all();
    }

    /// Allows no more requests, and counts the records that were due by `now` and are not sent.
    pub fn stop(&mut self, now: Instant) -> u64 {
        self.clock.wake_all();
        let per_request = u64::from(self.stock.records_per_batch) * self.batches_per_request as u64;
        self.pace.stop(now) * per_request
    }

    /// With `acks=0` nobody can say what a change of leader has lost.
    pub fn can_follow_leaders(&self) -> bool {
        self.acks != Acks::None
    }

    /// Counts a batch that was acknowledged at `offset`, or with `acks=0` just sent.
    pub fn enter(&mut self, sent: &Pending, offset: Offset) {
        let fingerprint = self.stock.batches[sent.batch].fingerprint;
        self.ledger.enter(sent.partition, offset, fingerprint);
        (self.tally).count_batch(self.stock.records_per_batch.into(), sent.size);
    }
}
