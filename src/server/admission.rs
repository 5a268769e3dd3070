//! Which connections a node takes, counted over all its cores and listeners.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Intake;
use crate::metadata::QuotaKind;
use crate::model::HashMap;
use crate::quota::Bucket;
use crate::shard::Shard;

/// What a connection counts for: its block, its task and the rest.
const PLAIN_BYTES: usize = 8 << 10;

/// With TLS also its keys, and a record on its way in each direction.
const TLS_BYTES: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Admission(Arc<Mutex<Open>>);

#[derive(Default)]
struct Open {
    bytes: usize,
    node: Tally,
    listeners: HashMap<usize, Tally>,
    /// No entry is 0.
    addresses: HashMap<IpAddr, usize>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    open: usize,
    arrivals: Option<Bucket>,
}

/// A connection's place, until it is dropped.
pub struct Ticket {
    admission: Admission,
    listener: usize,
    address: IpAddr,
    bytes: usize,
    /// How long the connection waits before it is served, to keep to a rate.
    pub delay: Duration,
}

/// The limit that a connection has met, with the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("raise max.connections, memory.bytes, or the limit on open files")]
    Full,
    #[error("they come faster than max.connection.creation.rate")]
    Rate,
    #[error("{0} is at max.connections.per.ip")]
    AddressFull(IpAddr),
    #[error("{0} connects faster than its connection_creation_rate")]
    AddressRate(IpAddr),
}

impl Denial {
    /// Then the connection is closed, since others from elsewhere are behind it. Otherwise it waits.
    pub fn is_of_address(self) -> bool {
        matches!(self, Self::AddressFull(_) | Self::AddressRate(_))
    }
}

impl Admission {
    /// `listener` is a place in the configured list. A denial counts towards nothing.
    pub fn admit(
        &self,
        shard: &Shard,
        listener: usize,
        address: IpAddr,
        now: Instant,
    ) -> Result<Ticket, Denial> {
        let (limits, config) = (&shard.live().connections, &shard.config.limits);
        let arrive = |mut bucket: Bucket, rate: f64, denial| {
            bucket.advance(rate, now);
            bucket.spend(1.0);
            let delay = bucket.wait(config.quota_burst);
            (delay <= config.quota_window)
                .then_some((bucket, delay))
                .ok_or(denial)
        };
        let enter = |tally: Tally, limit: Intake| {
            if tally.open >= limit.open.min(shard.memory.max_connections) {
                return Err(Denial::Full);
            }
            let rate = limit.per_second.max(1) as f64;
            let bucket = tally.arrivals.unwrap_or(Bucket::new(rate, now));
            let (bucket, delay) = arrive(bucket, rate, Denial::Rate)?;
            let (open, arrivals) = (tally.open + 1, Some(bucket));
            Ok((Tally { open, arrivals }, delay))
        };
        let quota = shard.image().quotas().of_address(address).map(|rate| {
            let ledger = shard.leases.ledger();
            let (_, account) = ledger.account(QuotaKind::Connection, address, rate, now);
            (account, rate)
        });

        let bytes = match shard.tls().listener(&shard.config.listeners[listener].name) {
            Some(_) => TLS_BYTES,
            None => PLAIN_BYTES,
        };

        // An address's account is changed only under this lock.
        let mut open = self.0.lock();
        if *open.addresses.get(&address).unwrap_or(&0) >= limits.of_address(address) {
            return Err(Denial::AddressFull(address));
        }
        let arrival = quota.as_ref().map(|(account, rate)| {
            let bucket = *account.lock();
            arrive(bucket, *rate, Denial::AddressRate(address))
        });
        let arrival = arrival.transpose()?;
        if open.bytes + bytes > shard.memory.connection_bytes {
            return Err(Denial::Full);
        }
        let (node, node_delay) = enter(open.node, limits.node)?;
        let tally = open.listeners.entry(listener).or_default();
        let (entered, listener_delay) = enter(*tally, limits.listeners[listener])?;

        *tally = entered;
        open.node = node;
        open.bytes += bytes;
        *open.addresses.entry(address).or_default() += 1;
        let mut delay = node_delay.max(listener_delay);
        if let Some(((account, _), (bucket, own_delay))) = quota.zip(arrival) {
            *account.lock() = bucket;
            delay = delay.max(own_delay);
        }
        Ok(Ticket {
            admission: self.clone(),
            listener,
            address,
            bytes,
            delay,
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut open = self.admission.0.lock();
        open.node.open -= 1;
        open.bytes -= self.bytes;
        open.listeners.entry(self.listener).or_default().open -= 1;
        let count = open.addresses.entry(self.address).or_default();
        *count -= 1;
        if *count == 0 {
            open.addresses.remove(&self.address);
        }
    }
}
