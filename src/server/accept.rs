//! A core's connections: letting them in, and closing those that overstay.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::time::Duration;

use slab::Slab;

use super::admission::{Admission, Ticket};
use super::connection::{Connection, End};
use super::patience::Verdict;
use crate::api::Context;
use crate::runtime::{self, Charge, Listener, Meter, Socket};
use crate::shard::{Broken, Shard};

/// `accept` fails at once for as long as the machine is out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How often the first in line at a limit tries again.
const ADMISSION_PAUSE: Duration = Duration::from_millis(20);

/// How often connections are checked for a peer that keeps them waiting.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

/// A review looks at the clock after this many connections.
const CONNECTIONS_PER_STEP: usize = 512;

#[derive(Clone, Default)]
pub struct Connections(Rc<RefCell<Slab<Rc<Connection>>>>);

/// One listener of one core.
pub struct Door {
    pub context: Rc<Context>,
    /// Its place in the configured list.
    pub place: usize,
    pub admission: Admission,
    pub all: Connections,
}

/// The connections beyond a limit, which are served only if they turn out to be nodes.
#[derive(Default)]
struct Guests {
    count: Meter,
    /// Oldest first.
    arrived: VecDeque<Weak<Connection>>,
}

impl Door {
    pub async fn accept(self, listener: Listener) {
        let (context, mut guests) = (&self.context, Guests::default());
        // Until then Metadata could name no broker at all, and some clients die of that.
        context.cluster.until_unfenced().await;
        loop {
            runtime::yield_if_due().await;
            match listener.accept().await {
                Ok((socket, peer)) => self.admit(socket, peer, &mut guests).await,
                Err(error) => {
                    (context.cluster).warn(&format!("Cannot accept a connection: {error}"));
                    runtime::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn admit(&self, socket: Socket, peer: SocketAddr, guests: &mut Guests) {
        let Context { shard, cluster, .. } = &*self.context;
        let (metrics, address) = (&shard.metrics, peer.ip().to_canonical());
        metrics.connections_accepted.add(1);
        let mut has_waited = false;
        loop {
            shard.catch_up();
            let denial = match (self.admission).admit(shard, self.place, address, runtime::now()) {
                Ok(ticket) => {
                    let is_delayed = has_waited || !ticket.delay.is_zero();
                    metrics.connections_delayed.add(is_delayed.into());
                    self.start(socket, peer, Ok(ticket));
                    return;
                }
                Err(denial) => denial,
            };
            // A node must not queue behind clients, so these are turned away instead.
            let room = self.room_for_peers();
            if room.is_none() && !denial.is_of_address() {
                cluster.warn(&format!("Clients wait: {denial}"));
                has_waited = true;
                runtime::sleep(ADMISSION_PAUSE).await;
                continue;
            }
            cluster.warn(&format!("Clients are turned away: {denial}"));
            match room.and_then(|room| guests.seat(room)) {
                Some(seat) => guests
                    .arrived
                    .push_back(self.start(socket, peer, Err(seat))),
                None => metrics.connections_refused.add(1),
            }
            return;
        }
    }

    /// A connection has a ticket, or else a guest's seat.
    fn start(
        &self,
        socket: Socket,
        peer: SocketAddr,
        place: Result<Ticket, Charge>,
    ) -> Weak<Connection> {
        let (context, all) = (self.context.clone(), self.all.0.clone());
        let connection = Rc::new(Connection::new(socket, peer.ip(), place.is_err()));
        let started = Rc::downgrade(&connection);
        runtime::spawn(async move {
            let metrics = &context.shard.metrics;
            let key = all.borrow_mut().insert(connection.clone());
            metrics.connections.set(all.borrow().len() as u64);
            if let Ok(&Ticket { delay, .. }) = place.as_ref()
                && !delay.is_zero()
            {
                runtime::sleep(delay).await;
            }
            match connection.serve(&context).await {
                _ if connection.is_guest() => metrics.connections_refused.add(1),
                End::Left | End::Socket(_) | End::Login => {}
                End::Follower(Broken::Closed | Broken::Socket(_)) => {}
                end => (context.cluster).warn(&format!("Closed the connection of {peer}: {end}")),
            }
            all.borrow_mut().remove(key);
            drop(place);
            metrics.connections.set(all.borrow().len() as u64);
        });
        started
    }

    /// How many connections this listener takes beyond the limits, if other nodes use it: two for
    /// each of their cores, as many again that have broken, and a few that turn out to be clients.
    fn room_for_peers(&self) -> Option<usize> {
        let Context { shard, cluster, .. } = &*self.context;
        let (image, config) = (shard.image(), &shard.config);
        let others = image.nodes().filter(|node| node.id != config.node_id);
        let cores: usize = others.map(|node| usize::from(node.core_count)).sum();
        (cores > 0 && cluster.listener() == config.replication_listener).then_some(4 * cores + 8)
    }
}

impl Guests {
    /// A node says at once what it is, so the guest that has been silent longest makes room.
    fn seat(&mut self, room: usize) -> Option<Charge> {
        (self.arrived).retain(|guest| guest.upgrade().is_some_and(|guest| guest.is_guest()));
        if self.count.get() >= room {
            // Those that were closed keep their descriptors until their tasks run.
            let may_close = self.count.get() < 2 * room;
            let oldest = may_close.then(|| self.arrived.pop_front())??;
            oldest.upgrade()?.close();
        }
        Some(self.count.charge(1))
    }
}

impl Connections {
    pub async fn review(self, shard: Rc<Shard>) {
        loop {
            let before = runtime::now();
            runtime::sleep(REVIEW_INTERVAL).await;
            let keys = self.0.borrow().capacity();
            let (mut requests, mut replies) = (0, 0);
            for key in 0..keys {
                if key % CONNECTIONS_PER_STEP == 0 {
                    runtime::yield_if_due().await;
                }
                let all = self.0.borrow();
                let Some(connection) = all.get(key) else {
                    continue;
                };
                let (waiting, is_sending) = connection.backlog();
                (requests, replies) = (requests + waiting as u64, replies + u64::from(is_sending));
                match connection.review(before, &shard.memory) {
                    None => continue,
                    Some(Verdict::Expired) => shard.metrics.connections_expired.add(1),
                    Some(Verdict::Evicted) => shard.metrics.connections_evicted.add(1),
                }
                connection.close();
            }
            shard.metrics.requests_in_progress.set(requests);
            shard.metrics.replies_in_progress.set(replies);
        }
    }
}
